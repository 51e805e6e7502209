"""Reads an expression as a product, a polynomial or a clamp, however its terms are grouped."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.ir import Value
from litesmith.ops.operands import scalar

MAX_DEPTH = 6

_MULTIPLYING = (ops.mul, ops.div, ops.neg)
_BOUNDS = {"relu": (0.0, math.inf), "relu6": (0.0, 6.0), "relu_n1_to_1": (-1.0, 1.0)}


class Product(NamedTuple):
    coefficient: float
    factors: list[Value]


class Clamp(NamedTuple):
    source: Value
    low: float
    high: float


def product_of(x: Value, depth: int = MAX_DEPTH) -> Product:
    """`x` as a coefficient times factors. A value that has other users stays one factor."""
    if (number := scalar(x)) is not None:
        return Product(number, [])
    if depth and x.op in _MULTIPLYING and (depth == MAX_DEPTH or not x.is_shared):
        match x:
            case Value(ops.mul, [a, b]):
                left = product_of(a, depth - 1)
                right = product_of(b, depth - 1)
                return Product(left.coefficient * right.coefficient, left.factors + right.factors)
            case Value(ops.div, [a, b]) if divisor := scalar(b):
                inner = product_of(a, depth - 1)
                return Product(inner.coefficient / divisor, inner.factors)
            case Value(ops.neg, [a]):
                inner = product_of(a, depth - 1)
                return Product(-inner.coefficient, inner.factors)
    return Product(1.0, [x])


def polynomial_in(x: Value, expression: Value, depth: int = MAX_DEPTH) -> list[float] | None:
    """Coefficients from the constant term up, if the expression is a polynomial in `x`."""
    if expression is x:
        return [0.0, 1.0]
    if (number := scalar(expression)) is not None:
        return [number]
    if not depth or not isinstance(expression.op, ops.Elementwise):
        return None
    parts = [polynomial_in(x, operand, depth - 1) for operand in expression.inputs]
    match expression.op, parts:
        case ops.add, [list(a), list(b)]:
            return [float(c) for c in np.polyadd(a[::-1], b[::-1])[::-1]]
        case ops.mul, [list(a), list(b)]:
            return _times(a, b)
        case ops.div, [list(a), [float(divisor)]] if divisor:
            return _times(a, [1 / divisor])
        case ops.neg, [list(a)]:
            return _times(a, [-1.0])
        case ops.square, [list(a)]:
            return _times(a, a)
        case ops.power, [list(a), [3.0]]:
            return _times(a, _times(a, a))
    return None


def _times(a: list[float], b: list[float]) -> list[float]:
    return [float(c) for c in np.convolve(a, b)]


def is_close(actual: Sequence[float] | None, expected: Sequence[float]) -> bool:
    """Whether the numbers are equal, apart from their rounding to float32."""
    return (
        actual is not None
        and len(actual) == len(expected)
        and all(math.isclose(a, b, rel_tol=5e-7) for a, b in zip(actual, expected, strict=True))
    )


def clamp_of(x: Value) -> Clamp | None:
    """The bounds of the one operation that made `x`, if that limits its operand."""
    match x:
        case Value(ops.Unary(kind), [source]) if kind in _BOUNDS:
            return Clamp(source, *_BOUNDS[kind])
        case Value(ops.maximum | ops.minimum, [source, bound]) if x.shape == source.shape:
            if (number := scalar(bound)) is not None and not math.isnan(number):
                bounds = (number, math.inf) if x.op == ops.maximum else (-math.inf, number)
                return Clamp(source, *bounds)
    return None


def whole_clamp_of(x: Value) -> Clamp | None:
    """Like `clamp_of`, but two clamps in a row count as one if their ranges overlap."""
    outer = clamp_of(x)
    inner = outer and clamp_of(outer.source)
    if outer and inner and max(outer.low, inner.low) <= min(outer.high, inner.high):
        return Clamp(inner.source, max(outer.low, inner.low), min(outer.high, inner.high))
    return outer


def activation_for(clamp: Clamp) -> ops.Unary | None:
    """The ReLU that has exactly these bounds, if there is one."""
    kinds = [kind for kind, bounds in _BOUNDS.items() if bounds == (clamp.low, clamp.high)]
    return getattr(ops, kinds[0]) if kinds else None


def is_square_of(x: Value, squares: Value) -> bool:
    """Whether `squares` is the elementwise square of `x`."""
    if squares.op == ops.squared_difference:
        return x.op == ops.sub and list(squares.inputs) == list(x.inputs)
    return squares.op == ops.square and squares.inputs[0] is x
