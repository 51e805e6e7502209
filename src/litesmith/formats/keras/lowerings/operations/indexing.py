"""Subscripts, slices and gathers."""

from __future__ import annotations

from typing import Any

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.keras.dtypes import dtype_named
from litesmith.formats.keras.lowerings.operations.promotion import (
    along,
    listed,
    size,
    sizes,
    tensor,
)
from litesmith.formats.keras.lowerings.registry import lowers_operation
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Value, constant
from litesmith.ir.types import BOOL, INT32, INT32_MAX, is_integer, normalize_axis
from litesmith.nn.slicing import sliding_windows


@lowers_operation("GetItem")
def get_item(x: Any, key: Any) -> Value:
    """`x[key]`, with numbers, slices, None and an ellipsis in the key."""
    value = tensor(x)
    entries = key if isinstance(key, list) else [key]
    unnamed = value.rank - sum(entry is not None and entry is not ... for entry in entries)
    require(unnamed >= 0, f"the subscript has more indices than the {value.rank} axes of its input")
    require(sum(entry is ... for entry in entries) <= 1, "the subscript has more than one ellipsis")
    slices: list[nn.AxisSlice] = []
    new_axes: list[int] = []
    for entry in entries:
        if entry is None:
            new_axes.append(len(new_axes) + sum(not each.drops_axis for each in slices))
        elif entry is ...:
            slices += [nn.AxisSlice()] * unnamed
        elif isinstance(entry, slice):
            start, stop = (
                None if end is None else _index(end) for end in (entry.start, entry.stop)
            )
            step = 1 if entry.step is None else _index(entry.step)
            slices.append(nn.AxisSlice(start, stop, step))
        else:
            slices.append(nn.AxisSlice(_index(entry), 0, 1, drops_axis=True))
    slices += [nn.AxisSlice()] * (value.rank - len(slices))
    return nn.strided_slice(value, slices, new_axes=new_axes)


def _index(entry: Any) -> ops.Size:
    if type(entry) is int:
        return max(-INT32_MAX, min(entry, INT32_MAX))
    index = tensor(entry)
    if index.rank or not is_integer(index.dtype):
        raise NeedsKeras(f"a subscript of the type {index.type} is not supported")
    return size(ops.saturate(index))


@lowers_operation("Slice")
def slice_(inputs: Any, start_indices: Any, *, shape: Any) -> Value:
    return ops.Window()(tensor(inputs), ops.vector(sizes(start_indices)), ops.vector(sizes(shape)))


@lowers_operation("Take")
def take(x: Any, indices: Any, *, axis: int | None = None) -> Value:
    value, axis = along(x, axis)
    return nn.gather(value, tensor(indices), axis=axis)


@lowers_operation("TakeAlongAxis")
def take_along_axis(x: Any, indices: Any, *, axis: int | None = None) -> Value:
    """Apart from that axis, the two operands broadcast against each other."""
    value, axis = along(x, axis)
    places = tensor(indices, INT32)
    own = ops.sizes_of(value)
    wanted = ops.sizes_of(places)
    require(len(own) == len(wanted), "the indices must have the input's rank")
    shape = ops.as_sizes(ops.BroadcastShapes()(*map(ops.vector, (_at(own, axis, 1), wanted))))
    value = ops.broadcast_to(value, _at(shape, axis, own[axis]))
    return nn.gather_elements(value, ops.broadcast_to(places, shape), axis=axis)


def _at(shape: list[ops.Size], axis: int, new: ops.Size) -> list[ops.Size]:
    return [*shape[:axis], new, *shape[axis + 1 :]]


@lowers_operation("Diff")
def diff(a: Any, *, n: int = 1, axis: int = -1) -> Value:
    value, axis = along(a, axis)
    difference = ops.not_equal if value.dtype == BOOL else ops.sub
    require(0 <= n <= 1 << 10, f"{n} is no number of differences")
    for _ in range(n):
        later = ops.take(value, axis, ops.Span(1))
        value = difference(later, ops.take(value, axis, ops.Span(None, -1)))
    return value


@lowers_operation("ExtractSequences")
def extract_sequences(x: Any, *, sequence_length: int, sequence_stride: int) -> Value:
    value, axis = along(x, -1)
    return sliding_windows(value, axis=axis, size=sequence_length, step=sequence_stride)


@lowers_operation("Digitize")
def digitize(x: Any, bins: Any) -> Value:
    return nn.bucketize(tensor(x), listed(bins))


@lowers_operation("OneHot")
def one_hot(
    x: Any, *, num_classes: Any, axis: int = -1, dtype: str | None = None, sparse: bool = False
) -> Value:
    require_choice("sparse", sparse, False)
    ids = tensor(x)
    on, off = (constant(number, dtype_named(dtype or "float32")) for number in (1, 0))
    op = ops.OneHot(normalize_axis(axis, ids.rank + 1))
    return op(as_ids(ids), size(num_classes), on, off)


def as_ids(x: Value) -> Value:
    return x if x.dtype.kind == "i" and x.dtype.itemsize >= 4 else ops.cast(x, INT32)
