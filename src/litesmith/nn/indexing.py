"""Gathering and scattering, with negative indices that count from the end."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Constant, Value, constant
from litesmith.ir.types import (
    INT32,
    INT32_MAX,
    INT64,
    STRING,
    normalize_axis,
)
from litesmith.nn import blocks, scatter
from litesmith.nn.grids import arange, column
from litesmith.ops.operands import (
    integer,
    replaced,
    require_rank,
)


def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    axis = normalize_axis(axis, x.rank)
    if isinstance(indices, Constant) and indices.rank == 0:
        index = integer(indices, "the index")
        require(abs(index) < INT32_MAX, "the index is out of range")
        return ops.take(x, axis, index)
    return ops.Gather(axis)(x, wrapped(indices, ops.size_of(x, axis)))


def gather_elements(x: Value, indices: Value, *, axis: int = 0, wraps: bool = True) -> Value:
    """Each element of `indices` replaces its own coordinate along the axis."""
    axis = normalize_axis(axis, x.rank)
    if x.shape[:axis] == indices.shape[:axis] and x.shape[axis + 1 :] == indices.shape[axis + 1 :]:
        if (rows := _row_indices(indices, axis)) is not None:
            return ops.Gather(axis, axis)(x, wrapped(rows, ops.size_of(x, axis), wraps=wraps))
    return ops.Gather()(ops.reshape(x, [-1]), _element_indices(x, indices, axis, wraps=wraps))


def _row_indices(indices: Value, axis: int) -> Value | None:
    """The indices without their axes after this one, if they only repeat along those."""
    leading = indices.shape[: axis + 1]
    source = indices.inputs[0] if isinstance(indices.op, ops.BroadcastTo | ops.Tile) else indices
    for each in (indices, source):
        if each.shape == leading + (1,) * (indices.rank - axis - 1):
            return ops.squeeze(each, *range(axis + 1, indices.rank))
    return None


def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0, wraps: bool = True) -> Value:
    """The last axis of `indices` holds coordinates. Without `wraps`, none may be negative."""
    depth = scatter.index_depth(indices)
    if not depth and not batch_dims:  # each index chooses the whole of `x`
        return ops.broadcast_to(x, ops.sizes_of(indices)[:-1] + ops.sizes_of(x))
    sizes = ops.sizes_of(x)[batch_dims : batch_dims + depth]
    coordinates = wrapped(indices, ops.vector(sizes)) if wraps else indices
    if not batch_dims:
        return ops.GatherNd()(x, coordinates)
    rows = ops.regroup(x, [1] * batch_dims + [depth] + [1] * (x.rank - batch_dims - depth))
    return ops.Gather(batch_dims, batch_dims)(rows, scatter.flat_indices(coordinates, sizes))


def scatter_elements(
    x: Value,
    indices: Value,
    updates: Value,
    *,
    axis: int = 0,
    reduction: str = "none",
    includes_old: bool = True,
    wraps: bool = True,
) -> Value:
    """The inverse of `gather_elements`. See `scatter.combine_along` for the reductions."""
    axis = normalize_axis(axis, x.rank)
    combine = partial(scatter.combine_along, reduction=reduction, includes_old=includes_old)
    vector = _slice_indices(x, indices, axis)
    if vector is None:
        places = _element_indices(x, indices, axis, wraps=wraps)
        flat = combine(*(ops.reshape(each, [-1]) for each in (x, places, updates)), axis=0)
        return ops.reshape(flat, ops.sizes_of(x))
    if _can_update(x, reduction) and (block := blocks.block_of({axis: vector}, wraps=wraps)):
        return blocks.write_block(x, updates, block.starts)
    return combine(x, wrapped(vector, ops.size_of(x, axis), wraps=wraps), updates, axis=axis)


def _slice_indices(x: Value, indices: Value, axis: int) -> Value | None:
    """The indices as a vector, if each only repeats over a whole slice of `x`."""
    if replaced(indices.shape, axis) != replaced(x.shape, axis) or 0 in indices.shape:
        return None
    if isinstance(indices, Constant):
        rows = np.moveaxis(indices.array, axis, -1)
        first = rows[(0,) * (x.rank - 1)]
        return constant(first) if (rows == first).all() else None
    source = indices.inputs[0] if isinstance(indices.op, ops.BroadcastTo | ops.Tile) else indices
    padded = (1,) * (x.rank - source.rank) + source.shape
    is_vector = padded == replaced([1] * x.rank, axis, indices.shape[axis])
    return ops.reshape(source, [-1]) if is_vector else None


def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    """The inverse of `gather_nd`. See `scatter.combine` for the reductions."""
    depth = scatter.index_depth(indices)
    if depth == 0:  # each update is for all of x
        zeros = ops.broadcast_to(constant(0), [*ops.sizes_of(indices)[:-1], 1])
        return ops.squeeze(
            scatter.combine(ops.expand_dims(x, 0), zeros, updates, reduction=reduction), 0
        )
    sizes = ops.sizes_of(x)
    if _can_update(x, reduction) and depth <= x.rank:
        if block := blocks.block_of(dict(enumerate(_coordinates(indices))), wraps=True):
            new = ops.reshape(updates, [*block.lengths.values(), *sizes[depth:]])
            return blocks.write_block(x, new, block.starts)
    return scatter.combine(
        x, wrapped(indices, ops.vector(sizes[:depth])), updates, reduction=reduction
    )


def _can_update(x: Value, reduction: str) -> bool:
    """A slice update only overwrites, and has no kernel for strings."""
    return reduction == "none" and x.dtype != STRING


def _coordinates(indices: Value) -> list[Value]:
    """A tensor for each coordinate. They are the parts that `indices` was joined from, if any."""
    last = indices.rank - 1
    depth = scatter.index_depth(indices)
    if indices.op == ops.Stack(last):
        return list(indices.inputs)
    if indices.op == ops.Concat(last) and all(x.shape[-1] == 1 for x in indices.inputs):
        return list(indices.inputs)
    return [ops.take(indices, last, ops.Span(each, each + 1)) for each in range(depth)]


def write_cache(
    cache: Value,
    update: Value,
    starts: Value | None = None,
    *,
    axis: int = -2,
    circular: bool = False,
) -> Value:
    """Write `update` into the cache along the axis, at one of `starts` for each batch item."""
    axis = normalize_axis(axis, cache.rank)
    length = ops.size_of(cache, axis)
    offsets = constant(0) if starts is None else column(ops.saturate(starts))
    positions = ops.broadcast_to(arange(length) - offsets, [ops.size_of(cache, 0), length])
    if circular:
        positions = positions % length
    is_updated = (positions >= 0) & (positions < ops.size_of(update, axis))
    chosen = ops.select(is_updated, positions + length, arange(length))
    return ops.Gather(axis, 1)(ops.concat([cache, update], axis), chosen)


def _element_indices(x: Value, indices: Value, axis: int, *, wraps: bool = True) -> Value:
    """For each index along the axis, the index of its element in the flattened `x`."""
    axis = normalize_axis(axis, x.rank)
    sizes = ops.sizes_of(x)
    require_rank(indices, x.rank, "the indices")
    terms = [
        ops.expand_dims(arange(ops.size_of(indices, each)), *range(1, x.rank - each))
        * ops.size_product(sizes[each + 1 :])
        for each in range(x.rank)
        if each != axis
    ]
    own = wrapped(indices, sizes[axis], wraps=wraps) * ops.size_product(sizes[axis + 1 :])
    return own + reduce(ops.add, terms) if terms else own


def wrapped(indices: Value, size: ops.Size | Value, *, wraps: bool = True) -> Value:
    """The indices as int32 and not negative. A remainder does that in one operator."""
    if not wraps:
        return ops.cast(indices, INT32)
    is_never_negative = _is_never_negative(indices)
    is_cast = isinstance(indices.op, ops.Cast) or isinstance(indices, Constant)
    indices = ops.saturate(indices) if is_cast else ops.cast(indices, INT32)
    if isinstance(indices, Constant):
        if (indices.array >= 0).all():
            return indices
        return ops.select(indices < 0, indices + size, indices)
    return indices if is_never_negative else indices % ops.maximum(size, 1)


def _is_never_negative(x: Value) -> bool:
    while isinstance(
        x.op,
        ops.Reshape | ops.Slice | ops.Transpose | ops.BroadcastTo | ops.StridedSlice | ops.Cast,
    ):
        if isinstance(x.op, ops.Cast) and x.inputs[0].dtype not in (INT32, INT64):
            return False
        x = x.inputs[0]
    if isinstance(x, Constant):
        return bool((x.array >= 0).all())
    if isinstance(x.op, ops.Range):
        return _is_never_negative(x.inputs[0]) and _is_never_negative(x.inputs[2])
    if isinstance(x.op, ops.TopK) and x.producer:
        return x is x.producer.outputs[1]
    return isinstance(x.op, ops.ArgReduce | ops.NonZero | ops.ShapeOf)
