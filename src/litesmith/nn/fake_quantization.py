"""Rounding to the levels of a trained range, as quantization-aware training does it."""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Constant, Quantization, Value
from litesmith.ir.types import INT8
from litesmith.ops.operands import is_all


def fake_quantize(x: Value, low: Value, high: Value, *, bits: int, narrow_range: bool) -> Value:
    """`low` and `high` are scalars, or hold one bound for each index of the last axis."""
    require(2 <= bits <= 16, "the number of bits must be from 2 to 16")
    first = 1 if narrow_range else 0
    last = (1 << bits) - 1
    scale = (high - low) / (last - first)
    is_empty = ops.equal(low, 0) & ops.equal(high, 0)
    scale = ops.select(is_empty, 1, scale)
    # The range shifts a little, so that zero is one of the levels.
    zero = ops.floor(ops.clip(first - low / scale, first, last) + 0.5)
    low = ops.select(is_empty, 0, (first - zero) * scale)
    high = ops.select(is_empty, 0, (last - zero) * scale)
    clipped = ops.clip(x, low, high)
    if quantization := _as_int8(x, scale, zero, bits):
        saturates_alike = (first, last) == (0, 255) and is_all(is_empty, False)
        stored = ops.Quantize(INT8, quantization)(x if saturates_alike else clipped)
        return ops.Dequantize(quantization)(stored)
    return ops.floor(clipped * (1 / scale) + 0.5) * scale


def _as_int8(x: Value, scale: Value, zero: Value, bits: int) -> Quantization | None:
    """The same rounding as an int8 quantization, if LiteRT's kernels can take it."""
    if bits > 8 or not (isinstance(scale, Constant) and isinstance(zero, Constant)):
        return None
    require(np.all(scale.array > 0) and np.all(np.isfinite(scale.array)), "the range is invalid")
    zero_points = zero.array.ravel().astype(int) - (1 << (bits - 1))
    # LiteRT takes a scale for each channel only on weights that are symmetric about zero.
    if scale.size > 1 and (zero_points.any() or not isinstance(x, Constant)):
        return None
    axis = x.rank - 1 if scale.size > 1 else 0
    return Quantization(tuple(scale.array.ravel().tolist()), tuple(zero_points.tolist()), axis)


def fake_quantize_symmetrically(
    x: Value, low: Value, high: Value, *, levels: tuple[int, int], axis: int, ties_up: bool
) -> Value:
    """Round to the integer `levels`, from the first to the last, with a zero point of 0.

    Vectors of bounds lie along `axis`. The bound that needs the larger scale decides it.
    """
    first, last = levels
    scales = ops.maximum(ops.maximum(low / first, 0) if first else 0.0, ops.maximum(high / last, 0))
    scale = ops.reshape(scales, [-1, *[1] * (x.rank - 1 - axis)]) if scales.rank else scales
    clipped = ops.clip(x, scale * first, scale * last)
    if isinstance(scales, Constant) and last - first < 256 and np.all(scales.array > 0):
        zero = -128 if last > 127 else 0
        if scales.size == 1 or (isinstance(x, Constant) and not zero):
            numbers = tuple(scales.array.ravel().tolist())
            quantization = Quantization(
                numbers, (zero,) * len(numbers), axis if len(numbers) > 1 else 0
            )
            stored = ops.Quantize(INT8, quantization)(x if last - first == 255 else clipped)
            return ops.Dequantize(quantization)(stored)
    scaled = clipped * (1 / ops.select(scale > 0, scale, 1))
    return (ops.floor(scaled + 0.5) if ties_up else ops.rint(scaled)) * scale
