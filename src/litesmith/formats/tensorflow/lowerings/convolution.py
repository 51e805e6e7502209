"""Convolutions, forward and transposed, and patches."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.lowerings.data_format import (
    layout_of,
    per_axis,
    sliding_keywords,
    spatial,
)
from litesmith.formats.tensorflow.lowerings.registry import lower_directly, lowers
from litesmith.ir import Value
from litesmith.nn.layouts import (
    CHANNELS_FIRST,
    CHANNELS_LAST,
)
from litesmith.ops.operands import (
    require_rank,
)


def conv(
    rank: int,
    x: Value,
    filters: Value,
    *,
    strides: list[int],
    padding: str,
    data_format: str,
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
) -> Value:
    require_rank(x, rank)
    return nn.conv(
        x,
        filters,
        **sliding_keywords(rank, strides, padding, data_format, dilations, explicit_paddings),
    )


lower_directly({"Conv2D": partial(conv, 4), "Conv3D": partial(conv, 5)})


@lowers("Conv")
def conv_with_batch_axes(
    x: Value,
    filters: Value,
    *,
    strides: list[int],
    padding: str,
    data_format: str,
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
    batch_dims: int,
    groups: int,
) -> Value:
    rank = filters.rank
    require(rank in (4, 5), "only two or three spatial axes are supported")
    fits = batch_dims >= 0 and x.rank == batch_dims + rank - 1
    require(fits, f"{x.type} does not have {batch_dims} batch axes")
    batch = ops.sizes_of(x)[:batch_dims]
    keywords = sliding_keywords(rank, strides, padding, data_format, dilations, explicit_paddings)
    x = ops.regroup(x, [batch_dims, *[1] * (rank - 1)])
    channels = per_axis(x.shape, keywords["layout"], rank, "the input")[-1]
    # Where the number of channels is known, it decides the number of groups.
    y = nn.conv(x, filters, groups=None if isinstance(channels, int) else groups, **keywords)
    return ops.reshape(y, [*batch, *ops.sizes_of(y)[1:]])


@lowers("DepthwiseConv2dNative")
def depthwise_conv(
    x: Value,
    filters: Value,
    *,
    strides: list[int],
    padding: str,
    data_format: str,
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
) -> Value:
    keywords = sliding_keywords(4, strides, padding, data_format, dilations, explicit_paddings)
    return nn.depthwise_conv(x, filters, **keywords)


@lowers("DepthwiseConv2dNativeBackpropInput")
def transposed_depthwise_conv(
    shape: Value,
    filters: Value,
    x: Value,
    *,
    strides: list[int],
    padding: str,
    data_format: str,
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
) -> Value:
    keywords = sliding_keywords(4, strides, padding, data_format, dilations, explicit_paddings)
    sizes = per_axis(ops.as_sizes(shape), keywords["layout"], 4, "the shape")[1:-1]
    return nn.depthwise_conv_transpose(x, filters, sizes, **keywords)


def transposed_conv(
    rank: int,
    shape: Value,
    filters: Value,
    x: Value,
    *,
    strides: list[int],
    padding: str,
    data_format: str,
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
) -> Value:
    """`shape` is the result's whole shape, or only its spatial sizes."""
    require_rank(x, rank)
    require_rank(filters, rank, "the filter")
    keywords = sliding_keywords(rank, strides, padding, data_format, dilations, explicit_paddings)
    sizes = ops.as_sizes(shape)
    if len(sizes) == rank - 2:
        shape = ops.vector([ops.size_of(x, 0), *sizes, ops.size_of(filters, -2)])
    else:
        ordered = per_axis(sizes, keywords["layout"], rank, "the shape")
        if keywords["layout"] == CHANNELS_FIRST:
            shape = ops.vector(ordered)
    return nn.conv_transpose_to_shape(x, filters, shape, **keywords)


def extract_patches(
    rank: int,
    x: Value,
    *,
    ksizes: list[int],
    strides: list[int],
    padding: str,
    rates: Sequence[int] = (),
) -> Value:
    window = spatial(ksizes, CHANNELS_LAST, rank, "the window")
    keywords = sliding_keywords(rank, strides, padding, dilations=rates)
    return nn.extract_patches(x, window=window, **keywords)


lower_directly(
    {
        "Conv2DBackpropInput": partial(transposed_conv, 4),
        "Conv3DBackpropInputV2": partial(transposed_conv, 5),
        "ExtractImagePatches": partial(extract_patches, 4),
        "ExtractVolumePatches": partial(extract_patches, 5),
    }
)


@lowers("Dilation2D")
def dilation(
    x: Value, heights: Value, *, strides: list[int], padding: str, rates: list[int]
) -> Value:
    require_rank(x, 4)
    keywords = sliding_keywords(4, strides, padding, dilations=rates)
    return nn.morphological_dilation(x, heights, **keywords)


@lowers("BiasAdd", "BiasAddV1")
def bias_add(x: Value, bias: Value, *, data_format: str = "NHWC") -> Value:
    return nn.bias_add(x, bias, layout=layout_of(data_format))
