"""The modes of `interpolate`.

A scale that the user gave decides where the new pixels lie, even if the new size was rounded down.
"""

from __future__ import annotations

import math
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value, constant
from litesmith.ir.types import FLOAT32
from litesmith.nn.grids import number
from litesmith.nn.nearest import resize_nearest
from litesmith.nn.resizing import AxisChange, Method, resize_axes

# The overload "vec" takes one list of scales, and the default overload a number for each axis.
Scales = list[float] | float | None

_LARGEST_CHECKED_SIZE = 1 << 16
_SMALL_IMAGE = 128  # up to this sum of height and width, PyTorch takes another kernel


class Axis(NamedTuple):
    old: ops.Size
    new: ops.Size
    scale: float | None  # None if it is the ratio of the sizes


def nearest(is_exact: bool, x: Value, sizes: list[ops.Size] | None, *scales: Scales) -> Value:
    axes = _axes(x, sizes, scales)
    news = [axis.new for axis in axes]
    steps = [axis.scale and 1 / axis.scale for axis in axes]
    numbers = [new for new in news if isinstance(new, int)]
    if not is_exact and len(numbers) == x.rank - 2 == 2 and sum(numbers) <= _SMALL_IMAGE:
        # That kernel ignores the scale where a size stays or doubles.
        steps = [
            None if a.new in (a.old, a.old * 2) else s for a, s in zip(axes, steps, strict=True)
        ]
    return resize_nearest(x, news, steps, from_centers=is_exact)


def interpolated(
    mode: str,
    antialias: bool,
    x: Value,
    sizes: list[ops.Size] | None,
    aligns_corners: bool,
    *scales: Scales,
) -> Value:
    _require_floats(x)
    changes = {}
    for index, axis in enumerate(_axes(x, sizes, scales), 2):
        if axis.new != axis.old or (mode == "cubic" and not antialias):
            changes[index] = AxisChange(axis.old, axis.new, _scale(axis, aligns_corners, antialias))
    method = Method(
        mode,
        mapping="align_corners" if aligns_corners and not antialias else "half_pixel",
        antialias=antialias,
        cubic_coefficient=-0.5 if antialias else -0.75,
        excludes_outside=antialias,
    )
    if x.rank == 3:  # LiteRT's kernel takes a line as an image of one column
        return ops.squeeze(resize_axes(ops.expand_dims(x, 3), changes, method), 3)
    return resize_axes(x, changes, method)


@lowers("_upsample_lanczos2d_aa")
def lanczos(x: Value, sizes: list[ops.Size] | None, aligns_corners: bool, *scales: Scales) -> Value:
    _require_floats(x)
    require(not aligns_corners, "it cannot align the corners")
    axes = _axes(x, sizes, scales)
    ratios = [
        constant(axis.scale, FLOAT32)
        if axis.scale and axis.new != axis.old
        else number(axis.new, FLOAT32) / number(axis.old, FLOAT32)
        for axis in axes
    ]
    y = nn.scale_and_translate(
        ops.move_axis(x, 1, -1),
        [axis.new for axis in axes],
        ops.stack(ratios, 0),
        constant([0, 0], FLOAT32),
        kernel="lanczos3",
        antialias=True,
    )
    return ops.move_axis(y, -1, 1)


def _require_floats(x: Value) -> None:
    hint = "convert the image to floats first"
    require(x.dtype == FLOAT32, "PyTorch interpolates integers in a fixed point of its own", hint)


def _scale(axis: Axis, aligns_corners: bool, antialias: bool) -> Value | None:
    if not aligns_corners:
        return None if axis.scale is None else constant(axis.scale, FLOAT32)
    if not antialias:
        return None
    # PyTorch takes the scale between the corners, but still measures from the pixels' edges.
    gaps = number(axis.new, FLOAT32) - 1
    old_gaps = number(axis.old, FLOAT32) - 1
    return ops.select((gaps > 0) & (old_gaps > 0), gaps / ops.maximum(old_gaps, 1), np.inf)


def _axes(x: Value, sizes: list[ops.Size] | None, given: tuple[Scales, ...]) -> list[Axis]:
    olds = ops.sizes_of(x)[2:]
    scales = given[0] if isinstance(given[0], list) else [*given, None, None]
    axes = []
    for index, (old, scale) in enumerate(zip(olds, scales, strict=False)):
        require(not isinstance(scale, Value), "its scale is computed", "give it a size instead")
        factor = float(scale) if isinstance(scale, int | float) and scale > 0 else None
        new = sizes[index] if sizes else _scaled(old, factor or 1.0)
        is_whole = not sizes and (factor or 1.0).is_integer()
        is_ratio = is_whole or (factor and isinstance(old, int) and old * factor == new)
        axes.append(Axis(old, new, None if is_ratio else factor))
    return axes


def _scaled(size: ops.Size, scale: float) -> ops.Size:
    """PyTorch rounds a product of doubles down, which the model must do in integers."""
    if isinstance(size, int):
        return math.floor(size * scale)
    ratio = Fraction(scale).limit_denominator(1000)
    tried = np.arange(_LARGEST_CHECKED_SIZE)
    is_alike = np.array_equal(np.floor(tried * scale), tried * ratio.numerator // ratio.denominator)
    message = f"a dynamic size times {scale} cannot be rounded as PyTorch does it"
    require(is_alike, message, "give interpolate a size instead of a scale")
    product = size * ratio.numerator
    return product if ratio.denominator == 1 else product // ratio.denominator


for _count, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    lowers(f"upsample_nearest{_count}d")(partial(nearest, False))
    lowers(f"_upsample_nearest_exact{_count}d")(partial(nearest, True))
    lowers(f"upsample_{_linear}{_count}d")(partial(interpolated, "linear", False))
lowers("upsample_bicubic2d")(partial(interpolated, "cubic", False))
lowers("_upsample_bilinear2d_aa")(partial(interpolated, "linear", True))
lowers("_upsample_bicubic2d_aa")(partial(interpolated, "cubic", True))
