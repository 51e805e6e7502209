"""Attention, rotary embedding and linear attention."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.precision import precision_for
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.ir import DType, Value, constant
from litesmith.ir.types import BOOL, INT32, static
from litesmith.ir.values import known_elements
from litesmith.nn.grids import arange, column, number
from litesmith.nn.recurrent import scan


class Mask(NamedTuple):
    allowed: Value | None  # which keys each query may see
    bias: Value | None  # what is added to the scores of those keys


class Attended(NamedTuple):
    y: Value
    stages: list[Value]  # the scores when scaled, capped, masked, and after the softmax


def _split_heads(x: Value, heads: int) -> Value:
    """From [batch, steps, heads * width] to [batch, heads, steps, width]."""
    batch, steps, width = ops.sizes_of(x)
    return ops.move_axis(ops.reshape(x, [batch, steps, heads, width // heads]), 2, 1)


def _join_heads(x: Value) -> Value:
    return ops.regroup(ops.move_axis(x, 1, 2), [1, 1, 2])


def _repeat_heads(x: Value, heads: int) -> Value:
    """Repeat each head for the group of neighbours that share it."""
    own = static(x.shape[1], "the number of heads")
    require(heads % own == 0, "the heads do not divide into groups")
    return x if own == heads else ops.Gather(1)(x, np.arange(heads, dtype=INT32) // (heads // own))


def _head_count(name: str, count: int | None) -> int:
    if count is None:
        raise Refusal(f"it lacks the attribute '{name}', which an input of rank 3 needs")
    return count


def attend(
    q: Value, k: Value, v: Value, *, mask: Mask, scale: float, softcap: float, precision: DType
) -> Attended:
    """The operands are [batch, heads, steps, width]. `precision` is the type of the softmax."""

    def softmax(scores: Value) -> Value:
        return ops.cast(ops.Softmax()(ops.widen(scores, precision)), q.dtype)

    heads = static(q.shape[1], "the number of heads")
    scaled = ops.MatMul(False, True)(q, _repeat_heads(k, heads)) * scale
    capped = ops.tanh(scaled / softcap) * softcap if softcap > 0 else scaled
    masked = capped if mask.bias is None else capped + mask.bias
    if mask.allowed is None:
        weights = softmax(masked)
    else:
        # A finite penalty keeps NaN out of a row that may see nothing.
        lowest, _ = ops.finite_extremes(q.dtype)
        scores = capped + ops.select(mask.allowed, constant(0, q.dtype), lowest / 2)
        if mask.bias is not None:  # however low, a key that may be seen beats one that may not
            scores += ops.maximum(mask.bias, lowest / 4)
        sees_any = ops.cast(ops.reduce_axes("any", mask.allowed, [-1], True), q.dtype)
        weights = softmax(scores) * sees_any
        masked = ops.select(mask.allowed, masked, -np.inf)
    y = ops.matmul(ops.cast(weights, v.dtype), _repeat_heads(v, heads))
    return Attended(y, [scaled, capped, masked, weights])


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
            given = nn.pad(given, margins, 0 if given.dtype == BOOL else -np.inf)
        if given.dtype == BOOL:
            conditions.append(given)
        else:
            is_allowed = given > -np.inf
            conditions.append(is_allowed)
            bias = ops.select(is_allowed, given, 0)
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


@lowers("Attention")
def attention(
    q: Value,
    k: Value,
    v: Value,
    given_mask: Value | None = None,
    past_keys: Value | None = None,
    past_values: Value | None = None,
    lengths: Value | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int | None = None,
    left_window_size: int = -1,
    q_num_heads: int | None = None,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int | None = None,
) -> list[Value]:
    require_choice("qk_matmul_output_mode", qk_matmul_output_mode, 0, 1, 2, 3)
    is_flat = q.rank == 3
    if is_flat:
        q = _split_heads(q, _head_count("q_num_heads", q_num_heads))
        k = _split_heads(k, _head_count("kv_num_heads", kv_num_heads))
        v = _split_heads(v, _head_count("kv_num_heads", kv_num_heads))
    past: ops.Size = 0
    if past_keys is not None and past_values is not None:
        past = ops.size_of(past_keys, 2)
        k = ops.concat([past_keys, k], 2)
        v = ops.concat([past_values, v], 2)
    mask = attention_mask(
        given_mask,
        queries=ops.size_of(q, 2),
        keys=ops.size_of(k, 2),
        past=past,
        lengths=None if lengths is None else ops.saturate(lengths),
        is_causal=bool(is_causal),
        left_window=left_window_size,
        right_window=right_window_size,
    )
    if scale is None:
        scale = static(q.shape[3], "a head's width") ** -0.5
    precision = q.dtype
    if softmax_precision is not None:
        precision = precision_for(q.dtype, "softmax_precision", softmax_precision)
    y, stages = attend(q, k, v, mask=mask, scale=scale, softcap=softcap, precision=precision)
    return [_join_heads(y) if is_flat else y, k, v, stages[qk_matmul_output_mode]]


def rotate(x: Value, cos: Value, sin: Value, *, width: int, is_interleaved: bool) -> Value:
    """Rotate the first `width` features of [batch, heads, steps, features], in pairs."""
    half = width // 2
    cos = ops.expand_dims(ops.take(cos, 2, ops.Span(None, half)), 1)
    sin = ops.expand_dims(ops.take(sin, 2, ops.Span(None, half)), 1)
    a = ops.take(x, 3, ops.Span(0, width, 2) if is_interleaved else ops.Span(0, half))
    b = ops.take(x, 3, ops.Span(1, width, 2) if is_interleaved else ops.Span(half, width))
    pair = [a * cos - b * sin, a * sin + b * cos]
    if is_interleaved:
        rotated = ops.regroup(ops.stack(pair, -1), [1, 1, 1, 2])
    else:
        rotated = ops.concat(pair, 3)
    return ops.concat([rotated, ops.take(x, 3, ops.Span(width))], 3)


@lowers("RotaryEmbedding")
def rotary_embedding(
    x: Value,
    cos: Value,
    sin: Value,
    positions: Value | None = None,
    *,
    interleaved: int = 0,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Value:
    heads = _split_heads(x, _head_count("num_heads", num_heads)) if x.rank == 3 else x
    width = rotary_embedding_dim or static(heads.shape[3], "a head's width")
    if positions is not None:
        cos = ops.Gather()(cos, ops.saturate(positions))
        sin = ops.Gather()(sin, ops.saturate(positions))
    y = rotate(heads, cos, sin, width=width, is_interleaved=bool(interleaved))
    return _join_heads(y) if x.rank == 3 else y


@lowers("LinearAttention")
def linear_attention(
    q: Value,
    k: Value,
    v: Value,
    past: Value | None = None,
    decay: Value | None = None,
    rate: Value | None = None,
    *,
    kv_num_heads: int,
    q_num_heads: int,
    scale: float = 0.0,
    update_rule: str = "gated_delta",
    v_num_heads: int = 0,
) -> list[Value]:
    require_choice("update_rule", update_rule, "gated_delta", "linear", "gated", "delta")
    misfit = f"its operands do not fit the rule {update_rule}"
    require(("gated" in update_rule) == (decay is not None), misfit)
    require(("delta" in update_rule) == (rate is not None), misfit)
    heads = v_num_heads or kv_num_heads
    readers = max(heads, q_num_heads)
    q = _repeat_heads(_split_heads(q, q_num_heads), readers)
    k = _repeat_heads(_split_heads(k, kv_num_heads), heads)
    v = _split_heads(v, heads)
    sequences = [q, k, v]
    if decay is not None:
        sequences.append(ops.exp(_split_heads(decay, heads)))
    if rate is not None:
        sequences.append(_split_heads(rate, static(rate.shape[2])))

    def cell(rows: list[Value], old: list[Value]) -> tuple[list[Value], list[Value]]:
        query, key, value, *gates = (ops.expand_dims(row, 2) for row in rows)
        (state,) = old
        if decay is not None:
            state = state * ops.move_axis(gates[0], 2, 3)
        if rate is not None:
            value = (value - ops.matmul(key, state)) * gates[-1]
        state = state + ops.move_axis(key, 2, 3) * value
        return [state], [ops.squeeze(ops.matmul(query, _repeat_heads(state, readers)), 2), state]

    batch, _, steps, depth = ops.sizes_of(k)
    width = ops.size_of(v, 3)
    zero = constant(0, v.dtype)
    first = ops.broadcast_to(zero, [batch, heads, depth, width]) if past is None else past
    like = [ops.broadcast_to(zero, [batch, readers, width]), first]
    by_step = [ops.move_axis(x, 2, 0) for x in sequences]
    (last,), (outputs, states) = scan(cell, by_step, [first], like, number(steps))
    y = ops.regroup(ops.move_axis(outputs, 0, 1), [1, 1, 2])
    return [y * (scale or static(k.shape[3]) ** -0.5), last, ops.move_axis(states, 0, 1)]
