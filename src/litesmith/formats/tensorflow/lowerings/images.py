"""Resizing, cropping, colours, and moving space into the batch or the channels."""

from __future__ import annotations

from collections.abc import Callable

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.lowerings.data_format import layout_of
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import Value, constant
from litesmith.ir.types import (
    FLOAT32,
    INT32,
)
from litesmith.nn.warping import warp
from litesmith.ops.operands import (
    integers,
    require_rank,
)


@lowers("RGBToHSV")
def rgb_to_hsv(x: Value) -> Value:
    return nn.rgb_to_hsv(x)


@lowers("HSVToRGB")
def hsv_to_rgb(x: Value) -> Value:
    return nn.hsv_to_rgb(x)


@lowers("AdjustContrastv2")
def adjust_contrast(x: Value, amount: Value) -> Value:
    return _adjusted(nn.adjust_contrast, x, amount)


@lowers("AdjustHue")
def adjust_hue(x: Value, amount: Value) -> Value:
    return _adjusted(nn.adjust_hue, x, amount)


@lowers("AdjustSaturation")
def adjust_saturation(x: Value, amount: Value) -> Value:
    return _adjusted(nn.adjust_saturation, x, amount)


def _adjusted(adjust: Callable[[Value, Value], Value], x: Value, amount: Value) -> Value:
    require_rank(amount, 0, "the amount")
    return ops.cast(adjust(ops.cast(x, FLOAT32), amount), x.dtype)


@lowers("ResizeBilinear")
def resize_bilinear(
    x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    op = ops.Resize("resize_bilinear", align_corners, half_pixel_centers)
    return op(ops.cast(x, FLOAT32), size)


@lowers("ResizeNearestNeighbor")
def resize_nearest(
    x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    return ops.Resize("resize_nearest_neighbor", align_corners, half_pixel_centers)(x, size)


@lowers("ResizeBicubic")
def resize_bicubic(
    x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    return nn.resize_bicubic(
        ops.cast(x, FLOAT32),
        ops.as_sizes(size),
        align_corners=align_corners,
        half_pixel_centers=half_pixel_centers,
    )


@lowers("ResizeArea")
def resize_area(x: Value, size: Value, *, align_corners: bool) -> Value:
    return nn.resize_area(ops.cast(x, FLOAT32), ops.as_sizes(size), align_corners=align_corners)


@lowers("ScaleAndTranslate")
def scale_and_translate(
    x: Value, size: Value, scales: Value, shifts: Value, *, kernel_type: str, antialias: bool
) -> Value:
    sizes = ops.as_sizes(size)
    return nn.scale_and_translate(
        ops.cast(x, FLOAT32), sizes, scales, shifts, kernel=kernel_type.lower(), antialias=antialias
    )


@lowers("CropAndResize")
def crop_and_resize(
    x: Value, boxes: Value, images: Value, size: Value, *, method: str, extrapolation_value: float
) -> Value:
    require(method in ("bilinear", "nearest"), f"there is no method {method}")
    return nn.crop_and_resize(
        x,
        boxes,
        images,
        ops.as_sizes(size),
        nearest=method == "nearest",
        filler=extrapolation_value,
    )


@lowers("SpaceToDepth")
def space_to_depth(x: Value, *, block_size: int, data_format: str) -> Value:
    return nn.space_to_depth(x, block_size=block_size, layout=layout_of(data_format))


@lowers("DepthToSpace")
def depth_to_space(x: Value, *, block_size: int, data_format: str) -> Value:
    return nn.depth_to_space(x, block_size=block_size, layout=layout_of(data_format))


@lowers("SpaceToBatchND")
def space_to_batch(x: Value, block: Value, margins: Value) -> Value:
    return ops.SpaceToBatch(tuple(integers(block, "the block sizes")))(x, ops.cast(margins, INT32))


@lowers("SpaceToBatch")
def space_to_batch_2d(x: Value, margins: Value, *, block_size: int) -> Value:
    return ops.SpaceToBatch((block_size, block_size))(x, ops.cast(margins, INT32))


@lowers("BatchToSpaceND")
def batch_to_space(x: Value, block: Value, crops: Value) -> Value:
    return ops.BatchToSpace(tuple(integers(block, "the block sizes")))(x, ops.cast(crops, INT32))


@lowers("BatchToSpace")
def batch_to_space_2d(x: Value, crops: Value, *, block_size: int) -> Value:
    return ops.BatchToSpace((block_size, block_size))(x, ops.cast(crops, INT32))


@lowers("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def projective_transform(
    images: Value,
    transforms: Value,
    shape: Value,
    filler: Value | None = None,
    *,
    interpolation: str,
    fill_mode: str,
) -> Value:
    require(interpolation in ("NEAREST", "BILINEAR"), f"there is no interpolation {interpolation}")
    return warp(
        images,
        transforms,
        ops.as_sizes(shape),
        is_linear=interpolation == "BILINEAR",
        outside=fill_mode.lower(),
        filler=constant(0.0) if filler is None else filler,
    )
