"""Convolutions in one to three dimensions, forward and transposed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.geometry import Geometry, as_plane, geometry_of
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.ir import Value, constant
from litesmith.ir.types import INT32, static, static_shape
from litesmith.nn import patches, windows
from litesmith.nn.grids import with_last_size
from litesmith.ops.operands import integers, require_rank


def convolve(op: ops.Sliding, x: Value, filters: Value, groups: int) -> Value:
    """`x` has its channels last, and `filters` is [out, in, *window] as ONNX has it."""
    require(1 <= len(op.strides) <= 3, "only one to three dimensions are supported")
    x = with_last_size(x, static(filters.shape[1], "the filter's channels") * groups)
    if x.rank == 5:
        kernel = ops.Conv3D(*as_plane(op))
        return windows.conv_3d(kernel, x, ops.transpose(filters, (2, 3, 4, 1, 0)))
    conv = ops.Conv(*as_plane(op))
    weights = ops.move_axis(filters, 1, -1)
    if x.rank == 4:
        return conv.without_bias(x, weights)
    return ops.squeeze(conv.without_bias(ops.expand_dims(x, 1), ops.expand_dims(weights, 1)), 1)


def window_of(filters: Value, kernel_shape: ops.Ints | None) -> ops.Ints:
    window = static_shape(filters.shape[2:], "the window's size")
    require(kernel_shape in (None, window), "its kernel_shape is not its filter's")
    return window


def convolution(
    x: Value, filters: Value, bias: Value | None, *, geometry: Geometry, groups: int
) -> Value:
    """With channels first."""
    require_rank(filters, x.rank, "the filter")
    x = ops.move_axis(x, 1, -1)
    op = geometry.sliding
    if geometry.auto_pad == "SAME_UPPER":
        op = replace(op, padding="same")
    else:
        x = windows.pad_space(x, geometry.trimmed(x, geometry.margins(x)))
    y = convolve(op, x, filters, groups)
    return ops.move_axis(y if bias is None else y + bias, -1, 1)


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
    window = window_of(filters, kernel_shape)
    geometry = geometry_of(
        window, auto_pad=auto_pad, dilations=dilations, pads=pads, strides=strides
    )
    return convolution(x, filters, bias, geometry=geometry, groups=group)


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
    window = window_of(filters, kernel_shape)
    require(1 <= len(window) <= 3, "only one to three dimensions are supported")
    geometry = geometry_of(
        window, auto_pad=auto_pad, dilations=dilations, pads=pads, strides=strides
    )
    x = ops.move_axis(x, 1, -1)
    extras = output_padding or (0,) * len(window)
    crops = _crops(x, geometry, extras, output_shape[-len(window) :])
    y = transposed_convolution(x, filters, sliding=geometry.sliding, groups=group, crops=crops)
    return ops.move_axis(y if bias is None else y + bias, -1, 1)


def _crops(
    x: Value, geometry: Geometry, extras: ops.Ints, output_sizes: ops.Ints
) -> list[tuple[int, int]]:
    if not (output_sizes or geometry.is_same):
        pairs = zip(geometry.pads, extras, strict=True)
        return [(before, after - extra) for (before, after), extra in pairs]
    crops = []
    axes = zip(geometry.extents, geometry.sliding.strides, extras, strict=True)
    for axis, (extent, stride, extra) in enumerate(axes):
        total = extent - stride
        if output_sizes:
            total += static(x.shape[axis + 1]) * stride - output_sizes[axis]
        shared = max(total + extra, 0)
        before = shared // 2 if geometry.auto_pad == "SAME_UPPER" else shared - shared // 2
        crops.append((before, total - before))
    return crops


def transposed_convolution(
    x: Value, filters: Value, *, sliding: ops.Sliding, groups: int, crops: list[tuple[int, int]]
) -> Value:
    """`x` has its channels last, and `filters` is [in, out, *window].

    `crops` are cut from both ends of each axis of the full result. A negative one appends zeros.
    """
    x = with_last_size(x, static(filters.shape[0], "the filter's channels"))
    kernel = ops.TransposedConv(*as_plane(sliding))
    if x.rank > 3:
        return _transposed(kernel, x, filters, groups, crops)
    row = ops.expand_dims(x, 1)
    y = _transposed(kernel, row, ops.expand_dims(filters, 2), groups, [(0, 0), *crops])
    return ops.squeeze(y, 1)


def _transposed(
    kernel: ops.TransposedConv, x: Value, filters: Value, groups: int, crops: list[tuple[int, int]]
) -> Value:
    channels, width, *window = static_shape(filters.shape, "the filter's shape")
    extents = kernel.extents(window)
    axes = zip(ops.sizes_of(x)[1:], kernel.strides, extents, strict=False)
    full = [(size - 1) * stride + extent for size, stride, extent in axes]
    if groups == channels > 1 and width == 1 and x.rank == 4:
        weights = ops.transpose(filters, (2, 3, 0, 1))
        return _cropped(windows.transposed_depthwise_conv(kernel, x, weights, full), crops)

    def applied(op: ops.TransposedConv, sizes: Sequence[ops.Size]) -> Value:
        shape = ops.vector([ops.size_of(x, 0), *sizes, width * groups])
        return windows.transposed_conv(op, x, ops.move_axis(filters, 0, -1), shape)

    totals = [extent - stride for extent, stride in zip(extents, kernel.strides, strict=True)]
    same_crops = [(total // 2, total - total // 2) for total in totals]
    if min(totals) >= 0 and max(totals) > 0 and crops == same_crops:
        sizes = [size - total for size, total in zip(full, totals, strict=True)]
        return applied(replace(kernel, padding="same"), sizes)
    return _cropped(applied(kernel, full), crops)


def _cropped(y: Value, crops: list[tuple[int, int]]) -> Value:
    y = windows.pad_space(y, [(0, max(-after, 0)) for _, after in crops])
    spans = [ops.Span(before, -after if after > 0 else None) for before, after in crops]
    return ops.subscript(y, dict(enumerate(spans, 1)))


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
    memory = (static(filters.shape[2]) - 1) * dilation
    if past is None:
        whole = windows.pad(x, [(0, 0), (0, 0), (memory, 0)])
    else:
        whole = ops.concat([past, x], 2)
    state = ops.take(whole, 2, ops.Span(-memory) if memory else ops.Span(0, 0))
    if 0 in x.shape:
        return [x, state]
    op = ops.Sliding((1,), (dilation,), "valid")
    y = convolve(op, ops.move_axis(whole, 1, -1), filters, static(filters.shape[0]))
    y = ops.move_axis(y if bias is None else y + bias, -1, 1)
    return [y if activation == "none" else y * ops.sigmoid(y), state]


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
    """Adds each column's elements to the pixels that its window covers."""
    sizes = integers(image_shape, "the image's shape")
    window = tuple(integers(block_shape, "the block's shape"))
    geometry = geometry_of(window, dilations=dilations, pads=pads, strides=strides)
    count = math.prod(sizes)
    require(count <= 1 << 24, "the image is too large")
    numbered = constant(np.arange(count, dtype=INT32).reshape(1, *sizes, 1))
    padded = windows.pad_space(numbered, geometry.pads, -1)
    ids = ops.reshape(ops.move_axis(patches.extract(geometry.sliding, padded, window), -1, 0), [-1])
    batch = ops.size_of(x, 0)
    channels = ops.size_of(x, 1) // math.prod(window)
    rows = ops.transpose(ops.reshape(x, [batch * channels, ops.size_of(ids, 0)]), (1, 0))
    sums = ops.SegmentReduce("segment_sum")(rows, ids, count)
    return ops.reshape(ops.transpose(sums, (1, 0)), [batch, channels, *sizes])
