"""Variances, norms and quantiles along some axes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from litesmith import ops
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32, INT32
from litesmith.nn.functions import is_nan
from litesmith.nn.grids import number
from litesmith.nn.indexing import gather_elements
from litesmith.nn.sorting import top_k


def variance_and_mean(
    x: Value, axes: Sequence[int], *, correction: float, keep_dims: bool
) -> tuple[Value, Value]:
    """The squares are divided by their number less `correction`."""
    mean = ops.reduce_axes("mean", x, axes, True)
    variance = ops.reduce_axes("mean", ops.square(x - mean), axes, keep_dims)
    if correction:
        count = number(ops.size_product(ops.size_of(x, axis) for axis in axes), FLOAT32)
        variance = variance * (count / ops.maximum(count - correction, 0))
    return variance, mean if keep_dims else ops.squeeze(mean, *axes)


def vector_norm(x: Value, axes: Sequence[int], *, order: float, keep_dims: bool = False) -> Value:
    """Order 0 counts the elements that are not 0."""
    if order == 2:
        return ops.sqrt(ops.reduce_axes("sum", ops.square(x), axes, keep_dims))
    if math.isinf(order):
        return ops.reduce_axes("max" if order > 0 else "min", abs(x), axes, keep_dims)
    if order == 0:
        return ops.reduce_axes("sum", ops.cast(ops.not_equal(x, 0), x.dtype), axes, keep_dims)
    if order == 1:
        return ops.reduce_axes("sum", abs(x), axes, keep_dims)
    return ops.power(ops.reduce_axes("sum", ops.power(abs(x), order), axes, keep_dims), 1 / order)


def sorted_without_nan(x: Value) -> tuple[Value, Value, Value]:
    """The last axis in ascending order with NaN last, its indices, and how many are not NaN."""
    size = ops.size_of(x, -1)
    if x.dtype != FLOAT32:
        values, indices = top_k(x, size, largest=False)
        return values, indices, ops.broadcast_to(number(size), [*ops.sizes_of(x)[:-1], 1])
    values, indices = top_k(ops.select(is_nan(x), math.inf, x), size, largest=False)
    return values, indices, ops.reduce_axes("sum", ops.cast(~is_nan(x), INT32), [-1], True)


def median(x: Value, *, skips_nan: bool) -> tuple[Value, Value]:
    """The lower middle element of the last axis and its index, each keeping that axis."""
    _, indices, count = sorted_without_nan(x)
    middle = ops.maximum(count - 1, 0) // 2
    index = gather_elements(indices, middle, axis=x.rank - 1)
    if x.dtype == FLOAT32 and not skips_nan:
        first_nan = ops.expand_dims(ops.ArgReduce("arg_max", x.rank - 1)(is_nan(x)), -1)
        index = ops.select(count < ops.size_of(x, -1), first_nan, index)
    return gather_elements(x, index, axis=x.rank - 1), index


def quantiles(x: Value, shares: Value, *, interpolation: str, skips_nan: bool) -> Value:
    """The last axis becomes one element for each share in the vector."""
    values, _, count = sorted_without_nan(x)
    ranks = ops.cast(ops.maximum(count - 1, 0), FLOAT32) * shares

    def at(whole: Value) -> Value:
        return gather_elements(values, ops.cast(whole, INT32), axis=x.rank - 1)

    if interpolation in ("linear", "midpoint"):
        below = at(ops.floor(ranks))
        weight = ranks - ops.floor(ranks) if interpolation == "linear" else 0.5
        result = below + (at(ops.ceil(ranks)) - below) * weight
    else:
        result = at(
            {"lower": ops.floor, "higher": ops.ceil, "nearest": ops.rint}[interpolation](ranks)
        )
    return ops.select(count < (1 if skips_nan else ops.size_of(x, -1)), math.nan, result)
