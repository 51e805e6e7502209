"""Non-maximum suppression."""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import Value, constant
from litesmith.ir.types import FLOAT32, unify_shapes
from litesmith.nn import suppression
from litesmith.nn.grids import arange, column, number, with_last_size
from litesmith.ops.operands import array_of, require_rank, scalar


@lowers("NonMaxSuppression", *(f"NonMaxSuppressionV{version}" for version in (2, 3, 4, 5)))
def non_max_suppression(
    boxes: Value, scores: Value, limit: Value, *settings: Value, node: Node
) -> list[Value]:
    require_rank(scores, 1, "the scores")
    unify_shapes(boxes.shape, (*scores.shape, 4))
    defaults = [node.get("iou_threshold", 0), np.finfo(np.float32).min, 0]
    missing = [constant(default, FLOAT32) for default in defaults[len(settings) :]]
    overlap, floor, softness = map(_setting, [*settings, *missing])
    size = _limit(limit)
    is_padded = node.get("pad_to_max_output_size", False)
    if not is_padded:
        size = _tightened(size, ops.size_of(scores, 0))
    rows = [ops.expand_dims(ops.cast(x, FLOAT32), 0) for x in (with_last_size(boxes, 4), scores)]
    if (sigma := float(array_of(softness, "soft_nms_sigma"))) > 0:
        choice = suppression.soften(rows[0], rows[1], size, sigma, floor)
    else:
        choice = suppression.suppress(rows[0], rows[1], size, _overlap(overlap), floor)
    chosen, kept, count = (ops.squeeze(x, 0) for x in choice)
    if not is_padded:
        chosen, kept = (ops.Gather()(x, arange(count)) for x in (chosen, kept))
    if node.op.endswith("V5"):
        return [chosen, ops.cast(kept, scores.dtype), count]
    return [chosen, count][: node.output_count]


@lowers("CombinedNonMaxSuppression")
def combined_non_max_suppression(
    boxes: Value,
    scores: Value,
    limit: Value,
    total: Value,
    *settings: Value,
    pad_per_class: bool,
    clip_boxes: bool,
) -> list[Value]:
    require_rank(boxes, 4, "the boxes")
    require_rank(scores, 3, "the scores")
    unify_shapes((*boxes.shape[:2], boxes.shape[3]), (*scores.shape[:2], 4))
    (batch, count, classes) = ops.sizes_of(scores)
    per_class = _limit(limit)
    length = _limit(total)
    if pad_per_class:
        length = _smaller(length, per_class * classes)
    slots = _tightened(per_class, count)

    boxes = ops.move_axis(with_last_size(boxes, 4), 2, 1)
    boxes = ops.regroup(ops.broadcast_to(boxes, [batch, classes, count, 4]), [2, 1, 1])
    rows = ops.regroup(ops.move_axis(scores, 2, 1), [2, 1])
    overlap, floor = map(_setting, settings)
    choice = suppression.suppress(boxes, rows, slots, _overlap(overlap), floor)

    # TensorFlow sorts a class's unused slots along with the rest, as if they scored -1.
    is_used = suppression.within(choice.counts, slots)
    unused = ops.select(arange(slots) < number(count), constant(-1, FLOAT32), -np.inf)
    labels = ops.cast(column(arange(batch * classes) % number(classes)), FLOAT32)
    corners = ops.Gather(1, 1)(suppression.with_length(boxes, count + 1), choice.places)
    corners, kept, labels = (
        ops.reshape(x, [batch, classes * slots, *ops.sizes_of(x)[2:]])
        for x in (
            ops.select(column(is_used), corners, 0),
            ops.select(is_used, choice.scores, unused),
            ops.select(is_used, labels, -1),
        )
    )
    _, order = ops.TopK().results(kept, number(_smaller(length, classes * slots)))
    found = ops.reduce_axes("sum", ops.reshape(choice.counts, [batch, classes]), [1])
    found = ops.minimum(found, number(length))
    corners, kept, labels = (
        suppression.with_length(ops.Gather(1, 1)(x, order), length) for x in (corners, kept, labels)
    )
    is_found = suppression.within(found, length)
    corners = ops.clip(corners, 0, 1) if clip_boxes else corners
    lists = [ops.select(is_found, x, 0) for x in (kept, labels)]
    return [ops.select(column(is_found), corners, 0), *lists, found]


def _limit(value: Value) -> ops.Size:
    size = ops.as_size(value)
    require(isinstance(size, Value) or size >= 0, "the number of boxes to keep is negative")
    return size


def _setting(value: Value) -> Value:
    require_rank(value, 0, "a threshold")
    return ops.cast(value, FLOAT32)


def _overlap(value: Value) -> Value:
    require(0 <= (scalar(value) or 0) <= 1, "iou_threshold must be between 0 and 1")
    return value


def _tightened(limit: ops.Size, count: ops.Size) -> ops.Size:
    """A modest constant is worth keeping, but models say "no limit" with a huge number."""
    is_modest = isinstance(limit, int) and limit <= suppression.MAX_ROUNDS
    return limit if is_modest and isinstance(count, Value) else _smaller(limit, count)


def _smaller(a: ops.Size, b: ops.Size) -> ops.Size:
    return ops.as_size(ops.minimum(number(a), number(b)))
