"""Reductions that are more than one operator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from litesmith import ops
from litesmith.ir import Value
from litesmith.ir.types import (
    normalize_axis,
)
from litesmith.nn.complex_numbers import conjugate


def log_sum_exp(x: Value, axes: Sequence[int], keep_dims: bool = False) -> Value:
    low, high = ops.finite_extremes(x.dtype)
    shift = ops.clip(ops.reduce_axes("max", x, axes, True), low, high)
    result = ops.log(ops.reduce_axes("sum", ops.exp(x - shift), axes, True)) + shift
    return result if keep_dims else ops.squeeze(result, *axes)


def euclidean_norm(x: Value, axes: Sequence[int], keep_dims: bool = False) -> Value:
    squares = x * conjugate(x) if x.dtype.kind == "c" else ops.square(x)
    return ops.sqrt(ops.reduce_axes("sum", squares, axes, keep_dims))


def index_of_extreme(
    x: Value, *, kind: Literal["arg_max", "arg_min"], axis: int, prefers_last: bool = False
) -> Value:
    """The int32 index of the first extreme along the axis, or with `prefers_last` of the last."""
    axis = normalize_axis(axis, x.rank)
    find = ops.ArgReduce(kind, axis)
    if prefers_last:
        return ops.size_of(x, axis) - 1 - find(ops.Reverse((axis,))(x))
    return find(x)
