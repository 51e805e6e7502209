"""Elementwise operations."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from litesmith import nn, ops
from litesmith.formats.jax.lowerings.registry import Call, lowers_elementwise
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Value, constant, dims
from litesmith.ir.constants import is_small, known_elements
from litesmith.ir.types import BOOL, INT32, is_float, is_integer
from litesmith.nn import functions, trigonometry

_DIRECTLY: dict[str, Callable[..., Value]] = {
    "atan2": ops.atan2,
    "ceil": ops.ceil,
    "cosine": ops.cos,
    "exponential": ops.exp,
    "exponential_minus_one": functions.expm1,
    "floor": ops.floor,
    "imag": ops.imag,
    "real": ops.real,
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


def _are_sizes(*values: Value) -> bool:
    """Whether these are integers that are known not to be negative."""
    return all(
        is_integer(x.dtype)
        and is_small(x.type)
        and all(each is not None and dims.is_non_negative(each) for each in known_elements(x).flat)
        for x in values
    )


@lowers_elementwise("divide")
def divide(x: Value, y: Value) -> Value:
    return x // y if _are_sizes(x, y) else ops.div(x, y)


@lowers_elementwise("remainder")
def remainder(x: Value, y: Value) -> Value:
    return x % y if _are_sizes(x, y) else functions.truncated_remainder(x, y)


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


@lowers_elementwise("is_finite")
def is_finite(x: Value) -> Value:
    return abs(x) < math.inf


@lowers_elementwise("clamp")
def clamp(low: Value, x: Value, high: Value) -> Value:
    return ops.minimum(ops.maximum(x, low), high)


@lowers_elementwise("select")
def select(condition: Value, x: Value, y: Value) -> Value:
    """A choice between sizes must be made now, or the result would lose its symbol."""
    if condition.rank == 0 and x.shape == y.shape and hasattr(condition, "array"):
        return x if condition.array else y
    return ops.select(condition, x, y)


_COMPARISONS = {
    "EQ": ops.equal,
    "NE": ops.not_equal,
    "LT": ops.less,
    "LE": ops.less_equal,
    "GT": ops.greater,
    "GE": ops.greater_equal,
}


@lowers_elementwise("compare")
def compare(x: Value, y: Value, *, comparison_direction: str, compare_type: str = "") -> Value:
    require_choice("comparison", comparison_direction, *_COMPARISONS)
    if x.dtype == BOOL and comparison_direction not in ("EQ", "NE"):
        x, y = ops.cast(x, INT32), ops.cast(y, INT32)
    elif compare_type == "TOTALORDER" and is_float(x.dtype):
        x, y = _rank_among_floats(x), _rank_among_floats(y)
    elif comparison_direction in ("LT", "GE") and _are_sizes(x) and _is_zero(y):
        return ops.broadcast_to(constant(comparison_direction == "GE"), ops.sizes_of(x))
    return _COMPARISONS[comparison_direction](x, y)


def _is_zero(x: Value) -> bool:
    return x.rank == 0 and known_elements(x).item() == 0


def _rank_among_floats(x: Value) -> Value:
    """An integer that orders floats as their sign and bits do, NaN and -0 included."""
    bits = ops.Bitcast(INT32)(x)
    return ops.select(bits < 0, ops.bitwise_xor(bits, 0x7FFFFFFF), bits)


@lowers_elementwise("convert")
def convert(x: Value, *, node: Call) -> Value:
    if x.dtype.kind == "c" and node.dtype.kind != "c":
        x = ops.real(x)
    return ops.cast(x, node.dtype)


def _logic(of_flags: ops.Binary, name: str, x: Value, y: Value) -> Value:
    if x.dtype == BOOL:
        return of_flags(x, y)
    from litesmith.nn import bits

    function = ops.bitwise_xor if name == "xor" else getattr(bits, f"bitwise_{name}")
    result: Value = function(x, y)
    return result


lowers_elementwise("and")(partial(_logic, ops.logical_and, "and"))
lowers_elementwise("or")(partial(_logic, ops.logical_or, "or"))
lowers_elementwise("xor")(partial(_logic, ops.not_equal, "xor"))


@lowers_elementwise("not")
def invert(x: Value) -> Value:
    from litesmith.nn import bits

    return ~x if x.dtype == BOOL else bits.invert(x)
