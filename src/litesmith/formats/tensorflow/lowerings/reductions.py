"""Reductions, scans and sorting."""

from __future__ import annotations

from functools import partial
from typing import Literal

from litesmith import nn, ops
from litesmith.formats.tensorflow.lowerings.registry import lower_directly, lowers
from litesmith.ir import DType, Value
from litesmith.ir.types import (
    INT32,
    INT64,
)
from litesmith.ops.operands import (
    axes_of,
    axis_of,
)
from litesmith.ops.reductions import Reduction


def reduction(kind: Reduction, x: Value, axes: Value, *, keep_dims: bool) -> Value:
    return ops.reduce_axes(kind, x, axes_of(axes, x.rank), keep_dims)


def index_of_extreme(
    kind: Literal["arg_max", "arg_min"], x: Value, axis: Value, *, output_type: DType
) -> Value:
    op = ops.ArgReduce(kind, axis_of(axis, x.rank), INT64 if output_type == INT64 else INT32)
    return ops.cast(op(x), output_type)


lower_directly(
    {
        "Sum": partial(reduction, "sum"),
        "Mean": partial(reduction, "mean"),
        "Prod": partial(reduction, "prod"),
        "Max": partial(reduction, "max"),
        "Min": partial(reduction, "min"),
        "Any": partial(reduction, "any"),
        "All": partial(reduction, "all"),
        "ArgMax": partial(index_of_extreme, "arg_max"),
        "ArgMin": partial(index_of_extreme, "arg_min"),
    }
)


@lowers("EuclideanNorm")
def euclidean_norm(x: Value, axes: Value, *, keep_dims: bool) -> Value:
    return nn.euclidean_norm(x, axes_of(axes, x.rank), keep_dims)


@lowers("L2Loss")
def l2_loss(x: Value) -> Value:
    return ops.reduce_axes("sum", ops.square(x), range(x.rank)) * 0.5


@lowers("Cumsum")
def cumsum(x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    return ops.Cumsum(axis_of(axis, x.rank), exclusive, reverse)(x)


@lowers("Cumprod")
def cumprod(x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    return nn.cumprod(x, axis=axis_of(axis, x.rank), exclusive=exclusive, reverse=reverse)


@lowers("CumulativeLogsumexp")
def cumulative_logsumexp(x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    return nn.cumulative_logsumexp(
        x, axis=axis_of(axis, x.rank), exclusive=exclusive, reverse=reverse
    )


@lowers("TopK")
def top_k_by_attribute(x: Value, *, k: int) -> list[Value]:
    return nn.top_k(x, k)


@lowers("TopKV2")
def top_k(x: Value, k: Value, *, index_type: DType) -> list[Value]:
    values, indices = nn.top_k(x, ops.as_size(k))
    return [values, ops.cast(indices, index_type)]
