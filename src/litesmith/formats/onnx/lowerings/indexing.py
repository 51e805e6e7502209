"""Operators that read or write at given indices, or that find indices."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.registry import lowers, lowers_before
from litesmith.ir import Value, constant
from litesmith.ir.types import BOOL, INT64, normalize_axis
from litesmith.nn import scatter

_REDUCTIONS = ("none", "add", "mul", "max", "min", "mean")


@lowers("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return nn.gather(x, indices, axis=axis)


@lowers("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return nn.gather_elements(x, indices, axis=axis)


@lowers("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    return nn.gather_nd(x, indices, batch_dims=batch_dims)


@lowers("ScatterElements")
def scatter_elements(
    x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    require_choice("reduction", reduction, *_REDUCTIONS)
    return nn.scatter_elements(x, indices, updates, axis=axis, reduction=reduction)


@lowers("Scatter")
def overwrite_elements(x: Value, indices: Value, updates: Value, *, axis: int = 0) -> Value:
    return scatter_elements(x, indices, updates, axis=axis)


@lowers("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    require_choice("reduction", reduction, *_REDUCTIONS)
    return nn.scatter_nd(x, indices, updates, reduction=reduction)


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
    return nn.write_cache(cache, update, starts, axis=axis, circular=mode == "circular")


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
    return ops.Gather(axis)(x, scatter.true_indices(condition))


@lowers("TopK")
def top_k(x: Value, k: Value, *, axis: int = -1, largest: int = 1) -> list[Value]:
    values, indices = nn.top_k(x, ops.as_size(ops.saturate(k)), axis=axis, largest=bool(largest))
    return [values, ops.cast(indices, INT64)]


@lowers_before(10, "TopK")
def top_k_by_attribute(x: Value, *, k: int, axis: int = -1) -> list[Value]:
    return top_k(x, constant(k, INT64), axis=axis)


@lowers("Unique")
def unique(x: Value, *, axis: int | None = None, sorted: int = 1) -> list[Value]:
    x, axis = _flattened_without_axis(x, axis)
    distinct, *numbers = nn.unique_with_counts(x, axis=axis, ascending=bool(sorted))
    return [distinct, *(ops.cast(each, INT64) for each in numbers)]
