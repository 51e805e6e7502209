"""Constants as the bytes that a .tflite file holds."""

from __future__ import annotations

import numpy as np

from litesmith.ir import Array, Constant
from litesmith.ir.threads import in_slices
from litesmith.ir.types import INT4, STRING

STRIP = 256  # columns
CACHE_LINE = 64  # bytes


def byte_count(value: Constant) -> int:
    if value.dtype == INT4:
        return (value.size + 1) // 2
    return len(bytes_of(value)) if value.dtype == STRING else value.size * value.dtype.itemsize


def bytes_of(value: Constant) -> Array:
    array = value.array
    if value.dtype == INT4:  # two to a byte, the first in the lower half
        halves = array.reshape(-1).view(np.uint8)
        packed: Array = halves[::2] & 15
        packed[: len(halves) // 2] |= halves[1::2] << 4
        return packed
    if value.dtype != STRING:
        return _row_major(array).reshape(-1).view(np.uint8)
    # A count, then where each string starts and where the last ends, then the strings.
    offsets = np.cumsum([4 * (array.size + 2), *map(len, array.flat)])
    header = np.array([array.size, *offsets], "<i4").tobytes()
    return np.frombuffer(header + b"".join(array.flat), np.uint8)


def _row_major(array: Array) -> Array:
    """Most weights arrive transposed. A copy in strips that fit the cache takes a third as long."""
    if array.ndim < 2 or array.strides[0] != array.itemsize or len(array) < STRIP:
        return np.ascontiguousarray(array)
    matrix = array.reshape(len(array), -1)
    result = np.empty(matrix.shape, array.dtype)

    def copy(part: slice) -> None:
        # Columns that lie a power of two apart would compete for the same few cache lines.
        columns = matrix[:, part].T
        spread = np.empty((len(columns), len(array) + CACHE_LINE // array.itemsize), array.dtype)
        spread[:, : len(array)] = columns
        result[:, part] = spread[:, : len(array)].T

    in_slices(copy, array, matrix.shape[1], STRIP)
    return result
