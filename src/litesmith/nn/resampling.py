"""Resizing and cropping as weighted sums of gathered pixels, with channels last.

Positions and weights are built from operators, so they fold to constants if the sizes are static.
Their arithmetic keeps TensorFlow's order, since a last bit can decide which pixel is read.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32, INT32, unify_shapes
from litesmith.nn.functions import polynomial
from litesmith.nn.grids import arange, column, number
from litesmith.ops.operands import is_all, require_positive, require_rank

Sizes = Sequence[ops.Size]
_TABLE_SIZE = 1024  # bicubic weights are rounded to this many positions between two pixels


def resample(x: Value, axis: int, sources: Value, weights: Value) -> Value:
    """A weighted sum of pixels along the axis. `sources` and `weights` are [new size, taps].

    The sources are whole numbers as floats. One beyond an edge means the edge.
    """
    indices = ops.cast(ops.clip(sources, 0, _length(x, axis) - 1), INT32)
    # With the taps in front, the sum adds whole rows instead of a few numbers at a time.
    taps = ops.Gather(axis)(x, ops.transpose(indices, [1, 0]))
    weights = ops.expand_dims(ops.transpose(weights, [1, 0]), *range(2, x.rank - axis + 1))
    return ops.reduce_axes("sum", taps * weights, [axis])


def resize_bicubic(
    x: Value, sizes: Sizes, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    exclusive = not (align_corners and half_pixel_centers)
    require(exclusive, "align_corners and half_pixel_centers exclude each other")
    for axis, size in _axes(x, sizes):
        old = _length(x, axis)
        half = 0.5 if half_pixel_centers else 0.0
        centers = column((arange(size, FLOAT32) + half) * _step(old, size, align_corners) - half)
        below = ops.floor(centers)
        offsets = arange(4, FLOAT32) - 1
        share = ops.rint((centers - below) * _TABLE_SIZE) / _TABLE_SIZE
        sources = below + offsets
        weights = keys_weight(-0.5 if half_pixel_centers else -0.75, abs(offsets - share))
        if half_pixel_centers:
            weights = normalized(ops.select((sources >= 0) & (sources < old), weights, 0))
        x = resample(x, axis, sources, weights)
    return x


def resize_area(x: Value, sizes: Sizes, *, align_corners: bool) -> Value:
    """Each new pixel is the average of what it covers."""
    for axis, size in _axes(x, sizes):
        step = _step(_length(x, axis), size, align_corners)
        cells = column(arange(size, FLOAT32))
        start = cells * step
        end = (cells + 1) * step
        sources, last = _covering(ops.floor(start), ops.ceil(end) - 1)
        covered = ops.relu(ops.minimum(sources + 1, end) - ops.maximum(sources, start))
        x = resample(x, axis, ops.minimum(sources, last), covered / step)
    return x


def scale_and_translate(
    x: Value, sizes: Sizes, scales: Value, shifts: Value, *, kernel: str, antialias: bool
) -> Value:
    """Move what is at `p` to `p * scale + shift`. Pixels that nothing moves to are zero."""
    require(kernel in _KERNELS, f"there is no kernel {kernel}")
    radius, weigh = _KERNELS[kernel]
    for given in (scales, shifts):
        unify_shapes(given.shape, (len(sizes),))
    for axis, size in _axes(x, sizes):
        old = _length(x, axis)
        step = 1 / ops.take(scales, 0, axis - 1)
        centers = column(
            (arange(size, FLOAT32) + 0.5) * step - step * ops.take(shifts, 0, axis - 1)
        )
        width = ops.maximum(step, 1) if antialias else number(1, FLOAT32)
        sources, last = _covering(
            ops.clip(ops.ceil(centers - width * radius - 0.5), 0, old - 1),
            ops.clip(ops.floor(centers + width * radius - 0.5), 0, old - 1),
        )
        weights = weigh(abs((sources + 0.5 - centers) * (1 / width)))
        is_used = (sources <= last) & (centers >= 0) & (centers <= old)
        weights = normalized(ops.select(is_used, weights, 0))
        x = resample(x, axis, ops.minimum(sources, last), weights)
    return x


def crop_and_resize(
    x: Value, boxes: Value, images: Value, sizes: Sizes, *, nearest: bool, filler: float
) -> Value:
    """Resize the part of `x[images[i]]` in box `i`, which is (y, x, y, x) from 0 to 1.

    Positions outside of the image give `filler`.
    """
    require_rank(x, 4)
    require_rank(images, 1, "the boxes' image numbers")
    unify_shapes(boxes.shape, (*images.shape, 4))
    height = number(ops.size_of(x, 1))
    width = number(ops.size_of(x, 2))
    (_, new_height), (_, new_width) = _axes(x, sizes)
    ys, y_inside = _crop_positions(boxes, 0, _length(x, 1) - 1, new_height)
    xs, x_inside = _crop_positions(boxes, 1, _length(x, 2) - 1, new_width)
    ys = ops.expand_dims(ys, 2)
    xs = ops.expand_dims(xs, 1)
    pixels = ops.regroup(x, [3, 1])
    first_rows = ops.expand_dims(images, 1, 2) * height

    def read(rows: Value, columns: Value) -> Value:
        indices = (first_rows + ops.cast(rows, INT32)) * width + ops.cast(columns, INT32)
        return ops.cast(ops.Gather()(pixels, indices), FLOAT32)

    if nearest:
        crops = read(_round_half_up(ys), _round_half_up(xs))
    else:
        crops = _interpolated(ys, lambda rows: _interpolated(xs, partial(read, rows)))
    inside = ops.expand_dims(y_inside, 2, 3) & ops.expand_dims(x_inside, 1, 3)
    return ops.select(inside, crops, filler)


def _crop_positions(boxes: Value, axis: int, last: Value, size: ops.Size) -> tuple[Value, Value]:
    """Where each box is sampled along an axis, and whether that is in the image."""
    start = ops.take(boxes, 1, ops.Span(axis, axis + 1))
    end = ops.take(boxes, 1, ops.Span(axis + 2, axis + 3))
    gaps = number(size, FLOAT32) - 1
    spread = start * last + arange(size, FLOAT32) * ((end - start) * last / ops.maximum(gaps, 1))
    centers = _select_unless_true(gaps > 0, spread, (start + end) * 0.5 * last)
    inside = (centers >= 0) & (centers <= last)
    return ops.select(inside, centers, 0), inside


def _interpolated(centers: Value, read: Callable[[Value], Value]) -> Value:
    low = read(ops.floor(centers))
    high = read(ops.ceil(centers))
    return low + (high - low) * column(centers - ops.floor(centers))


def _round_half_up(x: Value) -> Value:
    return ops.select(x - ops.floor(x) < 0.5, ops.floor(x), ops.ceil(x))


def _select_unless_true(condition: Value, x: Value, y: Value) -> Value:
    return x if is_all(condition, True) else ops.select(condition, x, y)


def _axes(x: Value, sizes: Sizes) -> list[tuple[int, ops.Size]]:
    """Each spatial axis with its new size, once the sizes are checked."""
    require_rank(x, len(sizes) + 2)
    known = [size for size in (*sizes, *x.shape[1:-1]) if isinstance(size, int)]
    require_positive(known, "an image's size")
    return list(enumerate(sizes, 1))


def _length(x: Value, axis: int) -> Value:
    return number(ops.size_of(x, axis), FLOAT32)


def _step(old: Value, size: ops.Size, align_corners: bool) -> Value:
    """The distance between two new pixels, in old pixels."""
    new = number(size, FLOAT32)
    excluded = ops.cast(new > 1, FLOAT32) if align_corners else number(0, FLOAT32)
    return (old - excluded) / (new - excluded)


def _covering(first: Value, last: Value) -> tuple[Value, Value]:
    """Rows that count up from `first`, all long enough to reach `last`."""
    taps = ops.cast(ops.reduce_axes("max", last - first, [0, 1]), INT32) + 1
    return first + arange(ops.maximum(taps, 1), FLOAT32), last


def normalized(weights: Value) -> Value:
    """The weights, scaled so that each row sums to 1. A row that sums to nearly 0 becomes 0."""
    total = ops.reduce_axes("sum", weights, [1], keep_dims=True)
    return ops.select(abs(total) >= 1000 * np.finfo(np.float32).tiny, weights / total, 0)


def _cubic(near: Sequence[float], far: Sequence[float], distance: Value) -> Value:
    outer = ops.select(distance < 2, polynomial(distance, far), 0)
    return ops.select(distance < 1, polynomial(distance, near), outer)


def keys_weight(a: float, distance: Value) -> Value:
    """The weight at this distance in Keys' cubic interpolation with the coefficient `a`."""
    return _cubic([1, 0, -a - 3, a + 2], [-4 * a, 8 * a, -5 * a, a], distance)


def _lanczos(radius: int, distance: Value) -> Value:
    angle = distance * math.pi
    lobes = ops.sin(angle) * ops.sin(angle / radius) * radius / ops.square(angle)
    return ops.select(distance <= 1e-3, 1, ops.select(distance > radius, 0, lobes))


# How far each kernel reaches, and its weight at a distance.
_KERNELS: dict[str, tuple[float, Callable[[Value], Value]]] = {
    **{f"lanczos{radius}": (radius, partial(_lanczos, radius)) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda d: ops.select(d < 1.5, ops.exp(ops.square(d) * -2), 0)),
    "box": (1, lambda d: (ops.cast(d < 0.5, FLOAT32) + ops.cast(d <= 0.5, FLOAT32)) / 2),
    "triangle": (1, lambda d: ops.relu(1 - d)),
    "keyscubic": (2, partial(keys_weight, -0.5)),
    "mitchellcubic": (2, partial(_cubic, [8 / 9, 0, -2, 7 / 6], [16 / 9, -10 / 3, 2, -7 / 18])),
}
