"""Convolutions: plain, depthwise, separable, transposed and locally connected."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.keras.lowerings.activations import activate
from litesmith.formats.keras.lowerings.call import Call, as_float
from litesmith.formats.keras.lowerings.geometry import channels_of, layout_of, per_axis
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Value
from litesmith.ir.types import static
from litesmith.nn.layouts import from_channels_last, to_channels_last
from litesmith.nn.windows import Padding

Sizes = int | Sequence[int]


def convolve(
    x: Value,
    kernel: Value,
    bias: Value | None,
    *,
    strides: Sizes,
    padding: str,
    dilation_rate: Sizes,
    data_format: str | None,
    groups: int = 1,
) -> Value:
    dilations = per_axis(dilation_rate, x)
    return nn.conv(
        as_float(x),
        kernel,
        bias,
        strides=per_axis(strides, x),
        dilations=dilations,
        padding=_padding(padding, kernel, dilations),
        groups=groups,
        layout=layout_of(data_format),
    )


def _padding(padding: str, kernel: Value, dilations: Sequence[int]) -> Padding:
    require_choice("padding", padding, "valid", "same", "causal")
    if padding == "causal":
        require(len(dilations) == 1, "only a layer over one axis can be causal")
        return [((static(kernel.shape[0]) - 1) * dilations[0], 0)]
    return "same" if padding == "same" else "valid"


@lowers("Conv1D", "Conv2D", "Conv3D")
def conv(
    inputs: Value,
    *,
    node: Call,
    filters: int,
    kernel_size: Sizes,
    strides: Sizes = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Sizes = 1,
    groups: int = 1,
    activation: Any = None,
    use_bias: bool = True,
    lora_rank: int | None = None,  # a file holds the kernel with the adaptation merged in
    lora_alpha: float | None = None,
) -> Value:
    # Keras 2 takes any number of batch axes.
    batch = ops.sizes_of(inputs)[: inputs.rank - int(node.layer.kind[4]) - 1]
    x = ops.regroup(inputs, [len(batch), *[1] * (inputs.rank - len(batch))])
    channels = channels_of(x, data_format)
    width = channels // groups if isinstance(channels, int) else None
    y = convolve(
        x,
        node.weight("kernel", [*per_axis(kernel_size, x), width, filters]),
        node.optional_weight("bias", [filters], use_bias),
        strides=strides,
        padding=padding,
        dilation_rate=dilation_rate,
        data_format=data_format,
        groups=groups,
    )
    if len(batch) > 1:
        y = ops.reshape(y, [*batch, *ops.sizes_of(y)[1:]])
    return activate(y, activation, node)


def convolve_depthwise(
    x: Value, kernel: Value, strides: Sizes, padding: str, dilation_rate: Sizes
) -> Value:
    """`x` has its channels last."""
    steps = per_axis(strides, x)
    dilations = per_axis(dilation_rate, x)
    margins = _padding(padding, kernel, dilations)
    if x.rank == 4:
        return nn.depthwise_conv(x, kernel, strides=steps, dilations=dilations, padding=margins)
    y = nn.depthwise_conv(
        ops.expand_dims(x, 1),
        ops.expand_dims(kernel, 0),
        strides=(1, *steps),
        dilations=(1, *dilations),
        padding=margins if isinstance(margins, str) else [(0, 0), *margins],
    )
    return ops.squeeze(y, 1)


@lowers("DepthwiseConv1D", "DepthwiseConv2D")
def depthwise_conv(
    inputs: Value,
    *,
    node: Call,
    kernel_size: Sizes,
    strides: Sizes = 1,
    padding: str = "valid",
    depth_multiplier: int = 1,
    data_format: str | None = None,
    dilation_rate: Sizes = 1,
    activation: Any = None,
    use_bias: bool = True,
    groups: int = 1,  # Keras 2 stores it, and ignores it
) -> Value:
    layout = layout_of(data_format)
    x = to_channels_last(as_float(inputs), layout)
    kernel = node.weight("kernel", [*per_axis(kernel_size, x), x.shape[-1], depth_multiplier])
    y = convolve_depthwise(x, kernel, strides, padding, dilation_rate)
    if use_bias:
        y = y + node.weight("bias", [y.shape[-1]])
    return activate(from_channels_last(y, layout), activation, node)


@lowers("SeparableConv1D", "SeparableConv2D")
def separable_conv(
    inputs: Value,
    *,
    node: Call,
    filters: int,
    kernel_size: Sizes,
    strides: Sizes = 1,
    padding: str = "valid",
    depth_multiplier: int = 1,
    data_format: str | None = None,
    dilation_rate: Sizes = 1,
    activation: Any = None,
    use_bias: bool = True,
    groups: int = 1,  # Keras 2 stores it, and ignores it
) -> Value:
    layout = layout_of(data_format)
    x = to_channels_last(as_float(inputs), layout)
    window = per_axis(kernel_size, x)
    depthwise = node.weight("depthwise_kernel", [*window, x.shape[-1], depth_multiplier])
    y = convolve_depthwise(x, depthwise, strides, padding, dilation_rate)
    pointwise = node.weight("pointwise_kernel", [*[1] * len(window), y.shape[-1], filters])
    y = nn.conv(y, pointwise, node.optional_weight("bias", [filters], use_bias))
    return activate(from_channels_last(y, layout), activation, node)


@lowers("Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose")
def conv_transpose(
    inputs: Value,
    *,
    node: Call,
    filters: int,
    kernel_size: Sizes,
    strides: Sizes = 1,
    padding: str = "valid",
    output_padding: Sizes | None = None,
    data_format: str | None = None,
    dilation_rate: Sizes = 1,
    activation: Any = None,
    use_bias: bool = True,
    groups: int = 1,  # Keras 2 stores it, and ignores it
) -> Value:
    require_choice("padding", padding, "valid", "same")
    x = as_float(inputs)
    window = per_axis(kernel_size, x)
    steps = per_axis(strides, x)
    dilations = per_axis(dilation_rate, x)
    extras = [None] * len(window) if output_padding is None else per_axis(output_padding, x)
    crops = [
        _crop((size - 1) * dilation + 1, step, padding, extra)
        for size, step, dilation, extra in zip(window, steps, dilations, extras, strict=True)
    ]
    y = nn.conv_transpose(
        x,
        node.weight("kernel", [*window, filters, channels_of(x, data_format)]),
        node.optional_weight("bias", [filters], use_bias),
        strides=steps,
        dilations=dilations,
        crops=crops,
        layout=layout_of(data_format),
    )
    return activate(y, activation, node)


@lowers("LocallyConnected1D", "LocallyConnected2D")
def locally_connected(
    inputs: Value,
    *,
    node: Call,
    filters: int,
    kernel_size: Sizes,
    strides: Sizes = 1,
    padding: str = "valid",
    data_format: str | None = None,
    activation: Any = None,
    use_bias: bool = True,
    implementation: int = 1,
) -> Value:
    """Each window has a kernel of its own."""
    if implementation != 1 or padding != "valid" or data_format == "channels_first":
        raise NeedsKeras("only its implementation 1 with the channels last is supported")
    x = as_float(inputs)
    patches = nn.extract_patches(x, window=per_axis(kernel_size, x), strides=per_axis(strides, x))
    rows = ops.regroup(patches, [1, x.rank - 2, 1])
    y = nn.einsum("bwt,wtf->bwf", rows, node.weight("kernel", [*rows.shape[1:], filters]))
    y = ops.reshape(y, [*ops.sizes_of(patches)[:-1], filters])
    if use_bias:
        y = y + node.weight("bias", y.shape[1:])
    return activate(y, activation, node)


def _crop(extent: int, stride: int, padding: str, extra: int | None) -> tuple[int, int]:
    """What to cut from both ends of the full result. A negative amount adds zeros."""
    if padding == "valid":
        return 0, -(max(stride - extent, 0) if extra is None else extra)
    total = extent - (stride if extra is None else extent % 2 + extra)
    before = max(total, 0) // 2
    return before, total - before
