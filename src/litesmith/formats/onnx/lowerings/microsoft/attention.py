"""Attention with a mask of integers, as in BERT and GPT-2."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.microsoft.fused import biased
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.ir import DType, Value, constant
from litesmith.ir.types import INT32, static
from litesmith.nn.attention_masks import Mask, mask_of_bias
from litesmith.nn.grids import arange, column, number
from litesmith.ops.operands import require_rank

MASKED_SCORE = -10000.0
UNSHARED_HINT = "export the model without a buffer that its past and its present share"


@lowers("com.microsoft.Attention")
def self_attention(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    key_mask: Value | None = None,
    past: Value | None = None,
    score_bias: Value | None = None,
    past_length: Value | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = MASKED_SCORE,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: ops.Ints = (),
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Value]:
    require_choice("do_rotary", do_rotary, 0)
    is_shared = past_present_share_buffer or past_length is not None
    require(not is_shared, "it updates its past in place", UNSHARED_HINT)
    return attention_of_projection(
        biased(nn.matmul(x, weights), bias),
        key_mask,
        past,
        score_bias,
        heads=num_heads,
        widths=qkv_hidden_sizes,
        masked_score=mask_filter_value,
        scale=scale,
        is_causal=bool(unidirectional),
    )


def attention_of_projection(
    projection: Value,
    key_mask: Value | None,
    past: Value | None,
    score_bias: Value | None = None,
    *,
    heads: int,
    widths: ops.Ints = (),
    masked_score: float,
    scale: float,
    is_causal: bool,
) -> list[Value]:
    """The projection has queries, keys and values side by side. The past stacks the last two."""
    parts = split_features(projection, widths or [static(projection.shape[-1]) // 3] * 3)
    q, k, v = (heads_of(part, heads) for part in parts)
    earlier: ops.Size = 0
    if past is not None:
        earlier = ops.size_of(past, 3)
        k = ops.concat([ops.take(past, 0, 0), k], 2)
        v = ops.concat([ops.take(past, 0, 1), v], 2)
    allowed = _causal(q, k, earlier) if is_causal else None
    mask = _mask(q, k, allowed, key_mask, score_bias, masked_score)
    y = nn.join_heads(nn.dot_product_attention(q, k, v, mask=mask, scale=score_scale(q, scale)))
    return [y, ops.stack([k, v], 0)] if k.shape[3] == v.shape[3] else [y]


@lowers("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    q: Value,
    k: Value | None = None,
    v: Value | None = None,
    bias: Value | None = None,
    key_mask: Value | None = None,
    score_bias: Value | None = None,
    past_keys: Value | None = None,
    past_values: Value | None = None,
    past_length: Value | None = None,
    beams: Value | None = None,
    *,
    node: Node,
    num_heads: int,
    mask_filter_value: float = MASKED_SCORE,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Value]:
    if k is None or v is None:
        raise Refusal("its keys and values are packed", "optimize the model for the CPU")
    require(past_length is None and beams is None, "it updates its past in place", UNSHARED_HINT)
    require(not node.wants(3), "its scores are not supported as a result")
    has_heads = k.rank == 4  # then the keys and values have their biases already
    if bias is not None and has_heads:
        q += ops.take(bias, 0, ops.Span(0, static(q.shape[-1])))
    elif bias is not None:
        biases = split_features(bias, [static(each.shape[-1]) for each in (q, k, v)])
        q, k, v = (x + own for x, own in zip((q, k, v), biases, strict=True))
    q = heads_of(q, num_heads)
    if not has_heads:
        k = heads_of(k, num_heads)
        v = heads_of(v, num_heads)
    is_self_attention = q.shape[2] == k.shape[2]
    earlier: ops.Size = 0
    if past_keys is not None and past_values is not None:
        require(not has_heads, "it has a past beside keys that are split into heads")
        earlier = ops.size_of(past_keys, 2)
        k = ops.concat([past_keys, k], 2)
        v = ops.concat([past_values, v], 2)
    allowed = _causal(q, k, earlier) if unidirectional else None
    if allowed is not None and not is_self_attention:  # the last query sees every key
        queries = ops.size_of(q, 2)
        allowed = ops.logical_or(allowed, column(arange(queries)) >= queries - 1)
    mask = _mask(q, k, allowed, key_mask, score_bias, mask_filter_value)
    y = nn.dot_product_attention(q, k, v, mask=mask, scale=score_scale(q, scale))
    return [nn.join_heads(y), k, v]


def split_features(x: Value, widths: ops.Ints | list[int]) -> list[Value]:
    """The parts for the queries, the keys and the values."""
    fits = len(widths) == 3 and min(widths) > 0 and sum(widths) == x.shape[-1]
    require(fits, "the widths of its queries, keys and values do not fit")
    starts = [0, widths[0], widths[0] + widths[1]]
    pairs = zip(starts, widths, strict=True)
    return [ops.take(x, -1, ops.Span(start, start + width)) for start, width in pairs]


def heads_of(x: Value, count: int) -> Value:
    require_rank(x, 3)
    require(count > 0 and static(x.shape[2]) % count == 0, "its heads do not fit its input")
    return nn.split_heads(x, count)


def score_scale(q: Value, given: float) -> float:
    return given or float(static(q.shape[3], "a head's width") ** -0.5)


def _causal(q: Value, k: Value, earlier: ops.Size) -> Value:
    return column(arange(ops.size_of(q, 2))) + earlier >= arange(ops.size_of(k, 2))


def _mask(
    q: Value,
    k: Value,
    allowed: Value | None,
    key_mask: Value | None,
    score_bias: Value | None,
    masked_score: float,
) -> Mask:
    """The mask of keys only lowers scores, so a query that it leaves no key still has a result."""
    given = Mask() if score_bias is None else mask_of_bias(score_bias)
    bias = given.bias
    if key_mask is not None:
        is_kept = _kept_keys(key_mask, ops.size_of(q, 0), ops.size_of(k, 2))
        bias = biased(_penalties(is_kept, masked_score, q.dtype), bias)
    if given.allowed is None:
        return Mask(allowed, bias, has_empty_rows=False)
    return Mask(given.allowed if allowed is None else ops.logical_and(allowed, given.allowed), bias)


def _penalties(is_kept: Value, masked_score: float, dtype: DType) -> Value:
    lowest, _ = ops.finite_extremes(dtype)
    return ops.select(is_kept, constant(0, dtype), max(masked_score, float(lowest) / 2))


def _kept_keys(mask: Value, batch: ops.Size, keys: ops.Size) -> Value:
    """Booleans for [batch, heads, queries, keys]."""
    require(mask.rank in (1, 2, 3), f"a mask of rank {mask.rank} is not supported")
    if mask.rank > 1:
        return ops.expand_dims(mask > 0, *range(1, 5 - mask.rank))
    # A vector has where each sample ends. One of twice that length then has where each starts.
    count = ops.size_of(mask, 0)
    ends = nn.narrow(mask, axis=0, start=0, size=batch)
    starts = nn.narrow(mask, axis=0, start=count - batch, size=batch)
    starts *= ops.cast(ops.equal(number(count), number(batch * 2)), INT32)
    steps = arange(keys)
    return ops.expand_dims(ops.logical_and(steps >= column(starts), steps < column(ends)), 1, 2)
