"""Less common functions of one or two numbers."""

from __future__ import annotations

import math

import numpy as np

from litesmith import ops
from litesmith.ir import Value
from litesmith.ir.types import INT32, is_float
from litesmith.nn.functions import is_nan, log1p, polynomial
from litesmith.nn.gamma import lgamma

_BESSEL_SERIES = [1 / math.factorial(k) ** 2 for k in range(15)]  # in (x / 2) ** 2
_BESSEL_TAIL = [math.prod(range(1, 2 * k, 2)) ** 2 / (math.factorial(k) * 8**k) for k in range(7)]
_BESSEL_SWITCH = 8  # from here on, the series in 1 / x is the better one


def hypot(x: Value, y: Value) -> Value:
    """Scaled by the larger side, so that no square overflows."""
    larger = ops.maximum(abs(x), abs(y))
    ratio = ops.minimum(abs(x), abs(y)) / larger
    is_plain = (larger > 0) & (larger < math.inf)
    return ops.select(is_plain, larger * ops.sqrt(ops.square(ratio) + 1), larger)


def has_sign_bit(x: Value) -> Value:
    """Also true for -0, whose reciprocal is negative."""
    return (x < 0) | (1 / x < 0) if is_float(x.dtype) else x < 0


def copy_sign(x: Value, sign: Value) -> Value:
    return abs(x) * ops.select(has_sign_bit(sign), -1.0, 1.0)


def log_add_exp(x: Value, y: Value, base: float = math.e) -> Value:
    larger = ops.maximum(x, y)
    # Two equal infinities have no difference.
    distance = ops.select(ops.equal(x, y), 0.0, abs(x - y))
    return larger + log1p(ops.exp(distance * -math.log(base))) / math.log(base)


def times_unless_zero(x: Value, logarithm: Value, argument: Value) -> Value:
    """x times a logarithm, and 0 where x is 0, unless the logarithm's argument is NaN."""
    return ops.select(ops.equal(x, 0) & ~is_nan(argument), 0.0, x * logarithm)


def sinc(x: Value) -> Value:
    angle = x * math.pi
    return ops.select(ops.equal(x, 0), 1.0, ops.sin(angle) / angle)


def normal_cdf(x: Value) -> Value:
    return ops.erfc(x * -math.sqrt(0.5)) * 0.5


def entropy(x: Value) -> Value:
    return ops.select(x > 0, -x * ops.log(x), ops.select(x < 0, -math.inf, x))


def bessel_i0(x: Value) -> Value:
    """The modified Bessel function of the first kind and order 0."""
    size = abs(x)
    near = polynomial(ops.square(ops.minimum(size, _BESSEL_SWITCH) * 0.5), _BESSEL_SERIES)
    far = ops.maximum(size, _BESSEL_SWITCH)
    root = ops.exp(far * 0.5)  # exp(x) itself overflows a little sooner than the result
    tail = root * polynomial(1 / far, _BESSEL_TAIL) / ops.sqrt(far * (2 * math.pi)) * root
    return ops.select(size < _BESSEL_SWITCH, near, tail)


def multivariate_lgamma(x: Value, order: int) -> Value:
    terms = ops.expand_dims(x, -1) - np.arange(order) / 2
    total = ops.reduce_axes("sum", lgamma(terms), [-1])
    return total + order * (order - 1) * math.log(math.pi) / 4


def split_exponent(x: Value) -> tuple[Value, Value]:
    """A fraction whose size is from 0.5 to just under 1, and the power of 2 that makes x of it."""
    is_plain = (abs(x) > 0) & (abs(x) < math.inf)
    size = ops.select(is_plain, abs(x), 0.5)
    guess = ops.floor(ops.log(size) / math.log(2)) + 1
    # The logarithm is not exact, so the guess may be one off.
    rest = _times_power_of_2(size, -guess)
    exponent = guess + ops.cast(rest >= 1, x.dtype) - ops.cast(rest < 0.5, x.dtype)
    return _times_power_of_2(x, -exponent), ops.cast(exponent, INT32)


def _times_power_of_2(x: Value, exponent: Value) -> Value:
    """In two halves, since the power itself may lie outside float32's range."""
    half = ops.floor(exponent * 0.5)
    return x * ops.power(2.0, half) * ops.power(2.0, exponent - half)
