"""The options that say where an image has its channels, and how its axes are treated."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.diagnostics.errors import Misfit
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Dim, Value
from litesmith.nn.layouts import CHANNELS_FIRST, CHANNELS_LAST, Layout


def layout_of(data_format: str | None) -> Layout:
    require_choice("data_format", data_format, None, CHANNELS_FIRST, CHANNELS_LAST)
    return CHANNELS_FIRST if data_format == CHANNELS_FIRST else CHANNELS_LAST


def channels_of(x: Value, data_format: str | None) -> Dim:
    return x.shape[1 if layout_of(data_format) == CHANNELS_FIRST else -1]


def per_axis(option: int | Sequence[int], x: Value) -> tuple[int, ...]:
    """Return one number for each spatial axis of `x`."""
    count = x.rank - 2
    numbers = (option,) * count if isinstance(option, int) else tuple(map(int, option))
    if len(numbers) != count:
        raise Misfit(f"its input must have rank {len(numbers) + 2}, but is {x.type}")
    return numbers
