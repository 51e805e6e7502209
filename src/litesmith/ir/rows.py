"""Constants that can be worked on a few rows at a time, so that they are never in memory whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from litesmith.ir.constants import Constant
from litesmith.ir.types import Array, Type, static, static_shape

CACHED = 1 << 17  # elements that stay in the processor's cache, along with their temporaries


class ReadByRows(Constant):
    """`rows` gives the array from a start to a stop along axis 0."""

    __slots__ = ("rows",)

    def __init__(self, type: Type, rows: Callable[[int, int], Array]) -> None:
        super().__init__(type, partial(rows, 0, static(type.shape[0])))
        self.rows = rows


def row_blocks(x: Constant, size: int = CACHED) -> Iterator[tuple[slice, Array]]:
    """Which rows each block has, and its elements. Any other kind of constant is one block."""
    if not isinstance(x, ReadByRows) or x.size <= size:
        yield slice(None), x.array
        return
    count = static(x.shape[0])
    step = max(size * count // x.size, 1)
    for start in range(0, count, step):
        stop = min(start + step, count)
        yield slice(start, stop), x.rows(start, stop)


def mapped(x: Constant, function: Callable[[slice, Array], Array]) -> Array:
    """Apply an elementwise function to each of `row_blocks`, and join the results."""
    results = ((rows, function(rows, block)) for rows, block in row_blocks(x))
    rows, first = next(results)
    if first.shape == x.shape:
        return first
    whole = np.empty(static_shape(x.shape), first.dtype)
    whole[rows] = first
    for rows, block in results:
        whole[rows] = block
    return whole
