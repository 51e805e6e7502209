"""Resizing an image by the name of a method, as TensorFlow and Keras offer it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value, constant
from litesmith.ir.types import FLOAT32
from litesmith.nn import resampling

# The kernel of `scale_and_translate` for each method that has one.
_KERNELS = {"bilinear": "triangle", "bicubic": "keyscubic"}
_KERNELS |= {name: name for name in ("gaussian", "lanczos3", "lanczos5", "mitchellcubic")}
RESIZE_METHODS = (*_KERNELS, "nearest", "area")


def resize_image(
    x: Value, sizes: Sequence[ops.Size], *, method: str, antialias: bool = False
) -> Value:
    """`x` is [batch, height, width, channels]. Every method but "nearest" gives float32."""
    if method == "nearest":
        return ops.Resize("resize_nearest_neighbor", False, True)(x, ops.vector(sizes))
    x = ops.cast(x, FLOAT32)
    if method == "area":
        return resampling.resize_area(x, list(sizes), align_corners=False)
    if method == "bilinear" and not antialias:
        return ops.Resize("resize_bilinear", False, True)(x, ops.vector(sizes))
    if method == "bicubic" and not antialias:
        return resampling.resize_bicubic(
            x, list(sizes), align_corners=False, half_pixel_centers=True
        )
    require(method in _KERNELS, f"its interpolation '{method}' is not supported")
    old = ops.vector(ops.sizes_of(x)[1:3])
    scales = ops.cast(ops.vector(sizes), FLOAT32) / ops.cast(old, FLOAT32)
    shifts = constant(np.zeros(2, FLOAT32))
    return resampling.scale_and_translate(
        x, list(sizes), scales, shifts, kernel=_KERNELS[method], antialias=antialias
    )
