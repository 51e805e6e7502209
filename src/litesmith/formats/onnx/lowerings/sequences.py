"""Sequences and optional values. They exist only while the model is read."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import LoweringTable
from litesmith.formats.onnx.lowerings.registry import LOWERINGS
from litesmith.formats.onnx.nodes import Item, Subgraph
from litesmith.formats.onnx.tensor_sequence import TensorSequence
from litesmith.ir import Constant, Value, constant
from litesmith.ir.types import INT64, normalize_axis, static
from litesmith.ops.operands import integer

MAX_LENGTH = 10_000
_POSITION = "a position in a sequence"

_TABLE = LoweringTable(
    {
        "Identity": lambda item: [item],
        "Optional": lambda item=None: [item],
        "OptionalGetElement": lambda item: [item],
        "OptionalHasElement": lambda item=None: constant(item is not None),
        "SequenceEmpty": lambda: [TensorSequence()],
        "SequenceConstruct": lambda *tensors: [TensorSequence.of(tensors)],
        "SequenceLength": lambda sequence: constant(len(sequence), INT64),
    }
)


@_TABLE.add("SequenceInsert")
def insert(sequence: TensorSequence, x: Value, position: Value | None = None) -> list[Item]:
    index = len(sequence) if position is None else integer(position, _POSITION)
    return [sequence.inserted(index, x)]


@_TABLE.add("SequenceErase")
def erase(sequence: TensorSequence, position: Value | None = None) -> list[Item]:
    return [sequence.erased(-1 if position is None else integer(position, _POSITION))]


@_TABLE.add("SequenceAt")
def element_at(sequence: TensorSequence, position: Value) -> Value:
    if isinstance(position, Constant):
        return sequence[integer(position, _POSITION)]
    are_alike = len({x.type for x in sequence}) == 1
    require(are_alike, f"{_POSITION} of unlike tensors must be a constant")
    index = ops.reshape(ops.saturate(position), []) % len(sequence)
    return ops.Gather()(ops.stack(list(sequence), 0), index)


@_TABLE.add("SplitToSequence")
def split_to_sequence(
    x: Value, sizes: Value | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Item]:
    """`sizes` has the size of each part, or one size for all of them."""
    axis = normalize_axis(axis, x.rank)
    if sizes is not None and sizes.rank:
        return [
            TensorSequence.of(nn.split_by_sizes(x, ops.as_sizes(ops.saturate(sizes)), axis=axis))
        ]
    total = static(x.shape[axis], "the size that is split")
    step = 1 if sizes is None else integer(sizes, "a part's size")
    require(total <= MAX_LENGTH * step, f"a sequence has over {MAX_LENGTH:,} tensors")
    parts = nn.split_by_sizes(
        x, [min(step, total - start) for start in range(0, total, step)], axis=axis
    )
    if sizes is None and not keepdims:
        parts = [ops.squeeze(part, axis) for part in parts]
    return [TensorSequence.of(parts)]


@_TABLE.add("ConcatFromSequence")
def concat_from_sequence(sequence: TensorSequence, *, axis: int, new_axis: int = 0) -> Value:
    parts = list(sequence)
    return ops.stack(parts, axis) if new_axis else ops.concat(parts, axis)


@_TABLE.add("SequenceMap")
def map_over(sequence: TensorSequence, *others: Item, body: Subgraph) -> list[Item]:
    rows = [
        body(x, *(each[index] if isinstance(each, TensorSequence) else each for each in others))
        for index, x in enumerate(sequence)
    ]
    return [TensorSequence.of([row[index] for row in rows]) for index in range(body.output_count)]


LOWERINGS.update(_TABLE)
SEQUENCE_OPERATORS = {*_TABLE, "Loop"}
