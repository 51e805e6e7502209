"""Functions of one or two numbers, accurate to float32 over their whole range."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.diagnostics.notices import warn
from litesmith.ir import DType, Value
from litesmith.ir.types import FLOAT32, dtype_name, is_float, is_integer

# erfc(z) = t * exp(P(t) - z*z) with t = 1 / (1 + z/2), to a relative error of 1.2e-7 for z >= 0.
_ERFC = (
    *(-1.26551223, 1.00002368, 0.37409196, 0.09678418, -0.18628806),
    *(0.27886807, -1.13520398, 1.48851587, -0.82215223, 0.17087277),
)
_ERF_SERIES = [
    2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(6)
]


def warn_of_float32(dtype: DType) -> None:
    warn(f"{dtype_name(dtype)} arithmetic runs in float32; inputs and outputs keep their types")


def of_floats(function: Callable[..., Value]) -> Callable[..., Value]:
    """Wrap a formula that holds only for real numbers, and whose constants suit float32."""

    def wrapped(*operands: Value) -> Value:
        dtype = operands[0].dtype
        require(dtype.kind != "c", "complex numbers are not supported")
        require(is_float(dtype), f"the operand must be floats, not {operands[0].type}")
        if dtype.itemsize > FLOAT32.itemsize:
            warn_of_float32(dtype)
        return ops.cast(function(*(ops.cast(x, FLOAT32) for x in operands)), dtype)

    return wrapped


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The polynomial whose coefficients these are, starting with the constant term."""
    result = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        result = (result + coefficient) * x
    return result + coefficients[0]


def whole_power(x: Value, exponent: int) -> Value:
    """`x` to a power that is not negative, as squares and products."""
    if exponent < 2:
        return x if exponent else ops.full_like(x, 1)
    half = whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def erfc(x: Value) -> Value:
    tail = _erfc_of_magnitude(x)
    return ops.select(x < 0, 2 - tail, tail)


def erf(x: Value) -> Value:
    near_zero = x * polynomial(ops.square(x), _ERF_SERIES)  # 1 - erfc loses its digits there
    return ops.select(abs(x) < 0.5, near_zero, ops.sign(x) * (1 - _erfc_of_magnitude(x)))


def _erfc_of_magnitude(x: Value) -> Value:
    t = 2 / (abs(x) + 2)
    return t * ops.exp(polynomial(t, _ERFC) - ops.square(x))


def erfinv(x: Value) -> Value:
    """Winitzki's estimate, good to three digits, and then Newton's method."""
    magnitude = abs(x)
    depth = -ops.select(
        magnitude < 0.5, log1p(-ops.square(magnitude)), ops.log((1 - magnitude) * (1 + magnitude))
    )
    bend = 2 / (math.pi * 0.147) - depth * 0.5
    y = ops.sqrt(ops.sqrt(ops.square(bend) + depth / 0.147) - bend)
    y = ops.select(magnitude < 0.1, magnitude * (math.sqrt(math.pi) / 2), y)
    for _ in range(2):
        excess = ops.select(
            magnitude < 0.5, erf(y) - magnitude, 1 - magnitude - _erfc_of_magnitude(y)
        )
        y -= excess * ops.exp(ops.square(y)) * (math.sqrt(math.pi) / 2)
    edge = ops.select(ops.equal(magnitude, 1), x * math.inf, math.nan)
    return ops.select(magnitude < 1, ops.select(x < 0, -y, y), edge)


def log1p(x: Value) -> Value:
    """Near zero this uses a series, since 1 + x rounds x away and XNNPACK's logarithm is coarse."""
    ratio = x / (x + 2)
    near_zero = ratio * polynomial(ops.square(ratio), (2, 2 / 3, 2 / 5, 2 / 7))
    return ops.select(abs(x) < 0.25, near_zero, ops.log(x + 1))


def expm1(x: Value) -> Value:
    grown = ops.exp(x)
    far = ops.select(abs(x) >= 1, grown - 1, x)  # XNNPACK's exponential would lose a NaN
    return ops.select(abs(x) < 1, ops.tanh(x * 0.5) * (grown + 1), far)


def is_nan(x: Value, depth: int = 4) -> Value:
    """LiteRT's maxima and minima lose a NaN, so it is looked for in their operands."""
    match x:
        case Value(ops.Reduce(kind="max" | "min") as op, [source]) if depth:
            return ops.reduce_axes("any", is_nan(source, depth - 1), op.axes, op.keep_dims)
        case Value(ops.Reshape(), [Value(ops.Reduce(kind="max" | "min")) as source, shape]):
            return ops.Reshape()(is_nan(source, depth), shape)
        case Value(ops.maximum | ops.minimum, [a, b]) if depth:
            return is_nan(a, depth - 1) | is_nan(b, depth - 1)
    return ops.not_equal(x, x)


def truncate(x: Value) -> Value:
    return ops.select(x < 0, ops.ceil(x), ops.floor(x))


def truncated_remainder(x: Value, y: Value) -> Value:
    """The remainder with the sign of `x`."""
    if is_integer(x.dtype):
        return x - x / y * y
    magnitude = abs(x) % abs(y)
    return ops.select(x < 0, -magnitude, magnitude)
