"""Transposed convolutions.

Each is the gradient of a forward convolution with respect to its input, and takes the filter,
strides and dilations of that convolution.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from litesmith import ops
from litesmith.ir import Value
from litesmith.ir.types import (
    static,
    static_shape,
    unify_shapes,
)
from litesmith.nn.convolutions import window_of
from litesmith.nn.grids import with_last_size
from litesmith.nn.layouts import (
    CHANNELS_LAST,
    Layout,
    from_channels_last,
    to_channels_last,
)
from litesmith.nn.padding import Margins, has_margins, insert_zeros, pad_space
from litesmith.nn.windows import Padding, geometry_of, implicit_margins, kernel_arguments
from litesmith.ops.operands import (
    require_rank,
)


def conv_transpose(
    x: Value,
    filters: Value,
    bias: Value | None = None,
    *,
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    crops: Sequence[tuple[int, int]] = (),
    groups: int = 1,
    layout: Layout = CHANNELS_LAST,
    filter_layout: Layout = CHANNELS_LAST,
) -> Value:
    """`crops` are cut from both ends of each spatial axis of the full result.

    A negative amount adds zeros.
    """
    require_rank(filters, x.rank, "the filter")
    geometry = geometry_of(window_of(filters, filter_layout), strides, dilations)
    crops = list(crops) or [(0, 0)] * len(geometry.window)
    if filter_layout == CHANNELS_LAST:
        filters = ops.transpose(filters, (x.rank - 1, x.rank - 2, *range(x.rank - 2)))
    x = to_channels_last(x, layout)
    x = with_last_size(x, static(filters.shape[0], "the filter's channels"))
    kernel = ops.TransposedConv(*kernel_arguments(geometry.sliding))
    if x.rank > 3:
        y = _transposed_and_cropped(kernel, x, filters, groups, crops)
    else:
        row = ops.expand_dims(x, 1)
        filters = ops.expand_dims(filters, 2)
        y = ops.squeeze(_transposed_and_cropped(kernel, row, filters, groups, [(0, 0), *crops]), 1)
    return from_channels_last(y if bias is None else y + bias, layout)


def conv_transpose_to_shape(
    x: Value,
    filters: Value,
    shape: Value,
    *,
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    padding: Literal["valid", "same"] | Sequence[tuple[int, int]] = "valid",
    layout: Layout = CHANNELS_LAST,
) -> Value:
    """In two or three dimensions, given the shape and the padding of the forward input.

    `shape` is [batch, *space, channels] in any layout. `filters` is [*window, in, out].
    """
    require_rank(filters, x.rank, "the filter")
    op, margins = _split_padding(filters, strides, dilations, padding)
    x = to_channels_last(x, layout)
    kernel = ops.TransposedConv(*kernel_arguments(op))
    y = _transposed(kernel, x, ops.move_axis(filters, -2, 0), ops.vector(shape), margins)
    return from_channels_last(y, layout)


def depthwise_conv_transpose(
    x: Value,
    filters: Value,
    sizes: Sequence[ops.Size],
    *,
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    padding: Literal["valid", "same"] | Sequence[tuple[int, int]] = "valid",
    layout: Layout = CHANNELS_LAST,
) -> Value:
    """The transpose of `depthwise_conv`, whose input has these spatial sizes."""
    require_rank(x, 4)
    require_rank(filters, 4, "the filter")
    op, margins = _split_padding(filters, strides, dilations, padding)
    y = _transposed_depthwise(op, to_channels_last(x, layout), filters, sizes, margins)
    return from_channels_last(y, layout)


def _split_padding(
    filters: Value, strides: Sequence[int], dilations: Sequence[int], padding: Padding
) -> tuple[ops.Sliding, Margins]:
    """How the kernel slides, and the margins that are left for cropping."""
    geometry = geometry_of(window_of(filters, CHANNELS_LAST), strides, dilations, padding)
    if isinstance(geometry.padding, str):
        return geometry.same, ()
    return geometry.sliding, geometry.padding


def _transposed_and_cropped(
    kernel: ops.TransposedConv, x: Value, filters: Value, groups: int, crops: list[tuple[int, int]]
) -> Value:
    """`x` has its channels last, and `filters` is [in, out, *window]."""
    channels, width, *window = static_shape(filters.shape, "the filter's shape")
    extents = kernel.extents(window)
    axes = zip(ops.sizes_of(x)[1:], kernel.strides, extents, strict=False)
    full = [(size - 1) * stride + extent for size, stride, extent in axes]
    if groups == channels > 1 and width == 1 and x.rank == 4:
        weights = ops.transpose(filters, (2, 3, 0, 1))
        return _cropped(_transposed_depthwise(kernel, x, weights, full), crops)

    def applied(op: ops.TransposedConv, sizes: Sequence[ops.Size]) -> Value:
        shape = ops.vector([ops.size_of(x, 0), *sizes, width * groups])
        return _transposed(op, x, ops.move_axis(filters, 0, -1), shape)

    totals = [extent - stride for extent, stride in zip(extents, kernel.strides, strict=True)]
    same_crops = [(total // 2, total - total // 2) for total in totals]
    if min(totals) >= 0 and max(totals) > 0 and crops == same_crops:
        sizes = [size - total for size, total in zip(full, totals, strict=True)]
        return applied(replace(kernel, padding="same"), sizes)
    return _cropped(applied(kernel, full), crops)


def _cropped(y: Value, crops: list[tuple[int, int]]) -> Value:
    y = pad_space(y, [(max(-before, 0), max(-after, 0)) for before, after in crops])
    spans = [ops.Span(max(before, 0), -after if after > 0 else None) for before, after in crops]
    return ops.subscript(y, dict(enumerate(spans, 1)))


def _transposed(
    op: ops.TransposedConv, x: Value, weights: Value, shape: Value, margins: Margins = ()
) -> Value:
    """The kernel, extended to dilations, groups, and `margins` on the forward input."""
    sizes = ops.as_sizes(shape)
    if has_margins(margins):
        edges = [(0, 0), *margins, (0, 0)]
        grown = [
            size + (before + after) for size, (before, after) in zip(sizes, edges, strict=True)
        ]
        whole = _transposed(op, x, weights, ops.vector(grown))
        return ops.Window()(whole, ops.vector([before for before, _ in edges]), ops.vector(sizes))
    for axis, rate in enumerate(op.dilations, 1):
        weights = insert_zeros(weights, axis, rate)
    op = replace(op, dilations=(1,) * len(op.dilations))
    width = static(weights.shape[0], "the number of output channels")
    groups = sizes[-1] // width if isinstance(sizes[-1], int) and width else 1
    if groups <= 1:
        return op.without_bias(x, weights, shape)
    part_shape = ops.vector([*sizes[:-1], width])
    parts = zip(ops.split(x, -1, groups), ops.split(weights, -1, groups), strict=True)
    return ops.concat([op.without_bias(*part, part_shape) for part in parts], -1)


def _transposed_depthwise(
    op: ops.Sliding, x: Value, filters: Value, sizes: Sequence[ops.Size], margins: Margins = ()
) -> Value:
    """LiteRT has no such kernel, so this is a forward convolution with flipped filters.

    `filters` is [height, width, channels, multiplier], and `sizes` are the result's spatial sizes.
    """
    *taps, channels, multiplier = static_shape(filters.shape, "the filter's shape")
    window = tuple(taps)
    margins = margins or implicit_margins(op, sizes, window)
    grown = [size + before + after for size, (before, after) in zip(sizes, margins, strict=True)]
    if len(known := [size for size in grown if isinstance(size, int)]) == len(grown):
        forward = replace(op, padding="valid").output_sizes(known, window)
        unify_shapes(x.shape[1:-1], forward)
    x = with_last_size(x, channels * multiplier)
    for axis, stride in enumerate(op.strides, 1):
        x = insert_zeros(x, axis, stride)
    # The extra stride covers the inputs that the last window stopped short of.
    edges = [
        (extent - 1, extent + stride - 2)
        for extent, stride in zip(op.extents(window), op.strides, strict=True)
    ]
    flipped = ops.regroup(ops.Reverse((0, 1))(filters), [0, 1, 1, 2])
    whole = ops.DepthwiseConv((1, 1), op.dilations, "valid").without_bias(
        pad_space(x, edges), flipped
    )
    starts = [0, *(before for before, _ in margins), 0]
    outer = [ops.size_of(x, 0), *sizes]
    x = ops.Window()(whole, ops.vector(starts), ops.vector([*outer, channels * multiplier]))
    if multiplier == 1:
        return x
    return ops.reduce_axes("sum", ops.reshape(x, [*outer, channels, multiplier]), [-1])
