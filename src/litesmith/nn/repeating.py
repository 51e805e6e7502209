"""Repeating each element along an axis."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Value, constant
from litesmith.nn import scatter
from litesmith.nn.grids import column


def repeat_each(x: Value, count: ops.Size, *, axis: int) -> Value:
    """Each slice along the axis, `count` times in a row."""
    if count == 1:
        return x
    sizes = ops.sizes_of(x)
    sizes.insert(axis + 1, count)
    copies = ops.broadcast_to(ops.expand_dims(x, axis + 1), sizes)
    return ops.regroup(copies, [2 if each == axis else 1 for each in range(x.rank)])


def repeated_indices(counts: Value, total: ops.Size | None = None) -> Value:
    """Each index of the int32 vector `counts`, as often as that says. `total` is their sum."""
    if total is None:
        total = ops.as_size(ops.reduce_axes("sum", counts, [0]))
    # The index rises by one wherever a run ends. The last runs end just past the result.
    ends = ops.Cumsum(0)(counts)
    rises = scatter.sums(column(ends), ops.full_like(ends, 1), ops.vector([total + 1]))
    return ops.Window()(ops.Cumsum(0)(rises), constant([0]), ops.vector([total]))
