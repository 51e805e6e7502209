"""Pooling, with any padding and dilation, in any number of dimensions.

With `rounds_up`, a last window may reach past the padding. Private functions take channels last.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value, constant
from litesmith.ir.types import (
    INT32_MAX,
)
from litesmith.nn.grids import arange
from litesmith.nn.layouts import (
    CHANNELS_LAST,
    Layout,
    from_channels_last,
    spatial_axes,
    to_channels_last,
)
from litesmith.nn.padding import Margins, has_margins, pad_space
from litesmith.nn.pool_kernels import kernel_can_pad, padded_taps, pooled, reached_margins
from litesmith.nn.windows import Geometry, Padding, geometry_of
from litesmith.ops.operands import (
    require_rank,
)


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
    if kernel_can_pad(x, geometry, rounds_up):
        y = pooled("max_pool", x, geometry, geometry.same)
    else:
        lowest, _ = ops.extremes(x.dtype)
        y = pooled(
            "max_pool", pad_space(x, reached_margins(x, geometry, rounds_up), lowest), geometry
        )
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
    margins = reached_margins(x, geometry, rounds_up)
    lowest, _ = ops.extremes(x.dtype)
    outside = INT32_MAX
    taps = padded_taps(pad_space(x, margins, lowest), geometry)
    ids = padded_taps(pad_space(numbered, margins, outside), geometry)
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
    from litesmith.nn import scatter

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
    if not counts_padding and kernel_can_pad(x, geometry, rounds_up):
        y = pooled("average_pool", x, geometry, geometry.same)
    else:
        y = _padded_averages(x, geometry, reached_margins(x, geometry, rounds_up), counts_padding)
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
    padded = pad_space(x, reached_margins(x, geometry, rounds_up))
    return from_channels_last(pooled("average_pool", padded, geometry) * math.prod(window), layout)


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


def _padded_averages(x: Value, geometry: Geometry, margins: Margins, counts_padding: bool) -> Value:
    """Average with zeros for the margins, and divide by the share of each window that counts."""
    y = pooled("average_pool", pad_space(x, margins), geometry)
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
        is_dilated = set(geometry.sliding.dilations) != {1}
        require(
            has_margins(given) or not (is_dilated and has_margins(uncounted)),
            "runtimes disagree on whether an unpadded, dilated window counts what ceil_mode adds",
            "export it with count_include_pad=0, which gives ONNX Runtime's answer",
        )
    if not has_margins(uncounted):
        return y
    share = pooled("average_pool", pad_space(counted, uncounted), geometry)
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
