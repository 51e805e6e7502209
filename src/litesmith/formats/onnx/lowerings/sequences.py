"""Sequences and optional values. They exist only while the model is read, or as tensors."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import LoweringTable
from litesmith.formats.onnx.lowerings.registry import LOWERINGS
from litesmith.formats.onnx.nodes import Item, Subgraph
from litesmith.formats.onnx.packed_sequence import PackedSequence
from litesmith.formats.onnx.tensor_sequence import TensorSequence
from litesmith.ir import Constant, Value, constant
from litesmith.ir.types import INT64, normalize_axis
from litesmith.nn.grids import arange, number
from litesmith.ops.operands import integer
from litesmith.ops.regions import while_loop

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
    }
)
AnySequence = TensorSequence | PackedSequence


@_TABLE.add("SequenceLength")
def length(sequence: AnySequence) -> Value:
    if isinstance(sequence, PackedSequence):
        return ops.cast(sequence.length, INT64)
    return constant(len(sequence), INT64)


@_TABLE.add("SequenceInsert")
def insert(sequence: AnySequence, x: Value, position: Value | None = None) -> list[Item]:
    if isinstance(sequence, TensorSequence) and not isinstance(position, Constant | None):
        sequence = PackedSequence.of(sequence, like=x)
    if isinstance(sequence, PackedSequence):
        return [sequence.inserted(position, x)]
    index = len(sequence) if position is None else integer(position, _POSITION)
    return [sequence.inserted(index, x)]


@_TABLE.add("SequenceErase")
def erase(sequence: AnySequence, position: Value | None = None) -> list[Item]:
    if isinstance(sequence, TensorSequence) and not isinstance(position, Constant | None):
        sequence = PackedSequence.of(sequence, like=sequence[0])
    if isinstance(sequence, PackedSequence):
        return [sequence.erased(constant(-1) if position is None else position)]
    return [sequence.erased(-1 if position is None else integer(position, _POSITION))]


@_TABLE.add("SequenceAt")
def element_at(sequence: AnySequence, position: Value) -> Value:
    if isinstance(sequence, PackedSequence):
        return sequence.at(position)
    if isinstance(position, Constant):
        return sequence[integer(position, _POSITION)]
    if len({x.type for x in sequence}) != 1:
        return PackedSequence.of(sequence, like=sequence[0]).at(position)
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
    if not isinstance(total := x.shape[axis], int):
        size = constant(1) if sizes is None else ops.saturate(sizes)
        return [_split_in_a_loop(x, axis, size, keeps_axis=sizes is not None or bool(keepdims))]
    step = 1 if sizes is None else integer(sizes, "a part's size")
    require(total <= MAX_LENGTH * step, f"a sequence has over {MAX_LENGTH:,} tensors")
    parts = nn.split_by_sizes(
        x, [min(step, total - start) for start in range(0, total, step)], axis=axis
    )
    if sizes is None and not keepdims:
        parts = [ops.squeeze(part, axis) for part in parts]
    return [TensorSequence.of(parts)]


def _split_in_a_loop(x: Value, axis: int, step: Value, keeps_axis: bool) -> PackedSequence:
    total = number(ops.size_of(x, axis))

    def part(start: Value) -> Value:
        indices = start + arange(ops.minimum(step, total - start)) if keeps_axis else start
        return ops.Gather(axis)(x, indices)

    def append(state: list[Value]) -> list[Value]:
        start, *parts = state
        return [start + step, *PackedSequence(*parts).inserted(None, part(start)).parts]

    empty = PackedSequence.of([], like=part(constant(0)))
    _, *parts = while_loop(lambda state: state[0] < total, append, [constant(0), *empty.parts])
    return PackedSequence(*parts)


@_TABLE.add("ConcatFromSequence")
def concat_from_sequence(sequence: AnySequence, *, axis: int, new_axis: int = 0) -> Value:
    if isinstance(sequence, PackedSequence):
        return sequence.joined(axis, bool(new_axis))
    parts = list(sequence)
    return ops.stack(parts, axis) if new_axis else ops.concat(parts, axis)


@_TABLE.add("SequenceMap")
def map_over(sequence: TensorSequence, *others: Item, body: Subgraph) -> list[Item]:
    is_packed = any(isinstance(each, PackedSequence) for each in (sequence, *others))
    require(not is_packed, "the sequence's length must not depend on the data", "write a Loop")
    rows = [
        body(x, *(each[index] if isinstance(each, TensorSequence) else each for each in others))
        for index, x in enumerate(sequence)
    ]
    return [TensorSequence.of([row[index] for row in rows]) for index in range(body.output_count)]


LOWERINGS.update(_TABLE)
SEQUENCE_OPERATORS = {*_TABLE, "Loop"}
