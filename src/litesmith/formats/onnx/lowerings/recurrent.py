"""LSTM, GRU and RNN, as one loop for each direction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.activations import elu, hard_sigmoid, softsign
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.ir import Dim, Value, constant
from litesmith.ir.types import static
from litesmith.ir.values import is_small, known_elements
from litesmith.nn import functions
from litesmith.nn.grids import arange, column, number
from litesmith.nn.recurrent import scan
from litesmith.ops.operands import require_rank

Activation = Callable[[Value], Value]
# Each with the defaults of the parameters that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], dict[str, float]]] = {
    "relu": (ops.relu, {}),
    "tanh": (ops.tanh, {}),
    "sigmoid": (ops.sigmoid, {}),
    "softsign": (softsign, {}),
    "softplus": (functions.softplus, {}),
    "affine": (lambda x, alpha, beta: x * alpha + beta, {"alpha": 1, "beta": 0}),
    "scaledtanh": (lambda x, alpha, beta: ops.tanh(x * beta) * alpha, {"alpha": 1, "beta": 1}),
    "hardsigmoid": (hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "leakyrelu": (lambda x, alpha: ops.LeakyRelu(alpha)(x), {"alpha": 0.01}),
    "thresholdedrelu": (lambda x, alpha: ops.select(x > alpha, x, 0), {"alpha": 1}),
    "elu": (elu, {"alpha": 1}),
}
_IS_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


class Weights(NamedTuple):
    """Of a layer, with the direction as the first axis, or of one direction."""

    input: Value
    recurrent: Value
    biases: Value | None  # those for the input, then those for the hidden state
    peepholes: Value | None = None

    def of_direction(self, index: int) -> Weights:
        biases = None if self.biases is None else ops.take(self.biases, 0, index)
        peepholes = None if self.peepholes is None else ops.take(self.peepholes, 0, index)
        recurrent = ops.take(self.recurrent, 0, index)
        return Weights(ops.take(self.input, 0, index), recurrent, biases, peepholes)

    def split_biases(self) -> list[Value]:
        if self.biases is None:
            return [constant(np.zeros(static(self.input.shape[0])), self.input.dtype)] * 2
        return ops.split(self.biases, 0, 2)


class Cell(NamedTuple):
    """One direction of a layer. The inputs of all steps are projected ahead of the loop."""

    input_bias: Value
    step: Callable[..., list[Value]]  # from a projected input and the state, to the new state


def rnn_cell(weights: Weights, activations: Sequence[Activation], *, clip: float | None) -> Cell:
    (squash,) = (_clipped(each, clip) for each in activations)
    input_bias, recurrent_bias = weights.split_biases()

    def step(row: Value, hidden: Value) -> list[Value]:
        return [squash(row + ops.FullyConnected().without_bias(hidden, weights.recurrent))]

    return Cell(input_bias + recurrent_bias, step)


def gru_cell(
    weights: Weights, activations: Sequence[Activation], *, clip: float | None, resets_after: bool
) -> Cell:
    """With `resets_after`, the reset gate applies after the recurrent weights."""
    gate, squash = (_clipped(each, clip) for each in activations)
    input_bias, recurrent_bias = weights.split_biases()
    dense = ops.FullyConnected()

    def step(row: Value, hidden: Value) -> list[Value]:
        keep, reset, candidate = ops.split(row, 1, 3)
        if resets_after:
            projected = dense(hidden, weights.recurrent, recurrent_bias)
            hidden_keep, hidden_reset, hidden_candidate = ops.split(projected, 1, 3)
            recalled = gate(reset + hidden_reset) * hidden_candidate
        else:
            matrices = ops.split(weights.recurrent, 0, 3)
            biases = ops.split(recurrent_bias, 0, 3)
            hidden_keep = dense(hidden, matrices[0], biases[0])
            hidden_reset = dense(hidden, matrices[1], biases[1])
            recalled = dense(gate(reset + hidden_reset) * hidden, matrices[2], biases[2])
        new = squash(candidate + recalled)
        return [gate(keep + hidden_keep) * (hidden - new) + new]

    return Cell(input_bias, step)


def lstm_cell(
    weights: Weights, activations: Sequence[Activation], *, clip: float | None, couples_gates: bool
) -> Cell:
    """With `couples_gates`, the forget gate is one minus the input gate."""
    gate, squash, squash_cell = activations
    gate = _clipped(gate, clip)
    squash = _clipped(squash, clip)
    input_bias, recurrent_bias = weights.split_biases()
    peepholes = [] if weights.peepholes is None else ops.split(weights.peepholes, 0, 3)

    def step(row: Value, hidden: Value, cell: Value) -> list[Value]:
        sums = row + ops.FullyConnected().without_bias(hidden, weights.recurrent)
        admit, emit, forget, candidate = ops.split(sums, 1, 4)
        if peepholes:
            admit = admit + cell * peepholes[0]
            forget = forget + cell * peepholes[2]
        kept = 1 - gate(admit) if couples_gates else gate(forget)
        cell = kept * cell + gate(admit) * squash(candidate)
        if peepholes:
            emit = emit + cell * peepholes[1]
        return [gate(emit) * squash_cell(cell), cell]

    return Cell(input_bias + recurrent_bias, step)


def _clipped(activation: Activation, limit: float | None) -> Activation:
    if limit is None:
        return activation
    return lambda x: activation(ops.clip(x, -limit, limit))


def recurrent_layer(
    x: Value,
    weights: Weights,
    firsts: Sequence[Value | None],
    lengths: Value | None,
    *,
    make_cell: Callable[[Weights, Sequence[Activation]], Cell],
    activations: Sequence[Sequence[Activation]],
    direction: str,
    is_batch_first: bool,
) -> list[Value]:
    """The hidden state of every step, and then each part of the last state.

    `firsts` are the parts of the first state, where None is zeros. `activations` has a list for
    each direction.
    """
    require_rank(x, 3)
    if is_batch_first:
        x = ops.move_axis(x, 0, 1)
        firsts = [None if first is None else ops.move_axis(first, 0, 1) for first in firsts]
    if lengths is not None:
        lengths = None if _are_all(lengths, x.shape[0]) else ops.saturate(lengths)
    units = static(weights.recurrent.shape[2])
    zeros = ops.broadcast_to(constant(0, x.dtype), [ops.size_of(x, 1), units])
    outputs = []
    states = []
    for index, is_backward in enumerate(_IS_BACKWARD[direction]):
        own = weights.of_direction(index)
        cell = make_cell(own, activations[index])
        inputs = _reversed(x, lengths) if is_backward else x
        rows = ops.FullyConnected()(inputs, own.input, cell.input_bias)
        state = [zeros if first is None else ops.take(first, 0, index) for first in firsts]
        state, hiddens = _run(cell, rows, state, zeros, lengths)
        outputs.append(_reversed(hiddens, lengths) if is_backward else hiddens)
        states.append(state)
    y = ops.stack(outputs, 1)
    lasts = [ops.stack(list(parts), 0) for parts in zip(*states, strict=True)]
    if is_batch_first:
        return [ops.move_axis(y, 2, 0), *(ops.move_axis(last, 1, 0) for last in lasts)]
    return [y, *lasts]


def _are_all(lengths: Value, steps: Dim) -> bool:
    """Whether every length is known to equal `steps`."""
    while isinstance(lengths.op, ops.BroadcastTo | ops.Tile | ops.Cast):
        lengths = lengths.inputs[0]
    return is_small(lengths.type) and all(size == steps for size in known_elements(lengths).flat)


def _reversed(x: Value, lengths: Value | None) -> Value:
    return ops.Reverse((0,))(x) if lengths is None else ops.ReverseSequence(0, 1)(x, lengths)


def _run(
    cell: Cell, rows: Value, state: list[Value], like: Value, lengths: Value | None
) -> tuple[list[Value], Value]:
    """The last state, and the hidden state of every step."""
    steps = ops.size_of(rows, 0)
    sequences = [rows]
    if lengths is not None:
        sequences.append(column(column(arange(steps)) < lengths))

    def step(now: list[Value], old: list[Value]) -> tuple[list[Value], list[Value]]:
        new = cell.step(now[0], *old)
        if lengths is None:
            return new, new[:1]
        is_running = now[1]
        kept = [ops.select(is_running, a, b) for a, b in zip(new, old, strict=True)]
        return kept, [ops.select(is_running, new[0], 0)]

    lasts, (hiddens,) = scan(step, sequences, state, [like], number(steps))
    if lengths is not None:  # an empty sequence ends in zeros
        lasts = [ops.select(column(lengths > 0), last, 0) for last in lasts]
    return lasts, hiddens


def _activations(
    names: Sequence[bytes],
    alphas: Sequence[float],
    betas: Sequence[float],
    *,
    usual: Sequence[bytes],
    direction: str,
) -> list[list[Activation]]:
    """A list for each direction. An activation that has an alpha or a beta takes the next one."""
    require_choice("direction", direction, *_IS_BACKWARD)
    directions = len(_IS_BACKWARD[direction])
    given = {"alpha": iter(alphas), "beta": iter(betas)}
    found: list[Activation] = []
    for name in names or [*usual] * directions:
        text = name.decode(errors="replace")
        require(text.lower() in _ACTIVATIONS, f"the activation {text} is not supported")
        function, defaults = _ACTIVATIONS[text.lower()]
        parameters = {key: next(given[key], default) for key, default in defaults.items()}
        found.append(partial(function, **parameters))
    count = len(usual)
    require(len(found) >= count * directions, f"it needs {count} activations for each direction")
    return [found[index * count :][:count] for index in range(directions)]


def _check_hidden_size(hidden_size: int | None, recurrent: Value) -> None:
    require(hidden_size in (None, recurrent.shape[2]), "its hidden_size is not that of its weights")


@lowers("RNN")
def rnn(
    x: Value,
    weights: Value,
    recurrent: Value,
    biases: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[bytes] = (b"Tanh", b"Tanh"),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> list[Value]:
    _check_hidden_size(hidden_size, recurrent)
    usual = [b"Tanh"]
    return recurrent_layer(
        x,
        Weights(weights, recurrent, biases),
        [hidden],
        lengths,
        make_cell=partial(rnn_cell, clip=clip),
        activations=_activations(
            activations, activation_alpha, activation_beta, usual=usual, direction=direction
        ),
        direction=direction,
        is_batch_first=bool(layout),
    )


@lowers("GRU")
def gru(
    x: Value,
    weights: Value,
    recurrent: Value,
    biases: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[bytes] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Value]:
    _check_hidden_size(hidden_size, recurrent)
    usual = [b"Sigmoid", b"Tanh"]
    return recurrent_layer(
        x,
        Weights(weights, recurrent, biases),
        [hidden],
        lengths,
        make_cell=partial(gru_cell, clip=clip, resets_after=bool(linear_before_reset)),
        activations=_activations(
            activations, activation_alpha, activation_beta, usual=usual, direction=direction
        ),
        direction=direction,
        is_batch_first=bool(layout),
    )


@lowers("LSTM")
def lstm(
    x: Value,
    weights: Value,
    recurrent: Value,
    biases: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    cell: Value | None = None,
    peepholes: Value | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[bytes] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
) -> list[Value]:
    _check_hidden_size(hidden_size, recurrent)
    usual = [b"Sigmoid", b"Tanh", b"Tanh"]
    return recurrent_layer(
        x,
        Weights(weights, recurrent, biases, peepholes),
        [hidden, cell],
        lengths,
        make_cell=partial(lstm_cell, clip=clip, couples_gates=bool(input_forget)),
        activations=_activations(
            activations, activation_alpha, activation_beta, usual=usual, direction=direction
        ),
        direction=direction,
        is_batch_first=bool(layout),
    )
