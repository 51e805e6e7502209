"""Non-maximum suppression."""

from __future__ import annotations

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import Value, constant
from litesmith.ir.types import (
    FLOAT32,
)
from litesmith.ops.operands import (
    array_of,
    require_rank,
    scalar,
)


@lowers("NonMaxSuppressionV5")
def non_max_suppression(
    boxes: Value,
    scores: Value,
    limit: Value,
    max_overlap: Value,
    min_score: Value,
    sigma: Value,
    *,
    pad_to_max_output_size: bool,
) -> tuple[Value, Value, Value]:
    softness = float(array_of(_threshold(sigma), "soft_nms_sigma"))
    return nn.non_max_suppression(
        boxes,
        scores,
        limit=_limit(limit),
        max_overlap=_threshold(max_overlap) if softness > 0 else _overlap(max_overlap),
        min_score=_threshold(min_score),
        sigma=softness,
        pads_to_limit=pad_to_max_output_size,
    )


@lowers("NonMaxSuppressionV4")
def hard_suppression(
    boxes: Value,
    scores: Value,
    limit: Value,
    max_overlap: Value,
    min_score: Value,
    *,
    pad_to_max_output_size: bool,
) -> list[Value]:
    chosen, _, count = non_max_suppression(
        boxes,
        scores,
        limit,
        max_overlap,
        min_score,
        constant(0.0),
        pad_to_max_output_size=pad_to_max_output_size,
    )
    return [chosen, count]


@lowers("NonMaxSuppressionV2", "NonMaxSuppressionV3")
def unpadded_suppression(
    boxes: Value, scores: Value, limit: Value, max_overlap: Value, min_score: Value | None = None
) -> Value:
    if min_score is None:
        min_score = constant(np.finfo(np.float32).min, FLOAT32)
    chosen, _ = hard_suppression(
        boxes, scores, limit, max_overlap, min_score, pad_to_max_output_size=False
    )
    return chosen


@lowers("NonMaxSuppression")
def suppression_by_attribute(
    boxes: Value, scores: Value, limit: Value, *, iou_threshold: float
) -> Value:
    return unpadded_suppression(boxes, scores, limit, constant(iou_threshold, FLOAT32))


@lowers("CombinedNonMaxSuppression")
def combined_non_max_suppression(
    boxes: Value,
    scores: Value,
    class_limit: Value,
    image_limit: Value,
    max_overlap: Value,
    min_score: Value,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> list[Value]:
    return nn.combined_non_max_suppression(
        boxes,
        scores,
        class_limit=_limit(class_limit),
        image_limit=_limit(image_limit),
        max_overlap=_overlap(max_overlap),
        min_score=_threshold(min_score),
        pads_by_class=pad_per_class,
        clips_boxes=clip_boxes,
    )


def _limit(value: Value) -> ops.Size:
    size = ops.as_size(value)
    require(isinstance(size, Value) or size >= 0, "the number of boxes to keep is negative")
    return size


def _threshold(value: Value) -> Value:
    require_rank(value, 0, "a threshold")
    return ops.cast(value, FLOAT32)


def _overlap(value: Value) -> Value:
    value = _threshold(value)
    require(0 <= (scalar(value) or 0) <= 1, "iou_threshold must be between 0 and 1")
    return value
