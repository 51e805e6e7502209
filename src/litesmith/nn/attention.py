"""Scaled dot-product attention, with its heads and its masks."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.ir import DType, Type, Value, dims
from litesmith.ir.constants import known_elements
from litesmith.ir.types import BOOL, broadcast_shapes
from litesmith.nn.attention_masks import Mask, mask_of_bias, mask_operands
from litesmith.nn.grids import arange, column, number
from litesmith.nn.head_groups import repeat_heads, shared_heads
from litesmith.nn.padding import pad
from litesmith.ops.operands import require_same_dtype


class Attention(ops.Composite):
    """softmax(q k^T * scale) v, over the last two axes. The optional operands are its masks:

    - `bias` is added to the scores.
    - Where `allowed` is false, a score becomes `masked_score`.
    - `row_weights` multiply the softmax. They are 0 for a query that may see no key.
    """

    scale: float = 1.0
    softcap: float = 0.0  # if positive, a tanh keeps the scores within this bound
    keys_are_transposed: bool = False  # to [..., width, steps]
    softmax_dtype: DType | None = None  # where it is wider than the queries'
    masked_score: float = 0.0
    is_reproducible = False

    def result_types(self, q: Value, k: Value, v: Value, **masks: Value) -> list[Type]:
        require_same_dtype((q, k))
        scores = ops.MatMul(False, not self.keys_are_transposed).infer(q, k)
        shape = broadcast_shapes(scores.shape, *(mask.shape for mask in masks.values()))
        dims.unify(shape[-1], v.shape[-2], "the numbers of keys and of values")
        return [ops.matmul.infer(Value(Type(v.dtype, shape)), v)]

    def decompose(self, q: Value, k: Value, v: Value, **masks: Value) -> list[Value]:
        weights = self.weights(self.capped(self.scores(q, k)), **masks)
        return [ops.matmul(ops.cast(weights, v.dtype), v)]

    def scores(self, q: Value, k: Value) -> Value:
        product = ops.MatMul(False, not self.keys_are_transposed)
        if self.scale == 1:
            return product(q, k)
        # A reshape will follow a product by groups, and would keep a scale from moving before it.
        return product(q, k) * self.scale if shared_heads(k) is None else product(q * self.scale, k)

    def capped(self, scores: Value) -> Value:
        return ops.tanh(scores / self.softcap) * self.softcap if self.softcap > 0 else scores

    def weights(
        self,
        scores: Value,
        bias: Value | None = None,
        allowed: Value | None = None,
        row_weights: Value | None = None,
    ) -> Value:
        if bias is not None:
            scores = scores + bias
        if allowed is not None:
            scores = ops.select(allowed, scores, self.masked_score)
        wide = scores if self.softmax_dtype is None else ops.widen(scores, self.softmax_dtype)
        weights = ops.cast(ops.Softmax()(wide), scores.dtype)
        return weights if row_weights is None else weights * row_weights


class AttentionStages(NamedTuple):
    scaled: Value
    capped: Value
    masked: Value
    weights: Value


def dot_product_attention(
    q: Value,
    k: Value,
    v: Value,
    *,
    mask: Mask,
    scale: float,
    softcap: float = 0.0,
    softmax_dtype: DType | None = None,
    has_groups: bool = True,
) -> Value:
    """The operands are [..., heads, steps, width]. With groups, heads of `q` may share keys."""
    if has_groups:
        k = _for_each_head(k, q)
        v = _for_each_head(v, q)
    layer = Attention(scale, softcap, softmax_dtype=softmax_dtype)
    (y,) = layer.apply(q, k, v, **mask_operands(mask, q.dtype))
    return y


def attention_stages(
    q: Value,
    k: Value,
    *,
    mask: Mask,
    scale: float,
    softcap: float = 0.0,
    softmax_dtype: DType | None = None,
) -> AttentionStages:
    """The scores on their way through `dot_product_attention`, for the models that return them."""
    layer = Attention(scale, softcap, softmax_dtype=softmax_dtype)
    scaled = layer.scores(q, _for_each_head(k, q))
    capped = layer.capped(scaled)
    masked = capped if mask.bias is None else capped + mask.bias
    if mask.allowed is not None:
        masked = ops.select(mask.allowed, masked, -np.inf)
    return AttentionStages(
        scaled, capped, masked, layer.weights(capped, **mask_operands(mask, q.dtype))
    )


def split_heads(x: Value, heads: int) -> Value:
    """From [batch, steps, heads * width] to [batch, heads, steps, width]."""
    batch, steps, width = ops.sizes_of(x)
    return ops.move_axis(ops.reshape(x, [batch, steps, heads, width // heads]), 2, 1)


def join_heads(x: Value) -> Value:
    return ops.regroup(ops.move_axis(x, 1, 2), [1, 1, 2])


def _for_each_head(x: Value, q: Value) -> Value:
    return x if x.shape[-3] == q.shape[-3] else repeat_heads(x, ops.size_of(q, -3), x.rank - 3)


def attention_mask(
    given: Value | None,
    *,
    queries: ops.Size,
    keys: ops.Size,
    past: ops.Size,
    lengths: Value | None,
    is_causal: bool,
    left_window: int,
    right_window: int,
) -> Mask:
    """The queries follow the `past` keys, or with `lengths` they are each sample's last steps.

    A negative window has no limit.
    """
    conditions = []
    bias = None
    if given is not None:
        if given.rank and given.shape[-1] != known_elements(number(keys)).item():
            margins = [*[(0, 0)] * (given.rank - 1), (0, keys - ops.size_of(given, -1))]
            given = pad(given, margins, 0 if given.dtype == BOOL else -np.inf)
        if given.dtype == BOOL:
            conditions.append(given)
        else:
            is_allowed, bias, _ = mask_of_bias(given)
            if is_allowed is not None:
                conditions.append(is_allowed)
    first_query = past
    if lengths is not None:
        valid = ops.expand_dims(lengths, 1, 2, 3)
        conditions.append(arange(keys) < valid)
        first_query = valid - queries
    steps_behind = column(arange(queries)) + first_query - arange(keys)
    if is_causal:
        conditions.append(steps_behind >= 0)
    if left_window >= 0:
        conditions.append(steps_behind <= left_window)
    if right_window >= 0:
        conditions.append(steps_behind >= -right_window)
    return Mask(reduce(ops.logical_and, conditions) if conditions else None, bias)
