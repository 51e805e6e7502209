"""Operators that read an image at computed positions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.geometry import checked_window, padding_of
from litesmith.formats.onnx.lowerings.registry import lowers, lowers_before
from litesmith.ir import Value, constant
from litesmith.ir.types import INT32, is_float
from litesmith.nn import resampling
from litesmith.nn.grids import arange, column, number
from litesmith.nn.layouts import CHANNELS_FIRST
from litesmith.nn.windows import geometry_of
from litesmith.ops.operands import require_rank


class Tap(NamedTuple):
    """One of the pixels that an interpolation reads along one axis."""

    position: Value  # a whole number, as a float
    weight: Value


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
    """From [batch, channels, ...] to one row of channels for each pixel."""
    return ops.regroup(ops.move_axis(x, 1, -1), [x.rank - 1, 1])


def _linear(where: Value) -> list[Tap]:
    low = ops.floor(where)
    return [Tap(low, 1 - (where - low)), Tap(low + 1, where - low)]


def _zero_outside(taps: list[Tap], size: Value) -> list[Tap]:
    return [
        Tap(position, ops.select((position >= 0) & (position < size), weight, 0))
        for position, weight in taps
    ]


def _reflected(where: Value, low: Value, high: Value) -> Value:
    span = ops.maximum(high - low, 1e-6)
    return high - abs((where - low) % (span * 2) - span)


def _grid_taps(
    coordinate: Value, size: Value, *, mode: str, padding: str, aligns_corners: bool
) -> list[Tap]:
    """`coordinate` runs from -1 to 1 over the image."""
    border = 0 if aligns_corners else 0.5
    where = (coordinate + 1) * ((size - 1 + 2 * border) / 2) - border
    low = constant(-border, size.dtype)
    high = size - 1 + border
    if mode == "cubic":
        taps = []
        for offset in (-1, 0, 1, 2):
            position = ops.floor(where) + offset
            weight = resampling.keys_weight(-0.75, abs(where - position))
            if padding == "reflection":
                position = ops.rint(_reflected(position, low, high))
            taps.append(Tap(position, weight))
    else:
        if padding == "reflection":
            where = _reflected(where, low, high)
        if padding != "zeros":
            where = ops.clip(where, 0, size - 1)
        if mode == "linear":
            taps = _linear(where)
        else:
            taps = [Tap(ops.rint(where), ops.full_like(where, 1))]
    return _zero_outside(taps, size) if padding == "zeros" else taps


@lowers("GridSample")
def grid_sample(
    x: Value,
    grid: Value,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Value:
    require_choice("mode", mode, "linear", "bilinear", "nearest", "cubic", "bicubic")
    require_choice("padding_mode", padding_mode, "zeros", "border", "reflection")
    batch, _, *sizes = ops.sizes_of(x)
    is_supported = is_float(x.dtype) and grid.shape[-1] == len(sizes) <= 3
    require(is_supported, "it takes floats in up to three dimensions")
    coordinates = ops.unstack(ops.cast(grid, x.dtype), -1)[::-1]
    taps = [
        _grid_taps(
            coordinate,
            number(size, x.dtype),
            mode=mode.removeprefix("bi"),
            padding=padding_mode,
            aligns_corners=bool(align_corners),
        )
        for coordinate, size in zip(coordinates, sizes, strict=True)
    ]
    images = ops.expand_dims(arange(batch), *range(1, grid.rank - 1))
    return ops.move_axis(reduce(ops.add, _read(_pixels(x), sizes, taps, images)), -1, 1)


lowers_before(20, "GridSample")(partial(grid_sample, mode="bilinear"))


@lowers("AffineGrid")
def affine_grid(theta: Value, shape: Value, *, align_corners: int = 0) -> Value:
    batch, _, *sizes = ops.as_sizes(ops.saturate(shape))
    columns = []
    for axis, size in enumerate(sizes):
        steps = arange(size, theta.dtype)
        count = number(size, theta.dtype)
        if align_corners:
            line = steps * 2 / ops.maximum(count - 1, 1) - 1
        else:
            line = (steps * 2 + 1) / count - 1
        columns.append(ops.broadcast_to(ops.expand_dims(line, *range(1, len(sizes) - axis)), sizes))
    points = ops.stack([*columns[::-1], ops.full_like(columns[0], 1)], -1)
    moved = ops.MatMul(False, True)(ops.regroup(points, [len(sizes), 1]), theta)
    return ops.reshape(moved, [batch, *sizes, len(sizes)])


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
    where = start + (column(arange(bins, dtype)) + within_bin) * step
    is_inside = (where >= -1) & (where <= size)
    if is_average:
        share = ops.cast(is_inside & (indices < needed), dtype) / divisor
    else:
        share = ops.cast(is_inside & (needed > 0), dtype)
    taps = _linear(ops.clip(where, 0, size - 1))
    return [Tap(position, weight * share) for position, weight in taps], count


@lowers("RoiAlign")
def roi_align(
    x: Value,
    boxes: Value,
    images: Value,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Value:
    mapping = coordinate_transformation_mode
    require_choice("coordinate_transformation_mode", mapping, "half_pixel", "output_half_pixel")
    require_choice("mode", mode, "avg", "max")
    is_average = mode == "avg"
    corners = boxes * spatial_scale - (0.5 if mapping == "half_pixel" else 0.0)
    sizes = ops.sizes_of(x)[2:]
    taps = []
    shape = [ops.size_of(boxes, 0)]
    for axis, (size, bins) in enumerate(zip(sizes, (output_height, output_width), strict=True)):
        # A box is (left, top, right, bottom), and the image's axes are (y, x).
        start = ops.expand_dims(ops.take(corners, 1, 1 - axis), 1, 2)
        stop = ops.expand_dims(ops.take(corners, 1, 3 - axis), 1, 2)
        extent = stop - start if mapping == "half_pixel" else ops.maximum(stop - start, 1)
        length = number(size, x.dtype)
        found, count = _bin_taps(
            start, extent, length, bins=bins, samples=sampling_ratio, is_average=is_average
        )
        taps.append([_on_plane(tap, axis) for tap in found])
        shape += [bins, count]
    terms = _read(_pixels(x), sizes, taps, ops.expand_dims(ops.saturate(images), 1, 2))
    samples = reduce(ops.add if is_average else ops.maximum, terms)
    by_bin = ops.reshape(samples, [*shape, ops.size_of(x, 1)])
    return ops.move_axis(ops.reduce_axes("sum" if is_average else "max", by_bin, (2, 4)), -1, 1)


lowers_before(16, "RoiAlign")(
    partial(roi_align, coordinate_transformation_mode="output_half_pixel")
)


def _on_plane(tap: Tap, axis: int) -> Tap:
    """From [boxes, bins, samples] to [boxes, n, 1] for axis 0, or to [boxes, 1, n] for axis 1."""
    return Tap(*(ops.expand_dims(ops.regroup(x, [1, 2]), 2 - axis) for x in tap))


@lowers("DeformConv")
def deformable_conv(
    x: Value,
    filters: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    dilations: ops.Ints = (),
    group: int = 1,
    kernel_shape: ops.Ints | None = None,
    offset_group: int = 1,
    pads: ops.Ints = (),
    strides: ops.Ints = (),
) -> Value:
    """Gathers the pixels of each deformed window, and applies the filters as a 1x1 convolution."""
    require_rank(x, 4)
    require_rank(filters, 4, "the filter")
    window = checked_window(filters, kernel_shape)
    geometry = geometry_of(window, strides, dilations, padding_of("NOTSET", pads))
    batch, channels, *sizes = ops.sizes_of(x)
    images = batch * offset_group  # the channels that share their offsets count as one image
    depth = channels // offset_group
    count = math.prod(window)
    outer = ops.sizes_of(offsets)[2:]
    moves = ops.unstack(ops.reshape(offsets, [images, count, 2, *outer]), 2)
    taps = []
    for axis, (before, _) in enumerate(geometry.margins(x)):
        within = np.indices(window)[axis].reshape(-1, 1, 1) * geometry.sliding.dilations[axis]
        starts = arange(outer[axis], x.dtype) * geometry.sliding.strides[axis]
        regular = ops.expand_dims(starts, 1 - axis) + (
            constant(within, x.dtype) - number(before, x.dtype)
        )
        taps.append(_zero_outside(_linear(moves[axis] + regular), number(sizes[axis], x.dtype)))
    pixels = _pixels(ops.reshape(x, [images, depth, *sizes]))
    read = reduce(ops.add, _read(pixels, sizes, taps, ops.expand_dims(arange(images), 1, 2, 3)))
    if mask is not None:
        read = read * ops.reshape(mask, [images, count, *outer, 1])
    read = ops.reshape(read, [batch, offset_group, count, *outer, depth])
    columns = ops.regroup(ops.transpose(read, (0, 3, 4, 1, 5, 2)), [1, 1, 1, 3])
    flat_filters = ops.expand_dims(ops.regroup(filters, [1, 3]), 2, 3)
    y = nn.conv(columns, flat_filters, groups=group, filter_layout=CHANNELS_FIRST)
    return ops.move_axis(y if bias is None else y + bias, -1, 1)
