"""Slices, joins, pads and broadcasts, from the kernels that the accelerator gets right."""

from __future__ import annotations

import math
from itertools import accumulate, pairwise

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value
from litesmith.ir.types import BOOL, FLOAT32, INT32, static_shape
from litesmith.ops.operands import replaced, scalar
from litesmith.rewrite import Outcome, RuleSet
from litesmith.targets import missing_kernels
from litesmith.targets.gpu.limits import MAX_RANK
from litesmith.targets.gpu.merging import POOLING_FLOOR

rules = RuleSet()


@rules.add(ops.Stack)
def stack_by_joining(root: Operation[ops.Stack], *parts: Value) -> Outcome:
    """A stack becomes a concatenation along a new axis, which the GPU places rightly."""
    return ops.concat([ops.expand_dims(x, root.op.axis) for x in parts], root.op.axis)


@rules.add(ops.Unstack)
def unstack_by_splitting(root: Operation[ops.Unstack], x: Value) -> Outcome:
    """The GPU has no unstack, so it becomes a split and a squeeze of each part."""
    return [ops.squeeze(part, root.op.axis) for part in ops.split(x, root.op.axis, root.op.count)]


@rules.add(ops.Split, ops.SplitSizes)
def split_by_slicing(root: Operation[ops.Split | ops.SplitSizes], x: Value) -> Outcome:
    """A split becomes slices. The GPU cancels it against a concatenation in any order."""
    axis = root.op.axis
    sizes = [size for part in root.outputs if isinstance(size := part.shape[axis], int)]
    if len(sizes) < len(root.outputs):
        return None
    edges = pairwise(accumulate(sizes, initial=0))
    return [ops.take(x, axis, ops.Span(start, stop)) for start, stop in edges]


@rules.add(ops.Slice)
def step_by_gathering(root: Operation[ops.Slice], x: Value) -> Outcome:
    """Steps that the GPU's slice lacks, backwards or over booleans, become a gather."""
    index = root.op.index
    for axis, (entry, size) in enumerate(zip(index, x.shape, strict=True)):
        if isinstance(entry, ops.Span) and isinstance(size, int):
            if entry.step < 0 or (entry.step > 1 and x.dtype == BOOL):
                taken = ops.Gather(axis)(x, np.arange(size, dtype=INT32)[slice(*entry)])
                return ops.subscript(taken, dict(enumerate(index)) | {axis: ops.WHOLE})
    return None


@rules.add(ops.Reverse)
def reverse_by_gathering(root: Operation[ops.Reverse], x: Value) -> Outcome:
    """A reverse becomes a gather, since the GPU misplaces reversed channels."""
    for axis in root.op.axes:
        if not isinstance(size := x.shape[axis], int):
            return None
        x = ops.Gather(axis)(x, np.arange(size, dtype=INT32)[::-1])
    return x


@rules.add(ops.MirrorPad)
def mirror_by_gathering(root: Operation[ops.MirrorPad], x: Value, amounts: Value) -> Outcome:
    """The GPU only reflects floats, so any other mirroring becomes a gather for each axis."""
    if not isinstance(amounts, Constant):
        return None
    pads_batch = x.rank == MAX_RANK and amounts.array[0].any()
    if x.dtype == FLOAT32 and root.op.mode == "reflect" and not pads_batch:
        return None
    for axis, pair in enumerate(amounts.array.tolist()):
        if any(pair):
            if not isinstance(size := x.shape[axis], int):
                return None
            x = ops.Gather(axis)(x, np.pad(np.arange(size, dtype=INT32), pair, root.op.mode))
    return x


@rules.add(ops.Pad)
def pad_by_joining(root: Operation[Op], x: Value, amounts: Value, filler: Value) -> Outcome:
    """A border is concatenated if it is no finite float constant, or lies along the batch."""
    if not isinstance(amounts, Constant):
        return None
    number = scalar(filler)
    if number == -math.inf and all(_is_max_pool(user.op) for user in root.result.users):
        return root.op(x, amounts, POOLING_FLOOR)
    pads_batch = x.rank == MAX_RANK and amounts.array[0].any()
    is_taken = x.dtype == FLOAT32 and number is not None and math.isfinite(number)
    if (is_taken and not pads_batch) or not x.type.is_static:
        return None
    for axis, (before, after) in enumerate(amounts.array.tolist()):
        shapes = [static_shape(replaced(x.shape, axis, size)) for size in (before, after)]
        start, end = ([ops.broadcast_to(filler, shape)] if shape[axis] else [] for shape in shapes)
        x = ops.concat([*start, x, *end], axis)
    return x


def _is_max_pool(op: Op | None) -> bool:
    return isinstance(op, ops.Pool) and op.kind == "max_pool"


@rules.add(ops.BroadcastTo)
def broadcast_by_tiling(root: Operation[Op], x: Value, _: Value) -> Outcome:
    """The GPU has no broadcast, so one with known repeat counts becomes a tile."""
    shape = root.result.shape
    full = ops.expand_dims(x, *range(len(shape) - x.rank))
    counts = []
    for old, new in zip(full.shape, shape, strict=True):
        if old == new:
            counts.append(1)
        elif old == 1 and isinstance(new, int):
            counts.append(new)
        else:
            return None
    return ops.Tile()(full, counts) if any(count != 1 for count in counts) else full


@rules.add(ops.Tile)
def tile_numbers(root: Operation[Op], x: Value, counts: Value) -> Outcome:
    """The GPU tiles only numbers in four axes, so booleans are cast and further axes merged."""
    if x.dtype == BOOL:
        return ops.cast(root.op(ops.cast(x, INT32), counts), BOOL)
    if x.rank <= MAX_RANK or not isinstance(counts, Constant):
        return None
    for axis, count in enumerate(counts.array.tolist()):
        if count != 1:
            sizes = ops.sizes_of(x)
            sizes[axis] = ops.size_product([sizes[axis], count])
            x = ops.reshape(
                root.op(ops.regroup(x, [axis, 1, x.rank - axis - 1]), [1, count, 1]), sizes
            )
    return x


@rules.add(ops.SpaceToBatch, ops.BatchToSpace)
def blocks_by_transposing(
    root: Operation[ops.SpaceToBatch | ops.BatchToSpace], x: Value, margins: Value
) -> Outcome:
    """The GPU cannot trade space for batch, so that becomes reshapes and a transpose."""
    if isinstance(root.op, ops.SpaceToBatch):
        return missing_kernels.space_to_batch(x, root.op.block, margins)
    return missing_kernels.batch_to_space(x, root.op.block, margins)
