"""Non-maximum suppression."""

from __future__ import annotations

import numpy as np

from litesmith import nn, ops
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.ir import Value, constant
from litesmith.ir.types import (
    INT64,
)


@lowers("NonMaxSuppression")
def non_max_suppression(
    boxes: Value,
    scores: Value,
    max_per_class: Value | None = None,
    max_overlap: Value | None = None,
    min_score: Value | None = None,
    *,
    center_point_box: int = 0,
) -> Value:
    """A row for each chosen box, with the indices of its image, its class and itself."""
    if center_point_box:
        centers, sides = ops.split(boxes, 2, 2)
        boxes = ops.concat([centers - sides / 2, centers + sides / 2], 2)
    chosen = nn.non_max_suppression_by_class(
        boxes,
        scores,
        limit=ops.as_size(ops.maximum(ops.saturate(_scalar_or(max_per_class, 0)), 0)),
        max_overlap=_scalar_or(max_overlap, 0.0),
        min_score=_scalar_or(min_score, -np.inf),
    )
    return ops.cast(chosen, INT64)


def _scalar_or(given: Value | None, default: float) -> Value:
    return constant(default) if given is None or given.type.size == 0 else ops.reshape(given, [])
