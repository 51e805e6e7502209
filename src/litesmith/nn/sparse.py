"""Sparse and ragged tensors, as the dense ones that they consist of."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith import ops
from litesmith.ir import Value, constant
from litesmith.ir.types import INT32
from litesmith.nn.grids import arange, column, number
from litesmith.nn.padding import pad
from litesmith.nn.searching import bincount


def strides_of(shape: Value) -> Value:
    """How far one step along each axis goes in the flattened tensor, in the shape's type."""
    strides: list[Value] = [constant(1, shape.dtype)]
    for size in reversed(ops.unstack(shape, 0)[1:]):
        strides.insert(0, strides[0] * size)
    return ops.stack(strides, 0)


def ascending_order(keys: Value) -> Value:
    """Equal keys keep their order. A last, extra key keeps the kernel from an empty input."""
    count = ops.size_of(keys, 0)
    padded = ops.concat([-keys, constant([-(1 << 31)], INT32)], 0)
    return ops.Gather()(ops.TopK().results(padded, number(count + 1))[1], arange(count))


def fill_empty_rows(indices: Value, values: Value, rows: ops.Size, default: Value) -> list[Value]:
    """The entries by row, with the default at the start of each empty one.

    Also returns which rows were empty, and where each old entry now is.
    """
    count = ops.size_of(indices, 0)
    is_empty = ops.equal(bincount(ops.cast(ops.take(indices, 1, 0), INT32), rows), 0)
    is_first = ops.cast(ops.equal(arange(ops.size_of(indices, 1)), 0), indices.dtype)
    indices = ops.concat([indices, ops.cast(ops.NonZero()(is_empty), indices.dtype) * is_first], 0)
    order = ascending_order(ops.cast(ops.take(indices, 1, 0), INT32))
    values = ops.concat([values, ops.reshape(default, [1])], 0)
    return [
        ops.Gather()(indices, order),
        ops.Gather()(values, ops.minimum(order, number(count))),
        is_empty,
        ops.Gather()(ascending_order(order), arange(count)),
    ]


def splits_of(row_numbers: Value, rows: ops.Size) -> Value:
    """From the row of each value to where each row starts, and where the last one ends."""
    return ops.Cumsum(0)(pad(ops.cast(bincount(row_numbers, rows), INT32), [(1, 0)]))


def ragged_to_dense(
    values: Value, splits: Sequence[Value], sizes: Sequence[ops.Size], default: Value
) -> Value:
    """There are `splits` for each ragged axis. In `sizes`, -1 stands for the longest."""
    rows = number(ops.size_of(splits[0], 0)) - 1
    positions = arange(_size_or(sizes[0], rows))
    is_inside = positions < rows
    for bounds, size in zip(splits, sizes[1:], strict=False):
        # An empty row is added, for the positions outside to point at.
        lengths = ops.concat([bounds, ops.take(bounds, 0, ops.Span(-1, None))], 0)
        lengths = ops.take(lengths, 0, ops.Span(1, None)) - bounds
        positions = ops.select(is_inside, positions, number(ops.size_of(bounds, 0)) - 1)
        places = arange(_size_or(size, ops.reduce_axes("max", lengths, [0])))
        is_inside = places < column(ops.Gather()(lengths, positions))
        positions = column(ops.Gather()(bounds, positions)) + places
    # One more row, of defaults, serves the positions outside.
    filler = ops.broadcast_to(default, [1, *ops.sizes_of(values)[1:]])
    positions = ops.select(is_inside, positions, number(ops.size_of(values, 0)))
    return ops.Gather()(ops.concat([values, filler], 0), positions)


def _size_or(size: ops.Size, longest: Value) -> ops.Size:
    if isinstance(size, int):
        return ops.as_size(longest) if size < 0 else size
    return ops.as_size(ops.select(size < 0, longest, size))
