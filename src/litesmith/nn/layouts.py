"""Where a tensor keeps its channels.

The operators take channels last, so a layer with channels first is wrapped in transposes. A later
pass cancels those between neighbouring layers.
"""

from __future__ import annotations

from typing import Final, Literal, TypeAlias

from litesmith import ops
from litesmith.ir import Value

Layout: TypeAlias = Literal["channels_first", "channels_last"]

CHANNELS_FIRST: Final = "channels_first"  # [batch, channels, *space]
CHANNELS_LAST: Final = "channels_last"  # [batch, *space, channels]


def to_channels_last(x: Value, layout: Layout) -> Value:
    return ops.move_axis(x, 1, -1) if layout == CHANNELS_FIRST else x


def from_channels_last(x: Value, layout: Layout) -> Value:
    return ops.move_axis(x, -1, 1) if layout == CHANNELS_FIRST else x


def spatial_axes(x: Value, layout: Layout) -> range:
    return range(2, x.rank) if layout == CHANNELS_FIRST else range(1, x.rank - 1)
