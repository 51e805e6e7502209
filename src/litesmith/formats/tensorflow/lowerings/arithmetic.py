"""Elementwise arithmetic, comparisons and casts."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.tensorflow.lowerings.registry import lower_directly, lowers
from litesmith.ir import DType, Op, Value, constant
from litesmith.ir.types import is_float, is_integer
from litesmith.nn import complex_numbers, functions


def _unless_integer(op: ops.Unary) -> Callable[[Value], Value]:
    return lambda x: x if is_integer(x.dtype) else op(x)


def _squared_difference(x: Value, y: Value) -> Value:
    if x.dtype.kind == "c":
        return complex_numbers.conjugate(x - y) * (x - y)
    return ops.squared_difference(x, y)


def _zero_where_zero(guard: Value, result: Value) -> Value:
    return ops.select(ops.equal(guard, 0), 0, result)


lower_directly(
    {
        "Abs": ops.absolute,
        "Neg": ops.neg,
        "Sign": lambda x: complex_numbers.sign(x) if x.dtype.kind == "c" else ops.sign(x),
        "Square": ops.square,
        "Sqrt": ops.sqrt,
        "Rsqrt": ops.rsqrt,
        "Reciprocal Inv": lambda x: 1 / x,
        "Exp": ops.exp,
        "Expm1": functions.expm1,
        "Log": ops.log,
        "Log1p": functions.log1p,
        "Sin": ops.sin,
        "Cos": ops.cos,
        "Erf": ops.erf,
        "Erfc": ops.erfc,
        "Floor": ops.floor,
        "Ceil": ops.ceil,
        "Round Rint": _unless_integer(ops.rint),
        "IsNan": functions.is_nan,
        "IsInf": lambda x: ops.equal(abs(x), math.inf),
        "IsFinite": lambda x: abs(x) < math.inf,
        "Add AddV2": ops.add,
        "AddN AccumulateNV2": lambda *terms: reduce(operator.add, terms),
        "Sub": ops.sub,
        "Mul": ops.mul,
        "Div RealDiv": ops.div,
        "FloorDiv": ops.floor_div,
        "FloorMod": ops.floor_mod,
        "Mod TruncateMod": functions.truncated_remainder,
        "TruncateDiv": lambda x, y: x / y if is_integer(x.dtype) else functions.truncate(x / y),
        "DivNoNan": lambda x, y: _zero_where_zero(y, x / y),
        "MulNoNan": lambda x, y: _zero_where_zero(y, x * y),
        "Xdivy": lambda x, y: _zero_where_zero(x, x / y),
        "Xlogy": lambda x, y: _zero_where_zero(x, x * ops.log(y)),
        "Xlog1py": lambda x, y: _zero_where_zero(x, x * functions.log1p(y)),
        "Pow": ops.power,
        "Maximum": ops.maximum,
        "Minimum": ops.minimum,
        "ClipByValue": lambda x, low, high: ops.maximum(ops.minimum(x, high), low),
        "SquaredDifference": _squared_difference,
        "Atan2": ops.atan2,
        "Less": ops.less,
        "LessEqual": ops.less_equal,
        "Greater": ops.greater,
        "GreaterEqual": ops.greater_equal,
        "LogicalAnd": ops.logical_and,
        "LogicalOr": ops.logical_or,
        "LogicalNot": ops.logical_not,
        "SelectV2": ops.select,
    }
)


def equality(op: ops.Binary, x: Value, y: Value, *, incompatible_shape_error: bool) -> Value:
    try:
        return op(x, y)
    except Refusal:
        if incompatible_shape_error or x.dtype != y.dtype:
            raise
        return constant(op == ops.not_equal)


lower_directly(
    {"Equal": partial(equality, ops.equal), "NotEqual": partial(equality, ops.not_equal)}
)


@lowers("ApproximateEqual")
def approximate_equal(x: Value, y: Value, *, tolerance: float) -> Value:
    return ops.less(abs(x - y), tolerance)


@lowers("Select")
def select_rows(condition: Value, x: Value, y: Value) -> Value:
    if condition.rank == 1:  # it chooses whole rows, where SelectV2 would choose columns
        condition = ops.expand_dims(condition, *range(1, x.rank))
    return ops.select(condition, x, y)


@lowers("Cast")
def cast(x: Value, *, DstT: DType, Truncate: bool) -> Value:
    narrows = is_float(x.dtype) and is_float(DstT) and DstT.itemsize < x.dtype.itemsize
    require(not (narrows and Truncate), "a cast that truncates bits is not supported")
    return ops.cast(x, DstT)


@lowers("Bitcast")
def bitcast(x: Value, *, type: DType) -> Value:
    return ops.Bitcast(type)(x)


def complex_part(op: Op, x: Value) -> Value:
    require(x.dtype == np.complex64, f"only complex64 is supported, not {x.type}")
    return op(x)


lower_directly(
    {
        "Real": partial(complex_part, ops.real),
        "Imag": partial(complex_part, ops.imag),
        "ComplexAbs": partial(complex_part, ops.complex_abs),
    }
)
