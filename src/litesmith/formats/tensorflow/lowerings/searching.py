"""Finding, ranking and counting elements."""

from __future__ import annotations

from functools import partial

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import DType, Value, constant
from litesmith.ir.types import (
    INT32_MAX,
)
from litesmith.ops.operands import (
    axis_of,
    require_rank,
)


def search_sorted(rows: Value, values: Value, *, out_type: DType, after_equals: bool) -> Value:
    require_rank(rows, 2, "the sorted input")
    require_rank(values, 2, "the values")
    return ops.cast(nn.search_sorted(rows, values, after_equals=after_equals), out_type)


lowers("LowerBound")(partial(search_sorted, after_equals=False))
lowers("UpperBound")(partial(search_sorted, after_equals=True))


@lowers("Bucketize")
def bucketize(x: Value, *, boundaries: list[float]) -> Value:
    return nn.bucketize(x, boundaries)


@lowers("Bincount")
def flat_bincount(ids: Value, size: Value, weights: Value) -> Value:
    return bincount(ops.reshape(ids, [-1]), size, weights, binary_output=False)


@lowers("DenseBincount")
def bincount(ids: Value, size: Value, weights: Value, *, binary_output: bool) -> Value:
    if ids.rank == 0:
        ids = ops.reshape(ids, [-1])
    count = ops.as_size(size)
    if binary_output or 0 in weights.shape:
        counts = nn.bincount(ids, count)
        return ops.cast(counts > 0 if binary_output else counts, weights.dtype)
    if not weights.type.is_static:  # should they turn out to be empty, each id counts once
        total = ops.size_product(ops.sizes_of(ids))
        ones = ops.broadcast_to(constant(1, weights.dtype), [total])
        padded = ops.concat([ops.reshape(weights, [-1]), ones], 0)
        weights = nn.narrow(padded, axis=0, start=0, size=total)
    return nn.bincount(ids, count, weights)


@lowers("HistogramFixedWidth")
def histogram(x: Value, limits: Value, count: Value, *, dtype: DType) -> Value:
    require_rank(limits, 1, "the range")
    low = ops.take(limits, 0, 0)
    high = ops.take(limits, 0, 1)
    return ops.cast(nn.histogram(x, low, high, ops.as_size(count)), dtype)


@lowers("InTopK")
def in_top_k_by_attribute(scores: Value, targets: Value, *, k: int) -> Value:
    return nn.in_top_k(scores, targets, min(k, INT32_MAX))


@lowers("InTopKV2")
def in_top_k(scores: Value, targets: Value, k: Value) -> Value:
    return nn.in_top_k(scores, targets, ops.as_size(ops.clip(k, 0, INT32_MAX)))


@lowers("NthElement")
def nth_element(x: Value, n: Value, *, reverse: bool) -> Value:
    return nn.nth_element(x, ops.as_size(n), descending=reverse)


@lowers("UniqueV2")
def unique(x: Value, axis: Value, *, out_idx: DType) -> list[Value]:
    distinct, ids = nn.unique_slices(x, axis=_optional_axis(x, axis))
    return [distinct, ops.cast(ids, out_idx)]


@lowers("UniqueWithCounts", "UniqueWithCountsV2")
def unique_with_counts(x: Value, axis: Value | None = None, *, out_idx: DType) -> list[Value]:
    distinct, _, ids, counts = nn.unique_with_counts(
        x, axis=_optional_axis(x, axis), ascending=False
    )
    return [distinct, ops.cast(ids, out_idx), ops.cast(counts, out_idx)]


def _optional_axis(x: Value, axis: Value | None) -> int:
    if axis is not None and axis.shape != (0,):
        return axis_of(axis, x.rank)
    require(x.rank == 1, "without an axis, the input must be a vector")
    return 0


@lowers("ListDiff")
def list_difference(x: Value, others: Value, *, out_idx: DType) -> list[Value]:
    indices = nn.indices_not_in(x, others)
    return [ops.Gather()(x, indices), ops.cast(indices, out_idx)]
