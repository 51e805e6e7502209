"""Pooling and unpooling."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.formats.onnx.lowerings.geometry import cropped, padding_of
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.ir import Value
from litesmith.ir.types import (
    INT64,
)
from litesmith.nn.layouts import (
    CHANNELS_FIRST,
)
from litesmith.nn.windows import geometry_of


@lowers("MaxPool")
def max_pool(
    x: Value,
    *,
    node: Node,
    kernel_shape: ops.Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: ops.Ints = (),
    pads: ops.Ints = (),
    storage_order: int = 0,
    strides: ops.Ints = (),
) -> list[Value]:
    padding = padding_of(auto_pad, pads)
    if not node.wants(1):
        x, padding = cropped(x, padding)
        return [
            nn.max_pool(
                x,
                window=kernel_shape,
                strides=strides,
                dilations=dilations,
                padding=padding,
                rounds_up=bool(ceil_mode),
                layout=CHANNELS_FIRST,
            )
        ]
    space = range(2, x.rank)
    index_axes = [0, 1, *(reversed(space) if storage_order else space)]
    maxima, indices = nn.max_pool_with_indices(
        x,
        index_axes=index_axes,
        window=kernel_shape,
        strides=strides,
        dilations=dilations,
        padding=padding,
        rounds_up=bool(ceil_mode),
        layout=CHANNELS_FIRST,
    )
    return [maxima, ops.cast(indices, INT64)]


@lowers("AveragePool")
def average_pool(
    x: Value,
    *,
    kernel_shape: ops.Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: ops.Ints = (),
    pads: ops.Ints = (),
    strides: ops.Ints = (),
) -> Value:
    x, padding = cropped(x, padding_of(auto_pad, pads))
    return nn.average_pool(
        x,
        window=kernel_shape,
        strides=strides,
        dilations=dilations,
        padding=padding,
        rounds_up=bool(ceil_mode),
        counts_padding=bool(count_include_pad),
        layout=CHANNELS_FIRST,
    )


@lowers("LpPool")
def lp_pool(
    x: Value,
    *,
    kernel_shape: ops.Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: ops.Ints = (),
    p: float = 2,
    pads: ops.Ints = (),
    strides: ops.Ints = (),
) -> Value:
    x, padding = cropped(x, padding_of(auto_pad, pads))
    return nn.lp_pool(
        x,
        order=p,
        window=kernel_shape,
        strides=strides,
        dilations=dilations,
        padding=padding,
        rounds_up=bool(ceil_mode),
        layout=CHANNELS_FIRST,
    )


@lowers("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    return nn.global_average_pool(x, layout=CHANNELS_FIRST)


@lowers("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return nn.global_max_pool(x, layout=CHANNELS_FIRST)


@lowers("GlobalLpPool")
def global_lp_pool(x: Value, *, p: float = 2) -> Value:
    return nn.global_lp_pool(x, order=p, layout=CHANNELS_FIRST)


@lowers("MaxUnpool")
def max_unpool(
    x: Value,
    indices: Value,
    shape: Value | None = None,
    *,
    kernel_shape: ops.Ints,
    pads: ops.Ints = (),
    strides: ops.Ints = (),
) -> Value:
    geometry = geometry_of(kernel_shape, strides, padding=padding_of("NOTSET", pads))
    if shape is not None:
        return nn.max_unpool(x, indices, ops.as_sizes(ops.saturate(shape)))
    batch, channels, *space = ops.sizes_of(x)
    axes = zip(space, geometry.sliding.strides, kernel_shape, geometry.margins(x), strict=True)
    grown = [
        (size - 1) * stride + extent - (before + after)
        for size, stride, extent, (before, after) in axes
    ]
    return nn.max_unpool(x, indices, [batch, channels, *grown])
