"""Functions of one element."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from litesmith import ops
from litesmith.formats.pytorch.lowerings.registry import LOWERINGS, lowers
from litesmith.ir import Value
from litesmith.ir.types import BOOL, FLOAT32, is_float
from litesmith.nn import complex_numbers, functions, gamma, special_functions, trigonometry

Function = Callable[[Value], Value]


def _of_float(function: Function, x: Value) -> Value:
    """An integer or a boolean becomes a float first."""
    return function(x if x.dtype == ops.COMPLEX64 else ops.cast(x, FLOAT32))


def _rounding(function: Function, x: Value) -> Value:
    return function(x) if is_float(x.dtype) else x


_OF_FLOATS: dict[str, Function] = {
    "reciprocal": lambda x: 1 / x,
    "sqrt": ops.sqrt,
    "rsqrt": ops.rsqrt,
    "exp": ops.exp,
    "exp2 special_exp2": lambda x: ops.power(2.0, x),
    "expm1 special_expm1": functions.expm1,
    "log": ops.log,
    "log2": lambda x: _logarithm(x, 2),
    "log10": lambda x: _logarithm(x, 10),
    "log1p special_log1p": functions.log1p,
    "sin": ops.sin,
    "cos": ops.cos,
    "tan": trigonometry.tan,
    "asin arcsin": trigonometry.asin,
    "acos arccos": trigonometry.acos,
    "atan arctan": trigonometry.atan,
    "sinh": trigonometry.sinh,
    "cosh": trigonometry.cosh,
    "tanh": ops.tanh,
    "asinh arcsinh": trigonometry.asinh,
    "acosh arccosh": trigonometry.acosh,
    "atanh arctanh": trigonometry.atanh,
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "sigmoid special_expit": ops.sigmoid,
    "erf special_erf": ops.erf,
    "erfc special_erfc": ops.erfc,
    "erfinv special_erfinv": functions.erfinv,
    "special_ndtr": special_functions.normal_cdf,
    "special_entr": special_functions.entropy,
    "sinc special_sinc": special_functions.sinc,
    "i0 special_i0": special_functions.bessel_i0,
    "lgamma special_gammaln": gamma.lgamma,
    "digamma special_digamma special_psi": gamma.digamma,
    "frac": lambda x: x - functions.truncate(x),
}
_ROUNDINGS: dict[str, Function] = {
    "floor": ops.floor,
    "ceil": ops.ceil,
    "trunc fix": functions.truncate,
}
for _table, _adapter in [(_OF_FLOATS, _of_float), (_ROUNDINGS, _rounding)]:
    for _names, _function in _table.items():
        LOWERINGS.update(dict.fromkeys(_names.split(), partial(_adapter, _function)))
LOWERINGS.update({"neg": ops.neg, "negative": ops.neg, "square": ops.square})


def _logarithm(x: Value, base: int) -> Value:
    """It is exact for the base's powers, since a floor of it often follows."""
    rough = ops.log(x) / math.log(base)
    whole = ops.rint(rough)
    return ops.select(ops.equal(ops.power(float(base), whole), x), whole, rough)


@lowers("abs", "absolute")
def absolute(x: Value) -> Value:
    return ops.complex_abs(x) if x.dtype == ops.COMPLEX64 else abs(x)


@lowers("sign", "sgn")
def sign(x: Value) -> Value:
    if x.dtype == ops.COMPLEX64:
        return complex_numbers.sign(x)
    return x if x.dtype == BOOL else ops.sign(x)


@lowers("round", "special_round")
def round_to_even(x: Value, *, decimals: int = 0) -> Value:
    if not is_float(x.dtype):
        return x
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return ops.rint(x / scale) * scale
    return ops.rint(x * scale) / scale if decimals else ops.rint(x)


@lowers("logit", "special_logit")
def logit(x: Value, eps: float | None) -> Value:
    x = ops.cast(x, FLOAT32)
    if eps is not None:
        x = ops.select(x < eps, eps, ops.minimum(x, 1 - eps))
    return ops.log(x / (1 - x))


@lowers("mvlgamma", "special_multigammaln")
def multivariate_lgamma(x: Value, p: int) -> Value:
    return special_functions.multivariate_lgamma(ops.cast(x, FLOAT32), p)


@lowers("frexp")
def split_exponent(x: Value) -> tuple[Value, Value]:
    return special_functions.split_exponent(x)


@lowers("nan_to_num")
def replace_non_finite(
    x: Value, nan: float | None, posinf: float | None, neginf: float | None
) -> Value:
    if not is_float(x.dtype):
        return x
    lowest, highest = ops.finite_extremes(x.dtype)
    y = ops.select(ops.equal(x, math.inf), highest if posinf is None else posinf, x)
    y = ops.select(ops.equal(x, -math.inf), lowest if neginf is None else neginf, y)
    return ops.select(functions.is_nan(x), nan or 0.0, y)
