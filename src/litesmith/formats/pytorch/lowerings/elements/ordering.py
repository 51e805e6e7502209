"""Sorting, order statistics, searching and counting."""

from __future__ import annotations

from functools import partial

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.pytorch.lowerings.elements.axes import along
from litesmith.formats.pytorch.lowerings.promotion import Scalar, as_tensor, promoted
from litesmith.formats.pytorch.lowerings.registry import LOWERINGS, lowers
from litesmith.ir import Value, constant
from litesmith.ir.types import BOOL, FLOAT32, INT32
from litesmith.nn import statistics


@lowers("topk")
def top_k(x: Value, k: ops.Size | None, dim: int, largest: bool, _: bool = True) -> list[Value]:
    """Its results are always sorted, and equal elements keep their order."""

    def ranked(x: Value, axis: int) -> list[Value]:
        count = ops.size_of(x, axis) if k is None else k
        return nn.top_k(x, count, axis=axis, largest=largest)

    return along(ops.cast(x, INT32) if x.dtype == BOOL else x, dim, ranked)


@lowers("sort")
def sort(x: Value, *, stable: bool = False, dim: int, descending: bool) -> list[Value]:
    return top_k(x, None, dim, descending)


@lowers("argsort")
def sorting_order(x: Value, *, stable: bool = False, dim: int, descending: bool) -> Value:
    return top_k(x, None, dim, descending)[1]


@lowers("msort")
def sort_columns(x: Value) -> Value:
    return top_k(x, None, 0, False)[0]


@lowers("kthvalue")
def kth_smallest(x: Value, k: ops.Size, dim: int, keepdim: bool) -> list[Value]:
    def last_of_smallest(x: Value, axis: int) -> list[Value]:
        return [ops.take(y, axis, ops.Span(-1)) for y in top_k(x, k, axis, False)]

    return along(x, dim, last_of_smallest, keepdim)


def _median(
    skips_nan: bool, x: Value, *, dim: int | None = None, keepdim: bool = False
) -> list[Value]:
    def middle(x: Value, axis: int) -> list[Value]:
        results = statistics.median(ops.move_axis(x, axis, -1), skips_nan=skips_nan)
        return [ops.move_axis(y, -1, axis) for y in results]

    return along(ops.reshape(x, [-1]) if dim is None else x, dim or 0, middle, keepdim)


def _quantile(
    skips_nan: bool, x: Value, q: Scalar, dim: int | None, keepdim: bool, interpolation: str
) -> Value:
    shares = as_tensor(q, FLOAT32)
    axes = list(range(x.rank)) if dim is None or not x.rank else [dim]
    rows = ops.reshape(x, [-1]) if dim is None or not x.rank else ops.move_axis(x, dim, -1)
    vector = ops.reshape(shares, [-1])
    found = statistics.quantiles(rows, vector, interpolation=interpolation, skips_nan=skips_nan)
    kept = [axis % x.rank + 1 for axis in axes] if keepdim else []
    result = ops.expand_dims(ops.move_axis(found, -1, 0), *kept)
    return result if shares.rank else ops.squeeze(result, 0)


LOWERINGS.update(
    median=partial(_median, False),
    nanmedian=partial(_median, True),
    quantile=partial(_quantile, False),
    nanquantile=partial(_quantile, True),
)


@lowers("searchsorted")
def search_sorted(
    rows: Value, x: Scalar, _: bool, right: bool, side: str | None, sorter: Value | None
) -> Value:
    rows, x = promoted(rows, x)
    if sorter is not None:
        rows = nn.gather_elements(rows, sorter, axis=rows.rank - 1)
    values = ops.reshape(x, [-1]) if rows.rank == 1 else x
    found = nn.search_sorted(rows, values, after_equals=right or side == "right")
    return ops.reshape(found, ops.sizes_of(x))


@lowers("bucketize")
def bucketize(x: Scalar, boundaries: Value, out_int32: bool, right: bool) -> Value:
    return search_sorted(boundaries, x, out_int32, right, None, None)


@lowers("histc")
def histogram(x: Value, bins: int, low: float, high: float) -> Value:
    """Without a range it takes the elements' own. Elements outside the range are left out."""
    x = ops.reshape(ops.cast(x, FLOAT32), [-1])
    start, end = promoted(low, high, dtype=FLOAT32)
    if low == high:
        start = ops.reduce_axes("min", x, [0])
        end = ops.reduce_axes("max", x, [0])
        margin = ops.cast(ops.equal(start, end), FLOAT32)
        start -= margin
        end += margin
    indices = ops.cast(ops.minimum((x - start) * bins / (end - start), bins - 1), INT32)
    return nn.bincount(ops.select((x >= start) & (x <= end), indices, -1), bins)


@lowers("bincount")
def bincount(x: Value, weights: Value | None, minlength: ops.Size) -> Value:
    ids = ops.saturate(x)
    count = ops.maximum(ops.maximum(ops.reduce_axes("max", ids, [0]), -1) + 1, minlength)
    return nn.bincount(ids, count, weights)


@lowers("_unique2")
def unique(x: Value, _: bool, return_inverse: bool, return_counts: bool) -> list[Value]:
    """The elements are always sorted. A result that is not asked for is empty."""
    require(x.dtype != BOOL, "it takes no booleans", "cast them to integers")
    distinct, _first, ids, counts = nn.unique_with_counts(
        ops.reshape(x, [-1]), axis=0, ascending=True
    )
    nothing = constant([], INT32)
    inverse = ops.reshape(ids, ops.sizes_of(x)) if return_inverse else nothing
    return [distinct, inverse, counts if return_counts else nothing]
