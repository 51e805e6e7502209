"""LSTM, GRU and RNN, as one loop for each direction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.onnx.lowerings.arithmetic import elu, hard_sigmoid
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.ir import Dim, Value, constant
from litesmith.ir.types import static
from litesmith.ir.values import is_small, known_elements
from litesmith.ops.expansions import functions
from litesmith.ops.expansions.grids import column, number, places
from litesmith.ops.expansions.recurrent import scan
from litesmith.ops.operands import require_rank

Activation = Callable[[Value], Value]
# Each with the defaults of the alpha and beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], tuple[float, ...]]] = {
    "relu": (ops.relu, ()),
    "tanh": (ops.tanh, ()),
    "sigmoid": (ops.sigmoid, ()),
    "softsign": (lambda x: x / (abs(x) + 1), ()),
    "softplus": (functions.softplus, ()),
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1, 0)),
    "scaledtanh": (lambda x, alpha, beta: ops.tanh(x * beta) * alpha, (1, 1)),
    "hardsigmoid": (hard_sigmoid, (0.2, 0.5)),
    "leakyrelu": (lambda x, alpha: ops.LeakyRelu(alpha)(x), (0.01,)),
    "thresholdedrelu": (lambda x, alpha: ops.select(x > alpha, x, 0), (1,)),
    "elu": (elu, (1,)),
}
_USUAL = {"RNN": [b"tanh"], "GRU": [b"sigmoid", b"tanh"], "LSTM": [b"sigmoid", b"tanh", b"tanh"]}


class Direction(NamedTuple):
    recurrent: Value
    recurrent_bias: Value
    activations: Sequence[Activation]
    peepholes: Sequence[Value]


def _activations(node: Node, directions: int) -> list[Activation]:
    given = [iter(node.get(name, ())) for name in ("activation_alpha", "activation_beta")]
    limit, found = node.get("clip", None), []
    for place, name in enumerate(node.get("activations", None) or _USUAL[node.op] * directions):
        text = name.decode(errors="replace")
        require(text.lower() in _ACTIVATIONS, f"the activation {text} is not supported")
        function, defaults = _ACTIVATIONS[text.lower()]
        numbers = [next(source, default) for source, default in zip(given, defaults, strict=False)]
        is_gate = node.op != "LSTM" or place % 3 < 2
        found.append(partial(_activate, function, numbers, limit if is_gate else None))
    return list(found)


def _activate(
    function: Callable[..., Value], numbers: list[float], limit: float | None, x: Value
) -> Value:
    return function(x if limit is None else ops.clip(x, -limit, limit), *numbers)


def _rnn_step(_: Node, own: Direction, row: Value, hidden: Value) -> list[Value]:
    return [own.activations[0](row + ops.FullyConnected().without_bias(hidden, own.recurrent))]


def _gru_step(node: Node, own: Direction, row: Value, hidden: Value) -> list[Value]:
    gate, squash = own.activations
    keep, reset, candidate = ops.split(row, 1, 3)
    if node.get("linear_before_reset", 0):
        parts = ops.split(ops.FullyConnected()(hidden, own.recurrent, own.recurrent_bias), 1, 3)
        recalled = gate(reset + parts[1]) * parts[2]
    else:
        weights, biases = ops.split(own.recurrent, 0, 3), ops.split(own.recurrent_bias, 0, 3)
        parts = [
            ops.FullyConnected()(hidden, *pair) for pair in zip(weights[:2], biases, strict=False)
        ]
        recalled = ops.FullyConnected()(gate(reset + parts[1]) * hidden, weights[2], biases[2])
    new = squash(candidate + recalled)
    return [gate(keep + parts[0]) * (hidden - new) + new]


def _lstm_step(node: Node, own: Direction, row: Value, hidden: Value, cell: Value) -> list[Value]:
    gate, squash, squash_cell = own.activations
    admit, emit, forget, candidate = ops.split(
        row + ops.FullyConnected().without_bias(hidden, own.recurrent), 1, 4
    )
    if own.peepholes:
        admit, forget = admit + cell * own.peepholes[0], forget + cell * own.peepholes[2]
    kept = 1 - gate(admit) if node.get("input_forget", 0) else gate(forget)
    cell = kept * cell + gate(admit) * squash(candidate)
    return [
        gate(emit + cell * own.peepholes[1] if own.peepholes else emit) * squash_cell(cell),
        cell,
    ]


_STEPS: dict[str, Callable[..., list[Value]]] = {
    "RNN": _rnn_step,
    "GRU": _gru_step,
    "LSTM": _lstm_step,
}


@lowers(*_STEPS)
def recurrent_layer(
    node: Node, x: Value, weights: Value, recurrent: Value, *rest: Value | None
) -> list[Value]:
    biases, lengths, *firsts, peepholes = (*rest, *[None] * 5)[:5]
    way, is_batch_first = (
        node.choice("direction", "forward", "reverse", "bidirectional"),
        node.get("layout", 0),
    )
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[way]
    firsts = firsts[: 1 + (node.op == "LSTM")]
    if is_batch_first:
        x, firsts = (
            ops.move_axis(x, 0, 1),
            [None if s is None else ops.move_axis(s, 0, 1) for s in firsts],
        )
    require_rank(x, 3)
    units, activations = static(recurrent.shape[2]), _activations(node, len(backwards))
    require(node.get("hidden_size", units) == units, "its hidden_size is not that of its weights")
    lengths = None if lengths is None or _are_whole(lengths, x.shape[0]) else ops.saturate(lengths)
    zeros, count = (
        ops.broadcast_to(constant(0, x.dtype), [ops.size_of(x, 1), units]),
        len(_USUAL[node.op]),
    )
    results = []
    for index, is_backward in enumerate(backwards):
        bias = (
            constant(np.zeros(2 * static(weights.shape[1])), x.dtype)
            if biases is None
            else ops.take(biases, 0, index)
        )
        own_bias, recurrent_bias = ops.split(bias, 0, 2)
        holes = [] if peepholes is None else ops.split(ops.take(peepholes, 0, index), 0, 3)
        own = Direction(
            ops.take(recurrent, 0, index),
            recurrent_bias,
            activations[index * count :][:count],
            holes,
        )
        turned = partial(_reversed, lengths) if is_backward else lambda y: y
        rows = ops.FullyConnected()(
            turned(x),
            ops.take(weights, 0, index),
            own_bias if node.op == "GRU" else own_bias + recurrent_bias,
        )
        state = [zeros if first is None else ops.take(first, 0, index) for first in firsts]
        lasts, collected = _run(partial(_STEPS[node.op], node, own), rows, state, zeros, lengths)
        results.append([turned(collected), *lasts])
    every, *lasts = (
        ops.stack(list(parts), int(place == 0))
        for place, parts in enumerate(zip(*results, strict=True))
    )
    return (
        [ops.move_axis(every, 2, 0), *(ops.move_axis(s, 1, 0) for s in lasts)]
        if is_batch_first
        else [every, *lasts]
    )


def _are_whole(lengths: Value, steps: Dim) -> bool:
    while isinstance(lengths.op, ops.BroadcastTo | ops.Tile | ops.Cast):
        lengths = lengths.inputs[0]
    return is_small(lengths.type) and all(size == steps for size in known_elements(lengths).flat)


def _reversed(lengths: Value | None, x: Value) -> Value:
    return ops.Reverse((0,))(x) if lengths is None else ops.ReverseSequence(0, 1)(x, lengths)


def _run(
    step: Callable[..., list[Value]],
    rows: Value,
    state: list[Value],
    like: Value,
    lengths: Value | None,
) -> tuple[list[Value], Value]:
    steps = ops.size_of(rows, 0)
    masks = [] if lengths is None else [column(column(places(steps)) < lengths)]

    def cell(now: list[Value], old: list[Value]) -> tuple[list[Value], list[Value]]:
        new = step(now[0], *old)
        if not masks:
            return new, new[:1]
        return [ops.select(now[1], a, b) for a, b in zip(new, old, strict=True)], [
            ops.select(now[1], new[0], 0)
        ]

    lasts, (collected,) = scan(cell, [rows, *masks], state, [like], number(steps))
    if lengths is not None:  # an empty sequence ends in zeros
        lasts = [ops.select(column(lengths > 0), last, 0) for last in lasts]
    return lasts, collected
