"""Sums, products, quotients and powers of elements. They compute in the result's type."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from litesmith import ops
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.promotion import Scalar, promoted
from litesmith.formats.pytorch.lowerings.registry import LOWERINGS, lowers
from litesmith.ir import Value
from litesmith.ir.types import BOOL, is_integer
from litesmith.nn import functions, special_functions
from litesmith.ops.operands import is_all, scalar


def in_result_type(
    function: Callable[..., Value], x: Scalar, y: Scalar, *, node: TorchNode
) -> Value:
    return function(*promoted(x, y, dtype=node.dtype))


def _product(x: Value, y: Value) -> Value:
    return x & y if x.dtype == BOOL else x * y


def _scaled(x: Value, factor: Value) -> Value:
    return x if is_all(factor, 1) else _product(x, factor)


@lowers("add")
def add(x: Value, other: Scalar, alpha: Scalar, *, node: TorchNode) -> Value:
    x, other, alpha = promoted(x, other, alpha, dtype=node.dtype)
    return x | _scaled(other, alpha) if x.dtype == BOOL else x + _scaled(other, alpha)


@lowers("sub", "subtract")
def subtract(x: Value, other: Scalar, alpha: Scalar, *, node: TorchNode) -> Value:
    x, other, alpha = promoted(x, other, alpha, dtype=node.dtype)
    return x - _scaled(other, alpha)


@lowers("rsub")
def subtract_from(x: Value, other: Scalar, alpha: Scalar, *, node: TorchNode) -> Value:
    x, other, alpha = promoted(x, other, alpha, dtype=node.dtype)
    return other - _scaled(x, alpha)


@lowers("div", "divide", "true_divide")
def divide(x: Value, other: Scalar, *, rounding_mode: str | None = None, node: TorchNode) -> Value:
    require_choice("rounding_mode", rounding_mode, None, "trunc", "floor")
    x, other = promoted(x, other, dtype=node.dtype)
    if rounding_mode == "floor":
        return _floored_quotient(x, other)
    if rounding_mode == "trunc" and not is_integer(x.dtype):
        return functions.truncate(x / other)
    return x / other


def _floored_quotient(x: Value, y: Value) -> Value:
    """As in Python, 1 // 0.1 is 9: the exact quotient is floored, and not the rounded one."""
    if is_integer(x.dtype):
        return x // y
    whole = ops.rint((x - x % y) / y)
    return ops.select(abs(whole) < 1 << 24, whole, ops.floor(x / y))


def _power(x: Value, exponent: Value) -> Value:
    match scalar(exponent) if not exponent.rank else None:
        case 2:
            return ops.square(x)
        case 0.5:
            return ops.sqrt(x)
        case -0.5:
            return ops.rsqrt(x)
    return ops.power(x, exponent)


@lowers("addcmul")
def add_product(x: Value, a: Value, b: Value, value: Scalar, *, node: TorchNode) -> Value:
    x, a, b, value = promoted(x, a, b, value, dtype=node.dtype)
    return x + _scaled(a, value) * b


@lowers("addcdiv")
def add_quotient(x: Value, a: Value, b: Value, value: Scalar, *, node: TorchNode) -> Value:
    x, a, b, value = promoted(x, a, b, value, dtype=node.dtype)
    return x + _scaled(a, value) / b


@lowers("lerp")
def interpolate(start: Value, end: Value, weight: Scalar, *, node: TorchNode) -> Value:
    start, end, weight = promoted(start, end, weight, dtype=node.dtype)
    return start + weight * (end - start)


_BINARY: dict[str, Callable[..., Value]] = {
    "mul multiply": _product,
    "floor_divide": _floored_quotient,
    "remainder": ops.floor_mod,
    "fmod": functions.truncated_remainder,
    "pow float_power": _power,
    "atan2 arctan2": ops.atan2,
    "hypot": special_functions.hypot,
    "copysign": special_functions.copy_sign,
    "ldexp": lambda x, exponent: x * ops.power(2.0, exponent),
    "logaddexp": special_functions.log_add_exp,
    "logaddexp2": partial(special_functions.log_add_exp, base=2),
    "xlogy special_xlogy": lambda x, y: special_functions.times_unless_zero(x, ops.log(y), y),
    "special_xlog1py": lambda x, y: special_functions.times_unless_zero(x, functions.log1p(y), y),
    "heaviside": lambda x, y: ops.select(ops.equal(x, 0), y, ops.cast(x > 0, x.dtype)),
}
for _names, _function in _BINARY.items():
    LOWERINGS.update(dict.fromkeys(_names.split(), partial(in_result_type, _function)))
