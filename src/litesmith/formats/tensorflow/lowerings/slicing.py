"""Slices and reversals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import Constant, Value
from litesmith.ir.types import (
    INT32_MAX,
    normalize_axis,
)
from litesmith.ops.operands import (
    array_of,
    axes_of,
)


class Masks(NamedTuple):
    """Bit `i` of each mask says how to read entry `i` of a strided slice's bounds."""

    open_start: int
    open_stop: int
    ellipsis: int
    new_axis: int
    drops_axis: int


@lowers("Slice")
def slice_(x: Value, starts: Value, sizes: Value) -> Value:
    return ops.Window()(x, ops.vector(starts), ops.vector(sizes))


@lowers("StridedSlice")
def strided_slice(
    x: Value,
    *bounds: Value,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Value:
    masks = Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    slices, new_axes = _axis_slices(x.rank, bounds, masks)
    return nn.strided_slice(x, slices, new_axes=new_axes)


@lowers("TensorStridedSliceUpdate")
def update_slice(
    x: Value,
    starts: Value,
    stops: Value,
    steps: Value,
    new: Value,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Value:
    masks = Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    slices, new_axes = _axis_slices(x.rank, [starts, stops, steps], masks)
    return nn.update_strided_slice(x, new, slices, new_axes=new_axes)


def _narrowed(bounds: Value) -> Value:
    """Bounds beyond 32 bits mean an end of the axis, and must not wrap."""
    bounds = ops.saturate(bounds)
    return ops.maximum(bounds, -INT32_MAX) if isinstance(bounds, Constant) else bounds


def _axis_slices(
    rank: int, bounds: Sequence[Value], masks: Masks
) -> tuple[list[nn.AxisSlice], list[int]]:
    """A slice for each axis of the input, and where the result has new axes."""
    starts, stops, steps = (ops.as_sizes(_narrowed(each)) for each in bounds)
    require(len(starts) == len(stops) == len(steps), "the slice's bounds differ in length")
    open_start, open_stop, ellipsis, new_axis, drops_axis = (
        {index for index in range(len(starts)) if mask >> index & 1} for mask in masks
    )
    unnamed = rank - len(set(range(len(starts))) - ellipsis - new_axis)
    require(len(ellipsis) <= 1, "the slice has more than one ellipsis")
    require(unnamed >= 0, f"the slice has more indices than the {rank} axes of its input")
    whole = nn.AxisSlice()
    slices: list[nn.AxisSlice] = []
    new_axes: list[int] = []
    for index, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        if index in ellipsis:
            slices += [whole] * unnamed
        elif index in new_axis:
            kept = [each for each in slices if not each.drops_axis]
            new_axes.append(len(new_axes) + len(kept))
        elif index in drops_axis:
            slices.append(nn.AxisSlice(start, 0, 1, drops_axis=True))
        else:
            first = None if index in open_start else start
            last = None if index in open_stop else stop
            slices.append(nn.AxisSlice(first, last, step))
    return slices + [whole] * (rank - len(slices)), new_axes


@lowers("ReverseV2")
def reverse(x: Value, axes: Value) -> Value:
    return ops.Reverse(axes_of(axes, x.rank))(x)


@lowers("Reverse")
def reverse_by_flags(x: Value, flags: Value) -> Value:
    require(flags.shape == (x.rank,), "there must be one flag for each axis")
    return ops.Reverse(tuple(np.flatnonzero(array_of(flags, "the flags")).tolist()))(x)


@lowers("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, seq_dim: int, batch_dim: int) -> Value:
    op = ops.ReverseSequence(normalize_axis(seq_dim, x.rank), normalize_axis(batch_dim, x.rank))
    return op(x, lengths)
