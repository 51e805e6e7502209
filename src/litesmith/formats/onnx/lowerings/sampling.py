"""Operators that read an image at computed positions."""

from __future__ import annotations

from functools import partial

from litesmith import nn, ops
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.geometry import checked_window, padding_of
from litesmith.formats.onnx.lowerings.registry import lowers, lowers_before
from litesmith.ir import Value
from litesmith.nn.layouts import CHANNELS_FIRST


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
    return nn.grid_sample(
        x,
        grid,
        mode=mode.removeprefix("bi"),
        padding=padding_mode,
        aligns_corners=bool(align_corners),
        layout=CHANNELS_FIRST,
    )


lowers_before(20, "GridSample")(partial(grid_sample, mode="bilinear"))


@lowers("AffineGrid")
def affine_grid(theta: Value, shape: Value, *, align_corners: int = 0) -> Value:
    batch, _, *sizes = ops.as_sizes(ops.saturate(shape))
    return nn.affine_grid(theta, batch=batch, sizes=sizes, aligns_corners=bool(align_corners))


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
    return nn.roi_align(
        x,
        boxes,
        images,
        output_size=(output_height, output_width),
        scale=spatial_scale,
        samples=sampling_ratio,
        is_average=mode == "avg",
        half_pixel=mapping == "half_pixel",
        layout=CHANNELS_FIRST,
    )


lowers_before(16, "RoiAlign")(
    partial(roi_align, coordinate_transformation_mode="output_half_pixel")
)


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
    checked_window(filters, kernel_shape)
    return nn.deformable_conv(
        x,
        filters,
        offsets,
        bias,
        mask,
        strides=strides,
        dilations=dilations,
        padding=padding_of("NOTSET", pads),
        groups=group,
        offset_groups=offset_group,
    )
