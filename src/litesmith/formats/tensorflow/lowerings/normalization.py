"""Batch normalization."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.formats.tensorflow.lowerings.data_format import layout_of
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.nn.layouts import CHANNELS_LAST, from_channels_last, to_channels_last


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
    """After the result come the running mean and variance."""
    layout = layout_of(data_format)
    last = to_channels_last(x, layout)
    if not is_training:
        y = nn.batch_norm(
            last, scale, offset, mean, variance, epsilon=epsilon, layout=CHANNELS_LAST
        )
        return [from_channels_last(y, layout), mean, variance]

    def updated(old: Value, new: Value) -> Value:
        if exponential_avg_factor == 1:
            return new
        return old * (1 - exponential_avg_factor) + new * exponential_avg_factor

    y, own_mean, own_variance = nn.batch_norm_by_own_statistics(
        x, scale, offset, epsilon=epsilon, layout=layout
    )
    count = ops.cast(ops.maximum(ops.size_product(ops.sizes_of(last)[:-1]), 1), own_variance.dtype)
    unbiased_variance = own_variance * (count / ops.maximum(count - 1, 1))
    return [y, updated(mean, own_mean), updated(variance, unbiased_variance)]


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
    used_scale = scale if scale_after_normalization else None
    return nn.batch_norm(
        x, used_scale, offset, mean, variance, epsilon=variance_epsilon, layout=CHANNELS_LAST
    )
