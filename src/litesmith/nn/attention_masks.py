"""Masks that cost each layer an addition before its softmax, and at most a product after it.

All else depends only on the mask, so layers that share one compute it once.
"""

from __future__ import annotations

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, DType, Op, Value, constant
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


def mask_of_bias(bias: Value, depth: int = _MAX_DEPTH) -> Mask:
    """Minus infinity hides a key. A sum is taken apart, since LiteRT clips it to finite numbers."""
    if is_finite(bias):
        return Mask(bias=bias)
    match bias if depth else None:
        case Value(ops.Select(), [condition, a, b]):
            if ops.is_filled_with(a, 0) and ops.is_filled_with(b, -np.inf):
                return Mask(condition)
            if ops.is_filled_with(a, -np.inf) and ops.is_filled_with(b, 0):
                return Mask(~condition)
        case Value(ops.add, terms) if not all(map(is_finite, terms)):
            first, second = (mask_of_bias(term, depth // 2) for term in terms)
            allowed = _joined(ops.logical_and, first.allowed, second.allowed)
            return Mask(allowed, _joined(ops.add, first.bias, second.bias))
        case Value(ops.BroadcastTo(), [source, _]):
            return mask_of_bias(source, depth - 1)
        case Value(ops.Reshape(), [source, shape]):
            allowed, finite, _ = mask_of_bias(source, depth - 1)
            return Mask(_reshaped(allowed, source, shape), _reshaped(finite, source, shape))
    is_allowed = bias > -np.inf
    return Mask(is_allowed, ops.select(is_allowed, bias, 0))


def _joined(op: Op, a: Value | None, b: Value | None) -> Value | None:
    if a is None or b is None:
        return b if a is None else a
    return op(a, b)


def _reshaped(part: Value | None, whole: Value, shape: Value) -> Value | None:
    if part is None:
        return None
    spread = part if part.shape == whole.shape else ops.broadcast_to(part, ops.sizes_of(whole))
    return ops.reshape(spread, shape)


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


def softmax_or_zeros(x: Value) -> Value:
    """The softmax along the last axis, with zeros for a row that is all minus infinity."""
    if is_finite(x):
        return ops.Softmax()(x)
    scores, mask = scores_and_mask(x) or (constant(0, x.dtype), mask_of_bias(x))
    operands = mask_operands(mask, x.dtype)
    if (bias := operands["bias"]) is not None:
        scores = scores + bias
    if scores.shape != x.shape:
        scores = ops.broadcast_to(scores, ops.sizes_of(x))
    weights = ops.Softmax()(scores)
    row_weights = operands.get("row_weights")
    return weights if row_weights is None else weights * row_weights


def scores_and_mask(masked: Value) -> tuple[Value, Mask] | None:
    """None unless these are finite scores, with one mask added or selected."""

    def are_scores(x: Value) -> bool:
        return x.shape == masked.shape and magnitude(x) <= LARGEST_SCORE

    match masked:
        case Value(ops.add, [a, b]):
            for scores, bias in ((a, b), (b, a)):
                if are_scores(scores):
                    return scores, mask_of_bias(bias)
        case Value(ops.Select(), [condition, a, b]):
            if is_all(b, -np.inf) and are_scores(a):
                return a, Mask(condition)
            if is_all(a, -np.inf) and are_scores(b):
                return b, Mask(~condition)
    return None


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
