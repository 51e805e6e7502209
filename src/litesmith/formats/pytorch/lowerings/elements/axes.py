"""PyTorch's ways to name the axes of a reduction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from litesmith import ops
from litesmith.ir import Value
from litesmith.ir.types import normalize_axis

Dims: TypeAlias = int | Sequence[int] | None


def axes_of(x: Value, dim: Dims) -> list[int]:
    """None and the empty list mean all axes. A scalar takes 0 and -1, and has none to reduce."""
    listed = [dim] if isinstance(dim, int) else dim
    if not x.rank or not listed:
        return list(range(x.rank))
    return [normalize_axis(axis, x.rank) for axis in listed]


def along(
    x: Value, dim: int, function: Callable[[Value, int], Sequence[Value]], keeps_axis: bool = True
) -> list[Value]:
    """Apply a function that keeps one axis, also to a scalar, and perhaps drop that axis."""
    axis = normalize_axis(dim, x.rank or 1)
    results = function(x if x.rank else ops.reshape(x, [1]), axis)
    return [y if keeps_axis and x.rank else ops.squeeze(y, axis) for y in results]
