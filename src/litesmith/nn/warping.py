"""Projective transforms of images."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32, INT32
from litesmith.nn.grids import arange, column, number, with_last_size


def warp(
    images: Value,
    transforms: Value,
    sizes: Sequence[ops.Size],
    *,
    is_linear: bool,
    outside: str,
    filler: Value,
) -> Value:
    """Each row of `transforms` is a 3 x 3 matrix without its last element, which is 1.

    It maps a pixel of the result, as (x, y, 1), to the place that it is read from. `outside` is
    "constant", "nearest", "reflect" or "wrap".
    """
    batch, height, width, channels = ops.sizes_of(images)
    matrix = [ops.reshape(x, [-1, 1, 1]) for x in ops.unstack(with_last_size(transforms, 8), 1)]
    rows = column(arange(sizes[0], FLOAT32))
    columns = arange(sizes[1], FLOAT32)
    depth = matrix[6] * columns + matrix[7] * rows + 1
    is_finite = ops.not_equal(depth, 0)
    depth = ops.select(is_finite, depth, 1)
    x = _folded((matrix[0] * columns + matrix[1] * rows + matrix[2]) / depth, width, outside)
    y = _folded((matrix[3] * columns + matrix[4] * rows + matrix[5]) / depth, height, outside)

    # The filler is one more pixel, after those of all the images.
    pixels = ops.cast(ops.regroup(images, [3, 1]), FLOAT32)
    filler = ops.cast(ops.cast(filler, images.dtype), FLOAT32)
    pixels = ops.concat([pixels, ops.broadcast_to(filler, [1, channels])], 0)
    starts = ops.reshape(arange(batch) * number(height * width), [-1, 1, 1])

    def read(row: Value, place: Value) -> Value:
        is_inside = is_finite & _is_below(row, height) & _is_below(place, width)
        row, place = (ops.cast(ops.select(is_inside, each, 0), INT32) for each in (row, place))
        index = starts + row * number(width) + place
        return ops.Gather()(pixels, ops.select(is_inside, index, number(batch * height * width)))

    if not is_linear:
        return ops.cast(read(_rounded(y), _rounded(x)), images.dtype)
    top = ops.floor(y)
    left = ops.floor(x)
    upper, lower = (_mixed(read(row, left), read(row, left + 1), x, left) for row in (top, top + 1))
    return ops.cast(_mixed(upper, lower, y, top), images.dtype)


def _is_below(x: Value, size: ops.Size) -> Value:
    return (x >= 0) & (x < number(size, FLOAT32))


def _mixed(first: Value, second: Value, x: Value, floor: Value) -> Value:
    return first * column(floor + 1 - x) + second * column(x - floor)


def _rounded(x: Value) -> Value:
    """A half goes away from zero."""
    whole = ops.floor(abs(x))
    return ops.sign(x) * (whole + ops.cast(abs(x) - whole >= 0.5, FLOAT32))


def _folded(x: Value, size: ops.Size, outside: str) -> Value:
    """Bring a coordinate back into the image, as TensorFlow does."""
    length = number(size, FLOAT32)
    last = length - 1
    match outside:
        case "constant":
            return x
        case "nearest":
            folded = x
        case "reflect":
            period = length * 2
            before = x + period * ops.floor(-x / period)
            before = ops.select(before < -length, before + period, -before - 1)
            after = x - period * ops.floor(x / period)
            after = ops.select(after >= length, period - after - 1, after)
            folded = ops.select(x < 0, before, after)
        case "wrap":
            turns = ops.floor(abs(x) / ops.maximum(last, 1))
            after = ops.select(x > last, x - length * turns, x)
            folded = ops.select(x < 0, x + length * (turns + 1), after)
        case _:
            raise Refusal(f"there is no fill mode {outside}")
    return ops.minimum(ops.maximum(folded, 0), last)
