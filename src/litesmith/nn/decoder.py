"""The transformer decoder of a language model, run on a chunk of tokens with a cache.

No constant here holds the cache's length, since LiteRT-LM changes that length as it loads a model.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from litesmith import ops
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32, static
from litesmith.nn.normalization import rms_norm
from litesmith.nn.rotary import Rotary, rotate_halves, rotation_factors

HIDDEN_SCORE = -1e30


class Layer(NamedTuple):
    window: int | None  # how many positions a token sees, its own among them; None for all
    rotary: Rotary | None


@dataclass(frozen=True, kw_only=True)
class Architecture:
    vocabulary: int
    width: int
    inner_width: int  # of the feed-forward layers
    heads: int
    key_heads: int
    head_size: int
    layers: Sequence[Layer]
    epsilon: float
    activation: Callable[[Value], Value]
    score_scale: float
    embedding_scale: float = 1.0
    residual_scale: float = 1.0
    logit_scale: float = 1.0
    score_cap: float | None = None
    logit_cap: float | None = None
    normalizes_heads: bool = False  # of queries and keys
    normalizes_results: bool = False  # of attention and feed-forward layers, besides their inputs


class Weights(Protocol):
    """Each part has a role, such as "query", and belongs to a layer or to the whole model.

    Asking for one also says that the operations which follow belong to it.
    """

    def dense(
        self, role: str, layer: int | None, shape: tuple[int, int]
    ) -> tuple[Value, Value | None]:
        """The matrix, as [outputs, inputs], and any bias."""

    def gain(self, role: str, layer: int | None, size: int) -> Value: ...

    def enter(self, role: str, layer: int | None) -> None:
        """For a part without weights."""


class Cache(NamedTuple):
    """Both products of attention then run along their operands' last axis."""

    keys: Value  # [1, key heads, length, head size]
    values: Value  # [1, key heads, head size, length]


def cache_shapes(architecture: Architecture, length: int) -> list[tuple[int, ...]]:
    heads = architecture.key_heads
    return [(1, heads, length, architecture.head_size), (1, heads, architecture.head_size, length)]


class Decoder:
    """`positions` is int32 [tokens], and `mask` float32 [1, 1, tokens, length], 0 where visible.

    The chunk is written to the cache from its first position on. The padding of a short chunk has
    the position 0, and later chunks overwrite it.
    """

    def __init__(
        self, architecture: Architecture, weights: Weights, positions: Value, mask: Value
    ) -> None:
        self._shape = architecture
        self._weights = weights
        self._positions = positions
        self._mask = mask
        self._count = static(positions.shape[0])

    def __call__(self, tokens: Value, caches: Sequence[Cache]) -> tuple[Value, list[Cache]]:
        """The logits, as [1, tokens, vocabulary], and each layer's new cache."""
        x = self.embedding(tokens)
        new_caches = []
        for layer, cache in enumerate(caches):
            x, cache = self.layer(x, layer, cache)
            new_caches.append(cache)
        return self.logits(x), new_caches

    def embedding(self, tokens: Value) -> Value:
        shape = self._shape
        table, _ = self._weights.dense("embedding", None, (shape.vocabulary, shape.width))
        return _scaled(ops.Gather()(table, tokens), shape.embedding_scale)

    def layer(self, x: Value, layer: int, cache: Cache) -> tuple[Value, Cache]:
        attended, cache = self._attention(self._norm("attention_norm", layer, x), layer, cache)
        x = self._add(x, attended, "attention_result_norm", layer)
        fed = self._feed_forward(self._norm("feed_forward_norm", layer, x), layer)
        return self._add(x, fed, "feed_forward_result_norm", layer), cache

    def logits(self, x: Value) -> Value:
        shape = self._shape
        logits = self._dense("logits", None, self._norm("final_norm", None, x), shape.vocabulary)
        return _capped(_scaled(logits, shape.logit_scale), shape.logit_cap)

    def _add(self, x: Value, result: Value, role: str, layer: int) -> Value:
        if self._shape.normalizes_results:
            result = self._norm(role, layer, result)
        self._weights.enter("residual", layer)
        return x + _scaled(result, self._shape.residual_scale)

    def _feed_forward(self, x: Value, layer: int) -> Value:
        shape = self._shape
        gate = self._dense("gate", layer, x, shape.inner_width)
        up = self._dense("up", layer, x, shape.inner_width)
        self._weights.enter("activation", layer)
        return self._dense("down", layer, shape.activation(gate) * up, shape.width)

    def _attention(self, x: Value, layer: int, cache: Cache) -> tuple[Value, Cache]:
        shape = self._shape
        window, rotary = shape.layers[layer]
        q = self._heads("query", layer, x, shape.heads)
        k = self._heads("key", layer, x, shape.key_heads)
        v = self._heads("value", layer, x, shape.key_heads)
        self._weights.enter("attention", layer)
        # A cap divides the scores, which the queries can do ahead.
        q = self._rotated(q, rotary, shape.score_scale / (shape.score_cap or 1))
        k = self._rotated(k, rotary, 1.0)
        first = ops.take(self._positions, 0, ops.Span(None, 1))
        keys = ops.UpdateSlice()(cache.keys, _moved(k, (0, 2, 1, 3)), first * [0, 0, 1, 0])
        values = ops.UpdateSlice()(cache.values, _moved(v, (0, 2, 3, 1)), first * [0, 0, 0, 1])
        # The heads that share keys become further rows, so that the cache is not tiled.
        rows = ops.reshape(_moved(q, (0, 2, 1, 3)), [1, shape.key_heads, -1, shape.head_size])
        scores = self._with_cache(rows, keys)
        if shape.score_cap:
            scores = ops.tanh(scores) * shape.score_cap
        shares = ops.Softmax()(scores + self._bias(window))
        mixed = self._with_cache(shares, values)
        if self._count > 1:
            by_head = ops.reshape(mixed, [1, shape.heads, self._count, shape.head_size])
            mixed = ops.transpose(by_head, (0, 2, 1, 3))
        joined = ops.reshape(mixed, [1, self._count, shape.heads * shape.head_size])
        return self._dense("output", layer, joined, shape.width), Cache(keys, values)

    def _with_cache(self, rows: Value, cache: Value) -> Value:
        """XNNPACK repacks a product's right operand in each run, which one token does not repay."""
        product = ops.MatMul(transpose_y=True)
        if self._count > 1:
            return product(rows, cache)
        return ops.transpose(product(cache, rows), (0, 1, 3, 2))

    def _heads(self, role: str, layer: int, x: Value, count: int) -> Value:
        """[1, tokens, heads, head size]"""
        size = self._shape.head_size
        y = ops.reshape(self._dense(role, layer, x, count * size), [1, self._count, count, size])
        is_normalized = self._shape.normalizes_heads and role != "value"
        return self._norm(f"{role}_norm", layer, y) if is_normalized else y

    def _rotated(self, x: Value, rotary: Rotary | None, scale: float) -> Value:
        """All layers share the factors, so the scale costs none of them an operator."""
        if rotary is None:
            return _scaled(x, scale)
        positions = ops.reshape(ops.cast(self._positions, FLOAT32), [1, self._count, 1, 1])
        cos, sin = rotation_factors(positions, rotary, self._shape.head_size)
        return rotate_halves(x, _scaled(cos, scale), _scaled(sin, scale), width=rotary.width)

    def _bias(self, window: int | None) -> Value:
        """The mask for these layers, with a row for each token of each head in a group."""
        mask = self._mask
        if window is not None:
            # A token sees the slots up to its own, so counting them gives each its position.
            counts = ops.Cumsum(3)(ops.cast(mask > -1.0, FLOAT32))
            positions = ops.reshape(ops.cast(self._positions, FLOAT32), [1, 1, self._count, 1])
            mask = ops.select(counts > positions - (window - 1.5), mask, HIDDEN_SCORE)
        group = self._shape.heads // self._shape.key_heads
        return mask if self._count == 1 else ops.concat([mask] * group, 2)

    def _dense(self, role: str, layer: int | None, x: Value, size: int) -> Value:
        matrix, bias = self._weights.dense(role, layer, (size, static(x.shape[-1])))
        dense = ops.FullyConnected()
        return dense.without_bias(x, matrix) if bias is None else dense(x, matrix, bias)

    def _norm(self, role: str, layer: int | None, x: Value) -> Value:
        gain = self._weights.gain(role, layer, static(x.shape[-1]))
        return rms_norm(x, gain, axes=[x.rank - 1], epsilon=self._shape.epsilon)


def _scaled(x: Value, factor: float) -> Value:
    return x if factor == 1 else x * factor


def _capped(x: Value, cap: float | None) -> Value:
    return ops.tanh(x * (1 / cap)) * cap if cap else x


def _moved(x: Value, order: Sequence[int]) -> Value:
    """A transpose, or a reshape if only axes of size 1 move, as they do for a single token."""
    long_axes = [axis for axis in order if x.shape[axis] != 1]
    if long_axes == sorted(long_axes):
        return ops.reshape(x, [static(x.shape[axis]) for axis in order])
    return ops.transpose(x, order)
