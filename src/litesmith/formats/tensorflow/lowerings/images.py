"""Resizing, cropping, colours, and moving space into the batch or the channels."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.data_format import (
    layout_of,
)
from litesmith.formats.tensorflow.lowerings.registry import lower_directly, lowers
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32, INT32
from litesmith.nn import colors, resampling
from litesmith.ops.operands import integers, require_rank

lower_directly({"RGBToHSV": colors.rgb_to_hsv, "HSVToRGB": colors.hsv_to_rgb})

_ADJUSTMENTS = {
    "AdjustContrastv2": colors.adjust_contrast,
    "AdjustHue": colors.adjust_hue,
    "AdjustSaturation": colors.adjust_saturation,
}


@lowers(*_ADJUSTMENTS)
def adjust(x: Value, amount: Value, *, node: Node) -> Value:
    require_rank(amount, 0, "the amount")
    return ops.cast(_ADJUSTMENTS[node.op](ops.cast(x, FLOAT32), amount), x.dtype)


@lowers("ResizeBilinear", "ResizeNearestNeighbor")
def resize(
    x: Value, size: Value, *, node: Node, align_corners: bool, half_pixel_centers: bool
) -> Value:
    modes = align_corners, half_pixel_centers
    if node.op == "ResizeBilinear":
        return ops.Resize("resize_bilinear", *modes)(ops.cast(x, FLOAT32), size)
    return ops.Resize("resize_nearest_neighbor", *modes)(x, size)


@lowers("ResizeBicubic")
def resize_bicubic(
    x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    modes = align_corners, half_pixel_centers
    return resampling.resize_bicubic(ops.cast(x, FLOAT32), ops.as_sizes(size), *modes)


@lowers("ResizeArea")
def resize_area(x: Value, size: Value, *, align_corners: bool) -> Value:
    return resampling.resize_area(ops.cast(x, FLOAT32), ops.as_sizes(size), align_corners)


@lowers("ScaleAndTranslate")
def scale_and_translate(
    x: Value, size: Value, scales: Value, shifts: Value, *, kernel_type: str, antialias: bool
) -> Value:
    kernel = kernel_type.lower()
    sizes = ops.as_sizes(size)
    x = ops.cast(x, FLOAT32)
    return resampling.scale_and_translate(x, sizes, scales, shifts, kernel, antialias)


@lowers("CropAndResize")
def crop_and_resize(
    x: Value, boxes: Value, images: Value, size: Value, *, node: Node, extrapolation_value: float
) -> Value:
    method = node["method"]
    filler = extrapolation_value
    require(method in ("bilinear", "nearest"), f"there is no method {method}")
    sizes = ops.as_sizes(size)
    return resampling.crop_and_resize(x, boxes, images, sizes, method == "nearest", filler)


@lowers("SpaceToDepth")
def space_to_depth(x: Value, *, block_size: int, data_format: str) -> Value:
    return nn.space_to_depth(x, block_size=block_size, layout=layout_of(data_format))


@lowers("DepthToSpace")
def depth_to_space(x: Value, *, block_size: int, data_format: str) -> Value:
    return nn.depth_to_space(x, block_size=block_size, layout=layout_of(data_format))


@lowers("SpaceToBatchND", "BatchToSpaceND", "SpaceToBatch", "BatchToSpace")
def space_and_batch(x: Value, *operands: Value, node: Node) -> Value:
    is_general = node.op.endswith("ND")
    block = integers(operands[0], "the block sizes") if is_general else [node["block_size"]] * 2
    op = (ops.SpaceToBatch if node.op.startswith("Space") else ops.BatchToSpace)(tuple(block))
    return op(x, ops.cast(operands[-1], INT32))
