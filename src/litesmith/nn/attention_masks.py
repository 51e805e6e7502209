"""Masks that cost each layer an addition before its softmax, and at most a product after it.

All else depends only on the mask, so layers that share one compute it once.
"""

from __future__ import annotations

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, DType, Value, constant
from litesmith.ir.types import FLOAT32
from litesmith.ops.operands import Movement, is_all

LARGEST_SCORE = 1e30  # beside the lowest float32, a number up to this size is rounded away
_LARGEST_PRODUCT = 1e20  # what a product of activations is taken to stay below
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_MAX_DEPTH = 12


class Mask(NamedTuple):
    allowed: Value | None = None  # which keys each query may see
    bias: Value | None = None  # what is added to the scores of those keys
    has_empty_rows: bool = True  # whether some query may be allowed no key


def mask_of_bias(bias: Value) -> Mask:
    """Minus infinity hides a key."""
    if is_finite(bias):
        return Mask(bias=bias)
    match bias:
        case Value(ops.Select(), [condition, a, b]) if condition.shape == bias.shape:
            if is_all(a, 0) and is_all(b, -np.inf):
                return Mask(condition)
            if is_all(a, -np.inf) and is_all(b, 0):
                return Mask(~condition)
    is_allowed = bias > -np.inf
    return Mask(is_allowed, ops.select(is_allowed, bias, 0))


def compact(allowed: Value) -> Value:
    """Booleans that broadcast to the same, without the axes along which they cannot differ."""
    match allowed:
        case Value(ops.BroadcastTo(), [source, _]):
            return compact(source)
        case Value(ops.logical_and, [a, b]):
            terms = [each for each in map(compact, (a, b)) if not is_all(each, True)]
            return reduce(ops.logical_and, terms) if terms else constant(True)
        case Value(ops.greater_equal, [positions, zero]) if is_all(zero, 0):
            # This is how the library transformers says that every query sees every key.
            return constant(True) if _are_positions(positions) else allowed
    return constant(True) if is_all(allowed, True) else allowed


def _are_positions(x: Value) -> bool:
    """Whether these are the numbers 0, 1, 2 and so on."""
    match x:
        case Value(ops.Reshape(), [source, _]):
            return _are_positions(source)
        case Value(ops.Cast(), [source]):
            return x.dtype.itemsize >= source.dtype.itemsize and _are_positions(source)
        case Value(ops.add, [source, offset]):
            return is_all(offset, 0) and _are_positions(source)
        case Value(ops.Range(), [start, _, step]):
            return is_all(start, 0) and is_all(step, 1)
    return False


def mask_operands(mask: Mask, dtype: DType) -> dict[str, Value | None]:
    """The operands of `Attention`. A finite penalty keeps NaN out of a row that may see nothing."""
    if mask.allowed is None or (not mask.allowed.rank and is_all(mask.allowed, True)):
        return {"bias": mask.bias}
    lowest, _ = ops.finite_extremes(dtype)
    bias = ops.select(mask.allowed, constant(0, dtype), lowest / 2)
    if mask.bias is not None:  # however low, a key that may be seen beats one that may not
        bias += ops.maximum(mask.bias, lowest / 4)
    if not mask.has_empty_rows:
        return {"bias": bias}
    keys = [-1] if mask.allowed.rank else []
    sees_any = ops.reduce_axes("any", mask.allowed, keys, keep_dims=True)
    row_weights = None if is_all(sees_any, True) else ops.cast(sees_any, dtype)
    return {"bias": bias, "row_weights": row_weights}


def is_finite(x: Value) -> bool:
    """Whether these scores, or this bias for them, are sure to have no infinity."""
    return x.dtype == FLOAT32 and magnitude(x) <= _LARGEST_FLOAT + LARGEST_SCORE


def magnitude(x: Value, depth: int = _MAX_DEPTH) -> float:
    """A bound on the absolute values, which is infinite if none is known."""
    if x.dtype.kind in "biu":
        return 1.0 if x.dtype.kind == "b" else float(np.iinfo(x.dtype).max)
    if isinstance(x, Constant):
        largest = float(np.abs(x.array).max(initial=0))
        return math.inf if math.isnan(largest) else largest
    if x.op is None or x.dtype != FLOAT32 or not depth:
        return math.inf
    bounds = (magnitude(x.inputs[i], depth - 1) for i in x.op.data_operands(x.inputs))
    match x.op:
        case ops.MatMul() | ops.FullyConnected():
            return _LARGEST_PRODUCT
        case ops.tanh | ops.sigmoid:
            return 1.0
        case ops.add | ops.sub:
            return sum(bounds)
        case ops.mul:
            return math.prod(max(bound, 1) for bound in bounds)
        case ops.div if isinstance(divisor := x.inputs[1], Constant) and divisor.array.all():
            return next(bounds) / float(np.abs(divisor.array).min(initial=1))
        case ops.Pad():
            return max(magnitude(each, depth - 1) for each in x.inputs[::2])
        case Movement() | ops.Select() | ops.Cast() | ops.neg:
            return max(bounds)
    return math.inf
