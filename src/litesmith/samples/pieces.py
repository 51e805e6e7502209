"""Arrays whose shape is known at once, and whose numbers are fetched a few rows at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import EllipsisType
from typing import IO, Any, TypeAlias

import numpy as np

from litesmith.ir import Array

# An index that makes a sample of an array: rows, one row, all of it, or all with a new first axis.
Pick: TypeAlias = slice | int | EllipsisType | None


@dataclass(frozen=True)
class LazyArray:
    """`rows` gives the array from a start to a stop along axis 0."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    rows: Callable[[int, int], Array]

    def __getitem__(self, pick: Pick) -> Array:
        if isinstance(pick, slice):
            return self.rows(pick.start, pick.stop)
        if isinstance(pick, int):
            return self.rows(pick, pick + 1).reshape(self.shape[1:])
        return self.rows(0, self.shape[0])[pick]


def in_stream(stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any]) -> LazyArray:
    """The array that starts at the stream's position, in C order."""
    origin = stream.tell()
    row_bytes = math.prod(shape[1:]) * dtype.itemsize

    def rows(start: int, stop: int) -> Array:
        stream.seek(origin + start * row_bytes)
        size = (stop - start) * row_bytes
        content = stream.read(size)
        if len(content) < size:
            raise EOFError
        return np.frombuffer(content, dtype).reshape(stop - start, *shape[1:])

    return LazyArray(shape, dtype, rows)


def as_array(numbers: Any) -> Array | LazyArray:
    """Like numpy.asarray, but a list of like arrays is not stacked into a second copy."""
    if isinstance(numbers, LazyArray):
        return numbers
    if isinstance(numbers, list | tuple) and all(isinstance(x, np.ndarray) for x in numbers):
        kinds = {(x.shape, x.dtype) for x in numbers}
        if len(kinds) == 1:
            shape, dtype = kinds.pop()
            return LazyArray(
                (len(numbers), *shape), dtype, lambda start, stop: np.stack(numbers[start:stop])
            )
    return np.asarray(numbers)
