"""Layers that read an image at computed positions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value, constant
from litesmith.ir.types import (
    INT32,
    is_float,
)
from litesmith.nn import resampling
from litesmith.nn.convolutions import conv, window_of
from litesmith.nn.grids import arange, column, number
from litesmith.nn.layouts import (
    CHANNELS_FIRST,
    CHANNELS_LAST,
    Layout,
    from_channels_last,
    to_channels_last,
)
from litesmith.nn.windows import Padding, geometry_of
from litesmith.ops.operands import (
    require_rank,
)


class Tap(NamedTuple):
    """One of the pixels that an interpolation reads along one axis."""

    position: Value  # a whole number, as a float
    weight: Value


def grid_sample(
    x: Value,
    grid: Value,
    *,
    mode: str = "linear",
    padding: str = "zeros",
    aligns_corners: bool = False,
    layout: Layout = CHANNELS_LAST,
) -> Value:
    """Read `x` at the points of `grid`, whose last axis is (x, y) or (x, y, z), from -1 to 1.

    `mode` is "nearest", "linear" or "cubic". `padding` is "zeros", "border" or "reflection".
    """
    x = to_channels_last(x, layout)
    batch, *sizes, _ = ops.sizes_of(x)
    is_supported = is_float(x.dtype) and grid.shape[-1] == len(sizes) <= 3
    require(is_supported, "it takes floats in up to three dimensions")
    coordinates = ops.unstack(ops.cast(grid, x.dtype), -1)[::-1]
    taps = [
        _grid_taps(
            coordinate,
            number(size, x.dtype),
            mode=mode,
            padding=padding,
            aligns_corners=aligns_corners,
        )
        for coordinate, size in zip(coordinates, sizes, strict=True)
    ]
    images = ops.expand_dims(arange(batch), *range(1, grid.rank - 1))
    return from_channels_last(reduce(ops.add, _read(_pixels(x), sizes, taps, images)), layout)


def affine_grid(
    theta: Value, *, batch: ops.Size, sizes: Sequence[ops.Size], aligns_corners: bool = False
) -> Value:
    """A grid of these sizes for `grid_sample`, moved by each affine matrix in `theta`."""
    columns = []
    for axis, size in enumerate(sizes):
        indices = arange(size, theta.dtype)
        count = number(size, theta.dtype)
        if aligns_corners:
            line = indices * 2 / ops.maximum(count - 1, 1) - 1
        else:
            line = (indices * 2 + 1) / count - 1
        columns.append(ops.broadcast_to(ops.expand_dims(line, *range(1, len(sizes) - axis)), sizes))
    points = ops.stack([*columns[::-1], ops.full_like(columns[0], 1)], -1)
    moved = ops.MatMul(False, True)(ops.regroup(points, [len(sizes), 1]), theta)
    return ops.reshape(moved, [batch, *sizes, len(sizes)])


def roi_align(
    x: Value,
    boxes: Value,
    images: Value,
    *,
    output_size: tuple[int, int],
    scale: float = 1.0,
    samples: int = 0,
    is_average: bool = True,
    half_pixel: bool = True,
    layout: Layout = CHANNELS_LAST,
) -> Value:
    """Divide box `i` of `x[images[i]]` into bins, and take each bin's average or maximum.

    `scale` converts the boxes to pixels. Each bin has `samples` along each axis, or with 0, one for
    each pixel that it covers.
    """
    x = to_channels_last(x, layout)
    corners = boxes * scale - (0.5 if half_pixel else 0.0)
    sizes = ops.sizes_of(x)[1:-1]
    taps = []
    shape = [ops.size_of(boxes, 0)]
    for axis, (size, bins) in enumerate(zip(sizes, output_size, strict=True)):
        # A box is (left, top, right, bottom), and the image's axes are (y, x).
        start = ops.expand_dims(ops.take(corners, 1, 1 - axis), 1, 2)
        stop = ops.expand_dims(ops.take(corners, 1, 3 - axis), 1, 2)
        extent = stop - start if half_pixel else ops.maximum(stop - start, 1)
        length = number(size, x.dtype)
        found, count = _bin_taps(
            start, extent, length, bins=bins, samples=samples, is_average=is_average
        )
        taps.append([_on_plane(tap, axis) for tap in found])
        shape += [bins, count]
    terms = _read(_pixels(x), sizes, taps, ops.expand_dims(ops.saturate(images), 1, 2))
    values = reduce(ops.add if is_average else ops.maximum, terms)
    by_bin = ops.reshape(values, [*shape, ops.size_of(x, -1)])
    return from_channels_last(
        ops.reduce_axes("sum" if is_average else "max", by_bin, (2, 4)), layout
    )


def deformable_conv(
    x: Value,
    filters: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    padding: Padding = "valid",
    groups: int = 1,
    offset_groups: int = 1,
) -> Value:
    """Gather the pixels of each deformed window, and apply the filters as a 1x1 convolution.

    All operands have their channels first.
    """
    require_rank(x, 4)
    require_rank(filters, 4, "the filter")
    window = window_of(filters, CHANNELS_FIRST)
    geometry = geometry_of(window, strides, dilations, padding)
    margins = geometry.margins(ops.move_axis(x, 1, -1))
    batch, channels, *sizes = ops.sizes_of(x)
    images = batch * offset_groups  # the channels that share their offsets count as one image
    depth = channels // offset_groups
    count = math.prod(window)
    outer = ops.sizes_of(offsets)[2:]
    moves = ops.unstack(ops.reshape(offsets, [images, count, 2, *outer]), 2)
    taps = []
    for axis, (before, _) in enumerate(margins):
        within = np.indices(window)[axis].reshape(-1, 1, 1) * geometry.sliding.dilations[axis]
        starts = arange(outer[axis], x.dtype) * geometry.sliding.strides[axis]
        regular = ops.expand_dims(starts, 1 - axis) + (
            constant(within, x.dtype) - number(before, x.dtype)
        )
        taps.append(_zero_outside(_linear(moves[axis] + regular), number(sizes[axis], x.dtype)))
    pixels = _pixels(ops.move_axis(ops.reshape(x, [images, depth, *sizes]), 1, -1))
    read = reduce(ops.add, _read(pixels, sizes, taps, ops.expand_dims(arange(images), 1, 2, 3)))
    if mask is not None:
        read = read * ops.reshape(mask, [images, count, *outer, 1])
    read = ops.reshape(read, [batch, offset_groups, count, *outer, depth])
    columns = ops.regroup(ops.transpose(read, (0, 3, 4, 1, 5, 2)), [1, 1, 1, 3])
    flat_filters = ops.expand_dims(ops.regroup(filters, [1, 3]), 2, 3)
    y = conv(columns, flat_filters, groups=groups, filter_layout=CHANNELS_FIRST)
    return ops.move_axis(y if bias is None else y + bias, -1, 1)


def _read(
    pixels: Value, sizes: Sequence[ops.Size], taps: Sequence[Sequence[Tap]], images: Value
) -> list[Value]:
    """The weighted pixels for each combination of taps. `images` indexes the batch."""
    terms = []
    for combination in product(*taps):
        index = images
        for size, (position, _) in zip(sizes, combination, strict=True):
            clipped = ops.clip(position, 0, number(size, position.dtype) - 1)
            index = index * size + ops.cast(clipped, INT32)
        weight = reduce(ops.mul, [tap.weight for tap in combination])
        terms.append(ops.Gather()(pixels, index) * column(weight))
    return terms


def _pixels(x: Value) -> Value:
    """From [batch, *space, channels] to one row of channels for each pixel."""
    return ops.regroup(x, [x.rank - 1, 1])


def _linear(point: Value) -> list[Tap]:
    low = ops.floor(point)
    return [Tap(low, 1 - (point - low)), Tap(low + 1, point - low)]


def _zero_outside(taps: list[Tap], size: Value) -> list[Tap]:
    return [
        Tap(position, ops.select((position >= 0) & (position < size), weight, 0))
        for position, weight in taps
    ]


def _reflected(point: Value, low: Value, high: Value) -> Value:
    span = ops.maximum(high - low, 1e-6)
    return high - abs((point - low) % (span * 2) - span)


def _grid_taps(
    coordinate: Value, size: Value, *, mode: str, padding: str, aligns_corners: bool
) -> list[Tap]:
    """`coordinate` runs from -1 to 1 over the image."""
    border = 0 if aligns_corners else 0.5
    point = (coordinate + 1) * ((size - 1 + 2 * border) / 2) - border
    low = constant(-border, size.dtype)
    high = size - 1 + border
    if mode == "cubic":
        taps = []
        for offset in (-1, 0, 1, 2):
            position = ops.floor(point) + offset
            weight = resampling.keys_weight(-0.75, abs(point - position))
            if padding == "reflection":
                position = ops.rint(_reflected(position, low, high))
            taps.append(Tap(position, weight))
    else:
        if padding == "reflection":
            point = _reflected(point, low, high)
        if padding != "zeros":
            point = ops.clip(point, 0, size - 1)
        if mode == "linear":
            taps = _linear(point)
        else:
            taps = [Tap(ops.rint(point), ops.full_like(point, 1))]
    return _zero_outside(taps, size) if padding == "zeros" else taps


def _bin_taps(
    start: Value, extent: Value, size: Value, *, bins: int, samples: int, is_average: bool
) -> tuple[list[Tap], ops.Size]:
    """Taps of shape [boxes, bins, samples] along one axis, and the number of samples.

    Every bin gets as many samples as the largest needs. Those that it does not need have no
    weight in an average, and repeat its last sample in a maximum.
    """
    dtype = size.dtype
    step = extent / bins
    needed = constant(samples, dtype) if samples > 0 else ops.ceil(step)
    largest = ops.reduce_axes("max", needed, range(needed.rank))
    count = ops.as_size(ops.cast(ops.maximum(largest, 1), INT32))
    indices = arange(count, dtype)
    divisor = ops.maximum(needed, 1)
    within_bin = (ops.minimum(indices, divisor - 1) + 0.5) / divisor
    point = start + (column(arange(bins, dtype)) + within_bin) * step
    is_inside = (point >= -1) & (point <= size)
    if is_average:
        share = ops.cast(is_inside & (indices < needed), dtype) / divisor
    else:
        share = ops.cast(is_inside & (needed > 0), dtype)
    taps = _linear(ops.clip(point, 0, size - 1))
    return [Tap(position, weight * share) for position, weight in taps], count


def _on_plane(tap: Tap, axis: int) -> Tap:
    """From [boxes, bins, samples] to [boxes, n, 1] for axis 0, or to [boxes, 1, n] for axis 1."""
    return Tap(*(ops.expand_dims(ops.regroup(x, [1, 2]), 2 - axis) for x in tap))
