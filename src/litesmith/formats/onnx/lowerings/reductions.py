"""Operators that combine the elements along some axes, and the losses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from litesmith import ops
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.lowerings.shapes import listed
from litesmith.formats.onnx.nodes import Node
from litesmith.ir import Value
from litesmith.ir.types import BOOL, FLOAT32, INT32, INT64, is_float, normalize_axis
from litesmith.ops.expansions import functions, scans
from litesmith.ops.expansions.grids import column, places
from litesmith.ops.operands import axis_of


def _log_sum_exp(x: Value, axes: Sequence[int], keep: bool) -> Value:
    low, high = ops.finite_extremes(x.dtype)
    shift = ops.clip(ops.reduce_axes("max", x, axes, True), low, high)
    result = ops.log(ops.reduce_axes("sum", ops.exp(x - shift), axes, True)) + shift
    return result if keep else ops.squeeze(result, *axes)


def _in_floats(function: Callable[[Value], Value], x: Value) -> Value:
    return function(x) if is_float(x.dtype) else ops.cast(function(ops.cast(x, FLOAT32)), x.dtype)


_sum = partial(ops.reduce_axes, "sum")
_REDUCTIONS: dict[str, Callable[[Value, Sequence[int], bool], Value]] = {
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


@lowers(*_REDUCTIONS)
def reduction(node: Node, x: Value, axes: Value | None = None) -> Value:
    everything = [] if node.get("noop_with_empty_axes", 0) else range(x.rank)
    return _REDUCTIONS[node.op](
        x, listed(node, "axes", axes) or everything, bool(node.get("keepdims", 1))
    )


@lowers("ArgMax", "ArgMin")
def find_extreme(node: Node, x: Value) -> Value:
    axis = normalize_axis(node.get("axis", 0), x.rank)
    find = ops.ArgReduce("arg_max" if node.op == "ArgMax" else "arg_min", axis)
    found = (
        ops.size_of(x, axis) - 1 - find(ops.Reverse((axis,))(x))
        if node.get("select_last_index", 0)
        else find(x)
    )
    return ops.cast(ops.expand_dims(found, axis) if node.get("keepdims", 1) else found, INT64)


@lowers("CumSum", "CumProd")
def running_total(node: Node, x: Value, axis: Value) -> Value:
    how = axis_of(axis, x.rank), bool(node.get("exclusive", 0)), bool(node.get("reverse", 0))
    return ops.Cumsum(*how)(x) if node.op == "CumSum" else scans.cumprod(x, *how)


@lowers("LogCumSumExp")
def running_log_sum_exp(node: Node, x: Value) -> Value:
    if 0 in x.shape:
        return x
    axis = normalize_axis(node.get("axis", 0), x.rank)
    is_lost = ops.Cumsum(axis)(ops.cast(functions.is_nan(x), INT32)) > 0
    return ops.select(is_lost, float("nan"), scans.cumulative_logsumexp(x, axis))


def _hardmax(x: Value) -> Value:
    best = ops.ArgReduce("arg_max", x.rank - 1)(x)
    return ops.cast(ops.equal(column(best), places(ops.size_of(x, -1))), x.dtype)


_ALONG_AN_AXIS: dict[str, Callable[[Value], Value]] = {
    "Softmax": ops.Softmax(),
    "LogSoftmax": ops.LogSoftmax(),
    "Hardmax": _hardmax,
}


@lowers(*_ALONG_AN_AXIS)
def softmax(node: Node, x: Value) -> Value:
    """Before opset 13, all axes from `axis` on count as one."""
    function = _ALONG_AN_AXIS[node.op]
    axis = normalize_axis(node.get("axis", -1 if node.opset >= 13 else 1), x.rank)
    if node.opset >= 13 or axis == x.rank - 1:
        return ops.move_axis(function(ops.move_axis(x, axis, -1)), -1, axis)
    return ops.reshape(function(ops.regroup(x, [axis, x.rank - axis])), ops.sizes_of(x))


@lowers("NegativeLogLikelihoodLoss")
def likelihood_loss(node: Node, logs: Value, labels: Value, weights: Value | None = None) -> Value:
    ignored, ids = node.get("ignore_index", None), ops.cast(labels, INT32)
    counts = ops.full_like(ids, 1) > 0 if ignored is None else ops.not_equal(labels, ignored)
    ids = ops.select(counts, ids, 0)
    shares = ops.cast(counts, logs.dtype)
    shares = shares if weights is None else shares * ops.Gather()(weights, ids)
    picked = ops.Gather(ids.rank, ids.rank)(ops.move_axis(logs, 1, -1), ids)
    losses, how = (
        ops.select(counts, -picked * shares, 0),
        node.choice("reduction", "mean", "sum", "none"),
    )
    if how == "none":
        return losses
    total = _sum(losses, range(ids.rank))
    return total if how == "sum" else total / _sum(shares, range(ids.rank))


@lowers("SoftmaxCrossEntropyLoss")
def cross_entropy(node: Node, scores: Value, *rest: Value) -> list[Value]:
    logs = ops.move_axis(ops.LogSoftmax()(ops.move_axis(scores, 1, -1)), -1, 1)
    return [likelihood_loss(node, logs, *rest), logs]
