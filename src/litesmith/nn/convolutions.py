"""Convolutions in one to three dimensions.

With the `filter_layout` channels first, a filter is [out, in, *window]. With channels last, it is
[*window, in, out]. In both, `in` counts the channels of one group.
"""

from __future__ import annotations

from collections.abc import Sequence

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value, dims
from litesmith.ir.types import (
    static,
    static_shape,
)
from litesmith.nn.grids import with_last_size
from litesmith.nn.layouts import (
    CHANNELS_FIRST,
    CHANNELS_LAST,
    Layout,
    from_channels_last,
    to_channels_last,
)
from litesmith.nn.padding import pad, pad_space
from litesmith.nn.windows import Geometry, Padding, geometry_of, kernel_arguments
from litesmith.ops.operands import (
    require_rank,
)


def conv(
    x: Value,
    filters: Value,
    bias: Value | None = None,
    *,
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    padding: Padding = "valid",
    groups: int | None = None,
    layout: Layout = CHANNELS_LAST,
    filter_layout: Layout = CHANNELS_LAST,
) -> Value:
    """Convolve along the spatial axes of `x`.

    The filters are [*window, inputs, outputs], or [outputs, inputs, *window] with channels first.
    Without `groups`, their number follows from the channels of the input and the filter.
    """
    require_rank(filters, x.rank, "the filter")
    geometry = geometry_of(window_of(filters, filter_layout), strides, dilations, padding)
    x, op = _padded(to_channels_last(x, layout), geometry)
    if groups is not None:
        input_axis = 1 if filter_layout == CHANNELS_FIRST else -2
        x = with_last_size(x, static(filters.shape[input_axis], "the filter's channels") * groups)
    if x.rank == 5:
        if filter_layout == CHANNELS_FIRST:
            filters = ops.transpose(filters, (2, 3, 4, 1, 0))
        y = _conv_3d(op, x, filters)
    elif filter_layout == CHANNELS_FIRST:
        y = _conv_1d_or_2d(op, x, ops.move_axis(filters, 1, -1))
    else:
        y = _conv_1d_or_2d(op, x, ops.move_axis(filters, -1, 0))
    return from_channels_last(y if bias is None else y + bias, layout)


def depthwise_conv(
    x: Value,
    filters: Value,
    *,
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    padding: Padding = "valid",
    layout: Layout = CHANNELS_LAST,
) -> Value:
    """Convolve each channel alone. `filters` is [height, width, channels, multiplier]."""
    require_rank(filters, 4, "the filter")
    require_rank(x, 4)
    geometry = geometry_of(window_of(filters, CHANNELS_LAST), strides, dilations, padding)
    x, op = _padded(to_channels_last(x, layout), geometry)
    if not isinstance(x.shape[-1], int):
        x = ops.reshape(x, [*ops.sizes_of(x)[:-1], ops.size_of(filters, 2)])
    require(x.shape[-1] == filters.shape[2], "the input's and the filter's channels differ")
    kernel = ops.DepthwiseConv(*kernel_arguments(op))
    return from_channels_last(kernel.without_bias(x, ops.regroup(filters, [0, 1, 1, 2])), layout)


def causal_conv(
    x: Value,
    filters: Value,
    bias: Value | None = None,
    past: Value | None = None,
    *,
    dilation: int = 1,
    layout: Layout = CHANNELS_LAST,
) -> tuple[Value, Value]:
    """A depthwise convolution over time that reads no later element.

    `filters` is [channels, 1, window], and `past` holds the elements before `x`. Returns the
    result, and the `past` for the next call.
    """
    time_axis = 2 if layout == CHANNELS_FIRST else 1
    memory = (static(filters.shape[2]) - 1) * dilation
    if past is None:
        whole = pad(x, [(memory if axis == time_axis else 0, 0) for axis in range(3)])
    else:
        whole = ops.concat([past, x], time_axis)
    state = ops.take(whole, time_axis, ops.Span(-memory) if memory else ops.Span(0, 0))
    if 0 in x.shape:
        return x, state
    channels = static(filters.shape[0])
    y = conv(
        whole,
        filters,
        bias,
        dilations=[dilation],
        groups=channels,
        layout=layout,
        filter_layout=CHANNELS_FIRST,
    )
    return y, state


def bias_add(x: Value, bias: Value, *, layout: Layout = CHANNELS_LAST) -> Value:
    require_rank(bias, 1, "the bias")
    require(x.rank > 0, "the input is a scalar")
    x = to_channels_last(x, layout)
    dims.unify(x.shape[-1], bias.shape[0], "the input's and the bias's channels")
    return from_channels_last(x + bias, layout)


def window_of(filters: Value, filter_layout: Layout) -> ops.Ints:
    sizes = filters.shape[2:] if filter_layout == CHANNELS_FIRST else filters.shape[:-2]
    require(1 <= len(sizes) <= 3, "only one to three dimensions are supported")
    return static_shape(sizes, "the window's size")


def _padded(x: Value, geometry: Geometry) -> tuple[Value, ops.Sliding]:
    """The input with the padding that a kernel cannot add, and how the kernel slides over it."""
    if geometry.padding == "same":
        return x, geometry.same
    return pad_space(x, geometry.trimmed(x, geometry.margins(x))), geometry.sliding


def _conv_1d_or_2d(op: ops.Sliding, x: Value, weights: Value) -> Value:
    """`weights` is [out, *window, in]."""
    kernel = ops.Conv(*kernel_arguments(op))
    if x.rank == 4:
        return kernel.without_bias(x, weights)
    return ops.squeeze(kernel.without_bias(ops.expand_dims(x, 1), ops.expand_dims(weights, 1)), 1)


def _conv_3d(op: ops.Sliding, x: Value, weights: Value) -> Value:
    """`weights` is [*window, in, out]. The kernel has no groups, so each group gets its own."""
    kernel = ops.Conv3D(*kernel_arguments(op))
    width = static(weights.shape[-2], "the filter's channels")
    channels = x.shape[-1]
    groups = channels // width if isinstance(channels, int) and 0 < width < channels else 1
    parts = zip(ops.split(x, -1, groups), ops.split(weights, -1, groups), strict=True)
    return ops.concat([kernel.without_bias(*part) for part in parts], -1)
