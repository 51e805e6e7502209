"""NumPy's advanced indexing: a subscript has integer tensors, masks, and None for a whole axis."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from litesmith import ops
from litesmith.ir import Value
from litesmith.ir.types import BOOL, INT32
from litesmith.nn import blocks, scatter
from litesmith.nn.grids import arange
from litesmith.nn.indexing import wrapped

Subscript = Sequence[Value | None]


class _Indexed:
    """A tensor whose indexed axes lie side by side, each with one integer index."""

    def __init__(self, x: Value, subscript: Subscript) -> None:
        indices: dict[int, Value] = {}
        for axis, index in enumerate(subscript):
            if index is not None and index.dtype == BOOL:
                x = _merged(x, axis, index.rank)
                index = scatter.true_indices(ops.reshape(index, [-1]))
            if index is not None:
                indices[axis] = index
        self.order = list(range(x.rank))
        self.axis = min(indices)
        if max(indices) - self.axis >= len(indices):
            self.order = [*indices, *(axis for axis in self.order if axis not in indices)]
            self.axis = 0
        self.x = ops.transpose(x, self.order)
        self.indices = dict(enumerate(indices.values(), self.axis))

    def rows(self) -> Value:
        """The tensor with its indexed axes merged."""
        return _merged(self.x, self.axis, len(self.indices))

    def row_indices(self, *, wraps: bool) -> Value:
        sizes = ops.sizes_of(self.x)[: self.axis + len(self.indices)]
        terms = [
            wrapped(index, sizes[axis], wraps=wraps) * ops.size_product(sizes[axis + 1 :])
            for axis, index in self.indices.items()
        ]
        return reduce(ops.add, terms)

    def result_sizes(self) -> list[ops.Size]:
        sizes = ops.sizes_of(self.x)
        shape = reduce(ops.BroadcastShapes(), map(ops.shape_of, self.indices.values()))
        return [*sizes[: self.axis], *ops.as_sizes(shape), *sizes[self.axis + len(self.indices) :]]

    def block_sizes(self, block: blocks.Block) -> list[ops.Size]:
        return [block.lengths.get(axis, size) for axis, size in enumerate(ops.sizes_of(self.x))]


def read(x: Value, subscript: Subscript) -> Value:
    """`x[subscript]`."""
    indexed = _Indexed(x, subscript)
    block = blocks.block_of(indexed.indices, wraps=True)
    if block and all(start == 0 for start in block.starts.values()):
        corner = ops.Window()(
            indexed.x, [0] * indexed.x.rank, ops.vector(indexed.block_sizes(block))
        )
        return ops.reshape(corner, indexed.result_sizes())
    return ops.Gather(indexed.axis)(indexed.rows(), indexed.row_indices(wraps=True))


def write(
    x: Value,
    subscript: Subscript,
    new: Value,
    *,
    reduction: str = "none",
    includes_old: bool = True,
    wraps: bool = True,
) -> Value:
    """`x` after `x[subscript] = new`. See `scatter.combine_along` for the reductions."""
    if reduction == "none" and (chosen := _write_by_mask(x, subscript, new)) is not None:
        return chosen
    indexed = _Indexed(x, subscript)
    sizes = indexed.result_sizes()
    if 0 < new.rank < len(sizes):  # as a reshape, which may cancel the one that dropped these axes
        new = ops.expand_dims(new, *range(len(sizes) - new.rank))
    new = ops.broadcast_to(ops.squeeze(new, *range(new.rank - len(sizes))), sizes)
    if reduction == "none" and (block := blocks.block_of(indexed.indices, wraps=wraps)):
        new = ops.reshape(new, indexed.block_sizes(block))
        y = blocks.write_block(indexed.x, new, block.starts)
    else:
        indices = indexed.row_indices(wraps=wraps)
        rows = scatter.combine_along(
            indexed.rows(),
            ops.reshape(indices, [-1]),
            _merged(new, indexed.axis, indices.rank),
            axis=indexed.axis,
            reduction=reduction,
            includes_old=includes_old,
        )
        y = ops.reshape(rows, ops.sizes_of(indexed.x))
    return ops.reshape(ops.transpose(y, np.argsort(indexed.order).tolist()), ops.sizes_of(x))


def fill_in_order(x: Value, mask: Value, source: Value) -> Value:
    """`x` with the first elements of `source` where an equally shaped mask is true."""
    flat, is_new, new = (ops.reshape(each, [-1]) for each in (x, mask, source))
    count = ops.size_of(flat, 0)
    places = ops.Cumsum(0, exclusive=True)(ops.cast(is_new, INT32)) + count
    chosen = ops.select(is_new, places, arange(count))
    return ops.reshape(ops.Gather()(ops.concat([flat, new], 0), chosen), ops.sizes_of(x))


def _write_by_mask(x: Value, subscript: Subscript, new: Value) -> Value | None:
    """If one mask chooses and all its places get the same, no size depends on the data."""
    (axis, mask), *others = [each for each in enumerate(subscript) if each[1] is not None]
    if others or mask is None or mask.dtype != BOOL:
        return None
    after = x.rank - axis - mask.rank
    if new.rank > after:
        place = new.rank - after - 1
        if new.shape[place] != 1:
            return None
        sizes = ops.sizes_of(new)
        before = sizes[max(place - axis, 0) : place]
        new = ops.reshape(new, [*before, *[1] * mask.rank, *sizes[place + 1 :]])
    return ops.select(ops.expand_dims(mask, *range(mask.rank, mask.rank + after)), new, x)


def _merged(x: Value, axis: int, count: int) -> Value:
    return ops.regroup(x, [1] * axis + [count] + [1] * (x.rank - axis - count))
