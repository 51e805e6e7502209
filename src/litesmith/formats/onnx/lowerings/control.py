"""If, Loop and Scan. Their graphs may read any value around them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Item, Node, Subgraph
from litesmith.ir import Builder, Constant, Graph, Type, Value, constant
from litesmith.ir.types import BOOL, INT32, INT64
from litesmith.ops.expansions.grids import number
from litesmith.ops.expansions.recurrent import scan
from litesmith.ops.operands import array_of, integer, is_all
from litesmith.ops.regions import conditional, while_loop

MAX_UNROLLED_STEPS = 10_000
STEPS_WITHOUT_END = np.iinfo(INT32).max


def _tensors(items: Sequence[Item]) -> list[Value]:
    tensors = [item for item in items if isinstance(item, Value)]
    require(len(tensors) == len(items), "a sequence's length must not depend on the data")
    return tensors


@lowers("If")
def branch(node: Node, choice: Value) -> list[Any]:
    then, otherwise = node["then_branch"], node["else_branch"]
    if isinstance(choice, Constant):
        return list(then() if choice.array.item() else otherwise())
    return conditional(choice, lambda: _tensors(then()), lambda: _tensors(otherwise()))


def _tried(body: Subgraph, types: Sequence[Type]) -> tuple[list[Value], list[Value]]:
    """The arguments and results of a step that is only built to be looked at."""
    arguments = [Value(type) for type in types]
    with Builder(Graph(), Builder.current().location):
        return arguments, _tensors(body(*arguments))


@lowers("Loop")
def loop(
    node: Node, most: Value | None = None, goes_on: Value | None = None, *firsts: Item
) -> list[Any]:
    body = node["body"]
    limit = constant(STEPS_WITHOUT_END) if most is None else ops.reshape(ops.saturate(most), [])
    truth = constant(True) if goes_on is None else ops.reshape(goes_on, [])
    if any(isinstance(first, list) for first in firsts):
        return _unrolled(body, limit, truth, goes_on is not None, list(firsts))
    state, count = _tensors(firsts), len(firsts)
    if len(node.attributes["body"].g.output) == 1 + count:  # it collects nothing
        return _open_ended(node, body, limit, truth, goes_on is not None, state, [])
    given, (again, *results) = _tried(
        body, [Type(INT64, ()), Type(BOOL, ()), *(x.type for x in state)]
    )
    like = results[count:]
    never_stops = goes_on is None or (
        is_all(truth, True) and (again is given[1] or is_all(again, True))
    )
    keeps_shapes = all(new.shape == old.shape for new, old in zip(results, state, strict=False))
    if never_stops and most is not None and keeps_shapes and all(x.type.is_static for x in like):

        def cell(now: list[Value], old: list[Value]) -> tuple[list[Value], list[Value]]:
            news = _tensors(body(ops.cast(now[0], INT64), truth, *old))[1:]
            return news[:count], news[count:]

        lasts, collected = scan(cell, [], state, like, ops.maximum(limit, 0))
        return [*lasts, *collected]
    return _open_ended(node, body, limit, truth, goes_on is not None, state, like)


def _open_ended(
    node: Node,
    body: Subgraph,
    limit: Value,
    truth: Value,
    may_stop: bool,
    state: list[Value],
    like: list[Value],
) -> list[Value]:
    """Nobody knows how much is collected, so it grows as a vector, beside its rows' shape."""
    count, width = len(state), len(like)
    blanks = [constant(np.zeros(0, x.dtype)) for x in like]
    shapes = [
        ops.vector([1, *(size if isinstance(size, int) else 0 for size in x.shape)]) for x in like
    ]

    def step(values: list[Value]) -> list[Value]:
        time, flag, *rest = values
        again, *news = _tensors(body(ops.cast(time, INT64), flag, *rest[:count]))
        rows = [ops.expand_dims(row, 0) for row in news[count:]]
        grown = [
            ops.concat([old, ops.reshape(row, [-1])], 0)
            for old, row in zip(rest[count:], rows, strict=False)
        ]
        return [time + 1, ops.reshape(again, []), *news[:count], *grown, *map(ops.shape_of, rows)]

    def test(values: list[Value]) -> Value:
        return (values[0] < limit) & values[1] if may_stop else values[0] < limit

    steps, _, *lasts = while_loop(test, step, [constant(0), truth, *state, *blanks, *shapes])
    collected = [
        ops.Reshape()(
            flat,
            ops.vector(
                [
                    steps,
                    *(
                        s if isinstance(s, int) else ops.take(shape, 0, axis)
                        for axis, s in enumerate(x.shape, 1)
                    ),
                ]
            ),
        )
        for flat, shape, x in zip(lasts[count:], lasts[count + width :], like, strict=False)
    ]
    return [*lasts[:count], *collected]


def _unrolled(
    body: Subgraph, limit: Value, truth: Value, may_stop: bool, state: list[Any]
) -> list[Any]:
    rows, count = [], len(state)
    for time in range(integer(limit, "with a sequence, the number of steps")):
        if may_stop and not array_of(truth, "with a sequence, the condition").item():
            break
        require(time < MAX_UNROLLED_STEPS, f"a sequence takes over {MAX_UNROLLED_STEPS:,} steps")
        truth, *news = body(constant(time, INT64), truth, *state, is_unrolled=True)
        state = news[:count]
        rows.append(news[count:])
    return [*state, *(ops.stack(list(parts), 0) for parts in zip(*rows, strict=True))]


@lowers("Scan")
def scan_over(node: Node, *operands: Value | None) -> list[Value]:
    if node.opset >= 9:
        return _scan(node, _tensors(operands), "scan_input_directions")
    require(operands[0] is None, "sequence lengths are supported from opset 9 on")
    samples = zip(*(ops.unstack(x, 0) for x in _tensors(operands[1:])), strict=True)
    results = [_scan(node, list(sample), "directions") for sample in samples]
    return [ops.stack(list(parts), 0) for parts in zip(*results, strict=True)]


def _scan(node: Node, operands: list[Value], directions: str) -> list[Value]:
    body, count = node["body"], len(operands) - node["num_scan_inputs"]
    state, sequences = operands[:count], []
    for x, axis, is_backward in zip(
        operands[count:],
        _or_zeros(node, "scan_input_axes"),
        _or_zeros(node, directions),
        strict=False,
    ):
        sequences.append(
            ops.move_axis(ops.Reverse((axis % x.rank,))(x) if is_backward else x, axis, 0)
        )
    blank_rows = [ops.broadcast_to(constant(0, x.dtype), ops.sizes_of(x)[1:]) for x in sequences]
    like = _tensors(body(*state, *blank_rows))[count:]

    def cell(rows: list[Value], old: list[Value]) -> tuple[list[Value], list[Value]]:
        news = _tensors(body(*old, *rows))
        return news[:count], news[count:]

    if sequences[0].shape[0] == 0:
        return [
            *state,
            *(ops.broadcast_to(constant(0, x.dtype), [0, *ops.sizes_of(x)]) for x in like),
        ]
    lasts, collected = scan(cell, sequences, state, like, number(ops.size_of(sequences[0], 0)))
    for y, axis, is_backward in zip(
        collected,
        _or_zeros(node, "scan_output_axes"),
        _or_zeros(node, "scan_output_directions"),
        strict=False,
    ):
        lasts.append(ops.move_axis(ops.Reverse((0,))(y) if is_backward else y, 0, axis))
    return lasts


def _or_zeros(node: Node, name: str) -> Iterator[int]:
    return chain(node.get(name, ()), repeat(0))
