"""Layers that move an image's pixels: sampling by a grid, patches and shuffles."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from litesmith import nn, ops
from litesmith.formats.pytorch.lowerings.layers.arguments import (
    fixed,
    on_both_sides,
    per_axis,
    with_batch,
)
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.ir.types import INT32, static
from litesmith.nn.layouts import CHANNELS_FIRST

_INTERPOLATIONS = ("linear", "nearest", "cubic")
_PADDINGS = ("zeros", "border", "reflection")


@lowers("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sample(x: Value, grid: Value, mode: int, padding: int, aligns_corners: bool) -> Value:
    return nn.grid_sample(
        x,
        grid,
        mode=_INTERPOLATIONS[mode],
        padding=_PADDINGS[padding],
        aligns_corners=aligns_corners,
        layout=CHANNELS_FIRST,
    )


@lowers("affine_grid_generator")
def affine_grid(theta: Value, sizes: list[ops.Size], aligns_corners: bool) -> Value:
    """An axis of one pixel lies at the center, whether or not the corners are aligned."""
    batch, _, *space = sizes
    if aligns_corners:
        is_long = ops.vector([*space[::-1], 2]) > 1
        theta = theta * ops.cast(is_long, theta.dtype)
    return nn.affine_grid(theta, batch=batch, sizes=space, aligns_corners=aligns_corners)


def _windows(
    size: list[ops.Size], dilation: list[ops.Size], padding: list[ops.Size], stride: list[ops.Size]
) -> dict[str, Any]:
    return {
        "window": per_axis(size, 2, "the window's size"),
        "dilations": per_axis(dilation, 2, "the dilation"),
        "padding": on_both_sides(padding, 2),
        "strides": per_axis(stride, 2, "the stride"),
    }


@lowers("im2col")
def image_to_columns(x: Value, *geometry: list[ops.Size]) -> Value:
    """The result is [batch, channels * taps, windows]."""
    windows = _windows(*geometry)
    patches = nn.extract_patches(ops.move_axis(with_batch(x, 2), 1, -1), **windows)
    batch, height, width, _ = ops.sizes_of(patches)
    sizes = [batch, height * width, math.prod(windows["window"]), ops.size_of(x, -3)]
    y = ops.regroup(ops.transpose(ops.reshape(patches, sizes), (0, 3, 2, 1)), [1, 2, 1])
    return y if x.rank == 4 else ops.squeeze(y, 0)


@lowers("col2im")
def columns_to_image(x: Value, sizes: list[ops.Size], *geometry: list[ops.Size]) -> Value:
    space = sizes * 2 if len(sizes) == 1 else sizes
    y = nn.fold_patches(with_batch(x, 1), space, **_windows(*geometry))
    return y if x.rank == 3 else ops.squeeze(y, 0)


@lowers("pixel_shuffle")
def pixel_shuffle(x: Value, factor: ops.Size) -> Value:
    return _shuffled(nn.depth_to_space, x, factor)


@lowers("pixel_unshuffle")
def pixel_unshuffle(x: Value, factor: ops.Size) -> Value:
    return _shuffled(nn.space_to_depth, x, factor)


def _shuffled(layer: Callable[..., Value], x: Value, factor: ops.Size) -> Value:
    """Any number of axes may come before the channels."""
    if factor == 1:
        return x
    y = layer(
        ops.regroup(x, [x.rank - 3, 1, 1, 1]),
        block_size=fixed(factor, "the factor"),
        channel_is_outer=True,
        layout=CHANNELS_FIRST,
    )
    return ops.reshape(y, [*ops.sizes_of(x)[:-3], *ops.sizes_of(y)[1:]])


@lowers("channel_shuffle", "native_channel_shuffle")
def channel_shuffle(x: Value, groups: ops.Size) -> Value:
    channels = np.arange(static(x.shape[1], "the number of channels"), dtype=INT32)
    return ops.Gather(1)(x, channels.reshape(fixed(groups, "the number of groups"), -1).T.ravel())
