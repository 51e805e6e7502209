"""Sequences in loops and branches: unrolled, or with each sequence as tensors."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, islice, zip_longest
from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.onnx.nodes import Item, Subgraph
from litesmith.formats.onnx.packed_sequence import PackedSequence
from litesmith.formats.onnx.tensor_sequence import TensorSequence
from litesmith.ir import Builder, Constant, Graph, Type, Value, constant
from litesmith.ir.types import BOOL, INT64

MAX_UNROLLED_STEPS = 10_000


def unrolled(
    body: Subgraph, limit: Value | None, condition: Value, state: list[Any]
) -> list[Any] | None:
    """The loop's results, or None if it is not known when it ends."""
    if not isinstance(limit, Constant | None):
        return None
    count = len(state)
    rows: list[list[Value]] = []
    while limit is None or len(rows) < limit.array.item():
        if not isinstance(condition, Constant):
            return None
        if not condition.array.item():
            break
        message = f"a sequence takes over {MAX_UNROLLED_STEPS:,} steps"
        require(len(rows) < MAX_UNROLLED_STEPS, message)
        condition, *results = body(constant(len(rows), INT64), condition, *state, is_unrolled=True)
        state = results[:count]
        rows.append(results[count:])
    return [*state, *(ops.stack(list(parts), 0) for parts in zip(*rows, strict=True))]


def packed_state(body: Subgraph, state: Sequence[Item]) -> list[Item]:
    arguments = [Value(x.type) if isinstance(x, Value) else x for x in state]
    _, *after = tried(body, Value(Type(INT64, ())), Value(Type(BOOL, ())), *arguments)
    return packed(state, after)


def tried(graph: Subgraph, *arguments: Item) -> list[Item]:
    """Its results, built only to learn their types."""
    with Builder(Graph(), Builder.current().location):
        return graph(*arguments)


def packed(items: Sequence[Item], others: Sequence[Item]) -> list[Item]:
    """The `others` show what an empty sequence may come to hold."""
    return [
        PackedSequence.of(item, _an_element(item, other))
        if isinstance(item, TensorSequence)
        else item
        for item, other in zip_longest(items, others[: len(items)])
    ]


def _an_element(sequence: TensorSequence, other: Item) -> Value:
    """A value of the type of some tensor in either."""
    if isinstance(other, PackedSequence):
        return Value(other.pattern.type.with_shape(other.pattern.shape[1:]))
    return next(chain(sequence, other if isinstance(other, TensorSequence) else ()), constant(0))


def on_tensors(body: Subgraph, like: Sequence[Item]) -> Subgraph:
    """The body with three tensors in place of each sequence, given a packed state `like` this."""

    def lower(time: Value, flag: Value, *tensors: Value, is_unrolled: bool) -> list[Any]:
        condition, *results = body(time, flag, *items_of(tensors, like))
        return [condition, *tensors_of(packed(results, like))]

    return Subgraph(lower, body.output_count + len(tensors_of(like)) - len(like))


def tensors_of(items: Sequence[Any]) -> list[Value]:
    return [
        x for item in items for x in (item.parts if isinstance(item, PackedSequence) else [item])
    ]


def items_of(tensors: Sequence[Value], like: Sequence[Item]) -> list[Item]:
    """Any tensors beyond those of the state stay as they are."""
    rest = iter(tensors)
    state = [
        PackedSequence(*islice(rest, 3)) if isinstance(item, PackedSequence) else next(rest)
        for item in like
    ]
    return [*state, *rest]
