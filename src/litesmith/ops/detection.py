"""Choosing among boxes that overlap."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith.diagnostics.errors import require
from litesmith.ir import Array, Op, Type, Value
from litesmith.ir.types import INT32, unify_shapes
from litesmith.ops.operands import require_rank, require_same_dtype, sizes_in


class NonMaxSuppression(Op):
    """The indices of up to `limit` boxes, best first and padded with zeros, and their number.

    A box must score above `floor`, and overlap each better choice by less than `overlap`. LiteRT's
    kernel needs distinct scores, positive areas and an `overlap` of at most 1, so build with
    the functions of `nn/suppression.py`, which ensure that.
    """

    kind = "non_max_suppression_v4"

    def is_step(self, operands: Sequence[Value]) -> bool:
        return True

    def infer(
        self, boxes: Value, scores: Value, limit: Value, overlap: Value, floor: Value
    ) -> list[Type]:
        require_same_dtype((boxes, scores, overlap, floor))
        require_rank(scores, 1, "the scores")
        unify_shapes(boxes.shape, (*scores.shape, 4))
        require(limit.rank == overlap.rank == floor.rank == 0, "the limits must be scalars")
        return [Type(INT32, sizes_in(limit, "the number of boxes to keep", 1)), Type(INT32, ())]

    def evaluate(
        self, boxes: Array, scores: Array, limit: Array, overlap: Array, floor: Array
    ) -> list[Array]:
        low, high = np.sort(boxes.reshape(-1, 2, 2), 1).swapaxes(0, 1)
        areas = (high - low).prod(-1)
        is_candidate = scores > floor
        indices = np.zeros(limit.item(), int)
        count = 0
        for best in np.argsort(-scores):
            if is_candidate[best] and count < len(indices):
                indices[count] = best
                count += 1
                sides = np.minimum(high, high[best]) - np.maximum(low, low[best])
                shared = np.maximum(sides, 0).prod(-1)
                is_candidate &= shared / (areas + areas[best] - shared) < overlap
        return [indices, np.array(count)]
