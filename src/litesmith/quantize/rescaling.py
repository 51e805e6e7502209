"""Keeps a result's scale within the factor by which its kernel can rescale.

A result that is far smaller than its operands, such as one that was zero on all samples, would
get a scale that XNNPACK refuses, or at which LiteRT's own kernels overflow or abort.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, Op, Value
from litesmith.kernels import unwrapped
from litesmith.quantize.ranges import INT16, Encoding

# The most steps of the result that one step of a product, or of a term of a sum, may be.
MAX_PRODUCT_FACTOR = 127
MAX_SUM_FACTOR = 2**18
MAX_INT16_SUM_FACTOR = 2**13
MAX_REQUANTIZING_FACTOR = 2**15
MAX_NARROWED_STEPS = 2**15 - 2**9  # leaves room for the zero point


def reachable(op: Op, operands: Sequence[Value], result: Encoding) -> Encoding:
    """Return the result's encoding, made coarser if the kernel needs that."""
    # LiteRT's 8-bit sums and products pass through an int16 before a fused activation clamps them.
    is_narrowed = isinstance(op, ops.Activated) and result.dtype != INT16
    op = unwrapped(op)
    if is_narrowed and op == ops.mul:
        finest = math.prod(map(_largest_number, operands)) / MAX_NARROWED_STEPS
    elif is_narrowed and op in (ops.add, ops.sub):
        finest = sum(map(_largest_number, operands)) / MAX_NARROWED_STEPS
    elif isinstance(op, ops.Weighted | ops.MatMul) or op == ops.mul:
        # The rescaled sum must fit an int32 before it is clamped.
        factor = min(MAX_PRODUCT_FACTOR, 2**31 / _largest_sum(op, operands))
        finest = math.prod(map(largest_scale, operands[:2])) / factor
    elif op in (ops.add, ops.sub):
        factor = MAX_INT16_SUM_FACTOR if result.dtype == INT16 else MAX_SUM_FACTOR
        finest = max(map(largest_scale, operands)) / factor
    else:
        return result
    if result.scale >= finest:
        return result
    scales = (float(np.float32(finest)),)
    return Encoding(result.dtype, result.quantization._replace(scales=scales))


def _largest_sum(op: Op, operands: Sequence[Value]) -> float:
    """Return a bound on the sum of products, in levels."""
    product = math.prod(2.0**15 if x.dtype == INT16 else 2.0**8 for x in operands[:2])
    if not isinstance(op, ops.Weighted):
        return product
    weights, bias = operands[1:3]
    assert isinstance(weights, Constant) and isinstance(bias, Constant)
    terms = weights.size / bias.size
    return product * terms + float(np.abs(bias.array).max())


def _largest_number(levels: Value) -> float:
    assert levels.type.quantization
    low, high = Encoding(levels.dtype, levels.type.quantization).range
    return max(-low, high)


def largest_scale(levels: Value) -> float:
    assert levels.type.quantization
    return max(levels.type.quantization.scales)
