"""How Keras's attention layers hide keys, which differs most for a query that may see none."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

from litesmith import ops
from litesmith.ir import Constant, DType, Value, constant
from litesmith.ir.types import BOOL
from litesmith.nn.attention import Attention
from litesmith.nn.grids import arange, column

PENALTY = -1e9


class KeyMask(NamedTuple):
    """The masks of `nn`'s `Attention`. A query that may see no key weighs all keys alike."""

    allowed: Value | None = None
    bias: Value | None = None
    masked_score: float = PENALTY
    zeroes_weights: bool = False  # whether such a query gets zeros instead

    @classmethod
    def added(cls, mask: Value | None, dtype: DType) -> KeyMask:
        """Older releases add the penalty, in proportion if the mask has numbers."""
        if mask is None:
            return cls()
        if mask.dtype == BOOL:
            return cls(bias=ops.select(mask, constant(0, dtype), PENALTY))
        return cls(bias=(1 - ops.cast(mask, dtype)) * PENALTY)

    def weights(self, scores: Value) -> Value:
        weights = Attention(masked_score=self.masked_score).weights(scores, self.bias, self.allowed)
        allowed = self._zeroing_mask()
        return weights if allowed is None else ops.select(allowed, weights, 0)

    def attend(self, q: Value, k: Value, v: Value, scale: float) -> Value:
        layer = Attention(scale, masked_score=self.masked_score)
        if self._zeroing_mask() is not None:
            return ops.matmul(self.weights(layer.scores(q, k)), v)
        (y,) = layer.apply(q, k, v, bias=self.bias, allowed=self.allowed)
        return y

    def _zeroing_mask(self) -> Value | None:
        is_needless = isinstance(self.allowed, Constant) and self.allowed.array.any(-1).all()
        return self.allowed if self.zeroes_weights and not is_needless else None


def steps_behind(queries: ops.Size, keys: ops.Size) -> Value:
    """How far each key lies before each query, as [1, queries, keys]."""
    return ops.expand_dims(column(arange(queries)) - arange(keys), 0)


def causal_mask(queries: ops.Size, keys: ops.Size) -> Value:
    return ops.expand_dims(arange(queries), 0, 2) >= arange(keys)


def all_of(masks: list[Value]) -> Value | None:
    return reduce(ops.logical_and, [ops.cast(mask, BOOL) for mask in masks]) if masks else None
