"""TensorFlow's attributes for layouts and sliding windows, in the terms of `nn`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypedDict, TypeVar

from litesmith.diagnostics.errors import require
from litesmith.ir.types import (
    INT32_MAX,
)
from litesmith.nn.layouts import (
    CHANNELS_FIRST,
    CHANNELS_LAST,
    Layout,
)

T = TypeVar("T")

_CHANNELS_FIRST = ("NCHW", "NCDHW", "CHANNELS_FIRST")
_CHANNELS_LAST = ("NHWC", "NDHWC", "CHANNELS_LAST")


def layout_of(data_format: str) -> Layout:
    is_known = data_format in _CHANNELS_FIRST + _CHANNELS_LAST
    require(is_known, f"the layout {data_format} is not supported")
    return CHANNELS_FIRST if data_format in _CHANNELS_FIRST else CHANNELS_LAST


def per_axis(items: Sequence[T], layout: Layout, rank: int, what: str) -> list[T]:
    """Reorder a list that has an item for each axis, so that the channels' item is last."""
    require(len(items) == rank, f"{what} must have {rank} entries, not {len(items)}")
    return [items[0], *items[2:], items[1]] if layout == CHANNELS_FIRST else list(items)


def spatial(numbers: Sequence[int], layout: Layout, rank: int, what: str) -> list[int]:
    """Strides, dilations or a window, without the entries for the batch and the channels."""
    batch, *space, channels = per_axis(numbers, layout, rank, what)
    require(batch == channels == 1, f"{what} must be 1 along the batch and the channels")
    require(all(0 < size <= INT32_MAX for size in space), f"{what} must be positive")
    return space


class SlidingKeywords(TypedDict):
    strides: list[int]
    dilations: list[int]
    padding: Literal["valid", "same"] | list[tuple[int, int]]
    layout: Layout


def sliding_keywords(
    rank: int,
    strides: Sequence[int],
    padding: str,
    data_format: str = "NHWC",
    dilations: Sequence[int] = (),
    explicit_paddings: Sequence[int] = (),
) -> SlidingKeywords:
    """The keyword arguments that the sliding layers of `nn` have in common."""
    layout = layout_of(data_format)
    return SlidingKeywords(
        strides=spatial(strides, layout, rank, "strides"),
        dilations=spatial(dilations or [1] * rank, layout, rank, "dilations"),
        padding=_padding_of(padding, explicit_paddings, layout, rank),
        layout=layout,
    )


def _padding_of(
    padding: str, amounts: Sequence[int], layout: Layout, rank: int
) -> Literal["valid", "same"] | list[tuple[int, int]]:
    if padding == "SAME":
        return "same"
    if padding == "VALID":
        return "valid"
    require(padding == "EXPLICIT", f"there is no padding {padding}")
    pairs = list(zip(amounts[::2], amounts[1::2], strict=False))
    batch, *space, channels = per_axis(pairs, layout, rank, "the explicit padding")
    require(batch == channels == (0, 0), "the batch and the channels cannot be padded")
    return space
