"""The layers that choose a detector's boxes. See `suppression` for how boxes are compared."""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.ir import Value, constant
from litesmith.ir.types import (
    FLOAT32,
    INT32,
    unify_shapes,
)
from litesmith.nn import suppression
from litesmith.nn.grids import arange, column, number, with_last_size
from litesmith.ops.operands import (
    require_rank,
)


def non_max_suppression(
    boxes: Value,
    scores: Value,
    *,
    limit: ops.Size,
    max_overlap: Value,
    min_score: Value,
    sigma: float = 0,
    pads_to_limit: bool = False,
) -> tuple[Value, Value, Value]:
    """The indices of the chosen boxes of [n, 4], their scores, and their number.

    With a positive `sigma`, overlapping boxes get lower scores and are not dropped.
    """
    require_rank(scores, 1, "the scores")
    unify_shapes(boxes.shape, (*scores.shape, 4))
    if not pads_to_limit:
        limit = _tightened(limit, ops.size_of(scores, 0))
    box_rows = ops.expand_dims(ops.cast(with_last_size(boxes, 4), FLOAT32), 0)
    score_rows = ops.expand_dims(ops.cast(scores, FLOAT32), 0)
    if sigma > 0:
        selection = suppression.suppress_softly(box_rows, score_rows, limit, sigma, min_score)
    else:
        selection = suppression.suppress(box_rows, score_rows, limit, max_overlap, min_score)
    chosen, kept, count = (ops.squeeze(x, 0) for x in selection)
    if not pads_to_limit:
        chosen = ops.Gather()(chosen, arange(count))
        kept = ops.Gather()(kept, arange(count))
    return chosen, ops.cast(kept, scores.dtype), count


def non_max_suppression_by_class(
    boxes: Value, scores: Value, *, limit: ops.Size, max_overlap: Value, min_score: Value
) -> Value:
    """A row for each chosen box, with the indices of its image, its class and itself.

    `boxes` is [images, n, 4], and `scores` is [images, classes, n]. `limit` is for each class.
    """
    _, classes, count = ops.sizes_of(scores)
    if limit == 0:
        return constant(np.zeros((0, 3), INT32))
    limit = _tightened(limit, count)
    selection = suppression.suppress(
        boxes, ops.regroup(scores, [2, 1]), limit, max_overlap, min_score
    )
    kept = ops.cast(ops.NonZero()(suppression.within(selection.counts, limit)), INT32)
    rows = ops.take(kept, 1, 0)
    chosen = ops.GatherNd()(selection.indices, kept)
    return ops.stack([rows // classes, rows % classes, chosen], 1)


def combined_non_max_suppression(
    boxes: Value,
    scores: Value,
    *,
    class_limit: ops.Size,
    image_limit: ops.Size,
    max_overlap: Value,
    min_score: Value,
    pads_by_class: bool = False,
    clips_boxes: bool = False,
) -> list[Value]:
    """Each image's best boxes of all classes, their scores, their classes, and their number.

    `boxes` is [images, n, classes or 1, 4], and `scores` is [images, n, classes]. The results are
    padded to `image_limit`, or with `pads_by_class` to no more than all classes can fill.
    """
    require_rank(boxes, 4, "the boxes")
    require_rank(scores, 3, "the scores")
    unify_shapes((*boxes.shape[:2], boxes.shape[3]), (*scores.shape[:2], 4))
    batch, count, classes = ops.sizes_of(scores)
    length = _smaller(image_limit, class_limit * classes) if pads_by_class else image_limit
    slots = _tightened(class_limit, count)

    boxes = ops.move_axis(with_last_size(boxes, 4), 2, 1)
    boxes = ops.regroup(ops.broadcast_to(boxes, [batch, classes, count, 4]), [2, 1, 1])
    rows = ops.regroup(ops.move_axis(scores, 2, 1), [2, 1])
    selection = suppression.suppress(boxes, rows, slots, max_overlap, min_score)

    # A class's unused slots are sorted along with the rest, as if they scored -1.
    is_used = suppression.within(selection.counts, slots)
    unused = ops.select(arange(slots) < number(count), constant(-1, FLOAT32), -np.inf)
    labels = ops.cast(column(arange(batch * classes) % number(classes)), FLOAT32)
    corners = ops.Gather(1, 1)(suppression.with_length(boxes, count + 1), selection.indices)
    corners, kept, labels = (
        ops.reshape(x, [batch, classes * slots, *ops.sizes_of(x)[2:]])
        for x in (
            ops.select(column(is_used), corners, 0),
            ops.select(is_used, selection.scores, unused),
            ops.select(is_used, labels, -1),
        )
    )
    _, order = ops.TopK().results(kept, number(_smaller(length, classes * slots)))
    found = ops.reduce_axes("sum", ops.reshape(selection.counts, [batch, classes]), [1])
    found = ops.minimum(found, number(length))
    corners, kept, labels = (
        suppression.with_length(ops.Gather(1, 1)(x, order), length) for x in (corners, kept, labels)
    )
    is_found = suppression.within(found, length)
    corners = ops.clip(corners, 0, 1) if clips_boxes else corners
    lists = [ops.select(is_found, x, 0) for x in (kept, labels)]
    return [ops.select(column(is_found), corners, 0), *lists, found]


def _tightened(limit: ops.Size, count: ops.Size) -> ops.Size:
    """The limit, lowered to the number of boxes, since models say "no limit" with a huge number.

    A small constant stays if the number of boxes is dynamic, to keep the shapes static.
    """
    is_modest = isinstance(limit, int) and limit <= suppression.MAX_ROUNDS
    return limit if is_modest and isinstance(count, Value) else _smaller(limit, count)


def _smaller(a: ops.Size, b: ops.Size) -> ops.Size:
    return ops.as_size(ops.minimum(number(a), number(b)))
