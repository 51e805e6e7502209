"""Finding and counting elements."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.diagnostics.notices import warn
from litesmith.ir import Array, Constant, Value, constant
from litesmith.ir.types import FLOAT32, INT32, is_integer
from litesmith.nn import scans, scatter
from litesmith.nn.padding import pad
from litesmith.ops.operands import require_rank

MAX_EXACT_BINS = 1 << 20


def search_sorted(rows: Value, values: Value, *, after_equals: bool) -> Value:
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
    """How often each id occurs in a vector, or in each row of a matrix.

    Ids out of range are left out. With `weights`, each id counts by its weight.
    """
    require(ids.rank in (1, 2), "the input must be a vector or a matrix")
    inside = (ids >= 0) & (ids < ops.cast(ops.maximum(count, 0), ids.dtype))
    indices = ops.cast(ids, INT32)
    sizes = [*ops.sizes_of(ids)[:-1], count]
    if ids.rank == 2:
        indices += ops.expand_dims(ops.Range()(0, sizes[0], 1) * count, 1)
    indices = ops.reshape(ops.select(inside, indices, -1), [-1])
    terms = ops.full_like(indices, 1) if weights is None else ops.reshape(weights, [-1])
    totals = ops.SegmentReduce("segment_sum")(terms, indices, ops.size_product(sizes))
    return ops.reshape(totals, sizes)


def bucketize(x: Value, boundaries: Sequence[float]) -> Value:
    """For each element, how many of the boundaries are not above it. They compare as floats."""
    if is_integer(x.dtype):
        x = ops.cast(x, FLOAT32)
    is_below = ops.cast(ops.expand_dims(x, -1) < np.array(boundaries, FLOAT32), INT32)
    return len(boundaries) - ops.reduce_axes("sum", is_below, [-1])


def histogram(x: Value, low: Value, high: Value, count: ops.Size) -> Value:
    """Equal bins from `low` to `high`. The outer two also take what lies beyond."""
    offsets = ops.maximum(ops.reshape(x, [-1]), low) - low
    width = high - low
    if isinstance(width, Constant) and isinstance(count, int) and count <= MAX_EXACT_BINS:
        require(count > 0 and width.array > 0, "the histogram's range or bin count is empty")
        edges = constant(_bin_edges(width.array, count))
        return bincount(search_sorted(edges, offsets, after_equals=True), count)
    warn("a histogram's bins are found in float32, so a value on an edge may fall to either side")
    bins = ops.cast(ops.maximum(count, 1), FLOAT32)
    indices = ops.cast(offsets, FLOAT32) * bins / ops.cast(width, FLOAT32)
    return bincount(ops.cast(ops.minimum(indices, bins - 1), INT32), count)


def _bin_edges(width: Array, count: int) -> Array:
    """The least offset in each bin but the first, if offsets are divided in float64."""
    step = float(width) / count
    bins = np.arange(1, count)
    near = (bins * step).astype(width.dtype)
    above = near + 1 if is_integer(width.dtype) else np.nextafter(near, np.inf)
    below = near - 1 if is_integer(width.dtype) else np.nextafter(near, -np.inf)
    edges = above
    for candidate in (near, below):
        edges = np.where(candidate.astype(float) / step >= bins, candidate, edges)
    return np.asarray(edges)


def indices_not_in(x: Value, others: Value) -> Value:
    """The indices of those elements of `x` that are not among `others`."""
    require_rank(x, 1)
    require_rank(others, 1)
    differs = ops.not_equal(ops.expand_dims(x, 1), others)
    return scatter.true_indices(ops.reduce_axes("all", differs, [1]))
