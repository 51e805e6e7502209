"""Functions related to gamma. Each raises its argument by a recurrence, then uses a series."""

from __future__ import annotations

import math

import numpy as np

from litesmith import ops
from litesmith.ir import Value
from litesmith.nn.functions import log1p, polynomial

_SHIFT = 8
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66)  # the even ones, from the second
_EULER = 0.5772156649015329


def lgamma(x: Value) -> Value:
    magnitude = abs(x)
    positive = _lgamma_of_positive(magnitude)
    sine = ops.sin(abs(x - ops.rint(x)) * math.pi)
    reflected = math.log(math.pi) - ops.log(sine) - ops.log(magnitude) - positive
    is_infinite = ops.equal(magnitude, math.inf) | _is_pole(x)
    return ops.select(is_infinite, math.inf, ops.select(x < 0, reflected, positive))


def digamma(x: Value) -> Value:
    start = ops.select(x < 0, 1 - x, x)
    far = start + _SHIFT
    terms = [0, *(b / (2 * n) for n, b in enumerate(_BERNOULLI[:3], 1))]
    series = ops.log(far) - 0.5 / far - polynomial(1 / ops.square(far), terms)
    positive = series - ops.reduce_axes("sum", 1 / _consecutive_from(start), [-1])
    turn = (x - ops.rint(x)) * math.pi
    reflected = positive - ops.cos(turn) / ops.sin(turn) * math.pi
    return ops.select(x < 0, ops.select(_is_pole(x), math.nan, reflected), positive)


def zeta(x: Value, q: Value) -> Value:
    """Hurwitz's zeta function: the sum of (q + k) ** -x over k from 0."""
    is_whole = ops.equal(x, ops.floor(x))
    is_even = ops.equal(x % 2, 0)
    # Below zero, the terms up to the first positive one are a difference of two such sums.
    above = _zeta_of_positive(x, ops.select(q < 0, q - ops.floor(q), q))
    below = _zeta_of_positive(x, ops.ceil(q) - q) - _zeta_of_positive(x, abs(q) + 1)
    negative = ops.select(is_whole, above + ops.select(is_even, below, -below), math.nan)
    result = ops.select(q < 0, negative, above)
    result = ops.select(_is_pole(q) & is_even, math.inf, ops.select(_is_pole(q), math.nan, result))
    return ops.select(ops.equal(x, 1), math.inf, ops.select(x < 1, math.nan, result))


def _lgamma_of_positive(x: Value) -> Value:
    terms = [b / (2 * n * (2 * n - 1)) for n, b in enumerate(_BERNOULLI[:3], 1)]
    stirling = (x - 0.5) * (ops.log(x) - 1) + (math.log(2 * math.pi) - 1) / 2
    stirling += polynomial(1 / ops.square(x), terms) / x
    # A series around 2 keeps the digits near the zeros at 1 and 2, which Stirling's would cancel.
    nearest = ops.rint(x)
    offset = x - nearest
    series = [0, 1 - _EULER, *((-1) ** k * _zeta_less_one(k) / k for k in range(2, 13))]
    factors = _consecutive_from(offset + 2)
    product = ops.reduce_axes(
        "prod", ops.select(factors < ops.expand_dims(x - 0.5, -1), factors, 1), [-1]
    )
    near = polynomial(offset, series) + ops.select(nearest > 2, ops.log(product), 0)
    near -= ops.select(nearest < 2, log1p(offset), 0) + ops.select(nearest < 1, ops.log(x), 0)
    return ops.select(x < _SHIFT, near, stirling)


def _zeta_of_positive(x: Value, q: Value) -> Value:
    head = ops.reduce_axes("sum", ops.power(_consecutive_from(q), ops.expand_dims(-x, -1)), [-1])
    far = q + _SHIFT
    integral = ops.power(far, 1 - x)
    term = integral / far
    tail = integral / (x - 1) + term * 0.5
    term = term * (x / far)
    for n, bernoulli in enumerate(_BERNOULLI, 1):
        tail += term * (bernoulli / math.factorial(2 * n))
        term = term * ((x + (2 * n - 1)) / far) * ((x + 2 * n) / far)
    return head + ops.select(ops.equal(integral, 0), 0, tail)


def _zeta_less_one(k: int) -> float:
    return sum(float(n) ** -k for n in range(2, 1000)) + float(999.5 ** (1 - k)) / (k - 1)


def _consecutive_from(x: Value) -> Value:
    """x, x + 1, and so on, along a new last axis of size `_SHIFT`."""
    return ops.expand_dims(x, -1) + np.arange(_SHIFT)


def _is_pole(x: Value) -> Value:
    return (x <= 0) & ops.equal(x, ops.floor(x))
