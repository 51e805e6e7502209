"""Moving blocks of pixels into the channels, and back.

A block's pixels and the channels share one axis. With `channel_is_outer`, the channel is the slower
index in that axis, as in PyTorch's pixel shuffle. Otherwise it is the faster one, as in LiteRT.
"""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.ir import Value
from litesmith.ir.types import (
    INT32,
    static,
)
from litesmith.nn.layouts import (
    CHANNELS_LAST,
    Layout,
    from_channels_last,
    to_channels_last,
)


def depth_to_space(
    x: Value, *, block_size: int, channel_is_outer: bool = False, layout: Layout = CHANNELS_LAST
) -> Value:
    x = to_channels_last(x, layout)
    if channel_is_outer:
        x = _channels_transposed(x, -1, block_size * block_size)
    return from_channels_last(ops.DepthToSpace(block_size)(x), layout)


def space_to_depth(
    x: Value, *, block_size: int, channel_is_outer: bool = False, layout: Layout = CHANNELS_LAST
) -> Value:
    y = ops.SpaceToDepth(block_size)(to_channels_last(x, layout))
    if channel_is_outer:
        y = _channels_transposed(y, block_size * block_size, -1)
    return from_channels_last(y, layout)


def _channels_transposed(x: Value, rows: int, columns: int) -> Value:
    """Read the channels as a matrix of this size, and transpose it."""
    order = np.arange(static(x.shape[-1], "the number of channels"), dtype=INT32)
    return ops.Gather(3)(x, order.reshape(rows, columns).T.ravel())
