"""Gathers, scatters and segments."""

from __future__ import annotations

from functools import partial
from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.registry import lower_directly, lowers
from litesmith.ir import DType, Value
from litesmith.ir.types import INT32, normalize_axis
from litesmith.nn import scans, scatter
from litesmith.ops.operands import axis_of, integers, require_rank


def _scattered(indices: Value, updates: Value, shape: Value) -> Value:
    return ops.ScatterNd()(ops.cast(indices, INT32), updates, ops.vector(shape))


lower_directly(
    {
        "Gather": ops.Gather(),
        "GatherNd ResourceGatherNd": scatter.gather_nd,
        "ScatterNd": _scattered,
        "TensorScatterUpdate": scatter.overwrite,
        "TensorScatterAdd": lambda x, at, updates: x + _scattered(at, updates, ops.shape_of(x)),
        "TensorScatterSub": lambda x, at, updates: x - _scattered(at, updates, ops.shape_of(x)),
        "TensorScatterMax": partial(scatter.keep_extreme, highest=True),
        "TensorScatterMin": partial(scatter.keep_extreme, highest=False),
        "Where": ops.NonZero(),
    }
)


@lowers("GatherV2", "ResourceGather")
def gather(x: Value, indices: Value, axis: Value | None = None, *, node: Node) -> Value:
    batch_dims = node["batch_dims"] + (indices.rank if node["batch_dims"] < 0 else 0)
    return ops.Gather(batch_dims if axis is None else axis_of(axis, x.rank), batch_dims)(x, indices)


@lowers("Roll")
def roll(x: Value, shifts: Value, axes: Value) -> Value:
    numbers = integers(axes, "the axes")
    shifts = ops.reshape(shifts, [len(numbers)])
    for index, axis in enumerate(numbers):
        x = scans.roll(x, ops.take(shifts, 0, index), normalize_axis(axis, x.rank))
    return x


@lowers("OneHot")
def one_hot(indices: Value, depth: Value, on: Value, off: Value, *, axis: int) -> Value:
    return ops.OneHot(normalize_axis(axis, indices.rank + 1))(indices, depth, on, off)


@lowers("Unique")
def unique(x: Value, *, out_idx: DType) -> list[Value]:
    return ops.Unique(out_idx).results(x)


@lowers("InvertPermutation")
def invert_permutation(order: Value) -> Value:
    require_rank(order, 1)
    return ops.cast(scatter.last_writers(order, ops.size_of(order, 0)), order.dtype)


@lowers("SparseToDense")
def sparse_to_dense(indices: Value, shape: Value, values: Value, default: Value) -> Value:
    coordinates = indices if indices.rank == 2 else ops.reshape(indices, [-1, 1])
    values = ops.broadcast_to(values, [ops.size_of(coordinates, 0)])
    return scatter.overwrite(ops.broadcast_to(default, shape), coordinates, values)


@lowers("UnsortedSegmentSum", "UnsortedSegmentProd", "UnsortedSegmentMax", "UnsortedSegmentMin")
def unsorted_segment(x: Value, ids: Value, count: Value, *, node: Node) -> Value:
    kind: Any = "segment_" + node.op.removeprefix("UnsortedSegment").lower()
    return ops.SegmentReduce(kind)(x, ops.saturate(ids), ops.as_size(count))


@lowers("SegmentSum", "SegmentProd", "SegmentMax", "SegmentMin", "SegmentMean")
def sorted_segment(x: Value, ids: Value, *, node: Node) -> Value:
    require_rank(ids, 1, "the segment ids")
    name = node.op.removeprefix("Segment").lower()
    ids = ops.cast(ids, INT32)
    count = scatter.segment_count(ids)
    kind: Any = "segment_sum" if name == "mean" else f"segment_{name}"
    combined = ops.SegmentReduce(kind)(x, ids, count)
    if name in ("sum", "prod"):
        return combined
    members = ops.SegmentReduce("segment_sum")(ops.full_like(ids, 1), ids, count)
    members = ops.expand_dims(members, *range(1, x.rank))
    if name == "mean":
        return combined / ops.cast(ops.maximum(members, 1), x.dtype)
    return ops.select(members > 0, combined, 0)


@lowers(
    *("SparseSegmentSum", "SparseSegmentSumWithNumSegments"),
    *("SparseSegmentMean", "SparseSegmentMeanWithNumSegments"),
    *("SparseSegmentSqrtN", "SparseSegmentSqrtNWithNumSegments"),
)
def sparse_segment(
    x: Value, indices: Value, ids: Value, given_count: Value | None = None, *, node: Node
) -> Value:
    require_rank(ids, 1, "the segment ids")
    ids = ops.cast(ids, INT32)
    add_up = ops.SegmentReduce("segment_sum")
    count = scatter.segment_count(ids) if given_count is None else ops.as_size(given_count)
    totals = add_up(ops.Gather()(x, indices), ids, count)
    if node.op.startswith("SparseSegmentSum"):
        return totals
    members = ops.cast(ops.maximum(add_up(ops.full_like(ids, 1), ids, count), 1), x.dtype)
    members = ops.expand_dims(members, *range(1, x.rank))
    return totals / (ops.sqrt(members) if "SqrtN" in node.op else members)


@lowers("DynamicPartition")
def dynamic_partition(x: Value, ids: Value, *, num_partitions: int) -> list[Value]:
    require(num_partitions <= 1 << 16, "there are too many partitions")
    return scatter.partition(x, ids, num_partitions)


@lowers("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(*operands: Value, N: int) -> Value:
    return scatter.stitch(list(operands[:N]), list(operands[N:]))
