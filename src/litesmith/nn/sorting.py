"""Ranking elements, and finding the distinct ones."""

from __future__ import annotations

import math

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value, constant
from litesmith.ir.types import (
    INT32,
    is_float,
)
from litesmith.nn.grids import arange, number
from litesmith.nn.scatter import last_occurrences
from litesmith.ops.operands import (
    require_rank,
)


def top_k(x: Value, k: ops.Size, *, axis: int = -1, largest: bool = True) -> list[Value]:
    """The `k` largest or smallest elements along the axis in order, and their int32 indices."""
    x = ops.move_axis(x, axis, -1)
    values, indices = ops.TopK().results(x if largest else _order_reversed(x), number(k))
    values = values if largest else _order_reversed(values)
    return [ops.move_axis(values, -1, axis), ops.move_axis(indices, -1, axis)]


def nth_element(x: Value, n: ops.Size, *, descending: bool) -> Value:
    require(x.rank > 0, "the input is a scalar")
    largest, _ = ops.TopK().results(x, n + 1 if descending else ops.size_of(x, -1) - n)
    return ops.take(largest, -1, -1)


def in_top_k(scores: Value, targets: Value, k: ops.Size) -> Value:
    """Whether each row's target is among its `k` highest scores.

    Ties count in the target's favour. A row with a score that is not finite gives False.
    """
    require_rank(scores, 2, "the predictions")
    require_rank(targets, 1, "the targets")
    classes = ops.cast(ops.Range()(0, ops.size_of(scores, 1), 1), targets.dtype)
    is_target = ops.equal(ops.expand_dims(targets, 1), classes)
    own = ops.reduce_axes("sum", ops.select(is_target, scores, 0), [1], keep_dims=True)
    better = ops.reduce_axes("sum", ops.cast(scores > own, INT32), [1])
    is_finite = ops.reduce_axes("all", abs(scores) < math.inf, [1])
    return (better < k) & is_finite & ops.reduce_axes("any", is_target, [1])


def unique_slices(x: Value, *, axis: int) -> list[Value]:
    """The distinct slices in order of appearance, and each slice's index among them."""
    if x.rank == 1:
        return ops.Unique().results(x)
    rows = ops.regroup(ops.move_axis(x, axis, 0), [1, x.rank - 1])
    same = ops.reduce_axes("all", ops.equal(ops.expand_dims(rows, 1), rows), [2])
    own = ops.Range()(0, ops.size_of(rows, 0), 1)
    first = ops.reduce_axes("min", ops.select(same, own, ops.expand_dims(own, 1)), [1])
    kept, ids = ops.Unique().results(first)
    return [ops.Gather(axis)(x, kept), ids]


def unique_with_counts(x: Value, *, axis: int, ascending: bool) -> list[Value]:
    """The distinct slices, where each first occurs, each slice's index among them, and the counts.

    Without `ascending`, they are in order of appearance.
    """
    distinct, ids = unique_slices(x, axis=axis)
    count = ops.size_of(distinct, axis)
    if ascending:
        order = arange(count)
        rows = ops.regroup(ops.move_axis(distinct, axis, 0), [1, x.rank - 1])
        for keys in reversed(ops.unstack(rows, 1)):  # a stable sort by each column in turn
            _, ranking = top_k(ops.Gather()(keys, order), count, largest=False)
            order = ops.Gather()(order, ranking)
        distinct = ops.Gather(axis)(distinct, order)
        ids = ops.Gather()(last_occurrences(order, count), ids)
    first_indices = ops.SegmentReduce("segment_min")(arange(ops.size_of(ids, 0)), ids, count)
    counts = ops.SegmentReduce("segment_sum")(ops.full_like(ids, 1), ids, count)
    return [distinct, first_indices, ids, counts]


def _order_reversed(x: Value) -> Value:
    """A map that reverses the order and is its own inverse. Negating an integer could overflow."""
    return -x if is_float(x.dtype) else constant(-1).array.astype(x.dtype) - x
