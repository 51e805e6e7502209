"""Pooling over sliding windows or to a given size, and unpooling."""

from __future__ import annotations

from functools import partial
from typing import Any

from litesmith import nn, ops
from litesmith.formats.pytorch.lowerings.layers.arguments import (
    batched_like,
    on_batch,
    on_both_sides,
    per_axis,
    with_batch,
)
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.nn import adaptive_pooling
from litesmith.nn.grids import arange, column
from litesmith.nn.layouts import CHANNELS_FIRST
from litesmith.nn.padding import has_margins
from litesmith.nn.pooling import sum_pool


def _windows(
    count: int,
    kernel_size: list[ops.Size],
    stride: list[ops.Size],
    padding: list[ops.Size],
    ceil_mode: bool,
) -> dict[str, Any]:
    return {
        "window": per_axis(kernel_size, count, "the window's size"),
        "strides": per_axis(stride or kernel_size, count, "the stride"),
        "padding": on_both_sides(padding, count),
        "rounds_up": ceil_mode,
        "layout": CHANNELS_FIRST,
    }


def max_pool(
    count: int,
    x: Value,
    kernel_size: list[ops.Size],
    stride: list[ops.Size],
    padding: list[ops.Size],
    dilation: list[ops.Size],
    ceil_mode: bool,
) -> Value:
    windows = _windows(count, kernel_size, stride, padding, ceil_mode)
    dilations = per_axis(dilation, count, "the dilation")
    return on_batch(partial(nn.max_pool, dilations=dilations, **windows), x, count)


def max_pool_with_indices(
    count: int,
    x: Value,
    kernel_size: list[ops.Size],
    stride: list[ops.Size],
    padding: list[ops.Size],
    dilation: list[ops.Size],
    ceil_mode: bool,
) -> list[Value]:
    """The maxima come from the pooling kernel, since most programs never read the indices."""
    _, indices = nn.max_pool_with_indices(
        with_batch(x, count),
        dilations=per_axis(dilation, count, "the dilation"),
        index_axes=range(2, count + 2),
        **_windows(count, kernel_size, stride, padding, ceil_mode),
    )
    maxima = max_pool(count, x, kernel_size, stride, padding, dilation, ceil_mode)
    return [maxima, batched_like(indices, x)]


def average_pool(
    count: int,
    x: Value,
    kernel_size: list[ops.Size],
    stride: list[ops.Size],
    padding: list[ops.Size],
    ceil_mode: bool,
    count_include_pad: bool,
    *,
    divisor_override: int | None = None,
) -> Value:
    windows = _windows(count, kernel_size, stride, padding, ceil_mode)
    if divisor_override:
        return on_batch(partial(sum_pool, **windows), x, count) / divisor_override
    # Without padding there is none to count, and the kernel can leave out what rounding up adds.
    counts_padding = count_include_pad and has_margins(windows["padding"])
    return on_batch(partial(nn.average_pool, counts_padding=counts_padding, **windows), x, count)


def adaptive_average_pool(count: int, x: Value, sizes: list[ops.Size]) -> Value:
    sizes = sizes * count if len(sizes) == 1 else sizes
    return on_batch(partial(adaptive_pooling.average_pool, sizes=sizes), x, count)


def adaptive_max_pool(count: int, x: Value, sizes: list[ops.Size]) -> list[Value]:
    sizes = sizes * count if len(sizes) == 1 else sizes
    images = with_batch(x, count)
    results = [
        adaptive_pooling.max_pool(images, sizes),
        adaptive_pooling.max_indices(images, sizes),
    ]
    return [batched_like(y, x) for y in results]


for _count in (1, 2, 3):
    lowers(f"max_pool{_count}d")(partial(max_pool, _count))
    lowers(f"max_pool{_count}d_with_indices")(partial(max_pool_with_indices, _count))
    lowers(f"avg_pool{_count}d")(partial(average_pool, _count))
    lowers(f"adaptive_avg_pool{_count}d")(partial(adaptive_average_pool, _count))
    lowers(f"adaptive_max_pool{_count}d")(partial(adaptive_max_pool, _count))
for _count in (2, 3):
    lowers(f"_adaptive_avg_pool{_count}d")(partial(adaptive_average_pool, _count))


@lowers("max_unpool2d", "max_unpool3d")
def max_unpool(x: Value, indices: Value, sizes: list[ops.Size], *_windows: list[int]) -> Value:
    """An index counts through the pixels of its own channel."""
    outer = ops.sizes_of(x)[: -len(sizes)]
    starts = arange(ops.size_product(outer)) * ops.size_product(sizes)
    by_channel = ops.regroup(ops.saturate(indices), [len(outer), len(sizes)])
    return nn.max_unpool(x, by_channel + column(starts), [*outer, *sizes])
