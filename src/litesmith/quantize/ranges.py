"""How a range of real numbers maps to integer levels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from litesmith.ir import DType, Quantization
from litesmith.ir.types import INT8

UINT8 = np.dtype(np.uint8)
INT16 = np.dtype(np.int16)
ACTIVATION_TYPES = {"int8": INT8, "int16x8": INT16}
SMALLEST_SCALE = 1e-20  # the product of two scales must still be a float32


class Range(NamedTuple):
    low: float
    high: float

    @property
    def span(self) -> float:
        return self.high - self.low

    def joined(self, other: Range) -> Range:
        return Range(min(self.low, other.low), max(self.high, other.high))


class Encoding(NamedTuple):
    """The integer type of a tensor, and its one scale and zero point."""

    dtype: DType
    quantization: Quantization

    @property
    def scale(self) -> float:
        return self.quantization.scales[0]

    @property
    def range(self) -> Range:
        limits = np.iinfo(self.dtype)
        zero_point = self.quantization.zero_points[0]
        return Range((limits.min - zero_point) * self.scale, (limits.max - zero_point) * self.scale)

    def as_type(self, dtype: DType) -> Encoding:
        """Return the same levels with the other signedness, or the same range in another width."""
        if dtype.itemsize != self.dtype.itemsize:
            return spanning(self.range, dtype)
        offset = int(np.iinfo(dtype).min) - int(np.iinfo(self.dtype).min)
        return Encoding(dtype, shifted(self.quantization, offset))


def spanning(range: Range, dtype: DType, is_symmetric: bool = False) -> Encoding:
    """Return levels that cover the range and zero. Those of int16 are always symmetric."""
    low = min(range.low, 0)
    high = max(range.high, 0)
    limits = np.iinfo(dtype)
    if is_symmetric or dtype == INT16:
        return Encoding(dtype, Quantization((_usable(max(-low, high) / limits.max),), (0,)))
    scale = _usable((high - low) / (limits.max - limits.min))
    return Encoding(dtype, Quantization((scale,), (int(limits.min) + round(-low / scale),)))


def shifted(quantization: Quantization, offset: int) -> Quantization:
    return quantization._replace(zero_points=tuple(z + offset for z in quantization.zero_points))


def _usable(scale: float) -> float:
    """A tensor of zeros may have any scale, and a small one harms no neighbour."""
    return float(np.float32(scale)) if scale > SMALLEST_SCALE else 2**-10
