"""Trigonometric and hyperbolic functions, accurate to float32 over the whole range."""

from __future__ import annotations

import math

from litesmith import ops
from litesmith.ir import Value
from litesmith.nn.functions import log1p, polynomial

_SINH_SERIES = [1 / math.factorial(2 * n + 1) for n in range(6)]
_LARGE = 1e4  # above this, x * x + 1 rounds to x * x


def tan(x: Value) -> Value:
    return ops.sin(x) / ops.cos(x)


def asin(x: Value) -> Value:
    return ops.atan2(x, _cosine_from_sine(x))


def acos(x: Value) -> Value:
    return ops.atan2(_cosine_from_sine(x), x)


def atan(x: Value) -> Value:
    return ops.atan2(x, ops.full_like(x, 1))


def sinh(x: Value) -> Value:
    half = _half_exp(x)
    near_zero = x * polynomial(ops.square(x), _SINH_SERIES)
    return ops.select(abs(x) < 1, near_zero, _signed_as(x, half - 0.25 / half))


def cosh(x: Value) -> Value:
    half = _half_exp(x)
    return half + 0.25 / half


def asinh(x: Value) -> Value:
    absolute = abs(x)
    square = ops.square(x)
    near = log1p(absolute + square / (ops.sqrt(square + 1) + 1))
    return _signed_as(x, ops.select(absolute > _LARGE, _log_of_double(absolute), near))


def acosh(x: Value) -> Value:
    excess = x - 1
    near = log1p(excess + ops.sqrt(excess * (x + 1)))
    return ops.select(x >= 1, ops.select(x > _LARGE, _log_of_double(x), near), math.nan)


def atanh(x: Value) -> Value:
    absolute = abs(x)
    inside = log1p((absolute + absolute) / (1 - absolute)) * 0.5
    edge = ops.select(ops.equal(absolute, 1), x * math.inf, math.nan)
    return ops.select(absolute < 1, _signed_as(x, inside), edge)


def _cosine_from_sine(x: Value) -> Value:
    """The square root of 1 - x * x."""
    return ops.sqrt((1 - x) * (1 + x))  # 1 - x * x would lose its digits near 1


def _half_exp(x: Value) -> Value:
    """exp(|x|) / 2, which is finite a little longer than exp(|x|)."""
    root = ops.exp(abs(x) * 0.5)
    return root * 0.5 * root


def _log_of_double(x: Value) -> Value:
    # XNNPACK's logarithm overflows on the largest floats.
    return ops.select(x < math.inf, ops.log(x * 0.5) + math.log(4), x)


def _signed_as(x: Value, magnitude: Value) -> Value:
    return ops.select(x < 0, -magnitude, magnitude)
