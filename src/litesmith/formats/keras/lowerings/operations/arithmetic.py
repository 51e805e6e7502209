"""Elementwise functions, comparisons and casts."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from litesmith import ops
from litesmith.formats.keras.dtypes import dtype_named
from litesmith.formats.keras.lowerings.call import Call, Masked
from litesmith.formats.keras.lowerings.operations.promotion import floating, promoted, tensor
from litesmith.formats.keras.lowerings.registry import lowers_operation
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.ir import DType, Value
from litesmith.ir.types import BOOL, FLOAT32, INT32, is_float, is_integer
from litesmith.nn import bits, functions, gamma, special_functions, trigonometry
from litesmith.nn.functions import of_floats

Function = Callable[..., Value]


def unary(function: Function, /, x: Any) -> Value:
    return function(tensor(x))


def unary_of_floats(function: Function, /, x: Any) -> Value:
    return function(floating(x))


def binary(function: Function, /, x1: Any, x2: Any) -> Value:
    return function(*promoted(x1, x2))


def binary_of_floats(function: Function, /, x1: Any, x2: Any) -> Value:
    return function(*map(floating, promoted(x1, x2)))


def binary_of_tensors(function: Function, /, x1: Any, x2: Any) -> Value:
    """Here a Python number is an int32 or a float32, and does not adapt."""
    return binary(function, tensor(x1), tensor(x2))


def logical(function: Function, /, x1: Any, x2: Any) -> Value:
    return function(tensor(x1, BOOL), tensor(x2, BOOL))


def counted(x: Value) -> Value:
    """Booleans take part in arithmetic as int32."""
    return ops.cast(x, INT32) if x.dtype == BOOL else x


def _floor_divide(x: Value, y: Value) -> Value:
    """As in Python, 1 // 0.1 is 9, although the rounded quotient is 10."""
    if not is_float(x.dtype):
        return x // y
    return ops.select(ops.equal(y, 0), x / y, ops.rint((x - x % y) / y))


def _register(form: Callable[..., Value], table: dict[str, Function]) -> None:
    for names, function in table.items():
        lowers_operation(*names.split())(partial(form, function))


_register(
    unary,
    {
        "Abs Absolute": lambda x: x if x.dtype.kind in "ub" else abs(x),
        "BitwiseInvert BitwiseNot": bits.invert,
        "Copy": lambda x: x,
        "LogicalNot": lambda x: ~ops.cast(x, BOOL),
        "Negative": ops.neg,
        "Sign": ops.sign,
        "Square": lambda x: ops.square(counted(x)),
        "Trunc": lambda x: functions.truncate(x) if is_float(x.dtype) else x,
    },
)
_register(
    unary_of_floats,
    {
        "Arccos": of_floats(trigonometry.acos),
        "Arccosh": of_floats(trigonometry.acosh),
        "Arcsin": of_floats(trigonometry.asin),
        "Arcsinh": of_floats(trigonometry.asinh),
        "Arctan": of_floats(trigonometry.atan),
        "Arctanh": of_floats(trigonometry.atanh),
        "Ceil": ops.ceil,
        "Cos": ops.cos,
        "Cosh": of_floats(trigonometry.cosh),
        "Deg2rad": lambda x: x * (math.pi / 180),
        "Erf": ops.erf,
        "Erfc": ops.erfc,
        "Erfinv": of_floats(functions.erfinv),
        "Exp": ops.exp,
        "Exp2": lambda x: ops.power(2, x),
        "Expm1": functions.expm1,
        "Floor": ops.floor,
        "Isfinite": lambda x: abs(x) < math.inf,
        "Isinf": lambda x: ops.equal(abs(x), math.inf),
        "Isnan": functions.is_nan,
        "Isneginf": lambda x: ops.equal(x, -math.inf),
        "Isposinf": lambda x: ops.equal(x, math.inf),
        "Lgamma": of_floats(gamma.lgamma),
        "Log": ops.log,
        "Log10": lambda x: ops.log(x) / math.log(10),
        "Log1p": functions.log1p,
        "Log2": lambda x: ops.log(x) / math.log(2),
        "Rad2deg": lambda x: x * (180 / math.pi),
        "Reciprocal": lambda x: 1 / x,
        "Rsqrt": ops.rsqrt,
        "Sin": ops.sin,
        "Sinh": of_floats(trigonometry.sinh),
        "Sqrt": ops.sqrt,
        "Tan": trigonometry.tan,
        "Tanh": ops.tanh,
    },
)
_register(
    binary,
    {
        "Add": ops.add,
        "FloorDivide": _floor_divide,
        "Maximum": ops.maximum,
        "Minimum": ops.minimum,
        "Multiply": ops.mul,
        "Power": ops.power,
        "Subtract": ops.sub,
    },
)
_register(
    binary_of_floats,
    {
        "Arctan2": ops.atan2,
        "Divide TrueDivide": ops.div,
        "DivideNoNan": lambda x, y: ops.select(ops.equal(y, 0), 0, x / y),
        "Hypot": special_functions.hypot,
        "Logaddexp": special_functions.log_add_exp,
    },
)
_register(
    binary_of_tensors,
    {
        "BitwiseAnd": bits.bitwise_and,
        "BitwiseOr": bits.bitwise_or,
        "BitwiseXor": ops.bitwise_xor,
        "Equal": ops.equal,
        "Greater": ops.greater,
        "GreaterEqual": ops.greater_equal,
        "Less": ops.less,
        "LessEqual": ops.less_equal,
        "Mod": ops.floor_mod,
        "NotEqual": ops.not_equal,
    },
)
_register(
    logical,
    {"LogicalAnd": ops.logical_and, "LogicalOr": ops.logical_or, "LogicalXor": ops.not_equal},
)


@lowers_operation("Cast", "ConvertToTensor", "Array")
def cast(
    x: Any,
    *,
    node: Call,
    dtype: str | None = None,
    sparse: bool | None = None,
    ragged: bool | None = None,
    mask: Value | None = None,
) -> Masked:
    return with_mask_if_same(tensor(x, dtype_named(dtype) if dtype else None), x, mask, node)


def with_mask_if_same(result: Value, x: Any, mask: Value | None, node: Call) -> Masked:
    """A cast that changes nothing returns the very tensor, and so its mask."""
    if mask is not None and node.context.has_narrow_floats and is_float(result.dtype):
        raise NeedsKeras("a cast of a masked tensor is not supported under mixed precision")
    return Masked(result, mask if result is x else None)


@lowers_operation("StopGradient")
def stop_gradient(variable: Any) -> Value:
    return tensor(variable)


@lowers_operation("SaturateCast")
def saturate_cast(x: Any, *, dtype: str) -> Value:
    return saturated(tensor(x), dtype_named(dtype))


def saturated(x: Value, dtype: DType) -> Value:
    if x.dtype == dtype:
        return x
    limits = (0, 1) if dtype == BOOL else ops.finite_extremes(dtype)
    own_low, own_high = (0, 1) if x.dtype == BOOL else ops.finite_extremes(x.dtype)
    low, high = (int(limit) for limit in limits)
    if low > int(own_low):
        x = ops.maximum(x, low)
    if high < int(own_high):
        bound = x.dtype.type(high)  # a float may round it up
        x = ops.minimum(x, np.nextafter(bound, x.dtype.type(0)) if int(bound) > high else bound)
    return ops.cast(x, dtype)


@lowers_operation("Clip")
def clip(x: Any, *, x_min: Any, x_max: Any) -> Value:
    value = counted(tensor(x))
    return ops.maximum(ops.minimum(value, tensor(x_max, value.dtype)), tensor(x_min, value.dtype))


@lowers_operation("Round")
def round_(x: Any, *, decimals: int = 0) -> Value:
    value = tensor(x)
    if is_integer(value.dtype) and decimals >= 0:
        return value
    if decimals == 0:
        return ops.rint(value)
    scaled = (value if is_float(value.dtype) else ops.cast(value, FLOAT32)) * 10.0**decimals
    return ops.cast(ops.rint(scaled) / 10.0**decimals, value.dtype)


@lowers_operation("NanToNum")
def nan_to_num(
    x: Any, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Value:
    value = tensor(x)
    if not is_float(value.dtype):
        return value
    low, high = ops.finite_extremes(value.dtype)
    value = ops.select(functions.is_nan(value), nan, value)
    value = ops.select(ops.equal(value, math.inf), high if posinf is None else posinf, value)
    return ops.select(ops.equal(value, -math.inf), low if neginf is None else neginf, value)


@lowers_operation("Where")
def where(condition: Any, x1: Any = None, x2: Any = None) -> Value:
    chosen = tensor(condition, BOOL)
    if x1 is None and x2 is None:
        raise NeedsKeras("`where` with one argument is not supported")
    return ops.select(chosen, *promoted(x1, x2))
