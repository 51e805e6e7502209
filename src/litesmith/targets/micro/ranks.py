"""Merges axes for the kernels whose rank limit only LiteRT Micro has."""

from __future__ import annotations

import math
from itertools import groupby

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value
from litesmith.ir.types import static_shape
from litesmith.ops.operands import integers
from litesmith.rewrite import Outcome, RuleSet
from litesmith.targets.micro.limits import MAX_COORDINATES, MAX_RANKS

rules = RuleSet()


@rules.add(ops.BroadcastTo)
def broadcast_in_fewer_axes(root: Operation[Op], x: Value, _: Value) -> Outcome:
    """A broadcast with too many axes for LiteRT Micro merges them, and takes steps if need be."""
    result = root.result
    limit = MAX_RANKS["BROADCAST_TO"]
    if result.rank <= limit or not (x.type.is_static and result.type.is_static):
        return None
    shape = static_shape(result.shape)
    given = (1,) * (result.rank - x.rank) + static_shape(x.shape)
    axes = [(old != new, new) for old, new in zip(given, shape, strict=True) if new != 1]
    runs = [(grows, math.prod(n for _, n in run)) for grows, run in groupby(axes, lambda a: a[0])]
    wanted = [size for _, size in runs]
    sizes = [1 if grows else size for grows, size in runs]
    if len(runs) <= limit:
        return ops.reshape(ops.broadcast_to(ops.reshape(x, sizes), wanted), shape)
    for axis, (grows, size) in enumerate(runs):
        if grows:
            before = math.prod(wanted[:axis])
            after = math.prod(sizes[axis + 1 :])
            x = ops.broadcast_to(ops.reshape(x, [before, 1, after]), [before, size, after])
    return ops.reshape(x, shape)


@rules.add(ops.Reverse)
def reverse_in_three_axes(root: Operation[ops.Reverse], x: Value) -> Outcome:
    """A reverse with too many axes for LiteRT Micro merges those before and after its own."""
    if x.rank <= MAX_RANKS["REVERSE_V2"] or len(root.op.axes) != 1:
        return None
    (axis,) = root.op.axes
    merged = ops.regroup(x, [axis, 1, x.rank - axis - 1])
    return ops.reshape(ops.Reverse((1,))(merged), ops.sizes_of(x))


@rules.add(ops.Window)
def fixed_window_as_slice(root: Operation[Op], x: Value, starts: Value, _: Value) -> Outcome:
    """A fixed window with too many axes for LiteRT Micro becomes a slice, which can be merged."""
    is_fixed = isinstance(starts, Constant) and root.result.type.is_static
    if x.rank <= MAX_RANKS["SLICE"] or not is_fixed:
        return None
    pairs = zip(integers(starts, "the starts"), static_shape(root.result.shape), strict=True)
    return ops.subscript(x, dict(enumerate(ops.Span(start, start + n) for start, n in pairs)))


@rules.add(ops.GatherNd)
def gather_by_flat_index(_: Operation[Op], x: Value, indices: Value) -> Outcome:
    """A gather by more coordinates than LiteRT Micro takes computes one index from them."""
    count = indices.shape[-1]
    if not isinstance(count, int) or count <= MAX_COORDINATES or not x.type.is_static:
        return None
    flat = ops.take(indices, -1, 0)
    for axis, size in enumerate(static_shape(x.shape[1:count]), 1):
        flat = flat * size + ops.take(indices, -1, axis)
    return ops.Gather()(ops.regroup(x, [count, *[1] * (x.rank - count)]), flat)
