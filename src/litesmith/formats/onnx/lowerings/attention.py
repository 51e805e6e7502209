"""Attention, and what goes with it."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.ir import Value, constant
from litesmith.ir.types import BOOL, INT32, static
from litesmith.ir.values import known_elements
from litesmith.ops.expansions import windows
from litesmith.ops.expansions.grids import column, number, places
from litesmith.ops.expansions.recurrent import scan


def _in_heads(x: Value, heads: int) -> Value:
    """From [batch, steps, heads * width] to [batch, heads, steps, width]."""
    batch, steps, width = ops.sizes_of(x)
    return ops.move_axis(ops.reshape(x, [batch, steps, heads, width // heads]), 2, 1)


def _joined(x: Value) -> Value:
    return ops.regroup(ops.move_axis(x, 1, 2), [1, 1, 2])


def _shared(x: Value, heads: int) -> Value:
    """Each head repeated for the neighbours that share it."""
    own = static(x.shape[1], "the number of heads")
    require(heads % own == 0, "the heads do not divide into groups")
    return x if own == heads else ops.Gather(1)(x, np.arange(heads, dtype=INT32) // (heads // own))


@lowers("Attention")
def attention(node: Node, q: Value, k: Value, v: Value, *rest: Value | None) -> list[Value]:
    mask, past_keys, past_values, lengths = (*rest, *[None] * 4)[:4]
    is_flat = q.rank == 3
    if is_flat:
        q, (k, v) = (
            _in_heads(q, node["q_num_heads"]),
            (_in_heads(x, node["kv_num_heads"]) for x in (k, v)),
        )
    offset: ops.Size = 0
    if past_keys is not None and past_values is not None:
        offset, k, v = (
            ops.size_of(past_keys, 2),
            ops.concat([past_keys, k], 2),
            ops.concat([past_values, v], 2),
        )
    heads, scale = static(q.shape[1], "the number of heads"), node.get("scale", None)
    raw = ops.MatMul(False, True)(q, _shared(k, heads)) * (
        static(q.shape[3]) ** -0.5 if scale is None else scale
    )
    capped = ops.tanh(raw / cap) * cap if (cap := node.get("softcap", 0.0)) > 0 else raw
    allowed, added = _masks(node, mask, ops.size_of(q, 2), ops.size_of(k, 2), offset, lengths)
    biased = capped if added is None else capped + added
    if allowed is None:
        weights = ops.Softmax()(biased)
    else:
        # A finite penalty keeps NaN out of a row that may see nothing.
        lowest = ops.finite_extremes(q.dtype)[0]
        penalty = ops.select(allowed, constant(0, q.dtype), lowest / 2)
        scores = capped + penalty
        if added is not None:  # however low, a key that may be seen beats one that may not
            scores += ops.maximum(added, lowest / 4)
        sees_any = ops.cast(ops.reduce_axes("any", allowed, [-1], True), q.dtype)
        weights = ops.Softmax()(scores) * sees_any
        biased = ops.select(allowed, biased, -np.inf)
    y = ops.matmul(ops.cast(weights, v.dtype), _shared(v, heads))
    shown = (raw, capped, biased, weights)[node.get("qk_matmul_output_mode", 0)]
    return [_joined(y) if is_flat else y, k, v, shown]


def _masks(
    node: Node,
    mask: Value | None,
    queries: ops.Size,
    keys: ops.Size,
    offset: ops.Size,
    lengths: Value | None,
) -> tuple[Value | None, Value | None]:
    """Which keys each query may see, and what is added to their scores."""
    conditions, added = [], None
    if mask is not None:
        if mask.rank and mask.shape[-1] != known_elements(number(keys)).item():
            missing = keys - ops.size_of(mask, -1)
            mask = windows.pad(
                mask,
                [*[(0, 0)] * (mask.rank - 1), (0, missing)],
                0 if mask.dtype == BOOL else -np.inf,
            )
        conditions.append(mask if mask.dtype == BOOL else mask > -np.inf)
        added = None if mask.dtype == BOOL else ops.select(conditions[0], mask, 0)
    if lengths is not None:
        valid = ops.expand_dims(ops.saturate(lengths), 1, 2, 3)
        conditions.append(places(keys) < valid)
        offset = valid - queries
    behind = column(places(queries)) + offset - places(keys)
    left, right = node.get("left_window_size", -1), node.get("right_window_size", -1)
    conditions += [behind >= 0] * bool(node.get("is_causal", 0))
    conditions += [behind <= left] * (left >= 0) + [behind >= -right] * (right >= 0)
    return reduce(ops.logical_and, conditions) if conditions else None, added


@lowers("RotaryEmbedding")
def rotate(node: Node, x: Value, cos: Value, sin: Value, positions: Value | None = None) -> Value:
    heads = _in_heads(x, node["num_heads"]) if x.rank == 3 else x
    width = node.get("rotary_embedding_dim", 0) or static(heads.shape[3], "a head's width")
    if positions is not None:
        cos, sin = (ops.Gather()(table, ops.saturate(positions)) for table in (cos, sin))
    cos, sin = (
        ops.expand_dims(ops.take(each, 2, ops.Span(None, width // 2)), 1) for each in (cos, sin)
    )
    is_interleaved = node.get("interleaved", 0)
    spans = [
        ops.Span(i, width, 2) if is_interleaved else ops.Span(i * width // 2, (i + 1) * width // 2)
        for i in (0, 1)
    ]
    a, b = (ops.take(heads, 3, span) for span in spans)
    pair = [a * cos - b * sin, a * sin + b * cos]
    turned = (
        ops.regroup(ops.stack(pair, -1), [1, 1, 1, 2]) if is_interleaved else ops.concat(pair, 3)
    )
    y = ops.concat([turned, ops.take(heads, 3, ops.Span(width))], 3)
    return _joined(y) if x.rank == 3 else y


@lowers("LinearAttention")
def linear_attention(node: Node, q: Value, k: Value, v: Value, *rest: Value | None) -> list[Value]:
    past, decay, rate = (*rest, None, None, None)[:3]
    rule, heads = (
        node.choice("update_rule", "gated_delta", "linear", "gated", "delta"),
        node.get("v_num_heads", 0) or node["kv_num_heads"],
    )
    require(
        ("gated" in rule, "delta" in rule) == (decay is not None, rate is not None),
        f"its operands do not fit the rule {rule}",
    )
    readers = max(heads, node["q_num_heads"])
    q, k, v = (
        _shared(_in_heads(q, node["q_num_heads"]), readers),
        _shared(_in_heads(k, node["kv_num_heads"]), heads),
        _in_heads(v, heads),
    )
    batch, _, steps, depth = ops.sizes_of(k)
    gates = [] if decay is None else [ops.exp(_in_heads(decay, heads))]
    gates += [] if rate is None else [_in_heads(rate, static(rate.shape[2]))]
    zeros = partial(ops.broadcast_to, constant(0, v.dtype))
    first = zeros([batch, heads, depth, ops.size_of(v, 3)]) if past is None else past

    def cell(now: list[Value], old: list[Value]) -> tuple[list[Value], list[Value]]:
        query, key, value, *given = (ops.expand_dims(each, 2) for each in now)
        state = old[0] if decay is None else old[0] * ops.move_axis(given[0], 2, 3)
        value = value if rate is None else (value - ops.matmul(key, state)) * given[-1]
        state = state + ops.move_axis(key, 2, 3) * value
        return [state], [ops.squeeze(ops.matmul(query, _shared(state, readers)), 2), state]

    like = [zeros([batch, readers, ops.size_of(v, 3)]), first]
    (last,), (read, states) = scan(
        cell, [ops.move_axis(x, 2, 0) for x in (q, k, v, *gates)], [first], like, number(steps)
    )
    scale = node.get("scale", 0.0) or static(k.shape[3]) ** -0.5
    return [
        ops.regroup(ops.move_axis(read, 0, 1), [1, 1, 2]) * scale,
        last,
        ops.move_axis(states, 0, 1),
    ]
