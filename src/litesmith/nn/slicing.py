"""Slicing and splitting, with bounds that may be computed while the model runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from litesmith import ops
from litesmith.ir import Constant, Value
from litesmith.nn import blocks
from litesmith.nn.grids import arange, column
from litesmith.nn.scatter import overwrite, overwrite_along


class AxisSlice(NamedTuple):
    """What a slice takes from one axis, by Python's rules. None is an open end."""

    start: ops.Size | None = None
    stop: ops.Size | None = None
    step: ops.Size = 1
    drops_axis: bool = False  # it takes only the element at `start`


def narrow(x: Value, *, axis: int, start: ops.Size, size: ops.Size) -> Value:
    """`size` elements from `start` on along one axis."""
    starts = [start if each == axis else 0 for each in range(x.rank)]
    sizes = [size if each == axis else -1 for each in range(x.rank)]
    return ops.Window()(x, ops.vector(starts), ops.vector(sizes))


def split_by_sizes(x: Value, sizes: Sequence[ops.Size], *, axis: int) -> list[Value]:
    """Consecutive parts of these sizes."""
    fixed = [size for size in sizes if isinstance(size, int)]
    if len(fixed) < len(sizes) or not sizes:
        parts = zip(accumulate(sizes, initial=0), sizes, strict=False)
        return [narrow(x, axis=axis, start=start, size=size) for start, size in parts]
    if len(set(fixed)) == 1 and x.shape[axis] == sum(fixed) > 0:
        return ops.split(x, axis, len(fixed))
    return ops.SplitSizes(axis, tuple(fixed)).results(x)


def strided_slice(x: Value, slices: Sequence[AxisSlice], *, new_axes: Sequence[int] = ()) -> Value:
    """There is one of `slices` for each axis. The result gets axes of size 1 at `new_axes`."""
    op = ops.StridedSlice(
        tuple(axis for axis, each in enumerate(slices) if each.start is None),
        tuple(axis for axis, each in enumerate(slices) if each.stop is None),
        tuple(axis for axis, each in enumerate(slices) if each.drops_axis),
    )
    bounds = [
        _vector(each.start for each in slices),
        _vector(each.stop for each in slices),
        _vector(each.step for each in slices),
    ]
    arrays = [bound.array for bound in bounds if isinstance(bound, Constant)]
    if len(arrays) == len(bounds):
        y = ops.subscript(x, dict(enumerate(op.index(*arrays))))
    else:
        y = op(x, *bounds)
    return ops.expand_dims(y, *new_axes) if new_axes else y


def update_strided_slice(
    x: Value, new: Value, slices: Sequence[AxisSlice], *, new_axes: Sequence[int] = ()
) -> Value:
    """`x`, with `new` in the elements that `strided_slice` would take."""
    new = ops.broadcast_to(new, ops.shape_of(strided_slice(x, slices, new_axes=new_axes)))
    if not x.rank or not all(isinstance(each.step, int) and each.step == 1 for each in slices):
        flat = ops.reshape(x, [-1])
        numbered = ops.reshape(ops.Range()(0, ops.size_of(flat, 0), 1), ops.shape_of(x))
        indices = ops.reshape(strided_slice(numbered, slices, new_axes=new_axes), [-1, 1])
        return ops.reshape(overwrite(flat, indices, ops.reshape(new, [-1])), ops.shape_of(x))
    dropped = [axis for axis, each in enumerate(slices) if each.drops_axis]
    starts = _vector(each.start for each in slices)
    starts = ops.select(starts < 0, starts + ops.shape_of(x), starts)
    return ops.UpdateSlice()(x, ops.expand_dims(ops.squeeze(new, *new_axes), *dropped), starts)


def _vector(bounds: Iterable[ops.Size | None]) -> Value:
    """The bounds as an operand. An open end is 0, which the operator does not read."""
    return ops.vector([0 if bound is None else bound for bound in bounds])


def write_along(x: Value, new: Value, *, axis: int, start: ops.Size, step: ops.Size = 1) -> Value:
    """`x` with `new` in the slice along one axis that has this start and positive step."""
    size = ops.size_of(x, axis)
    if new.shape == x.shape:
        return new
    if step != 1 and new.shape[axis] not in (0, 1):
        places = arange(ops.size_of(new, axis)) * step + blocks.slice_start(start, size)
        return overwrite_along(x, places, new, axis=axis)
    if isinstance(start, int):
        start = blocks.slice_start(start, size)
    elif not blocks.is_non_negative(start):
        start = ops.maximum(start, -size)
    return blocks.write_block(x, new, {axis: start})


def sliding_windows(x: Value, *, axis: int, size: ops.Size, step: ops.Size) -> Value:
    """The axis becomes two: one for the windows that fit, and one for the places in each."""
    count = (ops.size_of(x, axis) - size) // step + 1
    if size != step:
        return ops.Gather(axis)(x, column(arange(count) * step) + arange(size))
    sizes = ops.sizes_of(x)
    used = narrow(x, axis=axis, start=0, size=count * size)
    return ops.reshape(used, [*sizes[:axis], count, size, *sizes[axis + 1 :]])
