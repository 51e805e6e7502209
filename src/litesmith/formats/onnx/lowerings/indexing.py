"""Operators that read or write at given places, or that find places."""

from __future__ import annotations

from functools import reduce

import numpy as np

from litesmith import ops
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.ir import Constant, Value, constant
from litesmith.ir.types import BOOL, INT32, INT64, is_float, normalize_axis
from litesmith.ops.expansions import scatter, searching, suppression
from litesmith.ops.expansions.grids import column, number, places
from litesmith.ops.operands import integer, require_rank


def wrapped(indices: Value, size: ops.Size | Value) -> Value:
    """A negative index counts from the end. A remainder sees to that in one operator."""
    is_never_negative = _is_never_negative(indices)
    is_cast = isinstance(indices.op, ops.Cast) or isinstance(indices, Constant)
    indices = ops.saturate(indices) if is_cast else ops.cast(indices, INT32)
    if isinstance(indices, Constant):
        return (
            indices
            if (indices.array >= 0).all()
            else ops.select(indices < 0, indices + size, indices)
        )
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
def gather(node: Node, x: Value, indices: Value) -> Value:
    axis = normalize_axis(node.get("axis", 0), x.rank)
    if isinstance(indices, Constant) and indices.rank == 0:
        return ops.take(x, axis, integer(indices, "the index"))
    return ops.Gather(axis)(x, wrapped(indices, ops.size_of(x, axis)))


def _flat_places(node: Node, x: Value, indices: Value) -> Value:
    """For each index along the axis, the place of its element in all of `x`."""
    axis, sizes = normalize_axis(node.get("axis", 0), x.rank), ops.sizes_of(x)
    require_rank(indices, x.rank, "the indices")
    terms = [
        ops.expand_dims(places(ops.size_of(indices, each)), *range(1, x.rank - each))
        * ops.size_product(sizes[each + 1 :])
        for each in range(x.rank)
        if each != axis
    ]
    own = wrapped(indices, sizes[axis]) * ops.size_product(sizes[axis + 1 :])
    return own + reduce(ops.add, terms) if terms else own


@lowers("GatherElements")
def gather_elements(node: Node, x: Value, indices: Value) -> Value:
    axis = normalize_axis(node.get("axis", 0), x.rank)
    if axis == x.rank - 1 and x.shape[:-1] == indices.shape[:-1]:
        return ops.Gather(axis, axis)(x, wrapped(indices, ops.size_of(x, axis)))
    return ops.Gather()(ops.reshape(x, [-1]), _flat_places(node, x, indices))


@lowers("GatherND")
def gather_nd(node: Node, x: Value, indices: Value) -> Value:
    batch, depth = node.get("batch_dims", 0), scatter.index_depth(indices)
    sizes = ops.sizes_of(x)[batch : batch + depth]
    coordinates = wrapped(indices, ops.vector(sizes))
    if not batch:
        return ops.GatherNd()(x, coordinates)
    rows = ops.regroup(x, [1] * batch + [depth] + [1] * (x.rank - batch - depth))
    return ops.Gather(batch, batch)(rows, scatter.flat_indices(coordinates, sizes))


def _scattered(node: Node, x: Value, coordinates: Value, updates: Value) -> Value:
    how = node.choice("reduction", "none", "add", "mul", "max", "min", "mean")
    if 0 in updates.shape:
        return x
    if how == "none":
        return scatter.overwrite(x, coordinates, updates)
    if how == "add":
        return x + ops.ScatterNd()(coordinates, updates, ops.shape_of(x))
    if how == "mean":
        shares = (updates, ops.full_like(updates, 1))
        total, count = (ops.ScatterNd()(coordinates, each, ops.shape_of(x)) for each in shares)
        return (ops.div if is_float(x.dtype) else ops.floor_div)(x + total, count + 1)
    if how != "mul":
        return scatter.keep_extreme(x, coordinates, updates, highest=how == "max")
    depth, sizes = scatter.index_depth(coordinates), ops.sizes_of(x)
    rows = ops.regroup(updates, [coordinates.rank - 1] + [1] * (x.rank - depth))
    ids = ops.reshape(scatter.flat_indices(coordinates, sizes), [-1])
    return x * ops.reshape(
        ops.SegmentReduce("segment_prod")(rows, ids, ops.size_product(sizes[:depth])), sizes
    )


@lowers("ScatterElements", "Scatter")
def scatter_elements(node: Node, x: Value, indices: Value, updates: Value) -> Value:
    where = ops.reshape(_flat_places(node, x, indices), [-1, 1])
    return ops.reshape(
        _scattered(node, ops.reshape(x, [-1]), where, ops.reshape(updates, [-1])), ops.sizes_of(x)
    )


@lowers("ScatterND")
def scatter_nd(node: Node, x: Value, indices: Value, updates: Value) -> Value:
    if not (depth := scatter.index_depth(indices)):  # each update is for the whole
        zeros = ops.broadcast_to(constant(0), [*ops.sizes_of(indices)[:-1], 1])
        return ops.squeeze(_scattered(node, ops.expand_dims(x, 0), zeros, updates), 0)
    return _scattered(node, x, wrapped(indices, ops.vector(ops.sizes_of(x)[:depth])), updates)


@lowers("TensorScatter")
def write_cache(node: Node, cache: Value, update: Value, starts: Value | None = None) -> Value:
    axis = normalize_axis(node.get("axis", -2), cache.rank)
    length, count = ops.size_of(cache, axis), ops.size_of(update, axis)
    offsets = constant(0) if starts is None else column(ops.saturate(starts))
    steps = ops.broadcast_to(places(length) - offsets, [ops.size_of(cache, 0), length])
    steps = steps % length if node.choice("mode", "linear", "circular") == "circular" else steps
    chosen = ops.select((steps >= 0) & (steps < count), steps + length, places(length))
    return ops.Gather(axis, 1)(ops.concat([cache, update], axis), chosen)


@lowers("OneHot")
def one_hot(node: Node, indices: Value, depth: Value, values: Value) -> Value:
    count, ids = ops.as_size(ops.saturate(depth)), ops.saturate(indices)
    ids = ops.select(ids < 0, ids + count, ids) if node.opset >= 11 else ids
    off, on = ops.unstack(values, 0)
    return ops.OneHot(normalize_axis(node.get("axis", -1), ids.rank + 1))(ids, count, on, off)


@lowers("NonZero")
def non_zero(_: Node, x: Value) -> Value:
    mask = x if x.dtype == BOOL else ops.not_equal(x, 0)
    return ops.transpose(ops.NonZero()(mask if x.rank else ops.reshape(mask, [1])), (1, 0))


@lowers("Compress")
def compress(node: Node, x: Value, condition: Value) -> Value:
    x = x if "axis" in node.attributes else ops.reshape(x, [-1])
    return ops.Gather(normalize_axis(node.get("axis", 0), x.rank))(
        x, scatter.true_places(condition)
    )


def _flipped(x: Value) -> Value:
    """In the opposite order. Negating an integer could overflow."""
    return -x if is_float(x.dtype) else constant(-1).array.astype(x.dtype) - x


@lowers("TopK")
def top_k(node: Node, x: Value, k: Value | None = None) -> list[Value]:
    axis, flip = node.get("axis", -1), (lambda y: y) if node.get("largest", 1) else _flipped
    count = node["k"] if k is None else ops.as_size(ops.saturate(k))
    values, where = ops.TopK().results(flip(ops.move_axis(x, axis, -1)), number(count))
    return [ops.move_axis(flip(values), -1, axis), ops.cast(ops.move_axis(where, -1, axis), INT64)]


@lowers("Unique")
def unique(node: Node, x: Value) -> list[Value]:
    x = x if "axis" in node.attributes else ops.reshape(x, [-1])
    axis = normalize_axis(node.get("axis", 0), x.rank)
    distinct, ids = searching.unique_slices(x, axis)
    count = ops.size_of(distinct, axis)
    if node.get("sorted", 1):
        order = places(count)
        rows = ops.regroup(ops.move_axis(distinct, axis, 0), [1, x.rank - 1])
        for keys in reversed(ops.unstack(rows, 1)):  # a stable sort by each column in turn
            order = ops.Gather()(
                order, ops.TopK().results(_flipped(ops.Gather()(keys, order)), number(count))[1]
            )
        distinct, ids = (
            ops.Gather(axis)(distinct, order),
            ops.Gather()(scatter.last_writers(order, count), ids),
        )
    firsts = ops.SegmentReduce("segment_min")(places(ops.size_of(ids, 0)), ids, count)
    counts = ops.SegmentReduce("segment_sum")(ops.full_like(ids, 1), ids, count)
    return [distinct, *(ops.cast(each, INT64) for each in (firsts, ids, counts))]


@lowers("NonMaxSuppression")
def suppress(node: Node, boxes: Value, scores: Value, *limits: Value | None) -> Value:
    """Each chosen box as its image, its class and its place."""
    most, overlap, floor = (
        default if given is None or given.type.size == 0 else ops.reshape(given, [])
        for given, default in zip(
            (*limits, None, None, None),
            (constant(0), constant(0.0), constant(-np.inf)),
            strict=False,
        )
    )
    if node.get("center_point_box", 0):
        centers, sides = ops.split(boxes, 2, 2)
        boxes = ops.concat([centers - sides / 2, centers + sides / 2], 2)
    images, classes, count = ops.sizes_of(scores)
    limit = ops.as_size(ops.maximum(ops.saturate(most), 0))
    if limit == 0:
        return constant(np.zeros((0, 3), INT64))
    if isinstance(count, int) or not isinstance(limit, int) or limit > suppression.MAX_ROUNDS:
        limit = ops.as_size(ops.minimum(number(limit), number(count)))
    if images != 1:
        boxes = ops.regroup(
            ops.broadcast_to(ops.expand_dims(boxes, 1), [images, classes, count, 4]), [2, 1, 1]
        )
    choice = suppression.suppress(boxes, ops.regroup(scores, [2, 1]), limit, overlap, floor)
    kept = ops.cast(ops.NonZero()(suppression.within(choice.counts, limit)), INT32)
    rows, where = ops.take(kept, 1, 0), ops.GatherNd()(choice.places, kept)
    return ops.cast(ops.stack([rows // classes, rows % classes, where], 1), INT64)
