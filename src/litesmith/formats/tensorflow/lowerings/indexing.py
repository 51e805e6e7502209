"""Gathers, scatters and segments."""

from __future__ import annotations

from functools import partial
from typing import Any

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.tensorflow.lowerings.registry import lower_directly, lowers
from litesmith.ir import DType, Value, constant
from litesmith.ir.types import (
    normalize_axis,
)
from litesmith.nn import scatter
from litesmith.ops.operands import (
    axis_of,
    integers,
    require_rank,
)


def _ignores_bad_indices(policy: str) -> bool:
    """Under the other policies an index out of range is an error, so a valid input has none."""
    require_choice("bad_indices_policy", policy, "", "DEFAULT", "ERROR", "IGNORE")
    return policy == "IGNORE"


def tensor_scatter(
    reduction: str, x: Value, indices: Value, updates: Value, *, bad_indices_policy: str
) -> Value:
    if not _ignores_bad_indices(bad_indices_policy):
        return scatter.combine(x, indices, updates, reduction=reduction)
    x, indices = scatter.with_spare_row(x, indices)
    return ops.take(scatter.combine(x, indices, updates, reduction=reduction), 0, ops.Span(1))


@lowers("ScatterNd")
def scatter_nd(indices: Value, updates: Value, shape: Value, *, bad_indices_policy: str) -> Value:
    if not _ignores_bad_indices(bad_indices_policy):
        return scatter.sums(indices, updates, shape)
    zeros = ops.broadcast_to(constant(0, updates.dtype), shape)
    return tensor_scatter("add", zeros, indices, updates, bad_indices_policy=bad_indices_policy)


def unsorted_segment(kind: Any, x: Value, ids: Value, count: Value) -> Value:
    return ops.SegmentReduce(kind)(x, ops.saturate(ids), ops.as_size(count))


def sorted_segment(reduction: str, x: Value, ids: Value) -> Value:
    return nn.segment_reduce(x, ids, reduction=reduction)


def sparse_segment(
    reduction: str, x: Value, indices: Value, ids: Value, count: Value | None = None
) -> Value:
    size = None if count is None else ops.as_size(count)
    return nn.segment_reduce(ops.Gather()(x, indices), ids, size, reduction=reduction)


lower_directly(
    {
        "Gather": ops.Gather(),
        "TensorScatterUpdate": partial(tensor_scatter, "none"),
        "TensorScatterAdd": partial(tensor_scatter, "add"),
        "TensorScatterSub": partial(tensor_scatter, "sub"),
        "TensorScatterMax": partial(tensor_scatter, "max"),
        "TensorScatterMin": partial(tensor_scatter, "min"),
        "UnsortedSegmentSum": partial(unsorted_segment, "segment_sum"),
        "UnsortedSegmentProd": partial(unsorted_segment, "segment_prod"),
        "UnsortedSegmentMax": partial(unsorted_segment, "segment_max"),
        "UnsortedSegmentMin": partial(unsorted_segment, "segment_min"),
        "SegmentSum": partial(sorted_segment, "sum"),
        "SegmentProd": partial(sorted_segment, "prod"),
        "SegmentMax": partial(sorted_segment, "max"),
        "SegmentMin": partial(sorted_segment, "min"),
        "SegmentMean": partial(sorted_segment, "mean"),
        "SparseSegmentSum SparseSegmentSumWithNumSegments": partial(sparse_segment, "sum"),
        "SparseSegmentMean SparseSegmentMeanWithNumSegments": partial(sparse_segment, "mean"),
        "SparseSegmentSqrtN SparseSegmentSqrtNWithNumSegments": partial(sparse_segment, "sqrt_n"),
        "Where": ops.NonZero(),
    }
)


@lowers("GatherV2", "ResourceGather")
def gather(x: Value, indices: Value, axis: Value | None = None, *, batch_dims: int) -> Value:
    if batch_dims < 0:
        batch_dims += indices.rank
    return ops.Gather(batch_dims if axis is None else axis_of(axis, x.rank), batch_dims)(x, indices)


@lowers("GatherNd", "ResourceGatherNd")
def gather_nd(x: Value, indices: Value, *, bad_indices_policy: str = "") -> Value:
    if _ignores_bad_indices(bad_indices_policy) and scatter.index_depth(indices):
        x, indices = scatter.with_spare_row(x, indices)
    return nn.gather_nd(x, indices, wraps=False)


@lowers("Roll")
def roll(x: Value, shifts: Value, axes: Value) -> Value:
    numbers = integers(axes, "the axes")
    shifts = ops.reshape(shifts, [len(numbers)])
    for index, axis in enumerate(numbers):
        x = nn.roll(x, ops.take(shifts, 0, index), axis=normalize_axis(axis, x.rank))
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
    return ops.cast(scatter.last_occurrences(order, ops.size_of(order, 0)), order.dtype)


@lowers("SparseToDense")
def sparse_to_dense(indices: Value, shape: Value, values: Value, default: Value) -> Value:
    coordinates = indices if indices.rank == 2 else ops.reshape(indices, [-1, 1])
    values = ops.broadcast_to(values, [ops.size_of(coordinates, 0)])
    return scatter.overwrite(ops.broadcast_to(default, shape), coordinates, values)


@lowers("DynamicPartition")
def dynamic_partition(x: Value, ids: Value, *, num_partitions: int) -> list[Value]:
    require(num_partitions <= 1 << 16, "there are too many partitions")
    return scatter.partition(x, ids, num_partitions)


@lowers("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(*operands: Value, N: int) -> Value:
    return scatter.stitch(list(operands[:N]), list(operands[N:]))
