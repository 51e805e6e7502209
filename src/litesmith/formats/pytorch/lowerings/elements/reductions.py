"""Sums, extremes, variances and running totals."""

from __future__ import annotations

from functools import partial
from typing import Literal

from litesmith import nn, ops
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.elements.axes import Dims, along, axes_of
from litesmith.formats.pytorch.lowerings.registry import LOWERINGS, lowers
from litesmith.ir import DType, Value
from litesmith.ir.types import BOOL, FLOAT32, INT32, is_float
from litesmith.nn import scans, statistics
from litesmith.nn.functions import is_nan

Extreme = Literal["max", "min"]


def _reduce(
    kind: ops.Reduction,
    x: Value,
    *,
    dim: Dims = None,
    keepdim: bool = False,
    dtype: DType | None = None,
    node: TorchNode,
) -> Value:
    """It computes in the result's type, which `dtype` or PyTorch's promotion has chosen."""
    counts = kind == "sum" and x.dtype == BOOL and not is_float(node.dtype)
    return ops.reduce_axes(
        kind, ops.cast(x, INT32 if counts else node.dtype), axes_of(x, dim), keepdim
    )


def _without_nan(x: Value) -> Value:
    return ops.select(is_nan(x), 0, x) if is_float(x.dtype) else x


@lowers("nansum")
def sum_of_numbers(
    x: Value, dim: Dims, keepdim: bool, _: DType | None, *, node: TorchNode
) -> Value:
    return _reduce("sum", _without_nan(x), dim=dim, keepdim=keepdim, node=node)


@lowers("nanmean")
def mean_of_numbers(x: Value, dim: Dims, keepdim: bool, _: DType | None) -> Value:
    axes = axes_of(x, dim)
    count = ops.reduce_axes("sum", ops.cast(~is_nan(x), x.dtype), axes, keepdim)
    return ops.reduce_axes("sum", _without_nan(x), axes, keepdim) / count


def _truth(kind: ops.Reduction, x: Value, *, dim: Dims = None, keepdim: bool = False) -> Value:
    """Here alone, the empty list means no axis."""
    return ops.reduce_axes(kind, ops.cast(x, BOOL), [] if dim == [] else axes_of(x, dim), keepdim)


@lowers("count_nonzero")
def count_nonzero(x: Value, dim: Dims) -> Value:
    return ops.reduce_axes("sum", ops.cast(ops.cast(x, BOOL), INT32), axes_of(x, dim))


@lowers("logsumexp", "special_logsumexp")
def log_sum_exp(x: Value, dim: Dims, keepdim: bool) -> Value:
    return nn.log_sum_exp(ops.cast(x, FLOAT32), axes_of(x, dim), keepdim)


def _comparable(x: Value) -> Value:
    return ops.cast(x, INT32) if x.dtype == BOOL else x


def _extreme(kind: Extreme, x: Value, *, dim: Dims = None, keepdim: bool = False) -> Value:
    return ops.reduce_axes(kind, _comparable(x), axes_of(x, dim), keepdim)


@lowers("aminmax")
def both_extremes(x: Value, dim: Dims, keepdim: bool) -> list[Value]:
    return [_extreme(kind, x, dim=dim, keepdim=keepdim) for kind in ("min", "max")]


def _index_of_extreme(kind: Extreme, x: Value, dim: int | None, keepdim: bool) -> Value:
    find = partial(nn.index_of_extreme, kind="arg_max" if kind == "max" else "arg_min")
    if dim is None or not x.rank:
        index = find(ops.reshape(_comparable(x), [-1]), axis=0)
        return ops.reshape(index, [1] * x.rank) if keepdim else index
    index = find(_comparable(x), axis=dim)
    return ops.expand_dims(index, dim) if keepdim else index


def _extreme_and_index(kind: Extreme, x: Value, dim: int, keepdim: bool) -> list[Value]:
    return [_extreme(kind, x, dim=dim, keepdim=keepdim), _index_of_extreme(kind, x, dim, keepdim)]


def _running_extreme(kind: Extreme, x: Value, dim: int) -> list[Value]:
    find = partial(scans.cumulative_extreme, is_maximum=kind == "max")
    return along(_comparable(x), dim, lambda x, axis: find(x, axis=axis))


def _spread(
    is_deviation: bool,
    x: Value,
    *,
    dim: Dims = None,
    keepdim: bool = False,
    unbiased: bool = True,
    correction: float | None = None,
) -> list[Value]:
    """The variance or the standard deviation, and the mean, which not every caller names."""
    correction = int(unbiased) if correction is None else correction
    axes = axes_of(x, dim)
    variance, mean = statistics.variance_and_mean(x, axes, correction=correction, keep_dims=keepdim)
    return [ops.sqrt(variance) if is_deviation else variance, mean]


LOWERINGS.update(
    {
        "sum": partial(_reduce, "sum"),
        "mean": partial(_reduce, "mean"),
        "prod": partial(_reduce, "prod"),
        "all": partial(_truth, "all"),
        "any": partial(_truth, "any"),
        "var": partial(_spread, False),
        "var_mean": partial(_spread, False),
        "std": partial(_spread, True),
        "std_mean": partial(_spread, True),
    }
)
for _kind in ("max", "min"):
    lowers(f"a{_kind}", f"{_kind}.default")(partial(_extreme, _kind))
    lowers(f"arg{_kind}")(partial(_index_of_extreme, _kind))
    lowers(f"{_kind}.dim")(partial(_extreme_and_index, _kind))
    lowers(f"cum{_kind}")(partial(_running_extreme, _kind))


@lowers("cumsum")
def cumsum(x: Value, dim: int, _: DType | None, *, node: TorchNode) -> list[Value]:
    counts = x.dtype == BOOL and not is_float(node.dtype)
    terms = ops.cast(x, INT32 if counts else node.dtype)
    return along(terms, dim, lambda x, axis: [ops.Cumsum(axis)(x)])


@lowers("cumprod")
def cumprod(x: Value, dim: int, _: DType | None, *, node: TorchNode) -> list[Value]:
    return along(ops.cast(x, node.dtype), dim, lambda x, axis: [nn.cumprod(x, axis=axis)])


@lowers("logcumsumexp")
def cumulative_log_sum_exp(x: Value, dim: int) -> list[Value]:
    return along(x, dim, lambda x, axis: [nn.cumulative_logsumexp(x, axis=axis)])
