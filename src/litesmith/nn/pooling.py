"""Pooling, with any padding and dilation, in any number of dimensions.

With `rounds_up`, a last window may reach past the padding. Private functions take channels last.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value, constant
from litesmith.ir.types import (
    INT32_MAX,
)
from litesmith.nn import scatter
from litesmith.nn.grids import arange
from litesmith.nn.layouts import (
    CHANNELS_LAST,
    Layout,
    from_channels_last,
    spatial_axes,
    to_channels_last,
)
from litesmith.nn.padding import Margins, has_margins, pad_space
from litesmith.nn.patches import taps_of
from litesmith.nn.windows import Geometry, Padding, geometry_of, kernel_arguments
from litesmith.ops.operands import (
    require_rank,
)

PoolKind: TypeAlias = Literal["max_pool", "average_pool"]


def max_pool(
    x: Value,
    *,
    window: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    padding: Padding = "valid",
    rounds_up: bool = False,
    layout: Layout = CHANNELS_LAST,
) -> Value:
    geometry = geometry_of(window, strides, dilations, padding)
    require_rank(x, len(window) + 2)
    x = to_channels_last(x, layout)
    if _kernel_can_pad(x, geometry, rounds_up):
        y = _pooled("max_pool", x, geometry, geometry.same)
    else:
        lowest, _ = ops.extremes(x.dtype)
        y = _pooled("max_pool", pad_space(x, _margins(x, geometry, rounds_up), lowest), geometry)
    return from_channels_last(y, layout)


def max_pool_with_indices(
    x: Value,
    *,
    window: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    padding: Padding = "valid",
    rounds_up: bool = False,
    index_axes: Sequence[int],
    layout: Layout = CHANNELS_LAST,
) -> tuple[Value, Value]:
    """The maxima, and the int32 index of the first maximum in each window.

    An index counts through the `index_axes` of `x`, flattened in that order.
    """
    geometry = geometry_of(window, strides, dilations, padding)
    require_rank(x, len(window) + 2)
    numbered = to_channels_last(_numbered(x, index_axes), layout)
    x = to_channels_last(x, layout)
    margins = _margins(x, geometry, rounds_up)
    lowest, _ = ops.extremes(x.dtype)
    outside = INT32_MAX
    taps = _taps(pad_space(x, margins, lowest), geometry)
    ids = _taps(pad_space(numbered, margins, outside), geometry)
    maxima = ops.reduce_axes("max", taps, [-2])
    first = ops.ArgReduce("arg_max", taps.rank - 2)(taps)
    indices = ops.Gather(first.rank, first.rank)(ops.move_axis(ids, -2, -1), first)
    if has_margins(margins):
        # Padding wins only if the whole window has the lowest value. Its first pixel then counts.
        indices = ops.select(indices < outside, indices, ops.reduce_axes("min", ids, [-2]))
    return from_channels_last(maxima, layout), from_channels_last(indices, layout)


def max_unpool(x: Value, indices: Value, sizes: Sequence[ops.Size]) -> Value:
    """Zeros of these sizes, with each element of `x` at its index in the flattened result."""
    zeros = ops.broadcast_to(constant(0, x.dtype), [ops.size_product(sizes)])
    coordinates = ops.reshape(ops.saturate(indices), [-1, 1])
    return ops.reshape(scatter.overwrite(zeros, coordinates, ops.reshape(x, [-1])), sizes)


def max_pool_channels(x: Value, *, group_size: int, layout: Layout = CHANNELS_LAST) -> Value:
    """The maximum of each group of neighbouring channels."""
    x = to_channels_last(x, layout)
    *outer, channels = ops.sizes_of(x)
    groups = ops.reshape(x, [*outer, channels // group_size, group_size])
    return from_channels_last(ops.reduce_axes("max", groups, [-1]), layout)


def average_pool(
    x: Value,
    *,
    window: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    padding: Padding = "valid",
    rounds_up: bool = False,
    counts_padding: bool = False,
    layout: Layout = CHANNELS_LAST,
) -> Value:
    """With `counts_padding`, the padding counts as zeros. What `rounds_up` adds never counts."""
    geometry = geometry_of(window, strides, dilations, padding)
    require_rank(x, len(window) + 2)
    x = to_channels_last(x, layout)
    if not counts_padding and _kernel_can_pad(x, geometry, rounds_up):
        y = _pooled("average_pool", x, geometry, geometry.same)
    else:
        y = _padded_averages(x, geometry, _margins(x, geometry, rounds_up), counts_padding)
    return from_channels_last(y, layout)


def sum_pool(
    x: Value,
    *,
    window: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    padding: Padding = "valid",
    rounds_up: bool = False,
    layout: Layout = CHANNELS_LAST,
) -> Value:
    geometry = geometry_of(window, strides, dilations, padding)
    require_rank(x, len(window) + 2)
    x = to_channels_last(x, layout)
    padded = pad_space(x, _margins(x, geometry, rounds_up))
    return from_channels_last(_pooled("average_pool", padded, geometry) * math.prod(window), layout)


def lp_pool(
    x: Value,
    *,
    order: float,
    window: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    padding: Padding = "valid",
    rounds_up: bool = False,
    layout: Layout = CHANNELS_LAST,
) -> Value:
    """The norm of this order of each window."""
    sums = sum_pool(
        ops.power(abs(x), order),
        window=window,
        strides=strides,
        dilations=dilations,
        padding=padding,
        rounds_up=rounds_up,
        layout=layout,
    )
    return ops.power(sums, 1 / order)


def global_average_pool(x: Value, *, layout: Layout = CHANNELS_LAST) -> Value:
    return ops.reduce_axes("mean", x, spatial_axes(x, layout), keep_dims=True)


def global_max_pool(x: Value, *, layout: Layout = CHANNELS_LAST) -> Value:
    return ops.reduce_axes("max", x, spatial_axes(x, layout), keep_dims=True)


def global_lp_pool(x: Value, *, order: float, layout: Layout = CHANNELS_LAST) -> Value:
    sums = ops.reduce_axes("sum", ops.power(abs(x), order), spatial_axes(x, layout), keep_dims=True)
    return ops.power(sums, 1 / order)


def _margins(x: Value, geometry: Geometry, rounds_up: bool) -> Margins:
    """The padding that the windows reach, with what rounding the size up adds at the end."""
    if not rounds_up or isinstance(geometry.padding, str):
        return geometry.trimmed(x, geometry.margins(x))
    # A last window that would start in the padding does not count.
    axes = zip(geometry.padding, geometry.sliding.strides, geometry.extents, strict=True)
    margins = [
        (before, min(after + stride - 1, max(extent - 1, after)))
        for (before, after), stride, extent in axes
    ]
    return geometry.trimmed(x, margins)


def _has_kernel(geometry: Geometry) -> bool:
    return set(geometry.sliding.dilations) == {1} and len(geometry.window) <= 3


def _kernel_can_pad(x: Value, geometry: Geometry, rounds_up: bool) -> bool:
    """Whether there is padding, and a kernel's own "same" padding equals it."""
    if not _has_kernel(geometry):
        return False
    if geometry.padding == "same":
        return True
    margins = _margins(x, geometry, rounds_up)
    if not has_margins(margins):
        return False
    return margins == geometry.sliding.same_padding(x.shape[1:-1], geometry.window)


def _taps(padded: Value, geometry: Geometry) -> Value:
    """The elements of each window of an input that already has its padding."""
    return taps_of(padded, geometry._replace(padding=[(0, 0)] * len(geometry.window)))


def _pooled(kind: PoolKind, x: Value, geometry: Geometry, op: ops.Sliding | None = None) -> Value:
    """Pool an input that already has its padding, or with the padding of `op`."""
    if not _has_kernel(geometry):
        return ops.reduce_axes("max" if kind == "max_pool" else "mean", _taps(x, geometry), [-2])
    window = geometry.window
    arguments = kernel_arguments(op or geometry.sliding)
    if len(window) == 1:
        return ops.squeeze(ops.Pool(*arguments, kind, (1, *window))(ops.expand_dims(x, 1)), 1)
    pool = ops.Pool(*arguments, kind, window)
    return pool(x) if len(window) == 2 else _pooled_3d(pool, x)


def _pooled_3d(op: ops.Pool, x: Value) -> Value:
    """Pool each plane, then across the planes. That is exact for a maximum and for an average."""

    def pooled(images: Value, strides: ops.Ints, window: ops.Ints) -> Value:
        plane = ops.Pool(strides, (1, 1), op.padding, op.kind, window)
        return images if strides == window == (1, 1) else plane(images)

    batch, depth = ops.sizes_of(x)[:2]
    planes = pooled(ops.regroup(x, [2, 1, 1, 1]), op.strides[1:], op.window[1:])
    _, height, width, channels = ops.sizes_of(planes)
    columns = ops.reshape(planes, [batch, depth, height * width, channels])
    result = pooled(columns, (op.strides[0], 1), (op.window[0], 1))
    return ops.reshape(result, [batch, ops.size_of(result, 1), height, width, channels])


def _padded_averages(x: Value, geometry: Geometry, margins: Margins, counts_padding: bool) -> Value:
    """Average with zeros for the margins, and divide by the share of each window that counts."""
    y = _pooled("average_pool", pad_space(x, margins), geometry)
    if not has_margins(margins):
        return y
    counted = ops.broadcast_to(constant(1, x.dtype), [1, *ops.sizes_of(x)[1:-1], 1])
    uncounted = margins
    if counts_padding:
        given = geometry.margins(x)
        counted = pad_space(counted, given, 1)
        uncounted = [
            (0, max(full - own, 0) if isinstance(full, int) and isinstance(own, int) else 0)
            for (_, full), (_, own) in zip(margins, given, strict=True)
        ]
        require(
            set(geometry.sliding.dilations) == {1} or not has_margins(uncounted),
            "runtimes disagree on whether a dilated window counts what ceil_mode adds",
            "export it with count_include_pad=0, or with explicit pads",
        )
    if not has_margins(uncounted):
        return y
    share = _pooled("average_pool", pad_space(counted, uncounted), geometry)
    return y * (1 / share)


def _numbered(x: Value, axes: Sequence[int]) -> Value:
    """For each element of `x`, its index in these axes, flattened in this order."""
    sizes = [ops.size_of(x, axis) for axis in axes]
    numbers = ops.reshape(arange(ops.size_product(sizes)), sizes)
    numbers = ops.transpose(numbers, [list(axes).index(axis) for axis in sorted(axes)])
    others = [axis for axis in range(x.rank) if axis not in axes]
    if not others:
        return numbers
    return ops.broadcast_to(ops.expand_dims(numbers, *others), ops.sizes_of(x))
