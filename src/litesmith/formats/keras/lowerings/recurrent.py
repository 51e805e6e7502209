"""Recurrent layers: a cell that runs over a sequence."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.keras import nests
from litesmith.formats.keras.layer import MISFIT_HINT, Layer
from litesmith.formats.keras.lowerings.call import Call, Masked, as_float, masks_of, passed_on
from litesmith.formats.keras.lowerings.recurrent_cells import (
    CELLS,
    Cell,
    cell_of,
    checked_state,
    dense_cell,
    require_no_dropout,
)
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.ir import Value, constant
from litesmith.ir.types import BOOL, static_shape
from litesmith.nn.recurrent import CellResults, run_cell, zeros_for
from litesmith.nn.recurrent_layers import Gru, Lstm, RecurrentWeights

_CONVOLUTIONAL = ("ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D")
RECURRENT_KINDS = ("RNN", "SimpleRNN", "GRU", "LSTM", "CuDNNGRU", "CuDNNLSTM", *_CONVOLUTIONAL)


@lowers(*RECURRENT_KINDS)
def recurrent(
    sequences: Any,
    initial_state: Any = None,
    *,
    node: Call,
    mask: Any = None,
    training: object = None,
    return_sequences: bool = False,
    return_state: bool = False,
    go_backwards: bool = False,
    stateful: bool = False,
    unroll: bool = False,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
    use_cudnn: object = None,
    input_dim: object = None,
    input_length: object = None,
    **cell_options: Any,
) -> Any:
    require_no_dropout(node.layer, training)
    x, initial_state, mask = operands_of(node, sequences, initial_state, mask)
    require(x.rank >= 3, f"it needs a batch of sequences, and gets {x.type}")
    cell = _cell(node, cell_options)
    if node.version < 3 and node.layer.kind in _CONVOLUTIONAL:  # which take these, to no effect
        unroll = time_major = zero_output_for_mask = False

    def in_running_order(sequence: Value) -> Value:
        by_step = sequence if time_major else ops.move_axis(sequence, 1, 0)
        return ops.Reverse((0,))(by_step) if go_backwards else by_step

    x = in_running_order(as_float(x))
    rows = cell.project(x, 2)
    state = _first_state(node, cell, rows, initial_state, stateful)
    if cell.whole_layer and mask is None and not unroll:
        layer, weights = cell.whole_layer
        hiddens, *last = nn.recurrent_layer(layer, x, weights, state)
        results = CellResults(hiddens, last[0], last)
    else:
        running = None
        if mask is not None:  # widened first, so that both directions share that work
            running = in_running_order(ops.expand_dims(ops.cast(mask, BOOL), *range(mask.rank, 3)))
        results = run_cell(
            cell.step, rows, state, mask=running, zeroes_masked=zero_output_for_mask, unrolls=unroll
        )
    if stateful:
        for index, part in enumerate(results.last_state):
            node.write_state(f"state_{index}", part)
    output: Value | Masked = results.last_output
    if return_sequences:
        outputs = results.outputs if time_major else ops.move_axis(results.outputs, 0, 1)
        output = with_output_mask(node, outputs, output_mask(node, "sequences", mask))
    return [output, *results.last_state] if return_state else output


def operands_of(
    node: Call, sequences: Any, initial_state: Any, mask: Any
) -> tuple[Value, Any, Value | None]:
    """Return the sequence, the first state if there is one, and the mask that the layer obeys."""
    if node.version < 3 and isinstance(sequences, list):
        initial_state = sequences[1:] or initial_state
        sequences = sequences[0]
    elif node.version >= 3 and initial_state is not None:
        mask = node.keywords.get("mask")  # Keras 3 fills it in only beside a single tensor
    if not isinstance(sequences, Value):
        raise NeedsKeras(f"the layer '{node.layer.path}' runs over several sequences")
    return sequences, initial_state, next(nests.leaves(mask), None)


def output_mask(node: Call, operand: str, obeyed: Value | None) -> Value | None:
    """Keras 3 passes its input's mask on even where the layer does not obey it."""
    if node.version < 3:
        return obeyed
    mask = passed_on(node.release, node.keywords.get("mask"), masks_of(node.operands.get(operand)))
    return next(nests.leaves(mask), None)


def with_output_mask(node: Call, outputs: Value, mask: Value | None) -> Value | Masked:
    """Since Keras 3.16 a mask ends at a recurrent layer and at the wrappers."""
    return Masked(outputs, mask) if node.release < (3, 16) else outputs


def _cell(node: Call, options: dict[str, Any]) -> Cell:
    if node.layer.kind in CELLS:
        return cell_of(node.layer, node, options)
    require("cell" in node.layer.parts, "it has no cell")
    if node.layer.kind != "RNN":
        return cell_of(node.layer.parts["cell"], node, options)
    if options:
        raise NeedsKeras(f"its option '{min(options)}' is not supported")
    return cell_of(node.layer.parts["cell"], node)


def _first_state(node: Call, cell: Cell, rows: Value, given: Any, stateful: bool) -> list[Value]:
    row_sizes = ops.sizes_of(rows)[2:]
    if given is None:
        sizes = cell.state_sizes(row_sizes) or _custom_state_sizes(node.layer.parts["cell"])
        state = [zeros_for(rows, each, rows.dtype) for each in sizes]
    else:
        state = checked_state(given, cell, row_sizes)
    if not stateful:
        return state
    kept = [_kept_state(node, index, part) for index, part in enumerate(state)]
    if given is None:
        return kept
    if node.version >= 3:
        return state
    # Keras 2 starts from the given state only while all of its own is zeros.
    nonzero = [ops.reduce_axes("any", ops.not_equal(x, 0), range(x.rank)) for x in kept]
    has_run = ops.reduce_axes("any", ops.stack(nonzero, 0), [0])
    return [ops.select(has_run, a, b) for a, b in zip(kept, state, strict=True)]


def _kept_state(node: Call, index: int, like: Value) -> Value:
    """No file holds the state, so a loaded layer starts from zeros."""
    require(like.type.is_static, "a stateful layer needs a fixed batch", "give one with --shape")
    return node.read_state(
        f"state_{index}", constant(np.zeros(static_shape(like.shape), like.dtype))
    )


def _custom_state_sizes(cell: Layer) -> list[list[ops.Size]]:
    """The usual custom cell has one state, as wide as its option `units` says."""
    if not isinstance(units := cell.config.get("units"), int):
        raise NeedsKeras(f"the cell '{cell.path}' is a {cell.kind}, whose states are not known")
    return [[units]]


@CELLS.add("CuDNNGRU")
def cudnn_gru(*, node: Call, units: int) -> Cell:
    return dense_cell(Gru(resets_after=True), _cudnn_weights(node, units, 3), is_plain=True)


@CELLS.add("CuDNNLSTM")
def cudnn_lstm(*, node: Call, units: int, unit_forget_bias: bool = True) -> Cell:
    return dense_cell(Lstm(), _cudnn_weights(node, units, 4), is_plain=True)


def _cudnn_weights(node: Call, units: int, gates: int) -> RecurrentWeights:
    """cuDNN reads the numbers of each gate's part as [units, features], whatever its shape."""

    def matrix(name: str, shape: Sequence[int | None]) -> Value:
        parts = ops.split(node.weight(name, shape), 1, gates)
        return ops.concat([ops.reshape(x, [units, ops.size_of(x, 0)]) for x in parts], 0)

    require(len(node.layer.weights) == 3, "it needs three weights", MISFIT_HINT)
    kernel, recurrent, bias = node.layer.weights
    width = gates * units
    biases = ops.split(node.weight(bias, (2 * width,)), 0, 2)
    return RecurrentWeights(
        matrix(kernel, (None, width)), matrix(recurrent, (units, width)), *biases
    )
