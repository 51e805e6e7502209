"""Attention, rotary embedding and linear attention."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.precision import precision_for
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.ir import Value
from litesmith.ir.types import is_integer, static


def _head_count(name: str, count: int | None) -> int:
    if count is None:
        raise Refusal(f"it lacks the attribute '{name}', which an input of rank 3 needs")
    return count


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
    node: Node,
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
        q = nn.split_heads(q, _head_count("q_num_heads", q_num_heads))
        k = nn.split_heads(k, _head_count("kv_num_heads", kv_num_heads))
        v = nn.split_heads(v, _head_count("kv_num_heads", kv_num_heads))
    past: ops.Size = 0
    if past_keys is not None and past_values is not None:
        past = ops.size_of(past_keys, 2)
        k = ops.concat([past_keys, k], 2)
        v = ops.concat([past_values, v], 2)
    if given_mask is not None and is_integer(given_mask.dtype):  # it is added, like a float one
        given_mask = ops.cast(given_mask, q.dtype)
    mask = nn.attention_mask(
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
    softmax_dtype = None
    if softmax_precision is not None:
        softmax_dtype = precision_for(q.dtype, "softmax_precision", softmax_precision)
    y = nn.dot_product_attention(
        q, k, v, mask=mask, scale=scale, softcap=softcap, softmax_dtype=softmax_dtype
    )
    results = [nn.join_heads(y) if is_flat else y, k, v]
    if node.wants(3):
        stages = nn.attention_stages(
            q, k, mask=mask, scale=scale, softcap=softcap, softmax_dtype=softmax_dtype
        )
        results.append(stages[qk_matmul_output_mode])
    return results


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
    heads = nn.split_heads(x, _head_count("num_heads", num_heads)) if x.rank == 3 else x
    width = rotary_embedding_dim or static(heads.shape[3], "a head's width")
    if positions is not None:
        cos = ops.Gather()(cos, ops.saturate(positions))
        sin = ops.Gather()(sin, ops.saturate(positions))
    y = nn.rotary_embedding(heads, cos, sin, width=width, is_interleaved=bool(interleaved))
    return nn.join_heads(y) if x.rank == 3 else y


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
    k = nn.split_heads(k, kv_num_heads)
    return nn.gated_linear_attention(
        nn.split_heads(q, q_num_heads),
        k,
        nn.split_heads(v, heads),
        past=past,
        log_decay=None if decay is None else nn.split_heads(decay, heads),
        rate=None if rate is None else nn.split_heads(rate, static(rate.shape[2])),
        scale=scale or static(k.shape[3]) ** -0.5,
    )
