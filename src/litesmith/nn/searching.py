"""Finding, ranking and counting elements."""

from __future__ import annotations

import math

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.diagnostics.notices import warn
from litesmith.ir import Array, Constant, Value, constant
from litesmith.ir.types import FLOAT32, INT32, is_integer
from litesmith.nn import scans, scatter
from litesmith.nn.padding import pad
from litesmith.ops.operands import require_rank

MOST_EXACT_BINS = 1 << 20


def search_sorted(rows: Value, values: Value, after_equals: bool) -> Value:
    """Where each value would go in its own ascending row, by bisection."""
    axis = rows.rank - 1
    size = ops.size_of(rows, -1)
    padded = pad(rows, [*[(0, 0)] * axis, (1, 0)])  # counts from 1, and is never empty
    passed = ops.broadcast_to(constant(0), ops.shape_of(values))
    for step in reversed(scans.powers_of_two_up_to(rows.shape[-1])):
        probe = ops.minimum(passed + step, size)
        element = ops.Gather(axis, axis)(padded, probe)
        passed = (
            ops.select(values < element, passed, probe)
            if after_equals
            else ops.select(element < values, probe, passed)
        )
    return passed


def bincount(ids: Value, count: ops.Size, weights: Value | None = None) -> Value:
    """For a vector of ids, or for each row of a matrix. Ids out of range are left out."""
    require(ids.rank in (1, 2), "the input must be a vector or a matrix")
    inside = (ids >= 0) & (ids < ops.cast(ops.maximum(count, 0), ids.dtype))
    places = ops.cast(ids, INT32)
    sizes = [*ops.sizes_of(ids)[:-1], count]
    if ids.rank == 2:
        places += ops.expand_dims(ops.Range()(0, sizes[0], 1) * count, 1)
    places = ops.reshape(ops.select(inside, places, -1), [-1])
    terms = ops.full_like(places, 1) if weights is None else ops.reshape(weights, [-1])
    totals = ops.SegmentReduce("segment_sum")(terms, places, ops.size_product(sizes))
    return ops.reshape(totals, sizes)


def histogram(x: Value, low: Value, high: Value, count: ops.Size) -> Value:
    """Equal bins from `low` to `high`. The outer two also take what lies beyond."""
    offsets = ops.maximum(ops.reshape(x, [-1]), low) - low
    width = high - low
    if isinstance(width, Constant) and isinstance(count, int) and count <= MOST_EXACT_BINS:
        require(count > 0 and width.array > 0, "the histogram's range or bin count is empty")
        edges = constant(_bin_edges(width.array, count))
        return bincount(search_sorted(edges, offsets, after_equals=True), count)
    warn("a histogram's bins are found in float32, so a value on an edge may fall to either side")
    bins = ops.cast(ops.maximum(count, 1), FLOAT32)
    places = ops.cast(offsets, FLOAT32) * bins / ops.cast(width, FLOAT32)
    return bincount(ops.cast(ops.minimum(places, bins - 1), INT32), count)


def _bin_edges(width: Array, count: int) -> Array:
    """The least offset in each bin but the first, if offsets are divided in float64."""
    step = float(width) / count
    bins = np.arange(1, count)
    near = (bins * step).astype(width.dtype)
    edges = above = near + 1 if is_integer(width.dtype) else np.nextafter(near, np.inf)
    below = near - 1 if is_integer(width.dtype) else np.nextafter(near, -np.inf)
    for candidate in (above, near, below):
        edges = np.where(candidate.astype(float) / step >= bins, candidate, edges)
    return np.asarray(edges)


def in_top_k(scores: Value, targets: Value, k: ops.Size) -> Value:
    """Ties count in the target's favour. A row with a score that is not finite has no top."""
    require_rank(scores, 2, "the predictions")
    require_rank(targets, 1, "the targets")
    classes = ops.cast(ops.Range()(0, ops.size_of(scores, 1), 1), targets.dtype)
    is_target = ops.equal(ops.expand_dims(targets, 1), classes)
    own = ops.reduce_axes("sum", ops.select(is_target, scores, 0), [1], keep_dims=True)
    better = ops.reduce_axes("sum", ops.cast(scores > own, INT32), [1])
    is_finite = ops.reduce_axes("all", abs(scores) < math.inf, [1])
    return (better < k) & is_finite & ops.reduce_axes("any", is_target, [1])


def nth_element(x: Value, n: ops.Size, descending: bool) -> Value:
    require(x.rank > 0, "the input is a scalar")
    largest, _ = ops.TopK().results(x, n + 1 if descending else ops.size_of(x, -1) - n)
    return ops.take(largest, -1, -1)


def unique_slices(x: Value, axis: int) -> list[Value]:
    """The distinct slices in order of appearance, and each slice's place among them."""
    if x.rank == 1:
        return ops.Unique().results(x)
    rows = ops.regroup(ops.move_axis(x, axis, 0), [1, x.rank - 1])
    same = ops.reduce_axes("all", ops.equal(ops.expand_dims(rows, 1), rows), [2])
    own = ops.Range()(0, ops.size_of(rows, 0), 1)
    first = ops.reduce_axes("min", ops.select(same, own, ops.expand_dims(own, 1)), [1])
    kept, places = ops.Unique().results(first)
    return [ops.Gather(axis)(x, kept), places]


def places_not_in(x: Value, others: Value) -> Value:
    require_rank(x, 1)
    require_rank(others, 1)
    differs = ops.not_equal(ops.expand_dims(x, 1), others)
    return scatter.true_places(ops.reduce_axes("all", differs, [1]))
