"""Recovers attention and its mask from the products and the softmax that a source has.

Before:  mat_mul(softmax(mat_mul(q, k) * scale + bias), v)
After:   attention(q, k, v, bias)

Each helper takes one optional step off a value, and notes it among the layer's parts.
"""

from __future__ import annotations

import math
from typing import Any

from litesmith import ops
from litesmith.ir import Op, Operation, Value, constant
from litesmith.ir.types import FLOAT32
from litesmith.ops.operands import has_other_readers, scalar
from litesmith.rewrite import Miss, Outcome, RuleSet

rules = RuleSet()

_ABSORBING = -1e38  # added to this, any score is rounded away


class _Parts:
    def __init__(self) -> None:
        self.attributes: dict[str, Any] = {}
        self.masks: dict[str, Value] = {}
        self.inner: list[Value] = []  # values that only the layer may read


@rules.add(ops.MatMul)
def recover_attention(root: Operation[Op], weights: Value, v: Value) -> Outcome:
    """softmax(q @ k) @ v, with any scale and masks, is attention."""
    if root.op != ops.matmul:
        return None
    parts = _Parts()
    softmax = _before_row_weights(weights, parts)
    parts.inner.append(softmax)
    if not isinstance(softmax.op, ops.Softmax) or softmax.dtype != FLOAT32:
        return None
    scores = _before_bias(_before_selection(softmax.inputs[0], parts), parts)
    products = _before_scale(scores, parts)
    if not isinstance(products.op, ops.MatMul) or products.op.transpose_x:
        return None
    if any(map(has_other_readers, (*parts.inner, products))):
        return Miss("the scores or the weights have other readers")
    if (
        -math.inf < parts.attributes.get("masked_score", 0) < _ABSORBING
        and "bias" not in parts.masks
    ):
        # XNNPACK has no selection, and the layers that share a mask share this one.
        allowed = parts.masks.pop("allowed")
        penalty = constant(parts.attributes.pop("masked_score"), FLOAT32)
        parts.masks["bias"] = ops.select(allowed, constant(0, FLOAT32), penalty)
    from litesmith.nn.attention import Attention

    layer = Attention(keys_are_transposed=not products.op.transpose_y, **parts.attributes)
    return layer.apply(*products.inputs, v, **parts.masks)


def _before_row_weights(x: Value, parts: _Parts) -> Value:
    if x.op == ops.mul and isinstance(x.inputs[0].op, ops.Softmax):
        parts.inner.append(x)
        x, parts.masks["row_weights"] = x.inputs
    return x


def _before_selection(x: Value, parts: _Parts) -> Value:
    if not isinstance(x.op, ops.Select):
        return x
    condition, if_true, if_false = x.inputs
    if if_false.rank == 0 and (score := scalar(if_false)) is not None:
        parts.masks["allowed"] = condition
        kept = if_true
    elif if_true.rank == 0 and (score := scalar(if_true)) is not None:
        parts.masks["allowed"] = ~condition
        kept = if_false
    else:
        return x
    parts.attributes["masked_score"] = score
    parts.inner.append(x)
    return kept


def _before_bias(x: Value, parts: _Parts) -> Value:
    if x.op != ops.add:
        return x
    for scores, bias in (x.inputs, x.inputs[::-1]):
        if isinstance(_before_scale(scores, _Parts()).op, ops.MatMul):
            parts.masks["bias"] = bias
            parts.inner.append(x)
            return scores
    return x


def _before_scale(x: Value, parts: _Parts) -> Value:
    match x:
        case Value(ops.mul, [products, factor]) if factor.rank == 0:
            if (scale := scalar(factor)) is not None:
                parts.attributes["scale"] = scale
                parts.inner.append(x)
                return products
    return x
