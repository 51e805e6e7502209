"""Resizing, cropping and padding images, and changing their colours."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.keras.lowerings.convolutions import convolve
from litesmith.formats.keras.lowerings.geometry import layout_of, per_axis
from litesmith.formats.keras.lowerings.operations.arithmetic import saturated
from litesmith.formats.keras.lowerings.operations.promotion import floating, sizes
from litesmith.formats.keras.lowerings.registry import lowers_operation
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Value, constant
from litesmith.ir.types import FLOAT32, is_integer, static
from litesmith.nn.images import RESIZE_METHODS
from litesmith.nn.layouts import from_channels_last, to_channels_last

Sizes = Sequence[ops.Size]
_LARGEST_PATCH = 1 << 13  # the filter has the square of this many elements


def on_batch(function: Callable[[Value], Value], images: Value, data_format: str | None) -> Value:
    """Apply a function of [batch, height, width, channels] to a batch, or to one image."""
    require(images.rank in (3, 4), f"its input must have rank 3 or 4, but is {images.type}")
    if images.rank == 3:
        return ops.squeeze(on_batch(function, ops.expand_dims(images, 0), data_format), 0)
    layout = layout_of(data_format)
    return from_channels_last(function(to_channels_last(images, layout)), layout)


def resized(x: Value, target: Sizes, method: str, antialias: bool = False) -> Value:
    """As `tf.image.resize`. The result is float32, unless the method is "nearest"."""
    require_choice("interpolation", method, *RESIZE_METHODS)
    return nn.resize_image(x, target, method=method, antialias=antialias)


def _matching_sizes(x: Value, target: Sizes) -> list[ops.Size]:
    """The height that gives the width of `x` the target's aspect ratio, and the other way round."""
    height, width = ops.sizes_of(x)[1:3]
    return [width * target[0] // target[1], height * target[1] // target[0]]


def largest_crop(x: Value, target: Sizes) -> list[ops.Size]:
    """The largest sizes within `x` that have the target's aspect ratio."""
    pairs = zip(ops.sizes_of(x)[1:3], _matching_sizes(x, target), strict=True)
    return [ops.as_size(ops.maximum(ops.minimum(own, other), 1)) for own, other in pairs]


def center_crop(x: Value, target: Sizes) -> Value:
    pairs = zip(ops.sizes_of(x)[1:3], target, strict=True)
    return cropped(x, [(old - new) // 2 for old, new in pairs], target)


def cropped(x: Value, starts: Sizes, target: Sizes) -> Value:
    return ops.Window()(x, ops.vector([0, *starts, 0]), ops.vector([-1, *target, -1]))


def _padded_to_aspect_ratio(x: Value, target: Sizes, filler: float) -> Value:
    pairs = zip(ops.sizes_of(x)[1:3], _matching_sizes(x, target), strict=True)
    amounts = [ops.as_size(ops.maximum(other - own, 0) // 2) for own, other in pairs]
    return nn.pad_space(x, [(amount, amount) for amount in amounts], filler)


@lowers_operation("Resize")
def resize(
    images: Value,
    *,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Value:
    require_choice("fill_mode", fill_mode, "constant")
    target = sizes(size)

    def fit(x: Value) -> Value:
        if crop_to_aspect_ratio:
            x = center_crop(x, largest_crop(x, target))
        elif pad_to_aspect_ratio:
            x = _padded_to_aspect_ratio(x, target, fill_value)
        return resized(x, target, interpolation, antialias)

    y = on_batch(fit, images, data_format)
    if y.dtype != images.dtype and is_integer(images.dtype):
        y = ops.rint(y)
    return saturated(y, images.dtype)


def _both_ends(total: ops.Size, before: int | None, after: int | None) -> tuple[ops.Size, ops.Size]:
    first = total - (after or 0) if before is None else before
    return first, total - first if after is None else after


@lowers_operation("PadImages")
def pad_images(
    images: Value,
    *,
    top_padding: int | None = None,
    left_padding: int | None = None,
    bottom_padding: int | None = None,
    right_padding: int | None = None,
    target_height: int | None = None,
    target_width: int | None = None,
    data_format: str | None = None,
) -> Value:
    def pad(x: Value) -> Value:
        height, width = ops.sizes_of(x)[1:3]
        rows = _both_ends((target_height or 0) - height, top_padding, bottom_padding)
        columns = _both_ends((target_width or 0) - width, left_padding, right_padding)
        return nn.pad_space(x, [rows, columns])

    return on_batch(pad, images, data_format)


@lowers_operation("CropImages")
def crop_images(
    images: Value,
    *,
    top_cropping: int | None = None,
    left_cropping: int | None = None,
    bottom_cropping: int | None = None,
    right_cropping: int | None = None,
    target_height: int | None = None,
    target_width: int | None = None,
    data_format: str | None = None,
) -> Value:
    def crop(x: Value) -> Value:
        height, width = ops.sizes_of(x)[1:3]
        top, bottom = _both_ends(height - (target_height or 0), top_cropping, bottom_cropping)
        left, right = _both_ends(width - (target_width or 0), left_cropping, right_cropping)
        target = [target_height or height - top - bottom, target_width or width - left - right]
        return cropped(x, [top, left], target)

    return on_batch(crop, images, data_format)


@lowers_operation("ExtractPatches")
def extract_patches(
    images: Value,
    *,
    size: int | Sequence[int],
    strides: int | Sequence[int] | None = None,
    dilation_rate: int | Sequence[int] = 1,
    padding: str = "valid",
    data_format: str | None = None,
) -> Value:
    if (not isinstance(size, int) and len(size) != 2) or images.rank > 4:
        raise NeedsKeras("patches of volumes are not supported")
    require_choice("padding", padding, "valid", "same")

    def extract(x: Value) -> Value:
        """One convolution, which copies each element of a window to a channel of its own."""
        shape = [*per_axis(size, x), static(x.shape[-1], "the number of channels")]
        if math.prod(shape) > _LARGEST_PATCH:
            raise NeedsKeras("its patches are too large")
        identity = np.eye(math.prod(shape), dtype=FLOAT32).reshape(*shape, -1)
        patches = convolve(
            x,
            constant(identity),
            None,
            strides=strides or size,
            padding=padding,
            dilation_rate=dilation_rate,
            data_format=None,
        )
        return ops.cast(patches, x.dtype)

    return on_batch(extract, images, data_format)


def grayscale(x: Value) -> Value:
    if x.shape[-1] == 1:
        return x
    value = floating(x)
    return ops.cast(ops.matmul(value, constant([[0.2989], [0.587], [0.114]], value.dtype)), x.dtype)


def recolor(
    function: Callable[[Value], Value], /, images: Value, *, data_format: str | None = None
) -> Value:
    return on_batch(function, images, data_format)


lowers_operation("RGBToGrayscale")(partial(recolor, grayscale))
lowers_operation("RGBToHSV")(partial(recolor, nn.rgb_to_hsv))
lowers_operation("HSVToRGB")(partial(recolor, nn.hsv_to_rgb))
