"""Operators that read or write at given indices, or that find indices."""

from __future__ import annotations

from functools import reduce

import numpy as np

from litesmith import ops
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.registry import lowers, lowers_before
from litesmith.ir import Constant, Value, constant
from litesmith.ir.types import BOOL, INT32, INT64, is_float, normalize_axis
from litesmith.nn import scatter, searching, suppression
from litesmith.nn.grids import arange, column, number
from litesmith.ops.operands import integer, require_rank


def wrapped(indices: Value, size: ops.Size | Value) -> Value:
    """A negative index counts from the end. A remainder does that in one operator."""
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


@lowers("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    axis = normalize_axis(axis, x.rank)
    if isinstance(indices, Constant) and indices.rank == 0:
        return ops.take(x, axis, integer(indices, "the index"))
    return ops.Gather(axis)(x, wrapped(indices, ops.size_of(x, axis)))


def _flat_indices(x: Value, indices: Value, axis: int) -> Value:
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
    own = wrapped(indices, sizes[axis]) * ops.size_product(sizes[axis + 1 :])
    return own + reduce(ops.add, terms) if terms else own


@lowers("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    axis = normalize_axis(axis, x.rank)
    if axis == x.rank - 1 and x.shape[:-1] == indices.shape[:-1]:
        return ops.Gather(axis, axis)(x, wrapped(indices, ops.size_of(x, axis)))
    return ops.Gather()(ops.reshape(x, [-1]), _flat_indices(x, indices, axis))


@lowers("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    depth = scatter.index_depth(indices)
    sizes = ops.sizes_of(x)[batch_dims : batch_dims + depth]
    coordinates = wrapped(indices, ops.vector(sizes))
    if not batch_dims:
        return ops.GatherNd()(x, coordinates)
    rows = ops.regroup(x, [1] * batch_dims + [depth] + [1] * (x.rank - batch_dims - depth))
    return ops.Gather(batch_dims, batch_dims)(rows, scatter.flat_indices(coordinates, sizes))


def _scattered(x: Value, coordinates: Value, updates: Value, reduction: str) -> Value:
    require_choice("reduction", reduction, "none", "add", "mul", "max", "min", "mean")
    if 0 in updates.shape:
        return x

    def sums(terms: Value) -> Value:
        return ops.ScatterNd()(coordinates, terms, ops.shape_of(x))

    match reduction:
        case "none":
            return scatter.overwrite(x, coordinates, updates)
        case "add":
            return x + sums(updates)
        case "mean":
            divide = ops.div if is_float(x.dtype) else ops.floor_div
            return divide(x + sums(updates), sums(ops.full_like(updates, 1)) + 1)
        case "max" | "min":
            return scatter.keep_extreme(x, coordinates, updates, highest=reduction == "max")
    depth = scatter.index_depth(coordinates)
    sizes = ops.sizes_of(x)
    rows = ops.regroup(updates, [coordinates.rank - 1] + [1] * (x.rank - depth))
    ids = ops.reshape(scatter.flat_indices(coordinates, sizes), [-1])
    products = ops.SegmentReduce("segment_prod")(rows, ids, ops.size_product(sizes[:depth]))
    return x * ops.reshape(products, sizes)


@lowers("ScatterElements")
def scatter_elements(
    x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    coordinates = ops.reshape(_flat_indices(x, indices, axis), [-1, 1])
    flat = _scattered(ops.reshape(x, [-1]), coordinates, ops.reshape(updates, [-1]), reduction)
    return ops.reshape(flat, ops.sizes_of(x))


@lowers("Scatter")
def overwrite_elements(x: Value, indices: Value, updates: Value, *, axis: int = 0) -> Value:
    return scatter_elements(x, indices, updates, axis=axis)


@lowers("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    depth = scatter.index_depth(indices)
    if depth == 0:  # each update is for all of x
        zeros = ops.broadcast_to(constant(0), [*ops.sizes_of(indices)[:-1], 1])
        return ops.squeeze(_scattered(ops.expand_dims(x, 0), zeros, updates, reduction), 0)
    return _scattered(x, wrapped(indices, ops.vector(ops.sizes_of(x)[:depth])), updates, reduction)


@lowers("TensorScatter")
def write_cache(
    cache: Value,
    update: Value,
    starts: Value | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Value:
    require_choice("mode", mode, "linear", "circular")
    axis = normalize_axis(axis, cache.rank)
    length = ops.size_of(cache, axis)
    offsets = constant(0) if starts is None else column(ops.saturate(starts))
    steps = ops.broadcast_to(arange(length) - offsets, [ops.size_of(cache, 0), length])
    if mode == "circular":
        steps = steps % length
    is_updated = (steps >= 0) & (steps < ops.size_of(update, axis))
    chosen = ops.select(is_updated, steps + length, arange(length))
    return ops.Gather(axis, 1)(ops.concat([cache, update], axis), chosen)


@lowers("OneHot")
def one_hot(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    ids = ops.saturate(indices)
    ids = ops.select(ids < 0, ids + ops.as_size(ops.saturate(depth)), ids)
    return one_hot_without_wrapping(ids, depth, values, axis=axis)


@lowers_before(11, "OneHot")
def one_hot_without_wrapping(
    indices: Value, depth: Value, values: Value, *, axis: int = -1
) -> Value:
    off, on = ops.unstack(values, 0)
    op = ops.OneHot(normalize_axis(axis, indices.rank + 1))
    return op(ops.saturate(indices), ops.as_size(ops.saturate(depth)), on, off)


@lowers("NonZero")
def non_zero(x: Value) -> Value:
    mask = x if x.dtype == BOOL else ops.not_equal(x, 0)
    return ops.transpose(ops.NonZero()(mask if x.rank else ops.reshape(mask, [1])), (1, 0))


def _flattened_without_axis(x: Value, axis: int | None) -> tuple[Value, int]:
    if axis is None:
        return ops.reshape(x, [-1]), 0
    return x, normalize_axis(axis, x.rank)


@lowers("Compress")
def compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    x, axis = _flattened_without_axis(x, axis)
    return ops.Gather(axis)(x, scatter.true_places(condition))


def _order_reversed(x: Value) -> Value:
    """Its own inverse. Negating an integer could overflow."""
    return -x if is_float(x.dtype) else constant(-1).array.astype(x.dtype) - x


@lowers("TopK")
def top_k(x: Value, k: Value, *, axis: int = -1, largest: int = 1) -> list[Value]:
    x = ops.move_axis(x, axis, -1)
    count = number(ops.as_size(ops.saturate(k)))
    values, indices = ops.TopK().results(x if largest else _order_reversed(x), count)
    values = values if largest else _order_reversed(values)
    return [ops.move_axis(values, -1, axis), ops.cast(ops.move_axis(indices, -1, axis), INT64)]


@lowers_before(10, "TopK")
def top_k_by_attribute(x: Value, *, k: int, axis: int = -1) -> list[Value]:
    return top_k(x, constant(k, INT64), axis=axis)


@lowers("Unique")
def unique(x: Value, *, axis: int | None = None, sorted: int = 1) -> list[Value]:
    x, axis = _flattened_without_axis(x, axis)
    distinct, ids = searching.unique_slices(x, axis)
    count = ops.size_of(distinct, axis)
    if sorted:
        order = arange(count)
        rows = ops.regroup(ops.move_axis(distinct, axis, 0), [1, x.rank - 1])
        for keys in reversed(ops.unstack(rows, 1)):  # a stable sort by each column in turn
            _, ranking = ops.TopK().results(
                _order_reversed(ops.Gather()(keys, order)), number(count)
            )
            order = ops.Gather()(order, ranking)
        distinct = ops.Gather(axis)(distinct, order)
        ids = ops.Gather()(scatter.last_writers(order, count), ids)
    firsts = ops.SegmentReduce("segment_min")(arange(ops.size_of(ids, 0)), ids, count)
    counts = ops.SegmentReduce("segment_sum")(ops.full_like(ids, 1), ids, count)
    return [distinct, *(ops.cast(each, INT64) for each in (firsts, ids, counts))]


def _scalar_or(given: Value | None, default: float) -> Value:
    return constant(default) if given is None or given.type.size == 0 else ops.reshape(given, [])


@lowers("NonMaxSuppression")
def non_max_suppression(
    boxes: Value,
    scores: Value,
    max_per_class: Value | None = None,
    max_overlap: Value | None = None,
    min_score: Value | None = None,
    *,
    center_point_box: int = 0,
) -> Value:
    """A row for each chosen box, with the indices of its image, its class and itself."""
    if center_point_box:
        centers, sides = ops.split(boxes, 2, 2)
        boxes = ops.concat([centers - sides / 2, centers + sides / 2], 2)
    images, classes, count = ops.sizes_of(scores)
    limit = ops.as_size(ops.maximum(ops.saturate(_scalar_or(max_per_class, 0)), 0))
    if limit == 0:
        return constant(np.zeros((0, 3), INT64))
    if isinstance(count, int) or not isinstance(limit, int) or limit > suppression.MAX_ROUNDS:
        limit = ops.as_size(ops.minimum(number(limit), number(count)))
    if images != 1:
        for_each_class = ops.broadcast_to(ops.expand_dims(boxes, 1), [images, classes, count, 4])
        boxes = ops.regroup(for_each_class, [2, 1, 1])
    max_overlap = _scalar_or(max_overlap, 0.0)
    min_score = _scalar_or(min_score, -np.inf)
    choice = suppression.suppress(boxes, ops.regroup(scores, [2, 1]), limit, max_overlap, min_score)
    kept = ops.cast(ops.NonZero()(suppression.within(choice.counts, limit)), INT32)
    rows = ops.take(kept, 1, 0)
    chosen = ops.GatherNd()(choice.places, kept)
    return ops.cast(ops.stack([rows // classes, rows % classes, chosen], 1), INT64)
