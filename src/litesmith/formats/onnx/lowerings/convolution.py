"""Convolutions, forward and transposed."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.geometry import checked_window, cropped, padding_of
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.ir.types import (
    static,
)
from litesmith.nn.layouts import (
    CHANNELS_FIRST,
)
from litesmith.nn.windows import Geometry, geometry_of
from litesmith.ops.operands import (
    integers,
    require_rank,
)


@lowers("Conv")
def conv(
    x: Value,
    filters: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: ops.Ints = (),
    group: int = 1,
    kernel_shape: ops.Ints | None = None,
    pads: ops.Ints = (),
    strides: ops.Ints = (),
) -> Value:
    checked_window(filters, kernel_shape)
    x, padding = cropped(x, padding_of(auto_pad, pads))
    return nn.conv(
        x,
        filters,
        bias,
        strides=strides,
        dilations=dilations,
        padding=padding,
        groups=group,
        layout=CHANNELS_FIRST,
        filter_layout=CHANNELS_FIRST,
    )


@lowers("ConvTranspose")
def conv_transpose(
    x: Value,
    filters: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: ops.Ints = (),
    group: int = 1,
    kernel_shape: ops.Ints | None = None,
    output_padding: ops.Ints = (),
    output_shape: ops.Ints = (),
    pads: ops.Ints = (),
    strides: ops.Ints = (),
) -> Value:
    require_rank(filters, x.rank, "the filter")
    window = checked_window(filters, kernel_shape)
    padding = padding_of(auto_pad, pads)
    geometry = geometry_of(
        window, strides, dilations, padding if auto_pad.startswith("SAME") else "valid"
    )
    if not isinstance(padding, str):  # a negative amount adds to the result
        require(len(padding) == len(window), "its pads do not fit its input")
        geometry = geometry._replace(padding=list(padding))
    extras = output_padding or (0,) * len(window)
    crops = _crops(x, geometry, extras, output_shape[-len(window) :])
    return nn.conv_transpose(
        x,
        filters,
        bias,
        strides=strides,
        dilations=dilations,
        crops=crops,
        groups=group,
        layout=CHANNELS_FIRST,
        filter_layout=CHANNELS_FIRST,
    )


def _crops(
    x: Value, geometry: Geometry, extras: ops.Ints, output_sizes: ops.Ints
) -> list[tuple[int, int]]:
    """What to cut from both ends of each axis of a transposed convolution's full result."""
    if not output_sizes and not isinstance(geometry.padding, str):
        pairs = zip(geometry.padding, extras, strict=True)
        return [(before, after - extra) for (before, after), extra in pairs]
    crops = []
    axes = zip(geometry.extents, geometry.sliding.strides, extras, strict=True)
    for axis, (extent, stride, extra) in enumerate(axes):
        total = extent - stride
        if output_sizes:
            total += static(x.shape[axis + 2]) * stride - output_sizes[axis]
        shared = max(total + extra, 0)
        before = shared // 2 if geometry.padding == "same" else shared - shared // 2
        crops.append((before, total - before))
    return crops


@lowers("CausalConvWithState")
def causal_conv(
    x: Value,
    filters: Value,
    bias: Value | None = None,
    past: Value | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
) -> list[Value]:
    require_choice("activation", activation, "none", "silu", "swish")
    y, state = nn.causal_conv(x, filters, bias, past, dilation=dilation, layout=CHANNELS_FIRST)
    if activation != "none" and 0 not in y.shape:
        y = nn.swish(y)
    return [y, state]


@lowers("Col2Im")
def columns_to_image(
    x: Value,
    image_shape: Value,
    block_shape: Value,
    *,
    dilations: ops.Ints = (),
    pads: ops.Ints = (),
    strides: ops.Ints = (),
) -> Value:
    sizes = ops.as_sizes(ops.saturate(image_shape))
    window = integers(block_shape, "the block's shape")
    padding = padding_of("NOTSET", pads)
    return nn.fold_patches(
        x, sizes, window=window, strides=strides, dilations=dilations, padding=padding
    )
