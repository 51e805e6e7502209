"""Non-maximum suppression. A box is two opposite corners, as (y, x, y, x).

Overlap is intersection over union. Of equal scores the first wins, and a box without area
overlaps nothing.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import Unsettled, require
from litesmith.ir import Value, constant
from litesmith.ir.types import FLOAT32, INT32
from litesmith.nn.grids import arange, column, number
from litesmith.nn.padding import pad
from litesmith.ops.regions import while_loop

MAX_ROUNDS = 512  # without the kernel, each choice is some twenty operations of its own
_FLOATS = np.finfo(np.float32)


class Selection(NamedTuple):
    """The chosen boxes of each row, the best first. Entries beyond the row's count are zero."""

    indices: Value  # [rows, limit]
    scores: Value  # [rows, limit]
    counts: Value  # [rows]


def suppress(
    boxes: Value, scores: Value, limit: ops.Size, max_overlap: Value, min_score: Value
) -> Selection:
    """From each row of `boxes`, [rows, n, 4], drop those that overlap a better one too much.

    Only scores above `min_score` count. If there are more rows of scores than of boxes, each row
    of boxes serves as many of them, one after the other.
    """
    is_candidate = scores > min_score
    if scores.shape[0] != 1:
        return _row_by_row(boxes, scores, is_candidate, limit, max_overlap)
    # A single row needs no loop, and keeps its shapes static.
    ranking = _with_extra_entry(ops.select(is_candidate, scores, -np.inf), -np.inf)
    ordered, order = ops.TopK().results(ranking, number(ops.size_of(ranking, 1)))
    boxes = _rows_at(_with_extra_entry(boxes, 0), order)
    candidates = ops.reshape(_count(is_candidate), [])
    chosen, count = _by_kernel(boxes, candidates, limit, max_overlap)
    chosen = ops.expand_dims(chosen, 0)
    return _selection(_rows_at(order, chosen), _rows_at(ordered, chosen), ops.reshape(count, [1]))


def _row_by_row(
    boxes: Value, scores: Value, is_candidate: Value, limit: ops.Size, max_overlap: Value
) -> Selection:
    """Loop over the rows that have candidates, and work only on those, since they are few."""
    rows = ops.size_of(scores, 0)
    rows_for_each = number(rows) // ops.maximum(number(ops.size_of(boxes, 0)), 1)
    scores = _with_extra_entry(scores, 0)
    marks = _with_extra_entry(ops.cast(is_candidate, FLOAT32), 0)
    busy_rows = _positions(ops.reduce_axes("max", marks, [1]))

    def step(state: list[Value]) -> list[Value]:
        time, indices, counts = state
        row = ops.Gather()(busy_rows, time)
        candidates = _positions(ops.Gather()(marks, row))
        size = number(ops.size_of(candidates, 0))
        _, order = ops.TopK().results(ops.Gather()(ops.Gather()(scores, row), candidates), size)
        candidates = ops.Gather()(candidates, order)
        own_boxes = ops.Gather()(ops.Gather()(boxes, row // rows_for_each), candidates)
        chosen, count = _by_kernel(ops.expand_dims(own_boxes, 0), size, limit, max_overlap)
        chosen = ops.expand_dims(ops.Gather()(candidates, chosen), 0)
        return [
            time + 1,
            ops.UpdateSlice()(indices, chosen, row * [1, 0]),
            ops.UpdateSlice()(counts, ops.reshape(count, [1]), ops.reshape(row, [1])),
        ]

    steps = number(ops.size_of(busy_rows, 0))
    zeros = [ops.broadcast_to(constant(0), shape) for shape in ([rows, limit], [rows])]
    _, indices, counts = while_loop(lambda state: state[0] < steps, step, [constant(0), *zeros])
    return _selection(indices, _rows_at(scores, indices), counts)


def _positions(marks: Value) -> Value:
    return ops.cast(ops.reshape(ops.NonZero()(marks > 0), [-1]), INT32)


def _by_kernel(boxes: Value, candidates: Value, limit: ops.Size, max_overlap: Value) -> list[Value]:
    """Choose among the first of `boxes`, which is [1, n, 4] with the best first."""
    # The kernel orders equal scores by chance, so it gets ranks instead.
    ranks = -arange(ops.size_of(boxes, 1), FLOAT32)
    # It also drops a box at the threshold itself, so it gets the next float.
    above = ops.Bitcast(FLOAT32)(ops.Bitcast(INT32)(abs(max_overlap)) + 1)
    return ops.NonMaxSuppression().results(
        ops.squeeze(_with_positive_areas(boxes, max_overlap), 0),
        ranks,
        number(limit),
        ops.clip(above, _FLOATS.tiny, 1),
        -ops.cast(candidates, FLOAT32),
    )


def suppress_softly(
    boxes: Value, scores: Value, limit: ops.Size, sigma: float, min_score: Value
) -> Selection:
    """Lower the scores of the boxes around each choice by a Gaussian of their overlap.

    LiteRT's kernel for this drops a box that equals a chosen one, and orders ties by chance.
    """
    bounds = [size for size in (limit, scores.shape[1]) if isinstance(size, int)]
    if not bounds:
        raise Unsettled("soft suppression needs a constant number of boxes, or of those to keep")
    rounds = max(min(bounds), 1)
    require(
        rounds <= MAX_ROUNDS, f"soft suppression keeps at most {MAX_ROUNDS} boxes, not {rounds}"
    )
    ranking = _with_extra_entry(ops.select(scores > min_score, scores, -np.inf), -np.inf)
    current = _with_extra_entry(ops.select(scores > min_score, scores, 0), 0)
    all_indices = arange(ops.size_of(ranking, 1))
    sides = _sides(_with_extra_entry(boxes, 0))
    areas = _areas(sides)
    picks = []
    for _ in range(rounds):
        best = column(ops.ArgReduce("arg_max", 1)(ranking))
        picks.append((best, _rows_at(current, best), _rows_at(ranking, best)))
        height, width = (
            ops.relu(
                ops.minimum(high, _rows_at(high, best)) - ops.maximum(low, _rows_at(low, best))
            )
            for low, high in sides
        )
        shared = height * width
        overlaps = shared / ops.maximum(areas + _rows_at(areas, best) - shared, _FLOATS.tiny)
        ranking = ops.select(ops.equal(all_indices, best), -np.inf, ranking)
        current = current * ops.exp(ops.square(overlaps) * (-0.5 / sigma))
        ranking = ops.minimum(ranking, current)  # a negative score rises, but not in rank
    chosen, kept, ranked = (ops.concat(list(parts), 1) for parts in zip(*picks, strict=True))
    counts = ops.minimum(_count(ranked > min_score), number(limit))
    return _selection(with_length(chosen, limit), with_length(kept, limit), counts)


def with_length(x: Value, length: ops.Size) -> Value:
    """Cut the second axis, or pad it with zeros."""
    last = number(ops.size_of(x, 1))
    return ops.Gather(1)(_with_extra_entry(x, 0), ops.minimum(arange(length), last))


def within(counts: Value, length: ops.Size) -> Value:
    """A row for each of `counts`, in which that many first elements are true."""
    return arange(length) < column(counts)


def _selection(chosen: Value, scores: Value, counts: Value) -> Selection:
    is_valid = within(counts, ops.size_of(chosen, 1))
    return Selection(ops.select(is_valid, chosen, 0), ops.select(is_valid, scores, 0), counts)


def _with_positive_areas(boxes: Value, max_overlap: Value) -> Value:
    """Replace each box that cannot be suppressed by one that lies apart from all others.

    The kernel chooses a box again and again unless it suppresses itself.
    """
    areas = _areas(_sides(boxes))
    is_real = column((areas > 0) & (areas < _FLOATS.max / 2) & (max_overlap < 1))
    edge = ops.reduce_axes("max", ops.select(is_real, abs(boxes), 0), [0, 1, 2]) + 1
    slots = column(arange(ops.size_of(boxes, 1), FLOAT32)) * _row(0, 1, 0, 1) + _row(0, 0, 0, 1)
    return ops.select(is_real, boxes, slots + edge * _row(1, 0, 2, 0))


def _row(*numbers: float) -> Value:
    return constant(numbers, FLOAT32)


def _sides(boxes: Value) -> list[tuple[Value, Value]]:
    """The low and the high edge along each of the two axes."""
    edges = [(ops.take(boxes, 2, axis), ops.take(boxes, 2, axis + 2)) for axis in (0, 1)]
    return [(ops.minimum(*pair), ops.maximum(*pair)) for pair in edges]


def _areas(sides: list[tuple[Value, Value]]) -> Value:
    height, width = (high - low for low, high in sides)
    return height * width


def _with_extra_entry(x: Value, filler: float) -> Value:
    """Append an entry to each row, so that there is a valid index even if the row is empty."""
    return pad(x, [(0, int(axis == 1)) for axis in range(x.rank)], filler)


def _rows_at(x: Value, indices: Value) -> Value:
    if x.shape[0] == 1:
        return ops.Gather()(ops.squeeze(x, 0), indices)
    return ops.Gather(1, 1)(x, indices)


def _count(mask: Value) -> Value:
    return ops.reduce_axes("sum", _with_extra_entry(ops.cast(mask, INT32), 0), [1])
