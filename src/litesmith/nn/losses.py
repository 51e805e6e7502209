"""Classification losses."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Value, constant
from litesmith.ir.types import (
    INT32,
)
from litesmith.ops.operands import (
    require_rank,
)


def negative_log_likelihood(
    logs: Value,
    labels: Value,
    weights: Value | None = None,
    *,
    ignored_label: int | None = None,
    reduction: str = "mean",
) -> Value:
    """`logs` is [batch, classes, ...], with one of `weights` for each class.

    `reduction` is "none", "sum", or "mean", which divides the sum by the sum of the weights.
    """
    ids = ops.cast(labels, INT32)
    if ignored_label is None:
        is_counted = ops.full_like(ids, 1) > 0
    else:
        is_counted = ops.not_equal(labels, ignored_label)
    ids = ops.select(is_counted, ids, 0)
    shares = ops.cast(is_counted, logs.dtype)
    if weights is not None:
        shares = shares * ops.Gather()(weights, ids)
    picked = ops.Gather(ids.rank, ids.rank)(ops.move_axis(logs, 1, -1), ids)
    losses = ops.select(is_counted, -picked * shares, 0)
    if reduction == "none":
        return losses
    total = ops.reduce_axes("sum", losses, range(ids.rank))
    return total if reduction == "sum" else total / ops.reduce_axes("sum", shares, range(ids.rank))


def cross_entropy(logits: Value, labels: Value) -> list[Value]:
    """Each row's loss, and its gradient for the logits. `labels` are probabilities."""
    logits = ops.broadcast_to(logits, ops.BroadcastShapes()(*map(ops.shape_of, (logits, labels))))
    loss = -ops.reduce_axes("sum", labels * ops.LogSoftmax()(logits), [-1])
    return [loss, ops.Softmax()(logits) - labels]


def sparse_cross_entropy(logits: Value, labels: Value) -> list[Value]:
    """Each row's loss, and its gradient for the logits. `labels` are class indices."""
    require_rank(logits, 2, "the logits")
    one = constant(1, logits.dtype)
    zero = constant(0, logits.dtype)
    wanted = ops.OneHot(1)(labels, ops.size_of(logits, 1), one, zero)
    loss = -ops.Gather(1, 1)(ops.LogSoftmax()(logits), labels)
    return [loss, ops.Softmax()(logits) - wanted]
