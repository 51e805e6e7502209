"""Normalizations. Their channels are the second axis, and their statistics at least float32."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.onnx.lowerings.precision import FLOAT, at_least_float32, precision_for
from litesmith.formats.onnx.lowerings.registry import lowers, lowers_before
from litesmith.formats.onnx.tensors import dtype_of
from litesmith.ir import DType, Value, constant
from litesmith.ir.types import normalize_axis, static
from litesmith.nn.grids import column


class Standardized(NamedTuple):
    y: Value  # in the input's type; the statistics stay in the type that they were computed in
    mean: Value
    variance: Value
    inverse_deviation: Value


def _widened(x: Value) -> Value:
    return ops.widen(x, at_least_float32(x.dtype))


def _by_channel(vector: Value, x: Value) -> Value:
    """Ready to broadcast against `x`. An old batch norm may have a number for every pixel."""
    if vector.rank == 1:
        vector = ops.expand_dims(vector, *range(1, x.rank - 1))
    return ops.cast(vector, x.dtype)


def _scaled_and_shifted(x: Value, scale: Value, shift: Value) -> Value:
    return x * _by_channel(scale, x) + _by_channel(shift, x)


def _for_each_channel(vector: Value, channels: int) -> Value:
    """Repeat each group's number for the channels of that group."""
    count = static(vector.shape[0])
    return ops.reshape(ops.broadcast_to(column(vector), [count, channels // count]), [-1])


def _axes_from(axis: int, x: Value) -> range:
    return range(normalize_axis(axis, x.rank), x.rank)


def _moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    mean = ops.reduce_axes("mean", x, axes, True)
    return mean, ops.reduce_axes("mean", ops.square(x - mean), axes, True)


def standardize(x: Value, *, axes: Sequence[int], epsilon: float, precision: DType) -> Standardized:
    wide = ops.widen(x, precision)
    mean, variance = _moments(wide, axes)
    factor = ops.rsqrt(variance + epsilon)
    return Standardized(ops.cast((wide - mean) * factor, x.dtype), mean, variance, factor)


def normalize_groups(
    x: Value, scale: Value, shift: Value, *, groups: int, epsilon: float, precision: DType
) -> Value:
    """`scale` and `shift` have a number for each group, or for each channel."""
    channels = static(x.shape[1], "the number of channels")
    last = ops.move_axis(ops.widen(x, precision), 1, -1)
    batch, *space, _ = ops.sizes_of(last)
    grouped = ops.reshape(last, [batch, ops.size_product(space), groups, channels // groups])
    y = standardize(grouped, axes=(1, 3), epsilon=epsilon, precision=precision).y
    y = ops.move_axis(ops.reshape(y, ops.sizes_of(last)), -1, 1)
    scale = _for_each_channel(scale, channels)
    shift = _for_each_channel(shift, channels)
    return ops.cast(_scaled_and_shifted(y, scale, shift), x.dtype)


@lowers("BatchNormalization")
def batch_norm(
    x: Value,
    scale: Value,
    shift: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> list[Value]:
    if not training_mode:
        precision = at_least_float32(x.dtype)
        factor = ops.cast(scale, precision) * ops.rsqrt(ops.cast(variance, precision) + epsilon)
        offset = ops.cast(shift, precision) - ops.cast(mean, precision) * factor
        return [ops.cast(_scaled_and_shifted(ops.widen(x, precision), factor, offset), x.dtype)]

    def updated(old: Value, new: Value) -> Value:
        return old * momentum + ops.cast(ops.reshape(new, [-1]), old.dtype) * (1 - momentum)

    axes = [0, *range(2, x.rank)]
    batch = standardize(x, axes=axes, epsilon=epsilon, precision=at_least_float32(x.dtype))
    y = _scaled_and_shifted(batch.y, scale, shift)
    return [y, updated(mean, batch.mean), updated(variance, batch.variance)]


@lowers_before(7, "BatchNormalization")
def batch_norm_with_test_flag(
    *operands: Value, epsilon: float = 1e-5, is_test: int = 0, momentum: float = 0.9
) -> list[Value]:
    require(is_test, "it is in training mode", "export the model for inference")
    return batch_norm(*operands, epsilon=epsilon, momentum=momentum)


@lowers("InstanceNormalization")
def instance_norm(x: Value, scale: Value, shift: Value, *, epsilon: float = 1e-5) -> Value:
    precision = at_least_float32(x.dtype)
    if _is_image_in_groups(x):
        image, shape = x.inputs
        groups = static(x.shape[1])
        y = normalize_groups(
            image, scale, shift, groups=groups, epsilon=epsilon, precision=precision
        )
        return ops.reshape(y, shape)
    y = standardize(x, axes=range(2, x.rank), epsilon=epsilon, precision=precision).y
    return _scaled_and_shifted(y, scale, shift)


def _is_image_in_groups(x: Value) -> bool:
    """PyTorch writes a group norm as an instance norm of the image reshaped to [n, groups, -1]."""
    if not (isinstance(x.op, ops.Reshape) and x.rank == 3 and x.inputs[0].rank > 3):
        return False
    batch, channels, *_ = x.inputs[0].shape
    groups = x.shape[1]
    if not (isinstance(groups, int) and isinstance(channels, int)):
        return False
    return x.shape[0] == batch and groups > 0 and channels % groups == 0


@lowers("GroupNormalization")
def group_norm(
    x: Value,
    scale: Value,
    shift: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = FLOAT,
) -> Value:
    precision = precision_for(x.dtype, "stash_type", stash_type)
    return normalize_groups(
        x, scale, shift, groups=num_groups, epsilon=epsilon, precision=precision
    )


@lowers("LayerNormalization")
def layer_norm(
    x: Value,
    scale: Value,
    shift: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = FLOAT,
) -> list[Value]:
    precision = precision_for(x.dtype, "stash_type", stash_type)
    found = standardize(x, axes=_axes_from(axis, x), epsilon=epsilon, precision=precision)
    y = found.y * scale if shift is None else found.y * scale + shift
    stashed = dtype_of(stash_type)
    return [y, ops.cast(found.mean, stashed), ops.cast(found.inverse_deviation, stashed)]


@lowers("RMSNormalization")
def rms_norm(
    x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = FLOAT
) -> Value:
    x = ops.widen(x, precision_for(x.dtype, "stash_type", stash_type))
    mean_square = ops.reduce_axes("mean", ops.square(x), _axes_from(axis, x), True)
    return ops.cast(x * ops.rsqrt(mean_square + epsilon), scale.dtype) * scale


@lowers("MeanVarianceNormalization")
def mean_variance_norm(x: Value, *, axes: ops.Ints = (0, 2, 3), epsilon: float = 1e-9) -> Value:
    wide = _widened(x)
    mean, variance = _moments(wide, axes)
    return ops.cast(ops.div(wide - mean, ops.sqrt(variance) + epsilon), x.dtype)


@lowers("LpNormalization")
def lp_norm(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    require(p in (1, 2), "p must be 1 or 2")
    wide = _widened(x)
    total = ops.reduce_axes("sum", abs(wide) if p == 1 else ops.square(wide), [axis], True)
    length = total if p == 1 else ops.sqrt(total)
    return ops.cast(wide / ops.select(total > 0, length, 1), x.dtype)


@lowers("LRN")
def local_response_norm(
    x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    last = ops.move_axis(_widened(x), 1, -1)
    if size % 2 and x.rank == 4:
        y = ops.LocalResponseNormalization(size // 2, bias, alpha / size, beta)(last)
    else:
        channels = np.arange(static(x.shape[1], "the number of channels"))
        offsets = channels[:, None] - channels
        is_near = (offsets >= -((size - 1) // 2)) & (offsets <= size // 2)
        sums = ops.matmul(ops.square(last), constant(is_near, last.dtype))
        y = last * ops.power(sums * (alpha / size) + bias, -beta)
    return ops.cast(ops.move_axis(y, -1, 1), x.dtype)
