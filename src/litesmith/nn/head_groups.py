"""Keys and values that neighbouring heads of the queries share."""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Constant, Value
from litesmith.nn.grids import arange

_UPSAMPLING = ops.Resize("resize_nearest_neighbor", half_pixel_centers=True)


def repeat_heads(x: Value, heads: ops.Size, axis: int = 1) -> Value:
    """Repeat each head for the group of neighbours that share it."""
    own = ops.size_of(x, axis)
    if isinstance(own, int) and isinstance(heads, int):
        require(own and heads % own == 0, "the heads do not divide into groups")
    return x if own == heads else ops.Gather(axis)(x, arange(heads) // (heads // own))


def shared_heads(x: Value) -> Value | None:
    """The fewer heads that `x`, [..., heads, rows, columns], repeats, if it is a repetition."""
    if x.rank < 3 or not isinstance(heads := x.shape[-3], int):
        return None
    match x:
        case Value(ops.Gather(axis, 0), [source, Constant() as ids]) if axis == x.rank - 3:
            own = source.shape[axis]
            if _is_grouped(source, x) and isinstance(own, int):
                in_order = np.arange(own).repeat(heads // own)
                return source if np.array_equal(ids.array, in_order) else None
        case Value(op, [source, _]) if op == _UPSAMPLING:  # as the rules leave an expanded axis
            return source if _is_grouped(source, x) else None
        case Value(ops.Reshape(), [Value(ops.BroadcastTo() | ops.Tile(), [source, _]) as wide, _]):
            if source.rank == x.rank + 1 and source.shape[-3] == 1:
                grown = (*x.shape[:-3], source.shape[-4], wide.shape[-3], *x.shape[-2:])
                if wide.shape == grown and source.shape == (*grown[:-3], 1, *grown[-2:]):
                    return ops.squeeze(source, -3) if wide.shape[-3] != 1 else None
    return None


def product_by_groups(product: ops.MatMul, x: Value, shared: Value) -> Value:
    """The product of each head of `x` with its group's matrix. A group's rows go together."""
    *outer, heads, rows, columns = ops.sizes_of(x)
    groups = ops.size_of(shared, -3)
    y = product(ops.reshape(x, [*outer, groups, rows * (heads // groups), columns]), shared)
    return ops.reshape(y, [*ops.sizes_of(y)[:-3], heads, rows, ops.size_of(y, -1)])


def _is_grouped(source: Value, x: Value) -> bool:
    """Whether only the number of heads differs, and by a whole factor."""
    if source.rank != x.rank or source.shape[:-3] != x.shape[:-3]:
        return False
    own = source.shape[-3]
    heads = x.shape[-3]
    is_factor = isinstance(own, int) and isinstance(heads, int) and 0 < own < heads
    return is_factor and heads % own == 0 and source.shape[-2:] == x.shape[-2:]
