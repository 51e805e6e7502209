"""The common losses, for models that return one."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.formats.pytorch.lowerings.promotion import promoted
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32, INT32, is_float
from litesmith.nn.grids import number

_REDUCTIONS = ("none", "mean", "sum")
_LOWEST_LOG = -100  # where PyTorch stops the logarithm of a probability


def _reduced(losses: Value, reduction: int) -> Value:
    if _REDUCTIONS[reduction] == "none":
        return losses
    kind = _REDUCTIONS[reduction]
    return ops.reduce_axes("mean" if kind == "mean" else "sum", losses, range(losses.rank))


def _weighted(x: Value, weights: Value | None) -> Value:
    return x if weights is None else x * weights


def _distance(x: Value, target: Value) -> Value:
    return abs(ops.sub(*promoted(x, target, dtype=FLOAT32)))


@lowers("mse_loss")
def squared_error(x: Value, target: Value, reduction: int) -> Value:
    return _reduced(ops.squared_difference(*promoted(x, target, dtype=FLOAT32)), reduction)


@lowers("l1_loss")
def absolute_error(x: Value, target: Value, reduction: int) -> Value:
    return _reduced(_distance(x, target), reduction)


@lowers("huber_loss")
def huber(x: Value, target: Value, reduction: int, delta: float) -> Value:
    distance = _distance(x, target)
    near = ops.minimum(distance, delta)
    return _reduced(near * (distance - near * 0.5), reduction)


@lowers("smooth_l1_loss")
def smooth_absolute_error(x: Value, target: Value, reduction: int, beta: float) -> Value:
    return (
        huber(x, target, reduction, beta) / beta if beta else absolute_error(x, target, reduction)
    )


@lowers("binary_cross_entropy")
def binary_cross_entropy(x: Value, target: Value, weights: Value | None, reduction: int) -> Value:
    if_true = ops.maximum(ops.log(x), _LOWEST_LOG)
    if_false = ops.maximum(ops.log(1 - x), _LOWEST_LOG)
    return _reduced(_weighted((target - 1) * if_false - target * if_true, weights), reduction)


@lowers("binary_cross_entropy_with_logits")
def binary_cross_entropy_of_logits(
    x: Value, target: Value, weights: Value | None, true_weights: Value | None, reduction: int
) -> Value:
    if_true = _weighted(nn.softplus(-x), true_weights)
    return _reduced(_weighted(target * if_true + (1 - target) * nn.softplus(x), weights), reduction)


@lowers("kl_div")
def divergence(logs: Value, target: Value, reduction: int, is_log_target: bool) -> Value:
    if is_log_target:
        return _reduced(ops.exp(target) * (target - logs), reduction)
    own = ops.select(ops.equal(target, 0), 0, target * ops.log(target))
    return _reduced(own - target * logs, reduction)


@lowers("nll_loss", "nll_loss2d", "nll_loss_nd")
def negative_log_likelihood(
    logs: Value, labels: Value, weights: Value | None, reduction: int, ignored_label: int
) -> Value:
    if logs.rank == 1:
        batch = (ops.expand_dims(logs, 0), ops.reshape(labels, [1]))
        return ops.reshape(negative_log_likelihood(*batch, weights, reduction, ignored_label), [])
    return nn.negative_log_likelihood(
        logs,
        ops.cast(labels, INT32),
        weights,
        ignored_label=ignored_label,
        reduction=_REDUCTIONS[reduction],
    )


@lowers("cross_entropy_loss")
def cross_entropy(
    logits: Value,
    target: Value,
    weights: Value | None,
    reduction: int,
    ignored_label: int,
    smoothing: float,
) -> Value:
    """`target` holds labels, or a probability for each class."""
    axis = min(1, logits.rank - 1)
    logs = nn.log_softmax(logits, axis=axis)
    terms = -_weighted(ops.move_axis(logs, axis, -1), weights)
    share = smoothing / number(ops.size_of(logits, axis), FLOAT32)
    if is_float(target.dtype):
        smoothed = ops.move_axis(target, axis, -1) * (1 - smoothing) + share
        return _reduced(ops.reduce_axes("sum", terms * smoothed, [-1]), reduction)
    loss = negative_log_likelihood(logs, target, weights, reduction, ignored_label)
    if not smoothing:
        return loss
    is_counted = ops.not_equal(ops.cast(target, INT32), ignored_label)
    spread = ops.select(is_counted, ops.reduce_axes("sum", terms, [-1]), 0)
    spread = _reduced(spread, reduction)
    if _REDUCTIONS[reduction] == "mean":  # which counts each label by its weight
        minus_ones = ops.full_like(logs, -1)
        counts = negative_log_likelihood(minus_ones, target, weights, 0, ignored_label)
        spread = spread / _reduced(counts, reduction)
    return loss * (1 - smoothing) + spread * share
