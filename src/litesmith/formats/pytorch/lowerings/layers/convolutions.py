"""Convolutions, forward and transposed."""

from __future__ import annotations

from functools import partial

from litesmith import nn, ops
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.pytorch.lowerings.layers.arguments import (
    fixed,
    on_batch,
    on_both_sides,
    per_axis,
)
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.nn.layouts import CHANNELS_FIRST
from litesmith.nn.windows import Padding


@lowers("conv1d", "conv2d", "conv3d", "_convolution_mode")
def conv(
    x: Value,
    filters: Value,
    bias: Value | None,
    stride: list[ops.Size],
    padding: list[ops.Size] | str,
    dilation: list[ops.Size],
    groups: ops.Size,
) -> Value:
    count = filters.rank - 2
    layer = partial(
        nn.conv,
        filters=filters,
        bias=bias,
        strides=per_axis(stride, count, "the stride"),
        dilations=per_axis(dilation, count, "the dilation"),
        padding=_padding(padding, count),
        groups=fixed(groups, "the number of groups"),
        layout=CHANNELS_FIRST,
        filter_layout=CHANNELS_FIRST,
    )
    return on_batch(layer, x, count)


def _padding(padding: list[ops.Size] | str, count: int) -> Padding:
    if not isinstance(padding, str):
        return on_both_sides(padding, count)
    require_choice("padding", padding, "same", "valid")
    return "same" if padding == "same" else "valid"


@lowers("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def conv_transpose(
    x: Value,
    filters: Value,
    bias: Value | None,
    stride: list[ops.Size],
    padding: list[ops.Size],
    output_padding: list[ops.Size],
    groups: ops.Size,
    dilation: list[ops.Size],
) -> Value:
    count = filters.rank - 2
    amounts = per_axis(padding, count, "the padding")
    extras = per_axis(output_padding, count, "the output's padding")
    layer = partial(
        nn.conv_transpose,
        filters=filters,
        bias=bias,
        strides=per_axis(stride, count, "the stride"),
        dilations=per_axis(dilation, count, "the dilation"),
        crops=[(amount, amount - extra) for amount, extra in zip(amounts, extras, strict=True)],
        groups=fixed(groups, "the number of groups"),
        layout=CHANNELS_FIRST,
        filter_layout=CHANNELS_FIRST,
    )
    return on_batch(layer, x, count)


@lowers("convolution", "_convolution")
def convolution(
    x: Value,
    filters: Value,
    bias: Value | None,
    stride: list[ops.Size],
    padding: list[ops.Size],
    dilation: list[ops.Size],
    is_transposed: bool,
    output_padding: list[ops.Size],
    groups: ops.Size,
    *_choices_of_kernel: bool,
) -> Value:
    if is_transposed:
        return conv_transpose(x, filters, bias, stride, padding, output_padding, groups, dilation)
    return conv(x, filters, bias, stride, padding, dilation, groups)


@lowers("conv_tbc")
def conv_over_time(x: Value, filters: Value, bias: Value, padding: ops.Size) -> Value:
    """`x` is [time, batch, channels], and `filters` is [window, in, out]."""
    y = nn.conv(ops.move_axis(x, 0, 1), filters, bias, padding=on_both_sides([padding], 1))
    return ops.move_axis(y, 1, 0)
