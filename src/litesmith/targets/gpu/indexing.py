"""Reads and writes at computed indices. The accelerator has one way: a gather by a vector."""

from __future__ import annotations

import math

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value, constant
from litesmith.ir.types import BOOL, INT32, static_shape
from litesmith.rewrite import Effect, Outcome, RuleSet
from litesmith.targets.gpu.limits import MAX_RANK

rules = RuleSet()

MAX_COMPARISONS = 1 << 24  # a scatter compares every index with every place


@rules.add(ops.Gather)
def gather_by_vector(root: Operation[ops.Gather], x: Value, indices: Value) -> Outcome:
    """The GPU gathers only by a vector, so other indices are flattened and the result reshaped."""
    axis = root.op.axis
    if root.op.batch_dims:
        return _gather_in_batches(root, x, indices)
    if indices.rank == 1 and x.rank <= MAX_RANK:
        return None
    sizes = ops.sizes_of(x)
    flat = ops.reshape(indices, [-1])
    if x.rank <= MAX_RANK:
        rows = root.op(x, flat)
    else:
        rows = ops.Gather(1)(ops.regroup(x, [axis, 1, x.rank - axis - 1]), flat)
    return ops.reshape(rows, [*sizes[:axis], *ops.sizes_of(indices), *sizes[axis + 1 :]])


def _gather_in_batches(root: Operation[ops.Gather], x: Value, indices: Value) -> Value | None:
    """Merges the axes up to the gathered one, and offsets each index by where its row starts."""
    if not (x.type.is_static and indices.type.is_static):
        return None
    axis = root.op.axis
    sizes = static_shape(x.shape)
    batches = math.prod(sizes[: root.op.batch_dims])
    starts = np.arange(math.prod(sizes[:axis]), dtype=INT32).reshape(batches, -1, 1) * sizes[axis]
    places = ops.reshape(ops.cast(indices, INT32), [batches, 1, -1]) + starts
    rows = ops.Gather()(ops.regroup(x, [axis + 1, x.rank - axis - 1]), ops.reshape(places, [-1]))
    return ops.reshape(rows, static_shape(root.result.shape))


@rules.add(ops.GatherNd)
def gather_by_offset(root: Operation[Op], x: Value, indices: Value) -> Outcome:
    """The GPU gathers by no coordinates, so each becomes one index into the merged axes."""
    if not (x.type.is_static and indices.type.is_static):
        return None
    count = static_shape(indices.shape)[-1]
    table = ops.regroup(x, [count, x.rank - count])
    rows = ops.Gather()(table, _offsets(indices, static_shape(x.shape)[:count]))
    return ops.reshape(rows, static_shape(root.result.shape))


def _offsets(coordinates: Value, sizes: tuple[int, ...]) -> Value:
    """A vector with the position of each coordinate in a flattened tensor of these sizes."""
    rows = ops.reshape(ops.cast(coordinates, INT32), [-1, len(sizes)])
    if len(sizes) == 1:
        return ops.reshape(rows, [-1])
    strides = np.array([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))], INT32)
    return ops.reduce_axes("sum", rows * strides, [1])


@rules.add(ops.ScatterNd, effect=Effect.ROUNDING)
def scatter_by_comparing(root: Operation[Op], indices: Value, updates: Value, _: Value) -> Outcome:
    """The GPU has no scatter, so each place of a small one sums the updates that name it."""
    if not (root.result.type.is_static and updates.type.is_static):
        return None
    shape = static_shape(root.result.shape)
    sizes = shape[: static_shape(indices.shape)[-1]]
    offsets = _offsets(indices, sizes)
    (count,) = static_shape(offsets.shape)
    if not 0 < count * math.prod(shape) <= MAX_COMPARISONS:
        return None
    kind: ops.Reduction = "any" if updates.dtype == BOOL else "sum"
    sums = _reduce_by_place(kind, updates, offsets, math.prod(sizes), constant(0, updates.dtype))
    return ops.reshape(sums, shape)


@rules.add(ops.SegmentReduce, effect=Effect.ROUNDING)
def segments_by_comparing(
    root: Operation[ops.SegmentReduce], x: Value, ids: Value, _: Value
) -> Outcome:
    """The GPU has no segment reductions, so each segment of a small one looks at every row."""
    if not (root.result.type.is_static and x.type.is_static):
        return None
    shape = static_shape(root.result.shape)
    count = math.prod(static_shape(ids.shape))
    if not 0 < count * math.prod(shape) <= MAX_COMPARISONS:
        return None
    lowest, highest = ops.finite_extremes(x.dtype)
    reductions: dict[str, tuple[ops.Reduction, float]] = {
        "segment_sum": ("sum", 0),
        "segment_prod": ("prod", 1),
        "segment_max": ("max", lowest),
        "segment_min": ("min", highest),
    }
    kind, neutral = reductions[root.op.kind]
    return ops.reshape(_reduce_by_place(kind, x, ids, shape[0], constant(neutral, x.dtype)), shape)


def _reduce_by_place(
    kind: ops.Reduction, rows: Value, places: Value, count: int, neutral: Value
) -> Value:
    """For each of `count` places, combine the rows that are meant for it."""
    length = math.prod(static_shape(places.shape))
    each_place = np.arange(count, dtype=places.dtype).reshape(-1, 1, 1)
    is_meant = ops.equal(ops.reshape(places, [1, length, 1]), each_place)
    terms = ops.select(is_meant, ops.reshape(rows, [1, length, -1]), neutral)
    return ops.reduce_axes(kind, terms, [1])


@rules.add(ops.OneHot)
def one_hot_by_comparing(
    root: Operation[ops.OneHot], indices: Value, depth: Value, on: Value, off: Value
) -> Outcome:
    """A one-hot becomes a comparison with every position, since the GPU's takes few shapes."""
    if not isinstance(depth, Constant):
        return None
    axis = root.op.axis
    positions = np.arange(depth.array.item(), dtype=indices.dtype)
    column = positions.reshape(-1, *[1] * (indices.rank - axis))
    return ops.select(ops.equal(ops.expand_dims(indices, axis), column), on, off)


@rules.add(ops.Window)
def window_by_gathering(root: Operation[Op], x: Value, starts: Value, _: Value) -> Outcome:
    """The GPU slices only at constants, so a computed start becomes a gather for each axis."""
    if not root.result.type.is_static:
        return None
    lengths = static_shape(root.result.shape)
    for axis, (start, length) in enumerate(zip(ops.as_sizes(starts), lengths, strict=True)):
        if isinstance(start, int):
            x = ops.take(x, axis, ops.Span(start, start + length))
        elif length != x.shape[axis]:
            x = ops.Gather(axis)(x, start + np.arange(length, dtype=INT32))
    return x


@rules.add(ops.UpdateSlice)
def clamp_update(root: Operation[Op], x: Value, block: Value, starts: Value) -> Outcome:
    """An update's start is moved back until the block fits, which the GPU does not do."""
    if not (x.type.is_static and block.type.is_static):
        return None
    last = np.subtract(static_shape(x.shape), static_shape(block.shape), dtype=INT32)
    match starts:
        case Constant() if (starts.array == np.clip(starts.array, 0, last)).all():
            return None
        case Value(ops.minimum, [Value(ops.maximum, [_, Constant() as low]), Constant() as high]):
            if (low.array >= 0).all() and (high.array <= last).all() and (high.array >= 0).all():
                return None
    return root.op(x, block, ops.clip(ops.cast(starts, INT32), 0, last))
