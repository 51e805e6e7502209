"""Operators that combine the elements along some axes, and the losses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from litesmith import nn, ops
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.lowerings.shapes import listed_axes
from litesmith.ir import Value
from litesmith.ir.types import BOOL, FLOAT32, INT32, INT64, is_float, normalize_axis
from litesmith.nn import functions
from litesmith.ops.operands import axis_of

Reducer = Callable[[Value, Sequence[int], bool], Value]  # of a tensor, the axes and `keepdims`


def _in_floats(function: Callable[[Value], Value], x: Value) -> Value:
    """Apply a function of floats. For integers, the result is rounded toward zero."""
    return function(x) if is_float(x.dtype) else ops.cast(function(ops.cast(x, FLOAT32)), x.dtype)


def _l2_norm(x: Value, axes: Sequence[int], keep_dims: bool) -> Value:
    if is_float(x.dtype):
        return nn.euclidean_norm(x, axes, keep_dims)
    return _in_floats(ops.sqrt, ops.reduce_axes("sum", ops.square(x), axes, keep_dims))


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
    "ReduceMax": lambda x, *options: ops.reduce_axes(
        "any" if x.dtype == BOOL else "max", x, *options
    ),
    "ReduceMin": lambda x, *options: ops.reduce_axes(
        "all" if x.dtype == BOOL else "min", x, *options
    ),
    "ReduceL1": lambda x, *options: _sum(abs(x), *options),
    "ReduceL2": _l2_norm,
    "ReduceSumSquare": lambda x, *options: _sum(ops.square(x), *options),
    "ReduceLogSum": lambda x, *options: _in_floats(ops.log, _sum(x, *options)),
    "ReduceLogSumExp": nn.log_sum_exp,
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
    found = nn.index_of_extreme(x, kind=kind, axis=axis, prefers_last=bool(select_last_index))
    return ops.cast(ops.expand_dims(found, axis) if keepdims else found, INT64)


lowers("ArgMax")(partial(index_of_extreme, "arg_max"))
lowers("ArgMin")(partial(index_of_extreme, "arg_min"))


@lowers("CumSum")
def running_sum(x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    return ops.Cumsum(axis_of(axis, x.rank), bool(exclusive), bool(reverse))(x)


@lowers("CumProd")
def running_product(x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    return nn.cumprod(
        x, axis=axis_of(axis, x.rank), exclusive=bool(exclusive), reverse=bool(reverse)
    )


@lowers("LogCumSumExp")
def running_log_sum_exp(x: Value, *, axis: int = 0) -> Value:
    if 0 in x.shape:
        return x
    axis = normalize_axis(axis, x.rank)
    follows_nan = ops.Cumsum(axis)(ops.cast(functions.is_nan(x), INT32)) > 0
    return ops.select(follows_nan, float("nan"), nn.cumulative_logsumexp(x, axis=axis))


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
    return nn.negative_log_likelihood(
        logs, labels, weights, ignored_label=ignore_index, reduction=reduction
    )


@lowers("SoftmaxCrossEntropyLoss")
def cross_entropy(
    scores: Value,
    labels: Value,
    weights: Value | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> list[Value]:
    logs = nn.log_softmax(scores, axis=1)
    loss = likelihood_loss(logs, labels, weights, ignore_index=ignore_index, reduction=reduction)
    return [loss, logs]
