"""Scaled dot-product attention, with its heads and its masks."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import DType, Type, Value, constant, dims
from litesmith.ir.constants import known_elements
from litesmith.ir.types import BOOL, INT32, broadcast_shapes, static
from litesmith.nn.grids import arange, column, number
from litesmith.nn.padding import pad
from litesmith.ops.operands import require_same_dtype


class Attention(ops.Composite):
    """softmax(q k^T * scale) v, over the last two axes. The optional operands are its masks:

    - `bias` is added to the scores.
    - Where `allowed` is false, a score becomes `masked_score`.
    - `row_weights` multiply the softmax. They are 0 for a query that may see no key.
    - With `zeroes_nan`, a weight that is NaN or lies in one of the `empty_rows` becomes 0.
    """

    scale: float = 1.0
    softcap: float = 0.0  # if positive, a tanh keeps the scores within this bound
    keys_are_transposed: bool = False  # to [..., width, steps]
    softmax_dtype: DType | None = None  # where it is wider than the queries'
    masked_score: float = 0.0
    zeroes_nan: bool = False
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
        products = ops.MatMul(False, not self.keys_are_transposed)(q, k)
        return products if self.scale == 1 else products * self.scale

    def capped(self, scores: Value) -> Value:
        return ops.tanh(scores / self.softcap) * self.softcap if self.softcap > 0 else scores

    def weights(
        self,
        scores: Value,
        bias: Value | None = None,
        allowed: Value | None = None,
        row_weights: Value | None = None,
        empty_rows: Value | None = None,
    ) -> Value:
        if bias is not None:
            scores = scores + bias
        if allowed is not None:
            scores = ops.select(allowed, scores, self.masked_score)
        wide = scores if self.softmax_dtype is None else ops.widen(scores, self.softmax_dtype)
        weights = ops.cast(ops.Softmax()(wide), scores.dtype)
        if self.zeroes_nan:
            is_nan = ops.not_equal(weights, weights)
            weights = ops.select(is_nan if empty_rows is None else is_nan | empty_rows, 0, weights)
        return weights if row_weights is None else weights * row_weights


class Mask(NamedTuple):
    allowed: Value | None = None  # which keys each query may see
    bias: Value | None = None  # what is added to the scores of those keys
    has_empty_rows: bool = True  # whether some query may be allowed no key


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
) -> Value:
    """The operands are [..., heads, steps, width]. Neighbouring heads of `q` may share keys."""
    layer = Attention(scale, softcap, softmax_dtype=softmax_dtype)
    (y,) = layer.apply(q, _for_each_head(k, q), _for_each_head(v, q), **_operands(mask, q.dtype))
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
        scaled, capped, masked, layer.weights(capped, **_operands(mask, q.dtype))
    )


def _operands(mask: Mask, dtype: DType) -> dict[str, Value | None]:
    """A finite penalty keeps NaN out of a row that may see nothing."""
    if mask.allowed is None:
        return {"bias": mask.bias}
    lowest, _ = ops.finite_extremes(dtype)
    bias = ops.select(mask.allowed, constant(0, dtype), lowest / 2)
    if mask.bias is not None:  # however low, a key that may be seen beats one that may not
        bias += ops.maximum(mask.bias, lowest / 4)
    if not mask.has_empty_rows:
        return {"bias": bias}
    sees_any = ops.reduce_axes("any", mask.allowed, [-1], keep_dims=True)
    return {"bias": bias, "row_weights": ops.cast(sees_any, dtype)}


def split_heads(x: Value, heads: int) -> Value:
    """From [batch, steps, heads * width] to [batch, heads, steps, width]."""
    batch, steps, width = ops.sizes_of(x)
    return ops.move_axis(ops.reshape(x, [batch, steps, heads, width // heads]), 2, 1)


def join_heads(x: Value) -> Value:
    return ops.regroup(ops.move_axis(x, 1, 2), [1, 1, 2])


def _for_each_head(x: Value, q: Value) -> Value:
    """Keys or values with as many heads as the queries have, unless broadcasting does that."""
    if min(x.rank, q.rank) < 3 or x.shape[-3] == q.shape[-3] or q.shape[-3] == 1:
        return x
    is_static = isinstance(x.shape[-3], int) or isinstance(q.shape[-3], int)
    if x.shape[-3] == 1 or not is_static:
        return x
    return repeat_heads(x, static(q.shape[-3], "the number of heads"), axis=x.rank - 3)


def repeat_heads(x: Value, heads: int, axis: int = 1) -> Value:
    """Repeat each head for the group of neighbours that share it."""
    own = static(x.shape[axis], "the number of heads")
    require(heads % own == 0, "the heads do not divide into groups")
    return (
        x if own == heads else ops.Gather(axis)(x, np.arange(heads, dtype=INT32) // (heads // own))
    )


def mask_of_bias(bias: Value) -> Mask:
    """Minus infinity hides a key."""
    is_allowed = bias > -np.inf
    return Mask(is_allowed, ops.select(is_allowed, bias, 0))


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
            conditions += [] if is_allowed is None else [is_allowed]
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
