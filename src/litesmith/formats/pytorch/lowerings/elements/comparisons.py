"""Comparisons, tests for special numbers, and choices between elements."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from litesmith import ops
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.promotion import Scalar, as_tensor, promoted
from litesmith.formats.pytorch.lowerings.registry import LOWERINGS, lowers
from litesmith.ir import Value
from litesmith.ir.types import BOOL, FLOAT32, INT32, is_float
from litesmith.nn import functions, special_functions


def _compare(op: ops.Comparison, x: Scalar, y: Scalar) -> Value:
    x, y = promoted(x, y)
    if x.dtype == BOOL and op not in (ops.equal, ops.not_equal):
        x, y = promoted(x, y, dtype=INT32)
    return op(x, y)


def _test(function: Callable[[Value], Value], for_integers: bool, x: Value) -> Value:
    if is_float(x.dtype):
        return function(x)
    return ops.broadcast_to(as_tensor(for_integers), ops.sizes_of(x))


_COMPARISONS = {
    "eq": ops.equal,
    "ne not_equal": ops.not_equal,
    "lt less": ops.less,
    "le less_equal": ops.less_equal,
    "gt greater": ops.greater,
    "ge greater_equal": ops.greater_equal,
}
for _names, _op in _COMPARISONS.items():
    LOWERINGS.update(dict.fromkeys(_names.split(), partial(_compare, _op)))
LOWERINGS.update(
    isnan=partial(_test, functions.is_nan, False),
    isinf=partial(_test, lambda x: ops.equal(abs(x), math.inf), False),
    isposinf=partial(_test, lambda x: ops.equal(x, math.inf), False),
    isneginf=partial(_test, lambda x: ops.equal(x, -math.inf), False),
    isfinite=partial(_test, lambda x: abs(x) < math.inf, True),
)


@lowers("signbit")
def has_sign_bit(x: Value) -> Value:
    return special_functions.has_sign_bit(ops.cast(x, INT32) if x.dtype == BOOL else x)


@lowers("isclose")
def is_close(x: Value, y: Value, rtol: float, atol: float, equal_nan: bool) -> Value:
    x, y = promoted(x, y)
    is_equal = ops.equal(x, y)
    x, y = promoted(x, y, dtype=FLOAT32)
    distance = abs(x - y)
    is_near = is_equal | ((distance < math.inf) & (distance <= abs(y) * rtol + atol))
    return is_near | (functions.is_nan(x) & functions.is_nan(y)) if equal_nan else is_near


@lowers("isin")
def is_among(x: Scalar, others: Scalar, assume_unique: bool, invert: bool) -> Value:
    x, others = promoted(x, others)
    matches = ops.equal(ops.expand_dims(x, -1), ops.reshape(others, [-1]))
    found = ops.reduce_axes("any", matches, [-1])
    return ~found if invert else found


@lowers("where.self", "where.Scalar", "where.ScalarOther", "where.ScalarSelf")
def where(condition: Value, x: Scalar, y: Scalar, *, node: TorchNode) -> Value:
    return ops.select(ops.cast(condition, BOOL), *promoted(x, y, dtype=node.dtype))


@lowers("masked_fill")
def masked_fill(x: Value, mask: Value, value: Scalar) -> Value:
    return ops.select(mask, as_tensor(value, x.dtype), x)


@lowers("maximum", "max.other", "clamp_min")
def maximum(x: Value, y: Scalar, *, node: TorchNode) -> Value:
    x, y = promoted(x, y, dtype=node.dtype)
    return x | y if x.dtype == BOOL else ops.maximum(x, y)


@lowers("minimum", "min.other", "clamp_max")
def minimum(x: Value, y: Scalar, *, node: TorchNode) -> Value:
    x, y = promoted(x, y, dtype=node.dtype)
    return x & y if x.dtype == BOOL else ops.minimum(x, y)


@lowers("clamp", "clip")
def clamp(x: Value, low: Scalar | None, high: Scalar | None, *, node: TorchNode) -> Value:
    if low is not None:
        x = maximum(x, low, node=node)
    return x if high is None else minimum(x, high, node=node)


def _ignoring_nan(extreme: Callable[..., Value], x: Value, y: Value, *, node: TorchNode) -> Value:
    x, y = promoted(x, y, dtype=node.dtype)
    both = extreme(x, y, node=node)
    if not is_float(x.dtype):
        return both
    return ops.select(functions.is_nan(x), y, ops.select(functions.is_nan(y), x, both))


LOWERINGS.update(fmax=partial(_ignoring_nan, maximum), fmin=partial(_ignoring_nan, minimum))
