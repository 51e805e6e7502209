"""Writing and collecting rows by index. No index may be negative."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value, constant
from litesmith.ir.types import BOOL, INT32, STRING, is_float, static


def flat_indices(indices: Value, sizes: list[ops.Size]) -> Value:
    """Coordinates along the last axis, as indices in the flattened leading axes of `sizes`."""
    depth = index_depth(indices)
    strides = [ops.size_product(sizes[axis + 1 : depth]) for axis in range(depth)]
    return ops.reduce_axes("sum", ops.cast(indices, INT32) * ops.vector(strides), [-1])


def index_depth(indices: Value) -> int:
    """The number of coordinates in each index."""
    require(indices.rank > 0, "the indices are a scalar")
    return static(indices.shape[-1], "the number of coordinates in an index")


def last_occurrences(targets: Value, count: ops.Size) -> Value:
    """For each number below `count`, its last position in `targets`, or a negative number."""
    positions = ops.Range()(0, ops.size_of(targets, 0), 1)
    return ops.SegmentReduce("segment_max")(positions, ops.cast(targets, INT32), count)


def overwrite(x: Value, indices: Value, updates: Value) -> Value:
    """`x` with `updates` at the coordinates in `indices`. Of several writes, the last stays."""
    depth = index_depth(indices)
    sizes = ops.sizes_of(x)
    require(0 < depth <= x.rank, f"an index has {depth} coordinates for {x.rank} axes")
    rows = ops.regroup(x, [depth] + [1] * (x.rank - depth))
    count = ops.size_of(rows, 0)
    sources = last_occurrences(ops.reshape(flat_indices(indices, sizes), [-1]), count)
    new_rows = ops.regroup(updates, [indices.rank - 1] + [1] * (x.rank - depth))
    chosen = ops.select(sources < 0, ops.Range()(0, count, 1), sources + count)
    return ops.reshape(ops.Gather()(ops.concat([rows, new_rows], 0), chosen), sizes)


def overwrite_along(x: Value, indices: Value, updates: Value, *, axis: int) -> Value:
    """`x` with the slices of `updates` at these indices. Of several writes, the last stays."""
    count = ops.size_of(x, axis)
    sources = last_occurrences(indices, count)
    chosen = ops.select(sources < 0, ops.Range()(0, count, 1), sources + count)
    return ops.Gather(axis)(ops.concat([x, updates], axis), chosen)


def sums(indices: Value, updates: Value, shape: Value) -> Value:
    """Zeros of this shape, with `updates` added at the coordinates in `indices`."""
    return ops.ScatterNd()(ops.cast(indices, INT32), updates, ops.vector(shape))


def combine(x: Value, indices: Value, updates: Value, *, reduction: str) -> Value:
    """Combine `x` with `updates` at the coordinates in `indices`.

    `reduction` is "add", "sub", "mul", "max", "min", "mean", or "none", which overwrites.
    """
    if 0 in updates.shape:
        return x
    match reduction:
        case "none":
            return overwrite(x, indices, updates)
        case "add":
            return x + sums(indices, updates, ops.shape_of(x))
        case "sub":
            return x - sums(indices, updates, ops.shape_of(x))
        case "mean":
            divide = ops.div if is_float(x.dtype) else ops.floor_div
            totals = x + sums(indices, updates, ops.shape_of(x))
            return divide(totals, sums(indices, ops.full_like(updates, 1), ops.shape_of(x)) + 1)
        case "max" | "min":
            return _keep_extreme(x, indices, updates, highest=reduction == "max")
    require(reduction == "mul", f"there is no reduction {reduction}")
    rows, ids, count = _as_segments(x, indices, updates)
    return x * ops.reshape(ops.SegmentReduce("segment_prod")(rows, ids, count), ops.sizes_of(x))


def combine_along(
    x: Value,
    indices: Value,
    updates: Value,
    *,
    axis: int,
    reduction: str,
    includes_old: bool = True,
) -> Value:
    """Like `combine`, for a vector of indices into one axis.

    Without `includes_old`, an element that has any update is the reduction of its updates alone.
    """
    if 0 in updates.shape:
        return x
    if reduction == "none":
        return overwrite_along(x, indices, updates, axis=axis)
    dtype = INT32 if x.dtype == BOOL else x.dtype
    old, new = (ops.move_axis(ops.cast(each, dtype), axis, 0) for each in (x, updates))
    coordinates = ops.expand_dims(indices, 1)
    if includes_old:
        y = combine(old, coordinates, new, reduction=reduction)
    else:
        y = _combine_updates(old, coordinates, new, reduction)
    return ops.cast(ops.move_axis(y, 0, axis), x.dtype)


def _combine_updates(x: Value, coordinates: Value, updates: Value, reduction: str) -> Value:
    ones = ops.broadcast_to(constant(1), [ops.size_of(coordinates, 0)])
    counts = sums(coordinates, ones, ops.vector([ops.size_of(x, 0)]))
    counts = ops.expand_dims(counts, *range(1, x.rank))
    low, high = ops.extremes(x.dtype)
    start = ops.select(counts > 0, {"mul": 1, "max": low, "min": high}.get(reduction, 0), x)
    if reduction != "mean":
        return combine(start, coordinates, updates, reduction=reduction)
    divide = ops.div if is_float(x.dtype) else ops.floor_div
    totals = combine(start, coordinates, updates, reduction="add")
    return divide(totals, ops.cast(ops.maximum(counts, 1), x.dtype))


def stitch(indices: list[Value], parts: list[Value]) -> Value:
    """Put each row of each part where its index says."""
    targets = ops.concat([ops.reshape(index, [-1]) for index in indices], 0)
    rows = [
        ops.regroup(part, [index.rank] + [1] * (part.rank - index.rank))
        for index, part in zip(indices, parts, strict=True)
    ]
    sources = last_occurrences(targets, segment_count(targets))
    return ops.Gather()(ops.concat(rows, 0), ops.maximum(sources, 0))


def partition(x: Value, ids: Value, count: int) -> list[Value]:
    """For each id below `count`, the rows of `x` that have it."""
    require(ids.rank <= x.rank, "the partition ids have more axes than the data")
    rows = ops.regroup(x, [ids.rank] + [1] * (x.rank - ids.rank))
    ids = ops.reshape(ids, [-1])
    return [ops.Gather()(rows, true_indices(ops.equal(ids, part))) for part in range(count)]


def true_indices(mask: Value) -> Value:
    return ops.reshape(ops.NonZero()(mask), [-1])


def segment_count(ids: Value) -> Value:
    """One more than the highest id."""
    return ops.maximum(ops.reduce_axes("max", ids, range(ids.rank)), -1) + 1


def _are_inside(indices: Value, sizes: list[ops.Size]) -> Value:
    """Whether all coordinates of each index are in range. The last axis stays, with size 1."""
    limits = ops.cast(ops.vector(sizes[: index_depth(indices)]), indices.dtype)
    return ops.reduce_axes("all", (indices >= 0) & (indices < limits), [-1], keep_dims=True)


def with_spare_row(x: Value, indices: Value) -> tuple[Value, Value]:
    """`x` with a row of zeros before its first, and the indices into that.

    Those that are out of range now point at the new row. Reading there gives zeros, and what is
    written there goes away with the row.
    """
    depth = index_depth(indices)
    require(0 < depth <= x.rank, f"an index has {depth} coordinates for {x.rank} axes")
    sizes = ops.sizes_of(x)
    zeros = ops.broadcast_to(constant(b"" if x.dtype == STRING else 0, x.dtype), [1, *sizes[1:]])
    shifted = ops.cast(indices, INT32) + constant([1] + [0] * (depth - 1), INT32)
    return ops.concat([zeros, x], 0), ops.select(_are_inside(indices, sizes), shifted, 0)


def _as_segments(x: Value, indices: Value, updates: Value) -> tuple[Value, Value, ops.Size]:
    """The updates as rows, the row of `x` that each is for, and how many rows `x` has."""
    depth = index_depth(indices)
    sizes = ops.sizes_of(x)
    require(0 < depth <= x.rank, f"an index has {depth} coordinates for {x.rank} axes")
    ids = ops.reshape(flat_indices(indices, sizes), [-1])
    rows = ops.regroup(updates, [indices.rank - 1] + [1] * (x.rank - depth))
    return rows, ids, ops.size_product(sizes[:depth])


def _keep_extreme(x: Value, indices: Value, updates: Value, highest: bool) -> Value:
    """`x`, with each element raised (or lowered) to the updates at its coordinates."""
    rows, ids, count = _as_segments(x, indices, updates)
    sizes = ops.sizes_of(x)
    best = ops.SegmentReduce("segment_max" if highest else "segment_min")(rows, ids, count)
    # A segment starts from the last finite number, which must not replace an infinite one.
    low, high = ops.extremes(x.dtype)
    matters = ops.cast(ops.not_equal(rows, low if highest else high), INT32)
    is_updated = ops.reshape(ops.SegmentReduce("segment_sum")(matters, ids, count), sizes) > 0
    choose = ops.maximum if highest else ops.minimum
    return ops.select(is_updated, choose(x, ops.reshape(best, sizes)), x)
