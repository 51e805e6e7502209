"""Operators that combine the elements along some axes, and the losses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from litesmith import ops
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.registry import lowers, lowers_before
from litesmith.formats.onnx.lowerings.shapes import listed_axes
from litesmith.ir import Value
from litesmith.ir.types import BOOL, FLOAT32, INT32, INT64, is_float, normalize_axis
from litesmith.nn import functions, scans
from litesmith.nn.grids import arange, column
from litesmith.ops.operands import axis_of

Reducer = Callable[[Value, Sequence[int], bool], Value]  # of a tensor, the axes and `keepdims`
RowFunction = Callable[[Value], Value]  # works along the last axis


def _log_sum_exp(x: Value, axes: Sequence[int], keep: bool) -> Value:
    low, high = ops.finite_extremes(x.dtype)
    shift = ops.clip(ops.reduce_axes("max", x, axes, True), low, high)
    result = ops.log(ops.reduce_axes("sum", ops.exp(x - shift), axes, True)) + shift
    return result if keep else ops.squeeze(result, *axes)


def _in_floats(function: Callable[[Value], Value], x: Value) -> Value:
    return function(x) if is_float(x.dtype) else ops.cast(function(ops.cast(x, FLOAT32)), x.dtype)


def reduction(
    reducer: Reducer,
    x: Value,
    axes_operand: Value | None = None,
    *,
    axes: ops.Ints = (),
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Value:
    chosen = listed_axes(axes_operand, axes)
    if not chosen and not noop_with_empty_axes:
        chosen = list(range(x.rank))
    return reducer(x, chosen, bool(keepdims))


_sum = partial(ops.reduce_axes, "sum")
_REDUCERS: dict[str, Reducer] = {
    "ReduceSum": _sum,
    "ReduceMean": partial(ops.reduce_axes, "mean"),
    "ReduceProd": partial(ops.reduce_axes, "prod"),
    "ReduceMax": lambda x, *how: ops.reduce_axes("any" if x.dtype == BOOL else "max", x, *how),
    "ReduceMin": lambda x, *how: ops.reduce_axes("all" if x.dtype == BOOL else "min", x, *how),
    "ReduceL1": lambda x, *how: _sum(abs(x), *how),
    "ReduceL2": lambda x, *how: _in_floats(ops.sqrt, _sum(ops.square(x), *how)),
    "ReduceSumSquare": lambda x, *how: _sum(ops.square(x), *how),
    "ReduceLogSum": lambda x, *how: _in_floats(ops.log, _sum(x, *how)),
    "ReduceLogSumExp": _log_sum_exp,
}
for _name, _reducer in _REDUCERS.items():
    lowers(_name)(partial(reduction, _reducer))


def index_of_extreme(
    kind: Literal["arg_max", "arg_min"],
    x: Value,
    *,
    axis: int = 0,
    keepdims: int = 1,
    select_last_index: int = 0,
) -> Value:
    axis = normalize_axis(axis, x.rank)
    find = ops.ArgReduce(kind, axis)
    if select_last_index:
        found = ops.size_of(x, axis) - 1 - find(ops.Reverse((axis,))(x))
    else:
        found = find(x)
    return ops.cast(ops.expand_dims(found, axis) if keepdims else found, INT64)


lowers("ArgMax")(partial(index_of_extreme, "arg_max"))
lowers("ArgMin")(partial(index_of_extreme, "arg_min"))


@lowers("CumSum")
def running_sum(x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    return ops.Cumsum(axis_of(axis, x.rank), bool(exclusive), bool(reverse))(x)


@lowers("CumProd")
def running_product(x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    return scans.cumprod(x, axis_of(axis, x.rank), bool(exclusive), bool(reverse))


@lowers("LogCumSumExp")
def running_log_sum_exp(x: Value, *, axis: int = 0) -> Value:
    if 0 in x.shape:
        return x
    axis = normalize_axis(axis, x.rank)
    follows_nan = ops.Cumsum(axis)(ops.cast(functions.is_nan(x), INT32)) > 0
    return ops.select(follows_nan, float("nan"), scans.cumulative_logsumexp(x, axis))


def _hardmax(x: Value) -> Value:
    best = ops.ArgReduce("arg_max", x.rank - 1)(x)
    return ops.cast(ops.equal(column(best), arange(ops.size_of(x, -1))), x.dtype)


def along_axis(function: RowFunction, x: Value, *, axis: int = -1) -> Value:
    axis = normalize_axis(axis, x.rank)
    return ops.move_axis(function(ops.move_axis(x, axis, -1)), -1, axis)


def along_flattened_axes(function: RowFunction, x: Value, *, axis: int = 1) -> Value:
    """All axes from `axis` on count as one."""
    axis = normalize_axis(axis, x.rank)
    if axis == x.rank - 1:
        return function(x)
    return ops.reshape(function(ops.regroup(x, [axis, x.rank - axis])), ops.sizes_of(x))


_ROW_FUNCTIONS: dict[str, RowFunction] = {
    "Softmax": ops.Softmax(),
    "LogSoftmax": ops.LogSoftmax(),
    "Hardmax": _hardmax,
}
for _name, _function in _ROW_FUNCTIONS.items():
    lowers(_name)(partial(along_axis, _function))
    lowers_before(13, _name)(partial(along_flattened_axes, _function))


@lowers("NegativeLogLikelihoodLoss")
def likelihood_loss(
    logs: Value,
    labels: Value,
    weights: Value | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Value:
    require_choice("reduction", reduction, "mean", "sum", "none")
    ids = ops.cast(labels, INT32)
    if ignore_index is None:
        is_counted = ops.full_like(ids, 1) > 0
    else:
        is_counted = ops.not_equal(labels, ignore_index)
    ids = ops.select(is_counted, ids, 0)
    shares = ops.cast(is_counted, logs.dtype)
    if weights is not None:
        shares = shares * ops.Gather()(weights, ids)
    picked = ops.Gather(ids.rank, ids.rank)(ops.move_axis(logs, 1, -1), ids)
    losses = ops.select(is_counted, -picked * shares, 0)
    if reduction == "none":
        return losses
    total = _sum(losses, range(ids.rank))
    return total if reduction == "sum" else total / _sum(shares, range(ids.rank))


@lowers("SoftmaxCrossEntropyLoss")
def cross_entropy(
    scores: Value,
    labels: Value,
    weights: Value | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> list[Value]:
    logs = along_axis(ops.LogSoftmax(), scores, axis=1)
    loss = likelihood_loss(logs, labels, weights, ignore_index=ignore_index, reduction=reduction)
    return [loss, logs]
