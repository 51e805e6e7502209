"""Pooling."""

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
from litesmith.ir import DType, Value
from litesmith.nn.layouts import (
    CHANNELS_LAST,
)
from litesmith.ops.operands import (
    integers,
    require_rank,
)


@lowers("MaxPool")
def max_pool(
    x: Value,
    *,
    ksize: list[int],
    strides: list[int],
    padding: str,
    data_format: str,
    explicit_paddings: Sequence[int] = (),
) -> Value:
    require_rank(x, 4)
    layout = layout_of(data_format)
    window = per_axis(ksize, layout, 4, "the window")
    depth = window[-1]
    if depth > 1:
        takes_groups = window == per_axis(strides, layout, 4, "strides") == [1, 1, 1, depth]
        require(takes_groups, "pooling over channels must take whole groups, and no neighbours")
        require(padding != "EXPLICIT", "pooling over channels cannot have explicit padding")
        return nn.max_pool_channels(x, group_size=depth, layout=layout)
    keywords = sliding_keywords(4, strides, padding, data_format, (), explicit_paddings)
    return nn.max_pool(x, window=spatial(ksize, layout, 4, "the window"), **keywords)


@lowers("MaxPoolV2")
def max_pool_by_operands(
    x: Value, ksize: Value, strides: Value, *, padding: str, data_format: str
) -> Value:
    return max_pool(
        x,
        ksize=integers(ksize, "the window"),
        strides=integers(strides, "the strides"),
        padding=padding,
        data_format=data_format,
    )


@lowers("MaxPool3D")
def max_pool_3d(
    x: Value, *, ksize: list[int], strides: list[int], padding: str, data_format: str
) -> Value:
    keywords = sliding_keywords(5, strides, padding, data_format)
    return nn.max_pool(x, window=spatial(ksize, keywords["layout"], 5, "the window"), **keywords)


def average_pool(
    rank: int, x: Value, *, ksize: list[int], strides: list[int], padding: str, data_format: str
) -> Value:
    keywords = sliding_keywords(rank, strides, padding, data_format)
    window = spatial(ksize, keywords["layout"], rank, "the window")
    return nn.average_pool(x, window=window, **keywords)


lower_directly({"AvgPool": partial(average_pool, 4), "AvgPool3D": partial(average_pool, 5)})


@lowers("MaxPoolWithArgmax")
def max_pool_with_argmax(
    x: Value,
    *,
    ksize: list[int],
    strides: list[int],
    padding: str,
    include_batch_in_index: bool,
    Targmax: DType,
) -> list[Value]:
    maxima, indices = nn.max_pool_with_indices(
        x,
        window=spatial(ksize, CHANNELS_LAST, 4, "the window"),
        index_axes=(0, 1, 2, 3) if include_batch_in_index else (1, 2, 3),
        **sliding_keywords(4, strides, padding),
    )
    return [maxima, ops.cast(indices, Targmax)]
