"""Resizing, cropping, colours, and moving space into the batch or the channels."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.data_format import to_channels_last, to_node_layout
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
def adjust(node: Node, x: Value, amount: Value) -> Value:
    require_rank(amount, 0, "the amount")
    return ops.cast(_ADJUSTMENTS[node.op](ops.cast(x, FLOAT32), amount), x.dtype)


@lowers("ResizeBilinear", "ResizeNearestNeighbor")
def resize(node: Node, x: Value, size: Value) -> Value:
    modes = node["align_corners"], node["half_pixel_centers"]
    if node.op == "ResizeBilinear":
        return ops.Resize("resize_bilinear", *modes)(ops.cast(x, FLOAT32), size)
    return ops.Resize("resize_nearest_neighbor", *modes)(x, size)


@lowers("ResizeBicubic")
def resize_bicubic(node: Node, x: Value, size: Value) -> Value:
    modes = node["align_corners"], node["half_pixel_centers"]
    return resampling.resize_bicubic(ops.cast(x, FLOAT32), ops.as_sizes(size), *modes)


@lowers("ResizeArea")
def resize_area(node: Node, x: Value, size: Value) -> Value:
    return resampling.resize_area(ops.cast(x, FLOAT32), ops.as_sizes(size), node["align_corners"])


@lowers("ScaleAndTranslate")
def scale_and_translate(node: Node, x: Value, size: Value, scales: Value, shifts: Value) -> Value:
    kernel = node["kernel_type"].lower()
    sizes = ops.as_sizes(size)
    x = ops.cast(x, FLOAT32)
    return resampling.scale_and_translate(x, sizes, scales, shifts, kernel, node["antialias"])


@lowers("CropAndResize")
def crop_and_resize(node: Node, x: Value, boxes: Value, images: Value, size: Value) -> Value:
    method = node["method"]
    filler = node["extrapolation_value"]
    require(method in ("bilinear", "nearest"), f"there is no method {method}")
    sizes = ops.as_sizes(size)
    return resampling.crop_and_resize(x, boxes, images, sizes, method == "nearest", filler)


@lowers("SpaceToDepth", "DepthToSpace")
def space_and_depth(node: Node, x: Value) -> Value:
    op = (ops.SpaceToDepth if node.op == "SpaceToDepth" else ops.DepthToSpace)(node["block_size"])
    return to_node_layout(node, op(to_channels_last(node, x)))


@lowers("SpaceToBatchND", "BatchToSpaceND", "SpaceToBatch", "BatchToSpace")
def space_and_batch(node: Node, x: Value, *operands: Value) -> Value:
    is_general = node.op.endswith("ND")
    block = integers(operands[0], "the block sizes") if is_general else [node["block_size"]] * 2
    op = (ops.SpaceToBatch if node.op.startswith("Space") else ops.BatchToSpace)(tuple(block))
    return op(x, ops.cast(operands[-1], INT32))
