"""Indices that provably address one block of a tensor, so that a write is one slice update."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Constant, Value, constant, dims
from litesmith.ir.constants import is_small, known_elements
from litesmith.ir.types import INT32, INT64
from litesmith.ops.operands import is_all

MAX_DEPTH = 16  # operators that an index is followed through
_WIDE = (INT32, INT64)


class Run(NamedTuple):
    """Indices that count up from `start` along one axis, and repeat along the others."""

    start: Value  # it has one element
    axis: int | None  # counted from the end; None if all the indices are `start`
    is_never_negative: bool


class Block(NamedTuple):
    """Where a block starts and how long it is, by axis. A negative start counts from the end."""

    starts: dict[int, ops.Size]
    lengths: dict[int, ops.Size]


def block_of(indices: Mapping[int, Value], *, wraps: bool) -> Block | None:
    """The block whose elements these coordinates, once broadcast, list in their own order.

    With `wraps` an index may be negative, so that a run could pass from the end to the start.
    """
    block = Block({}, {})
    counting = []
    for axis, index in indices.items():
        run = _run_of(index, MAX_DEPTH)
        if run is None or (run.axis is not None and wraps and not run.is_never_negative):
            return None
        start = run.start
        block.starts[axis] = ops.as_size(start) if isinstance(start, Constant) else start
        block.lengths[axis] = 1 if run.axis is None else ops.size_of(index, run.axis)
        counting += [] if run.axis is None else [(run.axis, index.shape[run.axis])]
    lengths = dict(counting)
    repeats = any(
        size not in (1, lengths.get(axis))
        for index in indices.values()
        for axis, size in enumerate(index.shape, -index.rank)
    )
    return None if repeats or [axis for axis, _ in counting] != sorted(lengths) else block


def write_block(x: Value, new: Value, starts: Mapping[int, ops.Size]) -> Value:
    """`x` with `new` from these starts on, which count from the end if they are negative."""
    if 0 in new.shape:
        return x
    for axis, start in starts.items():
        size = x.shape[axis]
        length = new.shape[axis]
        if isinstance(start, int) and isinstance(size, int) and isinstance(length, int):
            fits = -size <= start < size and start % size + length <= size
            require(fits, f"an index is out of range for size {size}")
    computed = [start for start in starts.values() if isinstance(start, Value)]
    periods = [_period(x, axis) if axis in starts else 1 for axis in range(x.rank)]
    if len(computed) == len(starts) == 1 and not is_non_negative(computed[0]):
        # One remainder both wraps the start and puts zeros around it.
        (start,) = computed
        start = ops.reshape(start, [1]) if start.rank else start
        return ops.UpdateSlice()(x, new, ops.cast(start, INT32) % ops.vector(periods))
    fronts = [from_front(starts.get(axis, 0), ops.size_of(x, axis)) for axis in range(x.rank)]
    return ops.UpdateSlice()(x, new, ops.vector(fronts))


def known_starts(starts: Value) -> list[int | None]:
    """Each start of a slice update, or None if only a run knows it."""
    match starts:
        case Value(ops.floor_mod, [_, Constant() as periods]) if periods.shape == starts.shape:
            return [0 if period == 1 else None for period in periods.array]
    return [start if isinstance(start, int) else None for start in known_elements(starts)]


def moved_starts(starts: Value, axes: Sequence[int | None]) -> Value:
    """The starts of a slice update on these axes, in this order. None is a new axis."""
    match starts:
        case Value(ops.floor_mod, [start, Constant() as periods]) if start.type.size == 1:
            moved = [1 if axis is None else periods.array.flat[axis] for axis in axes]
            return start % constant(moved, periods.dtype)
    sizes = list(starts.inputs) if starts.op == ops.Stack(0) else ops.as_sizes(starts)
    return ops.vector([0 if axis is None else _as_size(sizes[axis]) for axis in axes])


def from_front(index: ops.Size, size: ops.Size) -> ops.Size:
    """An index that counts from the end if it is negative, as one that never does."""
    index = _as_size(index)
    if isinstance(index, int):
        return index + size if index < 0 else index
    return index if is_non_negative(index) else index % ops.maximum(size, 1)


def slice_start(start: ops.Size, size: ops.Size) -> ops.Size:
    """Where a Python slice with a positive step starts, unless it is empty."""
    start = _as_size(start)
    if isinstance(start, int):
        return start if start >= 0 else ops.as_size(ops.maximum(start + size, 0))
    return start if is_non_negative(start) else from_front(ops.maximum(start, -size), size)


def is_non_negative(x: Value) -> bool:
    """Whether that is certain from what is known of a small tensor's elements."""
    known = known_elements(x).flat if is_small(x.type) else [None]
    return all(each is not None and dims.is_non_negative(each) for each in known)


def _as_size(size: ops.Size) -> ops.Size:
    return ops.as_size(size) if isinstance(size, Value) else size


def _period(x: Value, axis: int) -> ops.Size:
    return ops.as_size(ops.maximum(ops.size_of(x, axis), 1))


def _run_of(x: Value, depth: int) -> Run | None:
    if x.type.size == 1:
        return Run(x, None, is_non_negative(x))
    if isinstance(x, Constant):
        return _constant_run(x)
    match x:
        case Value(ops.Range(), [start, _, step]) if is_all(step, 1):
            return Run(start, -1, is_non_negative(start))
        case Value(ops.add, [offset, source]) if offset.type.size == 1:
            return _shifted(_run_of(source, depth - 1), offset) if depth else None
    if not depth or not x.producer or not x.inputs or x.inputs[0].dtype not in _WIDE:
        return None
    source, *rest = x.inputs
    run = _run_of(source, depth - 1)
    if run is None:
        return None
    match x.op:
        case ops.Cast() | ops.SaturatingCast() if x.dtype in _WIDE:
            return run
        case ops.add if rest[0].type.size == 1:
            return _shifted(run, rest[0])
        case ops.Reshape() | ops.BroadcastTo() if run.axis is None:
            return run
        case ops.BroadcastTo() if run.axis and x.shape[run.axis] == source.shape[run.axis]:
            return run
        case ops.Reshape():
            return _reshaped(run, source, x)
    return _sliced(run, source, x) if source.rank == x.rank == 1 and run.axis else None


def _constant_run(x: Constant) -> Run | None:
    if not x.size:
        return None
    array = x.array
    first = array.flat[0]
    start = constant(first, x.dtype)
    if (array == first).all():
        return Run(start, None, bool(first >= 0))
    for axis in range(-x.rank, 0):
        if (np.moveaxis(array, axis, -1) == first + np.arange(array.shape[axis])).all():
            return Run(start, axis, bool(first >= 0))
    return None


def _shifted(run: Run | None, offset: Value) -> Run | None:
    if run is None:
        return None
    start = offset if is_all(run.start, 0) else run.start + ops.cast(offset, run.start.dtype)
    return Run(start, run.axis, run.is_never_negative and is_non_negative(offset))


def _reshaped(run: Run, source: Value, result: Value) -> Run | None:
    """Only axes of size 1 may come and go."""
    old, new = (
        {axis: size for axis, size in enumerate(x.shape, -x.rank) if size != 1}
        for x in (source, result)
    )
    if list(old.values()) != list(new.values()) or run.axis not in old:
        return None
    return run._replace(axis=dict(zip(old, new, strict=True))[run.axis])


def _sliced(run: Run, source: Value, result: Value) -> Run | None:
    """The run that a slice takes from a vector."""
    start: ops.Size
    match result:
        case Value(ops.Slice([ops.Span(first, _, 1)])):
            start = first or 0
        case Value(ops.StridedSlice(open_starts), [_, starts, _, steps]) if is_all(steps, 1):
            start = 0 if open_starts else ops.as_size(starts)
        case _:
            return None
    offset = slice_start(start, ops.size_of(source, 0))
    shifted = _shifted(run, offset if isinstance(offset, Value) else constant(offset))
    return shifted and shifted._replace(is_never_negative=run.is_never_negative)
