"""Batch normalization."""

from __future__ import annotations

from litesmith import ops
from litesmith.formats.tensorflow.lowerings.data_format import layout_of
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.nn.layouts import CHANNELS_FIRST, Layout, from_channels_last, to_channels_last


@lowers("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value,
    variance: Value,
    *,
    data_format: str,
    epsilon: float,
    exponential_avg_factor: float,
    is_training: bool,
) -> list[Value]:
    layout = layout_of(data_format)
    wide = ops.cast(to_channels_last(x, layout), scale.dtype)
    running = [mean, variance]
    if is_training:
        result, mean, variance = _normalized(
            ops.cast(x, scale.dtype), scale, offset, epsilon, layout
        )
        count = ops.cast(ops.maximum(ops.size_product(ops.sizes_of(wide)[:-1]), 1), wide.dtype)
        seen = [mean, variance * (count / ops.maximum(count - 1, 1))]
        share = exponential_avg_factor
        pairs = zip(running, seen, strict=True)
        running = seen if share == 1 else [old * (1 - share) + new * share for old, new in pairs]
    else:
        factor = scale * ops.rsqrt(variance + epsilon)
        result = from_channels_last(wide * factor + (offset - mean * factor), layout)
    return [ops.cast(result, x.dtype), *running]


def _normalized(
    x: Value, scale: Value, offset: Value, epsilon: float, layout: Layout
) -> list[Value]:
    """By its own mean and variance for each channel, which are given too."""
    data = x
    axis = 1 if layout == CHANNELS_FIRST else x.rank - 1
    if (
        axis == 1 and x.shape[0] == 1
    ):  # how Keras 2 spells a layer norm, with a channel for each row
        data = ops.regroup(x, [2, x.rank - 2])
        axis = 0
    others = [each for each in range(data.rank) if each != axis]
    mean = ops.reduce_axes("mean", data, others, True)
    variance = ops.reduce_axes("mean", ops.squared_difference(data, mean), others, True)
    factor = ops.rsqrt(variance + epsilon) * ops.expand_dims(scale, *others)
    result = (data - mean) * factor + ops.expand_dims(offset, *others)
    return [ops.reshape(result, ops.shape_of(x)), *(ops.reshape(v, [-1]) for v in (mean, variance))]


@lowers("BatchNormWithGlobalNormalization")
def global_batch_norm(
    x: Value,
    mean: Value,
    variance: Value,
    offset: Value,
    scale: Value,
    *,
    scale_after_normalization: bool,
    variance_epsilon: float,
) -> Value:
    factor = ops.rsqrt(variance + variance_epsilon)
    if scale_after_normalization:
        factor *= scale
    return x * factor + (offset - mean * factor)
