"""Rounding float32 numbers to other formats, and stepping through them, by their bits."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from litesmith import ops
from litesmith.ir import DType, Value
from litesmith.ir.types import FLOAT32, INT32
from litesmith.nn.functions import is_nan

_MANTISSA = 23  # bits


def limits_of(dtype: DType) -> Any:
    """NumPy's `finfo`, also for the float types that NumPy lacks."""
    import ml_dtypes

    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def with_fewer_bits(x: Value, *, exponent: int | None, mantissa: int) -> Value:
    """Round to a format without subnormal numbers. No `exponent` keeps float32's range."""
    size = _rounded_size(x, mantissa)
    if exponent is not None:
        bias = 2 ** (exponent - 1) - 1
        size = ops.select(size < 2.0 ** (1 - bias), 0, size)
        size = ops.select(size >= 2.0 ** (bias + 1), math.inf, size)
    return _with_sign_of(x, size)


def rounded_to(x: Value, dtype: DType) -> Value:
    """The nearest numbers of a narrow float type, as float32."""
    limits = limits_of(dtype)
    step = float(limits.smallest_subnormal)
    is_subnormal = abs(x) < float(limits.smallest_normal)
    size = ops.select(is_subnormal, ops.rint(abs(x) / step) * step, _rounded_size(x, limits.nmant))
    overflow = float(np.array(math.inf, FLOAT32).astype(dtype))  # NaN, if it has no infinity
    return _with_sign_of(x, ops.select(size > float(limits.max), overflow, size))


def next_after(x: Value, target: Value) -> Value:
    """The neighbour of `x` on the side of `target`."""
    grows = ops.equal(x < target, x > 0)
    stepped = ops.Bitcast(INT32)(x) + ops.select(grows, np.int32(1), np.int32(-1))
    least = ops.select(target > 0, np.int32(1), np.int32(1 - 2**31))
    neighbour = ops.Bitcast(FLOAT32)(ops.select(ops.equal(x, 0), least, stepped))
    return ops.select((x < target) | (x > target), neighbour, ops.select(is_nan(x), x, target))


def _rounded_size(x: Value, mantissa: int) -> Value:
    """The magnitude with so many bits after the point. Ties go to the even one."""
    dropped = _MANTISSA - mantissa
    if dropped <= 0:
        return abs(x)
    word = ops.Bitcast(INT32)(ops.select(is_nan(x), 0, abs(x)))
    is_odd = ops.right_shift(word, dropped) % 2
    kept = ops.right_shift(word + is_odd + (2 ** (dropped - 1) - 1), dropped)
    return ops.Bitcast(FLOAT32)(kept * 2**dropped)


def _with_sign_of(x: Value, size: Value) -> Value:
    return ops.select(is_nan(x), x, ops.select(ops.Bitcast(INT32)(x) < 0, -size, size))
