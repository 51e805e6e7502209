"""Elementwise operations."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from litesmith import nn, ops
from litesmith.formats.jax.lowerings.registry import lowers_elementwise
from litesmith.ir import Constant, Operand, Value, constant, dims
from litesmith.ir.constants import is_small, known_elements
from litesmith.ir.types import BOOL, is_integer
from litesmith.nn import functions, gamma, trigonometry

_DIRECTLY: dict[str, Callable[..., Value]] = {
    "atan2": ops.atan2,
    "ceil": ops.ceil,
    "cosine": ops.cos,
    "exponential": ops.exp,
    "exponential_minus_one": functions.expm1,
    "floor": ops.floor,
    "log": ops.log,
    "log_plus_one": functions.log1p,
    "logistic": ops.sigmoid,
    "negate": ops.neg,
    "power": ops.power,
    "round_nearest_even": ops.rint,
    "rsqrt": ops.rsqrt,
    "sign": ops.sign,
    "sine": ops.sin,
    "sqrt": ops.sqrt,
    "subtract": ops.sub,
    "tan": trigonometry.tan,
    "tanh": ops.tanh,
    "jax.softplus": nn.softplus,
    "jax.elu": nn.elu,
    "chlo.square": ops.square,
    "chlo.erf_inv": functions.of_floats(functions.erfinv),
    "chlo.lgamma": functions.of_floats(gamma.lgamma),
    "chlo.digamma": functions.of_floats(gamma.digamma),
    "chlo.zeta": functions.of_floats(gamma.zeta),
}
for _name in "acos acosh asin asinh atan atanh cosh sinh tan".split():
    _DIRECTLY[f"chlo.{_name}"] = _DIRECTLY[f"mhlo.{_name}"] = getattr(trigonometry, _name)
_DIRECTLY |= {"chlo.erf": functions.erf, "mhlo.erf": functions.erf, "chlo.erfc": functions.erfc}
for _name, _function in _DIRECTLY.items():
    lowers_elementwise(_name)(_function)


def _numbers_or_flags(of_numbers: ops.Binary, of_flags: ops.Binary, x: Value, y: Value) -> Value:
    return (of_flags if x.dtype == BOOL else of_numbers)(x, y)


lowers_elementwise("add")(partial(_numbers_or_flags, ops.add, ops.logical_or))
lowers_elementwise("multiply")(partial(_numbers_or_flags, ops.mul, ops.logical_and))
lowers_elementwise("maximum")(partial(_numbers_or_flags, ops.maximum, ops.logical_or))
lowers_elementwise("minimum")(partial(_numbers_or_flags, ops.minimum, ops.logical_and))


def are_sizes(*values: Value) -> bool:
    """Whether these are integers that are known not to be negative."""
    return all(
        is_integer(x.dtype)
        and is_small(x.type)
        and all(each is not None and dims.is_non_negative(each) for each in known_elements(x).flat)
        for x in values
    )


def _may_be_zero(divisor: Value) -> bool:
    """LiteRT stops at an integer division by zero, even if nothing selects its result."""
    if not is_integer(divisor.dtype):
        return False
    if isinstance(divisor, Constant):
        return not divisor.array.all()
    return divisor.known is None or any(each in (None, 0) for each in divisor.known.flat)


def _dividing(divide: Callable[..., Value], x: Value, y: Value, by_zero: Operand) -> Value:
    """`by_zero` is what XLA gives for an integer division by zero."""
    if not _may_be_zero(y):
        return divide(x, y)
    is_zero = ops.equal(y, 0)
    return ops.select(is_zero, by_zero, divide(x, ops.select(is_zero, 1, y)))


@lowers_elementwise("divide")
def divide(x: Value, y: Value) -> Value:
    all_ones = constant(np.array(-1).astype(x.dtype))
    return _dividing(ops.floor_div if are_sizes(x, y) else ops.div, x, y, all_ones)


@lowers_elementwise("jax.floor_divide")
def floor_divide(x: Value, y: Value) -> Value:
    return _dividing(ops.floor_div, x, y, -1 - ops.cast(ops.not_equal(x, 0), x.dtype))


@lowers_elementwise("remainder")
def remainder(x: Value, y: Value) -> Value:
    is_plain = are_sizes(x, y) or x.dtype.kind == "u"
    return _dividing(ops.floor_mod if is_plain else functions.truncated_remainder, x, y, x)


@lowers_elementwise("abs")
def absolute(x: Value) -> Value:
    return ops.complex_abs(x) if x.dtype.kind == "c" else abs(x)


@lowers_elementwise("cbrt")
def cube_root(x: Value) -> Value:
    return ops.sign(x) * ops.power(abs(x), 1 / 3)


@lowers_elementwise("round_nearest_afz")
def round_half_away_from_zero(x: Value) -> Value:
    whole = functions.truncate(x)
    return ops.select(abs(x - whole) >= 0.5, whole + ops.sign(x), whole)


@lowers_elementwise("clamp")
def clamp(low: Value, x: Value, high: Value) -> Value:
    return ops.minimum(ops.maximum(x, low), high)
