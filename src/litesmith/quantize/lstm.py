"""The fused LSTM on integers: int8 weights, input and hidden state, and an int16 cell state.

Calibration cannot see inside the kernel, so the cell is computed here, from examples of the input.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from litesmith import ops
from litesmith.ir import Array, Constant, Op, Operation, Quantization, Value, constant
from litesmith.ir.types import INT8, INT32
from litesmith.quantize import layers, weights
from litesmith.quantize.plan import Encodings, Plan
from litesmith.quantize.ranges import Encoding, Range, spanning

GATE_LIMIT = 8.0  # at which each of a gate's two products saturates
# The cell's range is a power of two. LiteRT has no tanh for a wider one than this, and a narrower
# one than the gates' gains nothing.
WIDEST_CELL = 64.0
CELL_HEADROOM = 4.0  # the examples are few, and int16 has levels to spare
MOST_STEPS_OFF = 4.0  # by which saturation may move the hidden state


def encodings(lstm: Operation[Op], x: Encoding, plan: Plan) -> Encodings | str:
    """Return the encodings for an input of encoding `x`, or the reason why there are none."""
    given = plan.statistics.get(lstm.inputs[0])
    made = plan.statistics.get(lstm.result)
    if not (given and given.examples and given.is_finite and made):
        return "only calibration on finite samples finds the range of its cell"
    # A zero point of 0 makes zeroed memory the first state, however a runtime resets it.
    hidden = spanning(made.range, INT8, is_symmetric=True)
    parameters = _parameters(lstm)
    largest_cell = 0.0
    for batch in _batches(given.examples):
        exact, cell = _run(batch, parameters, math.inf, math.inf)
        largest_cell = max(largest_cell, cell)
        if not plan.recipe.is_integer_only:
            saturated, _ = _run(batch, parameters, GATE_LIMIT, WIDEST_CELL)
            if np.abs(saturated - exact).max(initial=0) > MOST_STEPS_OFF * hidden.scale:
                return "its gates or its cell outgrow the fixed ranges of the integer kernel"
    limit = min(max(largest_cell * CELL_HEADROOM, GATE_LIMIT), WIDEST_CELL)
    plan.cell_scales[lstm] = 2.0 ** (math.ceil(math.log2(limit)) - 15)
    return Encodings({0: x}, hidden)


def integer_lstm(lstm: Operation[Op], levels: Value, plan: Plan) -> Value:
    """Apply the integer kernel to the levels of the input, and return those of the result."""
    planned = plan.encodings[lstm]
    input_scale = planned.operands[0].scale
    parameters = _parameters(lstm)
    input_weights = []
    biases = []
    for matrix, bias in zip(parameters[:4], parameters[8:], strict=True):
        # The bias counts in steps of both scales' product, which must therefore not be too fine.
        finest = float(np.abs(bias).max()) / layers.MAX_BIAS / input_scale
        scale = max(_scale_of(matrix), finest)
        input_weights.append(_levels(matrix, scale))
        step = scale * input_scale
        biases.append(constant(np.rint(bias.astype(float) / step), INT32, _symmetric(step)))
    recurrent_weights = [_levels(matrix, _scale_of(matrix)) for matrix in parameters[4:8]]
    op = ops.SequenceLstm(planned.result.quantization, _symmetric(plan.cell_scales[lstm]))
    return ops.Quantized(op, *planned.result)(levels, *input_weights, *recurrent_weights, *biases)


def _parameters(lstm: Operation[Op]) -> list[Array]:
    arrays = map(layers.real_numbers, lstm.inputs[1:])
    return [each for each in arrays if each is not None]


def _batches(examples: Sequence[Array]) -> list[Array]:
    """Join the sequences of each length into one batch."""
    lengths = sorted({len(each) for each in examples})
    return [np.concatenate([x for x in examples if len(x) == length], 1) for length in lengths]


def _run(
    x: Array, parameters: Sequence[Array], gate_limit: float, cell_limit: float
) -> tuple[Array, float]:
    """Return every step's hidden state, and the cell's largest magnitude."""
    projected = x @ np.concatenate(parameters[:4]).T + np.concatenate(parameters[8:])
    recurrent = np.concatenate(parameters[4:8]).T
    hiddens = np.zeros((len(x) + 1, x.shape[1], len(recurrent)), x.dtype)
    cell = hiddens[0]
    largest = 0.0
    for step, from_input in enumerate(np.clip(projected, -gate_limit, gate_limit)):
        from_state = np.clip(hiddens[step] @ recurrent, -gate_limit, gate_limit)
        sums = np.clip(from_input + from_state, -gate_limit, gate_limit)
        input_gate, forget_gate, candidate, output_gate = np.split(sums, 4, axis=1)
        cell = _sigmoid(forget_gate) * cell + _sigmoid(input_gate) * np.tanh(candidate)
        cell = np.clip(cell, -cell_limit, cell_limit)
        hiddens[step + 1] = _sigmoid(output_gate) * np.tanh(cell)
        largest = max(largest, float(np.abs(cell).max()))
    return hiddens[1:], largest


def _sigmoid(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))  # which cannot overflow


def _scale_of(matrix: Array) -> float:
    return spanning(Range(float(matrix.min()), float(matrix.max())), INT8, is_symmetric=True).scale


def _levels(matrix: Array, scale: float) -> Constant:
    return constant(weights.levels_of(matrix, np.array([scale]), 0), INT8, _symmetric(scale))


def _symmetric(scale: float) -> Quantization:
    return Quantization((float(np.float32(scale)),), (0,))
