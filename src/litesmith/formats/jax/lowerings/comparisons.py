"""Comparisons, and the choices that follow them."""

from __future__ import annotations

import math

import numpy as np

from litesmith import ops
from litesmith.formats.jax.lowerings.arithmetic import are_sizes
from litesmith.formats.jax.lowerings.registry import lowers_elementwise
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Value, constant
from litesmith.ir.constants import known_elements
from litesmith.ir.types import BOOL, INT32, is_float
from litesmith.nn import bits, functions


@lowers_elementwise("is_finite")
def is_finite(x: Value) -> Value:
    return abs(x) < math.inf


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
    if (
        comparison_direction == "NE"
        and x is y
        and is_float(x.dtype)
        and compare_type != "TOTALORDER"
    ):
        return functions.is_nan(x)
    if comparison_direction not in ("EQ", "NE") or compare_type == "TOTALORDER":
        x, y = comparable(x, compare_type), comparable(y, compare_type)
    if comparison_direction in ("LT", "GE") and are_sizes(x) and _is_zero(y):
        return ops.broadcast_to(constant(comparison_direction == "GE"), ops.sizes_of(x))
    return _COMPARISONS[comparison_direction](x, y)


def _is_zero(x: Value) -> bool:
    return x.rank == 0 and known_elements(x).item() == 0


def comparable(x: Value, compare_type: str) -> Value:
    """Return numbers whose plain order is that of the elements."""
    if x.dtype == BOOL:
        return ops.cast(x, INT32)
    if x.dtype == bits.UINT64:
        return bits.signed_rank(x)
    if compare_type != "TOTALORDER" or not is_float(x.dtype):
        return x
    # Floats are then ordered as their sign and bits are, NaN and -0 included.
    word = ops.Bitcast(np.dtype(f"i{x.dtype.itemsize}"))(x)
    return ops.select(word < 0, ops.bitwise_xor(word, np.iinfo(word.dtype).max), word)
