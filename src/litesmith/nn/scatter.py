"""Ways to write or collect rows by index."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value
from litesmith.ir.types import INT32, static


def flat_indices(indices: Value, sizes: list[ops.Size]) -> Value:
    """Coordinates along the last axis, as places in the flattened leading axes of `sizes`."""
    depth = index_depth(indices)
    strides = [ops.size_product(sizes[axis + 1 : depth]) for axis in range(depth)]
    return ops.reduce_axes("sum", ops.cast(indices, INT32) * ops.vector(strides), [-1])


def index_depth(indices: Value) -> int:
    require(indices.rank > 0, "the indices are a scalar")
    return static(indices.shape[-1], "the number of coordinates in an index")


def last_writers(places: Value, count: ops.Size) -> Value:
    """For each of `count` rows, its last position in the vector `places`; negative if none."""
    positions = ops.Range()(0, ops.size_of(places, 0), 1)
    return ops.SegmentReduce("segment_max")(positions, ops.cast(places, INT32), count)


def overwrite(x: Value, indices: Value, updates: Value) -> Value:
    """`x` with `updates` at the coordinates in `indices`. Of several writes, the last stays."""
    depth = index_depth(indices)
    sizes = ops.sizes_of(x)
    require(0 < depth <= x.rank, f"an index has {depth} coordinates for {x.rank} axes")
    rows = ops.regroup(x, [depth] + [1] * (x.rank - depth))
    count = ops.size_of(rows, 0)
    writers = last_writers(ops.reshape(flat_indices(indices, sizes), [-1]), count)
    new_rows = ops.regroup(updates, [indices.rank - 1] + [1] * (x.rank - depth))
    chosen = ops.select(writers < 0, ops.Range()(0, count, 1), writers + count)
    return ops.reshape(ops.Gather()(ops.concat([rows, new_rows], 0), chosen), sizes)


def stitch(indices: list[Value], parts: list[Value]) -> Value:
    """Put each row of each part where its index says."""
    places = ops.concat([ops.reshape(index, [-1]) for index in indices], 0)
    rows = [
        ops.regroup(part, [index.rank] + [1] * (part.rank - index.rank))
        for index, part in zip(indices, parts, strict=True)
    ]
    writers = last_writers(places, segment_count(places))
    return ops.Gather()(ops.concat(rows, 0), ops.maximum(writers, 0))


def partition(x: Value, ids: Value, count: int) -> list[Value]:
    require(ids.rank <= x.rank, "the partition ids have more axes than the data")
    rows = ops.regroup(x, [ids.rank] + [1] * (x.rank - ids.rank))
    ids = ops.reshape(ids, [-1])
    return [ops.Gather()(rows, true_places(ops.equal(ids, part))) for part in range(count)]


def true_places(mask: Value) -> Value:
    return ops.reshape(ops.NonZero()(mask), [-1])


def segment_count(ids: Value) -> Value:
    """One more than the highest id."""
    return ops.maximum(ops.reduce_axes("max", ids, range(ids.rank)), -1) + 1


def gather_nd(x: Value, indices: Value) -> Value:
    """GatherNd that also takes indices with no coordinates, each of which is the whole of `x`."""
    if index_depth(indices):
        return ops.GatherNd()(x, indices)
    return ops.broadcast_to(x, ops.sizes_of(indices)[:-1] + ops.sizes_of(x))


def keep_extreme(x: Value, indices: Value, updates: Value, highest: bool) -> Value:
    """`x`, with each element raised (or lowered) to the updates at its coordinates."""
    depth = index_depth(indices)
    sizes = ops.sizes_of(x)
    require(0 < depth <= x.rank, f"an index has {depth} coordinates for {x.rank} axes")
    places = ops.reshape(flat_indices(indices, sizes), [-1])
    count = ops.size_product(sizes[:depth])
    rows = ops.regroup(updates, [indices.rank - 1] + [1] * (x.rank - depth))
    best = ops.SegmentReduce("segment_max" if highest else "segment_min")(rows, places, count)
    # A segment starts from the last finite number, which must not replace an infinite one.
    matters = ops.cast(ops.not_equal(rows, ops.extremes(x.dtype)[not highest]), INT32)
    is_updated = ops.reshape(ops.SegmentReduce("segment_sum")(matters, places, count), sizes) > 0
    combined = (ops.maximum if highest else ops.minimum)(x, ops.reshape(best, sizes))
    return ops.select(is_updated, combined, x)
