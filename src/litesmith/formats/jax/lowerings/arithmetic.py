"""Elementwise operations."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from litesmith import nn, ops
from litesmith.formats.jax.lowerings.registry import Call, lowers_elementwise
from litesmith.ir import Value, dims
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
    "jax.floor_divide": ops.floor_div,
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


@lowers_elementwise("divide")
def divide(x: Value, y: Value) -> Value:
    return x // y if are_sizes(x, y) else ops.div(x, y)


@lowers_elementwise("remainder")
def remainder(x: Value, y: Value) -> Value:
    return x % y if are_sizes(x, y) else functions.truncated_remainder(x, y)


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


@lowers_elementwise("convert")
def convert(x: Value, *, node: Call) -> Value:
    if x.dtype.kind == "c" and node.dtype.kind != "c":
        x = ops.real(x)
    return ops.cast(x, node.dtype)
