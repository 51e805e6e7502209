"""The operators that only gradients use, for a model that trains on the device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from litesmith import ops
from litesmith.diagnostics.notices import warn
from litesmith.formats.tensorflow.lowerings.data_format import (
    layout_of,
    per_axis,
    sliding_keywords,
    spatial,
)
from litesmith.formats.tensorflow.lowerings.registry import lower_directly, lowers
from litesmith.formats.tensorflow.lowerings.slicing import update_slice
from litesmith.ir import Value, constant
from litesmith.ir.types import normalize_axis
from litesmith.nn import gradients
from litesmith.nn.activations import SELU_ALPHA, SELU_SCALE
from litesmith.nn.grids import arange, number
from litesmith.nn.layouts import CHANNELS_FIRST, CHANNELS_LAST
from litesmith.ops.operands import array_of, elements, integer, integers

# `g` is the gradient of the result, `x` the operand, and `y` the result.
lower_directly(
    {
        "ReluGrad": lambda g, x: ops.select(x > 0, g, 0),
        "Relu6Grad": lambda g, x: ops.select((x > 0) & (x < 6), g, 0),
        "EluGrad": lambda g, y: ops.select(y < 0, g * (y + 1), g),
        "SeluGrad": lambda g, y: ops.select(
            y < 0, g * (y + SELU_SCALE * SELU_ALPHA), g * SELU_SCALE
        ),
        "SoftplusGrad": lambda g, x: g * ops.sigmoid(x),
        "SoftsignGrad": lambda g, x: g / ops.square(abs(x) + 1),
        "SigmoidGrad": lambda y, g: g * y * (1 - y),
        "TanhGrad": lambda y, g: g * (1 - y * y),
        "SqrtGrad": lambda y, g: g * 0.5 / y,
        "RsqrtGrad": lambda y, g: g * -0.5 * y * y * y,
        "ReciprocalGrad InvGrad": lambda y, g: -g * y * y,
    }
)


@lowers("LeakyReluGrad")
def leaky_relu(gradient: Value, x: Value, *, alpha: float) -> Value:
    return ops.select(x > 0, gradient, gradient * alpha)


@lowers("BiasAddGrad")
def bias(gradient: Value, *, data_format: str) -> Value:
    channels = 1 if layout_of(data_format) == CHANNELS_FIRST else gradient.rank - 1
    return ops.reduce_axes("sum", gradient, [a for a in range(gradient.rank) if a != channels])


@lowers("BroadcastGradientArgs")
def broadcast_axes(first: Value, second: Value) -> list[Value]:
    """For each of two shapes, the axes along which it was broadcast, and so must be summed."""
    shapes = [elements(shape, "a shape") for shape in (first, second)]
    if shapes[0] == shapes[1] and None not in shapes[0]:
        return [constant(np.zeros(0, first.dtype))] * 2
    rank = max(map(len, shapes))
    padded = [[1] * (rank - len(shape)) + shape for shape in shapes]
    for a, b in zip(*padded, strict=True):
        if 1 not in (a, b) and (a != b or a is None):
            warn("a gradient assumes that no dynamic size is broadcast from 1")
    axes = [[axis for axis, size in enumerate(shape) if size == 1] for shape in padded]
    return [constant(np.array(each, first.dtype)) for each in axes]


@lowers("StridedSliceGrad")
def strided_slice(
    shape: Value,
    starts: Value,
    stops: Value,
    steps: Value,
    gradient: Value,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Value:
    return update_slice(
        ops.broadcast_to(constant(0, gradient.dtype), ops.as_sizes(shape)),
        starts,
        stops,
        steps,
        gradient,
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
    )


@lowers("ConcatOffset")
def concat_offsets(axis: Value, *shapes: Value) -> list[Value]:
    """Where each part starts in the concatenation."""
    rank = len(elements(shapes[0], "a shape"))
    chosen = normalize_axis(integer(axis, "the axis"), rank)
    is_chosen = constant(np.eye(rank, dtype=shapes[0].dtype)[chosen])
    offsets: list[Value] = [constant(np.zeros(rank, shapes[0].dtype))]
    for shape in shapes[:-1]:
        offsets.append(offsets[-1] + shape * is_chosen)
    return offsets


@lowers("MirrorPadGrad")
def mirror_pad(gradient: Value, paddings: Value, *, mode: str) -> Value:
    """Each element of a margin is added to the one that it mirrors."""
    repeats_edge = int(mode == "SYMMETRIC")
    for axis, (before, after) in enumerate(array_of(paddings, "the padding").tolist()):
        if before or after:
            padded = ops.size_of(gradient, axis)
            size = number(padded) - (before + after)
            source = arange(padded) - before
            source = ops.select(source < 0, -source - repeats_edge, source)
            source = ops.select(source < size, source, size * 2 + (repeats_edge - 2) - source)
            rows = ops.move_axis(gradient, axis, 0)
            rows = ops.SegmentReduce("segment_sum")(rows, source, ops.as_size(size))
            gradient = ops.move_axis(rows, 0, axis)
    return gradient


def _channels_last(x: Value, data_format: str) -> Value:
    return ops.move_axis(x, 1, -1) if layout_of(data_format) == CHANNELS_FIRST else x


def _in_format(x: Value, data_format: str) -> Value:
    return ops.move_axis(x, -1, 1) if layout_of(data_format) == CHANNELS_FIRST else x


def _sliding(*arguments: Any) -> dict[str, Any]:
    return {**sliding_keywords(*arguments), "layout": CHANNELS_LAST}


def _filter(
    layer: Callable[..., Value],
    x: Value,
    shape: Value,
    gradient: Value,
    *,
    strides: list[int],
    padding: str,
    data_format: str,
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
) -> Value:
    return layer(
        _channels_last(x, data_format),
        _channels_last(gradient, data_format),
        shape=integers(shape, "the filter's shape"),
        **_sliding(x.rank, strides, padding, data_format, dilations, explicit_paddings),
    )


lower_directly(
    {
        "Conv2DBackpropFilter Conv3DBackpropFilterV2": partial(_filter, gradients.filter_gradient),
        "DepthwiseConv2dNativeBackpropFilter": partial(
            _filter, gradients.depthwise_filter_gradient
        ),
    }
)


@lowers("MaxPoolGrad")
def max_pool(
    x: Value,
    _: Value,
    gradient: Value,
    *,
    ksize: list[int],
    strides: list[int],
    padding: str,
    data_format: str,
    explicit_paddings: Sequence[int],
) -> Value:
    result = gradients.max_pool_gradient(
        _channels_last(x, data_format),
        _channels_last(gradient, data_format),
        window=spatial(ksize, layout_of(data_format), 4, "the window"),
        **_sliding(4, strides, padding, data_format, (), explicit_paddings),
    )
    return _in_format(result, data_format)


@lowers("AvgPoolGrad")
def average_pool(
    shape: Value,
    gradient: Value,
    *,
    ksize: list[int],
    strides: list[int],
    padding: str,
    data_format: str,
) -> Value:
    layout = layout_of(data_format)
    result = gradients.average_pool_gradient(
        _channels_last(gradient, data_format),
        sizes=per_axis(ops.as_sizes(shape), layout, 4, "the shape")[1:-1],
        window=spatial(ksize, layout, 4, "the window"),
        **_sliding(4, strides, padding, data_format),
    )
    return _in_format(result, data_format)


@lowers("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def batch_norm(
    gradient: Value,
    x: Value,
    scale: Value,
    mean: Value,
    variance: Value,
    *_: Value,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> list[Value]:
    """The gradients of the input, the scale and the offset."""
    g = ops.cast(_channels_last(gradient, data_format), scale.dtype)
    x = ops.cast(_channels_last(x, data_format), scale.dtype)
    axes = range(x.rank - 1)
    if is_training:
        mean = ops.reduce_axes("mean", x, axes)
        variance = ops.reduce_axes("mean", ops.square(x - mean), axes)
    factor = ops.rsqrt(variance + epsilon)
    normalized = (x - mean) * factor
    sums = [ops.reduce_axes("sum", each, axes) for each in (g * normalized, g)]
    if is_training:
        count = number(ops.size_product(ops.sizes_of(x)[:-1]), scale.dtype)
        g = g - (sums[1] + normalized * sums[0]) / count
    result = ops.cast(_in_format(g * (scale * factor), data_format), gradient.dtype)
    return [result, *sums, *[constant(np.zeros(0, scale.dtype))] * 2]
