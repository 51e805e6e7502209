"""Normalizations. Their statistics are computed in float32 at least."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import DType, Type, Value, constant
from litesmith.ir.types import FLOAT32, broadcast_shapes, is_float, normalize_axis, static
from litesmith.nn.layouts import CHANNELS_FIRST, Layout, from_channels_last, to_channels_last


class Norm(ops.Composite):
    """`x` over the root of its mean square along `axes`. A layer norm centers `x` first.

    The learned scale and shift are ordinary operations after it, which the next layer may absorb.
    Only where scaling the statistics is cheaper than scaling the result is `scale` an operand.
    """

    kind: Literal["layer_norm", "rms_norm"]
    axes: tuple[int, ...]  # ascending, not negative
    epsilon: float

    def result_types(self, x: Value, scale: Value | None = None) -> list[Type]:
        if scale is None:
            return [x.type]
        return [x.type.with_shape(broadcast_shapes(x.shape, scale.shape))]

    def decompose(self, x: Value, scale: Value | None = None) -> list[Value]:
        if self.kind == "layer_norm":
            x = x - _mean(x, self.axes)
        factor = ops.rsqrt(_mean(ops.square(x), self.axes) + self.epsilon)
        return [x * (factor if scale is None else factor * scale)]


def at_least_float32(dtype: DType) -> DType:
    """In float16 a small epsilon is zero, and the square of 256 is infinite."""
    return FLOAT32 if is_float(dtype) and dtype.itemsize < FLOAT32.itemsize else dtype


def moments(x: Value, *, axes: Iterable[int]) -> tuple[Value, Value]:
    """The mean and the variance, with their axes kept, in float32 at least."""
    x = _widened(x)
    axes = list(axes)
    mean = _mean(x, axes)
    return mean, _mean(ops.square(x - mean), axes)


def layer_norm(
    x: Value,
    scale: Value | None = None,
    shift: Value | None = None,
    *,
    axes: Iterable[int],
    epsilon: float,
) -> Value:
    """`scale` and `shift` broadcast against `x`."""
    y = ops.cast(_norm("layer_norm", x, axes, epsilon), x.dtype)
    return _scaled_and_shifted(y, scale, shift)


def layer_norm_with_statistics(
    x: Value, scale: Value, shift: Value | None, *, axes: Iterable[int], epsilon: float
) -> list[Value]:
    """The result, the mean and the inverse deviation. They share work, so the norm is not whole."""
    mean, variance = moments(x, axes=axes)
    factor = ops.rsqrt(variance + epsilon)
    y = ops.cast((_widened(x) - mean) * factor, x.dtype)
    return [_scaled_and_shifted(y, scale, shift), mean, factor]


def rms_norm(x: Value, scale: Value | None = None, *, axes: Iterable[int], epsilon: float) -> Value:
    """The result has the type of `scale`, if there is one."""
    y = _norm("rms_norm", x, axes, epsilon)
    return ops.cast(y, x.dtype) if scale is None else ops.cast(y, scale.dtype) * scale


def instance_norm(x: Value, scale: Value, shift: Value, *, epsilon: float, layout: Layout) -> Value:
    space = [axis for axis in range(1, x.rank) if axis != _channel_axis(x, layout)]
    scale = _by_channel(scale, x, layout)
    shift = _by_channel(shift, x, layout)
    return layer_norm(x, scale, shift, axes=space, epsilon=epsilon)


def group_norm(
    x: Value, scale: Value, shift: Value, *, groups: int, epsilon: float, layout: Layout
) -> Value:
    """`scale` and `shift` have a number for each group, or for each channel."""
    last = to_channels_last(_widened(x), layout)
    channels = static(last.shape[-1], "the number of channels")
    batch, *space, _ = ops.sizes_of(last)
    grouped = ops.reshape(last, [batch, ops.size_product(space), groups, channels // groups])
    y = layer_norm(grouped, axes=(1, 3), epsilon=epsilon)
    y = from_channels_last(ops.reshape(y, ops.sizes_of(last)), layout)
    scale = _by_channel(_repeated(scale, channels), y, layout)
    shift = _by_channel(_repeated(shift, channels), y, layout)
    return ops.cast(y * scale + shift, x.dtype)


def batch_norm(
    x: Value,
    scale: Value | None,
    shift: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float,
    layout: Layout,
) -> Value:
    """With stored statistics it is one scale and one shift, which the layer before may absorb."""
    wide = _widened(x)
    factor = ops.rsqrt(ops.cast(variance, wide.dtype) + epsilon)
    if scale is not None:
        factor = ops.cast(scale, wide.dtype) * factor
    offset = ops.cast(shift, wide.dtype) - ops.cast(mean, wide.dtype) * factor
    y = wide * _by_channel(factor, wide, layout) + _by_channel(offset, wide, layout)
    return ops.cast(y, x.dtype)


def batch_norm_by_own_statistics(
    x: Value, scale: Value, shift: Value, *, epsilon: float, layout: Layout
) -> list[Value]:
    """As in training. After the result come the batch's mean and variance for each channel."""
    axis = _channel_axis(x, layout)
    data = _widened(x)
    if axis == 1 and x.shape[0] == 1:
        # Keras 2 writes a layer norm so, with a channel for each row.
        data = ops.regroup(data, [2, x.rank - 2])
        axis = 0
    others = tuple(each for each in range(data.rank) if each != axis)
    scale = ops.expand_dims(ops.cast(scale, data.dtype), *others)
    shift = ops.expand_dims(ops.cast(shift, data.dtype), *others)
    (y,) = Norm("layer_norm", others, epsilon).apply(data, scale=scale)
    y = ops.cast(ops.reshape(y + shift, ops.shape_of(x)), x.dtype)
    return [y, *(ops.reshape(each, [-1]) for each in moments(data, axes=others))]


def mean_variance_norm(x: Value, *, axes: Iterable[int], epsilon: float) -> Value:
    """Unlike a layer norm, it adds `epsilon` to the deviation and not to the variance."""
    mean, variance = moments(x, axes=axes)
    return ops.cast((_widened(x) - mean) / (ops.sqrt(variance) + epsilon), x.dtype)


def unit_norm(x: Value, *, axis: int, order: int) -> Value:
    """Each vector along `axis` over its L1 or L2 length. A vector of zeros stays as it is."""
    require(order in (1, 2), "p must be 1 or 2")
    wide = _widened(x)
    total = ops.reduce_axes("sum", abs(wide) if order == 1 else ops.square(wide), [axis], True)
    length = total if order == 1 else ops.sqrt(total)
    return ops.cast(wide / ops.select(total > 0, length, 1), x.dtype)


def l2_normalize(x: Value, *, axes: Iterable[int], least_square: float) -> Value:
    """`x` over its length along the axes. A squared length counts as `least_square` at least."""
    wide = _widened(x)
    total = ops.reduce_axes("sum", ops.square(wide), axes, keep_dims=True)
    return ops.cast(wide * ops.rsqrt(ops.maximum(total, least_square)), x.dtype)


def local_response_norm(
    x: Value, *, size: int, bias: float, alpha: float, beta: float, layout: Layout
) -> Value:
    """x / (bias + alpha * s) ** beta, where s sums the squares of `size` neighbouring channels."""
    last = to_channels_last(_widened(x), layout)
    if size % 2 and x.rank == 4:
        y = ops.LocalResponseNormalization(size // 2, bias, alpha, beta)(last)
    else:
        channels = np.arange(static(last.shape[-1], "the number of channels"))
        offsets = channels[:, None] - channels
        is_near = (offsets >= -((size - 1) // 2)) & (offsets <= size // 2)
        sums = ops.matmul(ops.square(last), constant(is_near, last.dtype))
        y = last * ops.power(sums * alpha + bias, -beta)
    return ops.cast(from_channels_last(y, layout), x.dtype)


def _norm(
    kind: Literal["layer_norm", "rms_norm"], x: Value, axes: Iterable[int], epsilon: float
) -> Value:
    ordered = tuple(sorted({normalize_axis(axis, x.rank) for axis in axes}))
    (y,) = Norm(kind, ordered, epsilon).apply(_widened(x))
    return y


def _widened(x: Value) -> Value:
    return ops.widen(x, at_least_float32(x.dtype))


def _mean(x: Value, axes: Iterable[int]) -> Value:
    return ops.reduce_axes("mean", x, axes, keep_dims=True)


def _scaled_and_shifted(x: Value, scale: Value | None, shift: Value | None) -> Value:
    if scale is not None:
        x = x * scale
    return x if shift is None else x + shift


def _channel_axis(x: Value, layout: Layout) -> int:
    return 1 if layout == CHANNELS_FIRST else x.rank - 1


def _by_channel(numbers: Value, x: Value, layout: Layout) -> Value:
    """A vector, made ready to broadcast against `x`. Numbers for every pixel are ready already."""
    if numbers.rank == 1 and layout == CHANNELS_FIRST:
        numbers = ops.expand_dims(numbers, *range(1, x.rank - 1))
    return ops.cast(numbers, x.dtype)


def _repeated(vector: Value, channels: int) -> Value:
    """Each group's number, repeated for the channels of that group."""
    count = static(vector.shape[0])
    spread = ops.broadcast_to(ops.expand_dims(vector, -1), [count, channels // count])
    return ops.reshape(spread, [-1])
