"""Slices of slices and of joins, and gathers that are slices."""

from __future__ import annotations

from bisect import bisect_right
from itertools import accumulate

from litesmith import ops
from litesmith.ir import Constant, Operation, Value
from litesmith.ir.constants import is_small
from litesmith.ir.types import FLOAT32
from litesmith.rewrite import Outcome, RuleSet, computed_once

rules = RuleSet()

MAX_SPLIT = 4  # parts, which is all that every release of XNNPACK takes


@rules.add(ops.Slice)
def merge_slices(root: Operation[ops.Slice], x: Value) -> Outcome:
    """Two slices are one."""
    if not isinstance(x.op, ops.Slice) or x.is_shared:
        return None
    (source,) = x.inputs
    index = dict(enumerate(x.op.index))
    outer_entries = iter(root.op.index)
    for axis, first in enumerate(x.op.index):
        if isinstance(first, int):  # the axis is dropped, so the outer slice has no entry for it
            continue
        second = next(outer_entries)
        if second == ops.WHOLE:
            continue
        if first == ops.WHOLE:
            index[axis] = second
        elif isinstance(size := source.shape[axis], int):
            taken = range(size)[slice(*first)]
            index[axis] = taken[second] if isinstance(second, int) else _span(taken[slice(*second)])
        else:
            return None
    return ops.subscript(source, index)


def _span(taken: range) -> ops.Span:
    if not taken:
        return ops.Span(None, 0)
    return ops.Span(taken.start, taken.stop if taken.stop >= 0 else None, taken.step)


@rules.add(ops.Slice)
def slice_of_concat(root: Operation[ops.Slice], x: Value) -> Outcome:
    """A slice within one part of a concatenation is a slice of that part."""
    if not isinstance(x.op, ops.Concat):
        return None
    axis = x.op.axis
    total = x.shape[axis]
    if not isinstance(total, int):
        return None
    entry = root.op.index[axis]
    taken = range(total)[slice(*entry)] if isinstance(entry, ops.Span) else [entry % total]
    offsets = _part_offsets(x)
    if not (taken and offsets):
        return None
    index = bisect_right(offsets, taken[0]) - 1
    start = offsets[index]
    if not start <= taken[-1] < offsets[index + 1]:
        return None
    if isinstance(taken, range):
        entry = _span(range(taken.start - start, taken.stop - start, taken.step))
    else:
        entry = taken[0] - start
    return ops.subscript(x.inputs[index], dict(enumerate(root.op.index)) | {axis: entry})


@computed_once
def _part_offsets(joined: Value) -> list[int]:
    """Where each part of a concatenation starts, and where the last one ends, if all are fixed."""
    assert isinstance(joined.op, ops.Concat)
    sizes = [part.shape[joined.op.axis] for part in joined.inputs]
    fixed = [size for size in sizes if isinstance(size, int)]
    return [0, *accumulate(fixed)] if len(fixed) == len(sizes) else []


@rules.add(ops.Slice)
def slices_as_split(root: Operation[ops.Slice], x: Value) -> Outcome:
    """Slices that cut an axis into a few equal parts, as a cell's gates do, are one split."""
    cut = [axis for axis, entry in enumerate(root.op.index) if entry != ops.WHOLE]
    if len(cut) != 1 or x.dtype != FLOAT32 or len(x.users) > 2 * MAX_SPLIT:
        return None
    (axis,) = cut
    size = x.shape[axis]
    own = _part_taken(root.op, axis, x)
    if own is None or not isinstance(size, int) or not 1 < size // len(own) <= MAX_SPLIT:
        return None
    split = ops.Split(axis, size // len(own))
    taken = {_part_taken(user.op, axis, x) for user in x.users if isinstance(user.op, ops.Slice)}
    parts = {range(start, start + len(own)) for start in range(0, size, len(own))}
    is_whole = parts <= taken or any(user.op == split for user in x.users)
    return split.results(x)[own.start // len(own)] if is_whole and own in parts else None


def _part_taken(op: ops.Slice, axis: int, x: Value) -> range | None:
    """The consecutive elements along the axis, if that is all that the slice chooses."""
    entry = op.index[axis]
    size = x.shape[axis]
    is_only = all(other == ops.WHOLE for index, other in enumerate(op.index) if index != axis)
    if not (is_only and isinstance(entry, ops.Span) and entry.step == 1 and isinstance(size, int)):
        return None
    taken = range(size)[slice(*entry)]
    return taken if taken and size % len(taken) == 0 else None


@rules.add(ops.Gather)
def gather_as_slice(root: Operation[ops.Gather], x: Value, indices: Value) -> Outcome:
    """A gather at one constant index, or at consecutive ones, is a slice."""
    if not isinstance(indices, Constant) or indices.rank > 1 or not indices.size:
        return None
    first = int(indices.array.flat[0])
    if root.op.batch_dims or first < 0:
        return None
    if indices.rank == 0:
        return ops.take(x, root.op.axis, first)
    is_checked = isinstance(x.shape[root.op.axis], int) and is_small(indices.type)
    if is_checked and indices.array.tolist() == list(range(first, first + indices.size)):
        return ops.take(x, root.op.axis, ops.Span(first, first + indices.size))
    return None
