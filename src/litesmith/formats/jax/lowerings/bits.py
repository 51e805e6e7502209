"""Operations on the bits of integers and floats."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.jax.lowerings.registry import Call, lowers_elementwise
from litesmith.ir import Constant, DType, Value
from litesmith.ir.types import BOOL, FLOAT32, INT32
from litesmith.nn import bits, float_bits
from litesmith.nn.functions import of_floats
from litesmith.nn.grids import column


def _logic(of_flags: ops.Binary, of_integers: Callable[..., Value], x: Value, y: Value) -> Value:
    return (of_flags if x.dtype == BOOL else of_integers)(x, y)


lowers_elementwise("and")(partial(_logic, ops.logical_and, bits.bitwise_and))
lowers_elementwise("or")(partial(_logic, ops.logical_or, bits.bitwise_or))
lowers_elementwise("xor")(partial(_logic, ops.not_equal, ops.bitwise_xor))


@lowers_elementwise("not")
def invert(x: Value) -> Value:
    return ~x if x.dtype == BOOL else bits.invert(x)


def _viewed(x: Value, kind: str) -> Value:
    """The same bits as signed ("i") or unsigned ("u") integers."""
    return bits.reinterpret(x, np.dtype(f"{kind}{x.dtype.itemsize}"))


def _width(dtype: DType) -> int:
    return 8 * dtype.itemsize


def _unless_too_far(count: Value, near: Value, far: int) -> Value:
    """A count is unsigned, so a negative one is beyond the width."""
    signed = _viewed(count, "i")
    is_near = (signed >= 0) & (signed < _width(count.dtype))
    if isinstance(is_near, Constant) and is_near.array.all():
        return near
    return ops.select(is_near, near, far)


@lowers_elementwise("shift_left")
def shift_left(x: Value, count: Value) -> Value:
    return _unless_too_far(count, bits.left_shift(x, count), 0)


@lowers_elementwise("shift_right_logical")
def shift_right_logical(x: Value, count: Value) -> Value:
    shifted = ops.right_shift(_viewed(x, "u"), _viewed(count, "u"))
    return _unless_too_far(count, bits.reinterpret(shifted, x.dtype), 0)


@lowers_elementwise("shift_right_arithmetic")
def shift_right_arithmetic(x: Value, count: Value) -> Value:
    distance = _unless_too_far(count, _viewed(count, "i"), _width(x.dtype) - 1)
    return bits.reinterpret(ops.right_shift(_viewed(x, "i"), distance), x.dtype)


@lowers_elementwise("popcnt")
def population_count(x: Value) -> Value:
    return ops.cast(bits.population_count(x), x.dtype)


@lowers_elementwise("count_leading_zeros")
def count_leading_zeros(x: Value) -> Value:
    """There is one for the sign, and one for each power of two that the number stays below."""
    signed = _viewed(x, "i")
    powers = np.array([1 << place for place in range(_width(x.dtype) - 1)], signed.dtype)
    count = ops.reduce_axes("sum", ops.cast(column(signed) < powers, INT32), [-1])
    return ops.cast(ops.select(signed < 0, 0, count + 1), x.dtype)


@lowers_elementwise("reduce_precision")
def reduce_precision(x: Value, *, node: Call, exponent_bits: int, mantissa_bits: int) -> Value:
    own = float_bits.limits_of(node.types[0].dtype)
    exponent = exponent_bits if exponent_bits < min(own.nexp, 8) else None
    if exponent is None and mantissa_bits >= own.nmant:
        return x
    reduce = partial(float_bits.with_fewer_bits, exponent=exponent, mantissa=mantissa_bits)
    return of_floats(reduce)(x)


@lowers_elementwise("chlo.next_after")
def next_after(x: Value, target: Value, *, node: Call) -> Value:
    require(node.types[0].dtype == FLOAT32, "it is supported only for float32")
    return float_bits.next_after(x, target)
