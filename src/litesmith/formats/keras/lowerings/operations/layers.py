"""Activations, convolutions, pooling and norms, as functions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from litesmith import nn, ops
from litesmith.formats.keras.lowerings import pooling
from litesmith.formats.keras.lowerings.activations import ACTIVATIONS, require_true_sparsemax
from litesmith.formats.keras.lowerings.call import Call
from litesmith.formats.keras.lowerings.convolutions import Sizes, convolve, convolve_depthwise
from litesmith.formats.keras.lowerings.geometry import channels_of, layout_of
from litesmith.formats.keras.lowerings.operations.arithmetic import unary_of_floats
from litesmith.formats.keras.lowerings.operations.promotion import Axes, axes_of, floating, tensor
from litesmith.formats.keras.lowerings.registry import lowers_operation
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.ir import Value
from litesmith.ir.types import is_integer, static
from litesmith.nn import statistics
from litesmith.nn.layouts import CHANNELS_LAST, from_channels_last, to_channels_last

EPSILON = 1e-7  # Keras's default, which no file stores

for _name in (
    *("hard_sigmoid", "hard_silu", "hard_tanh", "log_sigmoid", "selu", "sigmoid", "silu"),
    *("softplus", "softsign", "sparse_plus", "sparse_sigmoid", "tanh_shrink"),
):
    lowers_operation(_name.title().replace("_", ""))(partial(unary_of_floats, ACTIVATIONS[_name]))
lowers_operation("MaxPool")(partial(pooling.pool, nn.max_pool))
lowers_operation("AveragePool")(partial(pooling.pool, nn.average_pool))


@lowers_operation("Relu")
def relu(x: Value) -> Value:
    return ops.maximum(x, 0) if is_integer(x.dtype) else ops.relu(x)


@lowers_operation("Relu6")
def relu6(x: Value) -> Value:
    return ops.clip(x, 0, 6) if is_integer(x.dtype) else ops.relu6(x)


@lowers_operation("LeakyRelu")
def leaky_relu(x: Any, *, negative_slope: float = 0.2) -> Value:
    return nn.leaky_relu(floating(x), alpha=float(negative_slope))


@lowers_operation("Elu")
def elu(x: Any, *, alpha: float = 1.0) -> Value:
    return nn.elu(floating(x), alpha=float(alpha))


@lowers_operation("Celu")
def celu(x: Any, *, alpha: float = 1.0) -> Value:
    return nn.celu(floating(x), alpha=float(alpha))


@lowers_operation("Gelu")
def gelu(x: Any, *, approximate: bool = True) -> Value:
    return nn.gelu(floating(x), approximate=approximate)


@lowers_operation("Glu")
def glu(x: Any, *, axis: int = -1) -> Value:
    return nn.gated_linear_unit(floating(x), axis=axis)


@lowers_operation("SoftShrink")
def soft_shrink(x: Any, *, threshold: float = 0.5) -> Value:
    return nn.shrink(floating(x), threshold=threshold, amount=threshold)


@lowers_operation("HardShrink")
def hard_shrink(x: Any, *, threshold: float = 0.5) -> Value:
    return nn.shrink(floating(x), threshold=threshold, amount=0)


@lowers_operation("Threshold")
def threshold(x: Value, *, threshold: float, default_value: float) -> Value:
    return ops.select(x > threshold, x, default_value)


@lowers_operation("Sparsemax")
def sparsemax(x: Any, *, node: Call, axis: int = -1) -> Value:
    require_true_sparsemax(node)
    return nn.sparsemax(floating(x), axis=axis)


def softmax(function: Callable[..., Value], /, x: Any, *, axis: int | None = -1) -> Value:
    value = floating(x)
    if axis is None:
        return ops.reshape(function(ops.reshape(value, [-1])), ops.sizes_of(value))
    return function(value, axis=axis)


lowers_operation("Softmax")(partial(softmax, nn.softmax))
lowers_operation("LogSoftmax")(partial(softmax, nn.log_softmax))


@lowers_operation("Conv")
def conv(
    inputs: Value,
    kernel: Any,
    *,
    strides: Sizes = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Sizes = 1,
) -> Value:
    filters = tensor(kernel, inputs.dtype)
    channels = static(channels_of(inputs, data_format), "the number of channels")
    return convolve(
        inputs,
        filters,
        None,
        strides=strides,
        padding=padding.lower(),
        dilation_rate=dilation_rate,
        data_format=data_format,
        groups=channels // static(filters.shape[-2]),
    )


@lowers_operation("DepthwiseConv")
def depthwise_conv(
    inputs: Value,
    kernel: Any,
    *,
    strides: Sizes = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Sizes = 1,
) -> Value:
    layout = layout_of(data_format)
    x = to_channels_last(inputs, layout)
    y = convolve_depthwise(x, tensor(kernel, x.dtype), strides, padding.lower(), dilation_rate)
    return from_channels_last(y, layout)


def rearrange(
    layer: Callable[..., Value], /, x: Value, *, block_size: int, data_format: str = CHANNELS_LAST
) -> Value:
    if layout_of(data_format) != CHANNELS_LAST:
        raise NeedsKeras("with channels first, Keras's back ends order the channels differently")
    return layer(x, block_size=block_size)


lowers_operation("DepthToSpace")(partial(rearrange, nn.depth_to_space))
lowers_operation("SpaceToDepth")(partial(rearrange, nn.space_to_depth))


@lowers_operation("Normalize")
def normalize(x: Any, *, axis: Axes = -1, order: int = 2, epsilon: float | None = None) -> Value:
    value = floating(x)
    axes = axes_of(value, axis)
    epsilon = EPSILON if epsilon is None else epsilon
    if order == 2:
        return nn.l2_normalize(value, axes=axes, least_square=epsilon**2)
    if len(axes) > 1:
        raise NeedsKeras(f"the matrix norm of order {order} is not supported")
    length = statistics.vector_norm(value, axes, order=order, keep_dims=True)
    return value / ops.maximum(length, epsilon)


@lowers_operation("RMSNorm")
def rms_norm(
    x: Value, scale: Any = None, *, axis: Axes = -1, epsilon: float | None = None
) -> Value:
    y = nn.rms_norm(x, axes=axes_of(x, axis), epsilon=EPSILON if epsilon is None else epsilon)
    return y if scale is None else y * tensor(scale, y.dtype)


@lowers_operation("LayerNorm")
def layer_norm(
    x: Value,
    gamma: Any = None,
    beta: Any = None,
    *,
    axis: Axes = -1,
    epsilon: float | None = None,
    rms_scaling: bool = False,
) -> Value:
    if rms_scaling:
        raise NeedsKeras("its option 'rms_scaling' is not supported")
    axes = axes_of(x, axis)
    scale, shift = (None if each is None else spread(each, x, axes) for each in (gamma, beta))
    return nn.layer_norm(
        x, scale, shift, axes=axes, epsilon=EPSILON if epsilon is None else epsilon
    )


def spread(weights: Any, x: Value, axes: list[int]) -> Value:
    """Weights for these axes of `x`, in a shape that broadcasts against it."""
    value = tensor(weights, x.dtype)
    if value.rank != len(axes):
        return value
    return ops.expand_dims(value, *(i - axes[0] for i in range(axes[0], x.rank) if i not in axes))


@lowers_operation("BatchNorm")
def batch_norm(
    x: Value,
    mean: Any,
    variance: Any,
    offset: Any = None,
    scale: Any = None,
    *,
    axis: int,
    epsilon: float = 1e-3,
) -> Value:
    per_channel = partial(spread, x=x, axes=axes_of(x, axis))
    factor = ops.rsqrt(per_channel(variance) + epsilon)
    if scale is not None:
        factor = factor * per_channel(scale)
    shift = -per_channel(mean) * factor
    return x * factor + (shift if offset is None else shift + per_channel(offset))
