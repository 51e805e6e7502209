"""Quantized tensors that a model holds as plain integers, with scales and zero points beside them.

There is one scale for the whole tensor, one for each index along `axis`, or one for each block of
`block_size` indices along it.
"""

from __future__ import annotations

from functools import partial
from typing import TypeAlias

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Constant, DType, Quantization, Value, constant
from litesmith.ir.types import (
    FLOAT32,
    INT8,
    INT32,
    UNIT_SCALE,
    is_integer,
    normalize_axis,
    static_shape,
)
from litesmith.nn.grids import arange
from litesmith.nn.padding import pad
from litesmith.ops.operands import (
    is_all,
)

UINT8 = np.dtype(np.uint8)

# For the integers that `quantize` has made in one model: the floats, and how they were quantized.
FloatSources: TypeAlias = dict[Value, tuple[Value, Quantization]]


def quantize(
    x: Value,
    scale: Value,
    zero: Value,
    *,
    sources: FloatSources,
    axis: int = 1,
    block_size: int = 0,
    precision: DType = FLOAT32,
    levels: tuple[int, int] | None = None,
    inverse_scale: Value | None = None,
) -> Value:
    """Integers of the type of `zero`, from the first to the last of `levels` if those are given.

    `precision` is the type of the division by the scale. A source that multiplies instead gives
    its `inverse_scale`, since the last bit decides a tie.
    """
    require(is_integer(zero.dtype), f"it cannot quantize to {zero.dtype}")

    def rounded(y: Value) -> Value:
        return ops.cast(ops.cast(y, precision), FLOAT32)

    reals = rounded(x)
    scales = rounded(_broadcastable(scale, x, axis, block_size))
    offsets = ops.cast(_broadcastable(zero, x, axis, block_size), FLOAT32)
    limits = np.iinfo(zero.dtype)
    first, last = levels or (limits.min, limits.max)
    if inverse_scale is None:
        steps = rounded(reals / scales)
    else:
        steps = reals * _broadcastable(inverse_scale, x, axis, block_size)
    integers = ops.cast(ops.clip(ops.rint(steps) + offsets, first, last), zero.dtype)
    quantization = _as_int8(scale, zero, 0)
    if quantization and scale.type.size == 1 and precision == FLOAT32:
        if (first, last) != (limits.min, limits.max):
            reals = ops.clip(reals, (first - offsets) * scales, (last - offsets) * scales)
        sources[integers] = reals, quantization
    return integers


def dequantize(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    sources: FloatSources,
    axis: int = 1,
    block_size: int = 0,
    has_four_bits: bool = False,
    keeps_blocks: bool = False,
) -> Value:
    """The float32 numbers that the integers stand for.

    Weights, and integers in `sources`, keep a form that leads to integer kernels. With
    `keeps_blocks`, weights in blocks or of four bits stay integers in the file.
    """
    zero = constant(0, x.dtype) if zero is None else zero
    quantization = None if block_size else _as_int8(scale, zero, axis % max(x.rank, 1))
    if quantization and isinstance(x, Constant) and x.rank > 1:
        fits = len(quantization.scales) in (1, x.shape[quantization.axis])
        require(fits, "its scales do not fit")
        # Flipping the top bit subtracts 128, as `_as_int8` does to the zero points.
        levels = (x.array ^ 128).view(INT8) if x.dtype == UINT8 else x.array
        weights = constant(levels, quantization=quantization).made_from(x)
        return ops.Dequantize(quantization)(weights)
    if quantization and x in sources:
        reals, original = sources[x]
        if original == quantization:
            return ops.Dequantize(quantization)(ops.Quantize(INT8, quantization)(reals))
    if isinstance(x, Constant) and x.origins and x.dtype.itemsize == 1:
        if block_size or has_four_bits:
            axis = normalize_axis(axis, x.rank) if block_size or scale.type.size != 1 else 0
            return _scaled_weights(x, scale, zero, axis, block_size, keeps_blocks, has_four_bits)
    scales = ops.cast(_broadcastable(scale, x, axis, block_size), FLOAT32)
    offsets = ops.cast(_broadcastable(zero, x, axis, block_size), FLOAT32)
    return (ops.cast(x, FLOAT32) - offsets) * scales


def quantization_of_range(x: Value) -> tuple[Value, Value]:
    """The scale and the uint8 zero point that cover zero and all elements of `x`."""
    low = ops.minimum(ops.reduce_axes("min", x, range(x.rank)), 0)
    span = ops.maximum(ops.reduce_axes("max", x, range(x.rank)), 0) - low
    scale = ops.select(span > 0, span / 255, 1)
    return scale, ops.cast(ops.rint(ops.clip(-low / scale, 0, 255)), UINT8)


def _broadcastable(numbers: Value, x: Value, axis: int, block: int = 0) -> Value:
    """Scales or zero points, ready to broadcast against `x`."""
    if numbers.type.size == 1:
        return ops.reshape(numbers, [])
    axis = normalize_axis(axis, x.rank)
    if block:
        return ops.Gather(axis)(numbers, arange(ops.size_of(x, axis)) // block)
    return ops.expand_dims(numbers, *range(1, x.rank - axis)) if numbers.rank == 1 else numbers


def _as_int8(scale: Value, zero: Value, axis: int) -> Quantization | None:
    """The same quantization for signed integers, if LiteRT's kernels can take it."""
    if not (isinstance(scale, Constant) and isinstance(zero, Constant)) or scale.rank > 1:
        return None
    if zero.dtype not in (INT8, UINT8) or scale.dtype != FLOAT32:
        return None
    if not np.all((scale.array > 0) & np.isfinite(scale.array)):
        return None
    shift = 128 if zero.dtype == UINT8 else 0
    zeros = np.broadcast_to(zero.array.ravel().astype(int) - shift, scale.size)
    if scale.size > 1 and zeros.any():
        return None
    scales = tuple(scale.array.ravel().tolist())
    return Quantization(scales, tuple(zeros.tolist()), axis if scale.size > 1 else 0)


def _scaled_weights(
    x: Constant,
    scale: Value,
    zero: Value,
    axis: int,
    block: int,
    stays_narrow: bool,
    has_four_bits: bool,
) -> Value:
    """Dequantize by a multiplication, since LiteRT's kernels for blocks round their input."""
    sizes = list(static_shape(x.shape))
    length = sizes[axis]
    block = min(block, length)
    unsigned_middle = 8 if has_four_bits else 128
    middle = 0 if x.dtype == INT8 else unsigned_middle
    signed, offsets = (ops.cast(ops.cast(each, INT32) - middle, INT8) for each in (x, zero))
    parameters = [offsets, ops.cast(scale, FLOAT32)]
    if block:
        sizes[axis] += -length % block  # the last block may be short
        margins = [(0, new - old) for new, old in zip(sizes, static_shape(x.shape), strict=True)]
        signed = pad(signed, margins)
        signed = ops.reshape(signed, [*sizes[:axis], -1, block, *sizes[axis + 1 :]])
        parameters = [ops.expand_dims(each, axis + 1) if each.rank else each for each in parameters]
    else:
        parameters = [_broadcastable(each, x, axis) for each in parameters]
    offsets, scales = parameters
    widened = _widened_at_run_time if stays_narrow else partial(ops.cast, dtype=FLOAT32)
    reals = widened(signed) if is_all(offsets, 0) else widened(signed) - widened(offsets)
    return ops.take(ops.reshape(reals * scales, sizes), axis, ops.Span(0, length))


def _widened_at_run_time(x: Value) -> Value:
    """Convert to float32 with an operator that is not folded, so that the file holds integers."""
    if not isinstance(x, Constant):
        return ops.cast(x, FLOAT32)
    levels = Constant(x.type._replace(quantization=UNIT_SCALE), lambda: x.array).made_from(x)
    return ops.Dequantize(UNIT_SCALE)(levels)
