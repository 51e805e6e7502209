"""Sequences and optional values. They exist only while the model is read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.lowerings.shapes import pieces
from litesmith.formats.onnx.nodes import Item, Node
from litesmith.ir import Constant, Value, constant
from litesmith.ir.types import INT64, normalize_axis, static
from litesmith.ops.operands import integer

MAX_LENGTH = 10_000
_PLACE = "a place in a sequence"


def _insert(_: Node, sequence: list[Value], x: Value, place: Value | None = None) -> list[Item]:
    at = len(sequence) if place is None else integer(place, _PLACE)
    return [[*sequence[:at], x, *sequence[at:]]]


def _erase(_: Node, sequence: list[Value], place: Value | None = None) -> list[Item]:
    rest = list(sequence)
    del rest[-1 if place is None else integer(place, _PLACE)]
    return [rest]


def _at(_: Node, sequence: list[Value], place: Value) -> Value:
    if isinstance(place, Constant):
        return sequence[integer(place, _PLACE)]
    require(len({x.type for x in sequence}) == 1, f"{_PLACE} of unlike tensors must be a constant")
    return ops.Gather()(
        ops.stack(sequence, 0), ops.reshape(ops.saturate(place), []) % len(sequence)
    )


def _split(node: Node, x: Value, given: Value | None = None) -> list[Item]:
    axis = normalize_axis(node.get("axis", 0), x.rank)
    if given is not None and given.rank:
        return [pieces(x, axis, ops.as_sizes(ops.saturate(given)))]
    total, step = (
        static(x.shape[axis], "the size that is split"),
        1 if given is None else integer(given, "a part's size"),
    )
    require(total <= MAX_LENGTH * step, f"a sequence has over {MAX_LENGTH:,} tensors")
    parts = pieces(x, axis, [min(step, total - start) for start in range(0, total, step)])
    return [
        parts
        if given is not None or node.get("keepdims", 1)
        else [ops.squeeze(part, axis) for part in parts]
    ]


def _map(node: Node, sequence: list[Value], *others: Item) -> list[Item]:
    body = node["body"]
    rows = [
        body(x, *(each[i] if isinstance(each, list) else each for each in others))
        for i, x in enumerate(sequence)
    ]
    return [[row[index] for row in rows] for index in range(len(node.wanted))]


_LOWERINGS: dict[str, Callable[..., Any]] = {
    "Identity": lambda _, item: [item],
    "Optional": lambda _, item=None: [item],
    "OptionalGetElement": lambda _, item: [item],
    "OptionalHasElement": lambda _, item=None: constant(item is not None),
    "SequenceEmpty": lambda _: [[]],
    "SequenceConstruct": lambda _, *tensors: [list(tensors)],
    "SequenceLength": lambda _, sequence: constant(len(sequence), INT64),
    "SequenceInsert": _insert,
    "SequenceErase": _erase,
    "SequenceAt": _at,
    "SequenceMap": _map,
    "SplitToSequence": _split,
    "ConcatFromSequence": lambda node, parts: (
        ops.stack if node.get("new_axis", 0) else ops.concat
    )(parts, node["axis"]),
}
for _name, _lowering in _LOWERINGS.items():
    lowers(_name)(_lowering)
SEQUENCE_OPERATORS = {*_LOWERINGS, "Loop"}
