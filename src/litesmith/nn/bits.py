"""Exact integer arithmetic, built from LiteRT's XOR and right shift, which take at most 32 bits."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import DType, Value, constant
from litesmith.ir.types import FLOAT32, INT32, INT64, is_integer

UINT32: DType = np.dtype(np.uint32)
UINT64: DType = np.dtype(np.uint64)
INT64_MIN = -(2**63)


def bitwise_and(x: Value, y: Value) -> Value:
    return on_words(_and, x, y)


def bitwise_or(x: Value, y: Value) -> Value:
    return on_words(lambda a, b: ops.bitwise_xor(a, b) + _and(a, b), x, y)


def invert(x: Value) -> Value:
    return on_words(lambda word: ops.bitwise_xor(word, -1), x)


def population_count(x: Value) -> Value:
    """The number of set bits, as int32."""
    _require_integer(x)
    octets = ops.cast(reinterpret(x, np.dtype(np.uint8)), INT32)
    counts = ops.Gather()([octet.bit_count() for octet in range(256)], octets)
    return ops.reduce_axes("sum", counts, range(x.rank, counts.rank))


def left_shift(x: Value, count: Value) -> Value:
    """The count is clamped to the type's width less one."""
    _require_integer(x)
    return from_int64(to_int64(x) * _power_of_two(_clamped(count)), x.dtype)


def wide_right_shift(x: Value, count: Value) -> Value:
    """A right shift of a 64-bit type, as shifts of its two halves."""
    distance = _clamped(count)
    low, high = (ops.take(reinterpret(x, INT32), -1, half) for half in (0, 1))
    low = reinterpret(low, UINT32)
    high = reinterpret(high, UINT32 if x.dtype == UINT64 else INT32)

    def shifted(word: Value, by: Value) -> Value:
        return to_int64(ops.right_shift(word, ops.cast(ops.clip(by, 0, 31), word.dtype)))

    near = to_int64(high) * _power_of_two(ops.maximum(32 - distance, 0)) + shifted(low, distance)
    return from_int64(ops.select(distance < 32, near, shifted(high, distance - 32)), x.dtype)


def wide_floor_divide(x: Value, y: Value) -> Value:
    """Divide int64 numbers by long division, in which float32 guesses some 19 bits at a time."""
    divisor = ops.cast(y, FLOAT32)
    rest = x
    cautious = divisor * (1 + 2**-20)  # a guess that is too small cannot overflow
    guesses = []
    for _ in range(3):
        guesses.append(ops.cast(ops.cast(rest, FLOAT32) / cautious, INT64))
        rest -= guesses[-1] * y
    last = ops.rint((ops.cast(rest, FLOAT32) - ops.cast(rest % y, FLOAT32)) / divisor)
    return sum(guesses, ops.cast(last, INT64))


def wide_divide(x: Value, y: Value) -> Value:
    """Divide int64 numbers, rounding toward zero."""
    floor = wide_floor_divide(x, y)
    return ops.select((floor < 0) & ops.not_equal(floor * y, x), floor + 1, floor)


def uint64_divide(x: Value, y: Value) -> Value:
    """Half of `x` fits int64, and twice its quotient is at most one too small."""
    divisor = to_int64(y)
    half = to_int64(wide_right_shift(x, constant(1, UINT64)))
    guess = ops.select(divisor < 0, 0, wide_floor_divide(half, divisor) * 2)
    rest = to_int64(x) - guess * divisor
    return from_int64(guess + ops.cast(signed_rank(rest) >= signed_rank(y), INT64), UINT64)


def signed_rank(x: Value) -> Value:
    """Numbers of int64 whose order is that of these 64 bits without a sign."""
    return to_int64(x) + INT64_MIN


def uint64_to_float(x: Value, dtype: DType) -> Value:
    signed = to_int64(x)
    half = to_int64(wide_right_shift(x, constant(1, UINT64)))
    half += signed % 2 * (1 - half % 2)  # the lost bit still decides a tie in rounding
    return ops.select(signed < 0, ops.cast(half, dtype) * 2, ops.cast(signed, dtype))


def float_to_uint64(x: Value) -> Value:
    single = ops.cast(x, FLOAT32)
    wrapped = ops.cast(single - 2.0**64, INT64)
    return from_int64(ops.select(single < 2.0**63, ops.cast(x, INT64), wrapped), UINT64)


def on_words(function: Callable[..., Value], *operands: Value) -> Value:
    """Apply a bitwise function of int32 numbers to integers of any type."""
    _require_integer(operands[0])
    dtype = operands[0].dtype
    convert = ops.cast if dtype.itemsize < INT32.itemsize else reinterpret
    return convert(function(*(convert(x, INT32) for x in operands)), dtype)


def reinterpret(x: Value, dtype: DType) -> Value:
    if isinstance(x.op, ops.Bitcast) and x.inputs[0].dtype == dtype:
        return x.inputs[0]
    return x if x.dtype == dtype else ops.Bitcast(dtype)(x)


def to_int64(x: Value) -> Value:
    return reinterpret(x, INT64) if x.dtype == UINT64 else ops.cast(x, INT64)


def from_int64(x: Value, dtype: DType) -> Value:
    return reinterpret(x, dtype) if dtype == UINT64 else ops.cast(x, dtype)


def _and(x: Value, y: Value) -> Value:
    """a + b is (a ^ b) + 2 (a & b). With the lowest bit set aside, nothing overflows."""
    a = ops.right_shift(x, 1)
    b = ops.right_shift(y, 1)
    return a + b - ops.bitwise_xor(a, b) + (x - a * 2) * (y - b * 2)


def _clamped(count: Value) -> Value:
    """A shift count as int32, from 0 to its type's width less one."""
    most = 8 * count.dtype.itemsize - 1
    wide = to_int64(count)
    if count.dtype == UINT64:
        wide = ops.select(wide < 0, most, wide)
    return ops.cast(ops.clip(wide, 0, most), INT32)


def _power_of_two(exponent: Value) -> Value:
    return ops.Gather()(np.int64(1) << np.arange(64, dtype=INT64), exponent)


def _require_integer(x: Value) -> None:
    require(is_integer(x.dtype), f"the operand must be integers, not {x.type}")
