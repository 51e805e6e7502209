"""Our operators are channels-last. A channels-first node is wrapped in transposes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.ir import Value
from litesmith.nn.layouts import CHANNELS_FIRST, CHANNELS_LAST, Layout

T = TypeVar("T")

_CHANNELS_FIRST = ("NCHW", "NCDHW", "CHANNELS_FIRST")
_CHANNELS_LAST = ("NHWC", "NDHWC", "CHANNELS_LAST")


def layout_of(data_format: str) -> Layout:
    is_known = data_format in _CHANNELS_FIRST + _CHANNELS_LAST
    require(is_known, f"the layout {data_format} is not supported")
    return CHANNELS_FIRST if data_format in _CHANNELS_FIRST else CHANNELS_LAST


def is_channels_first(node: Node) -> bool:
    return layout_of(node.get("data_format", "NHWC")) == CHANNELS_FIRST


def to_channels_last(node: Node, x: Value) -> Value:
    return ops.move_axis(x, 1, -1) if is_channels_first(node) else x


def to_node_layout(node: Node, x: Value) -> Value:
    return ops.move_axis(x, -1, 1) if is_channels_first(node) else x


def per_axis(node: Node, items: Sequence[T], rank: int, what: str) -> list[T]:
    """A list with an item for each axis, in channels-last order."""
    require(len(items) == rank, f"{what} must have {rank} entries, not {len(items)}")
    return [items[0], *items[2:], items[1]] if is_channels_first(node) else list(items)
