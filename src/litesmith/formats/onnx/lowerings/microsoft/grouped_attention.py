"""The attention and the rotary embedding of language models such as Llama."""

from __future__ import annotations

from functools import partial

from litesmith import nn, ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.microsoft.attention import (
    heads_of,
    score_scale,
    split_features,
)
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.ir import Value
from litesmith.ir.types import static
from litesmith.nn.attention_masks import Mask, mask_of_bias
from litesmith.nn.grids import arange, number
from litesmith.nn.padding import pad
from litesmith.ops.operands import require_rank


@lowers("com.microsoft.RotaryEmbedding")
def rotary_embedding(
    x: Value,
    positions: Value,
    cos: Value,
    sin: Value,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Value:
    """A lone position is that of the first step."""
    require_choice("is_packed_batching", is_packed_batching, 0)
    require_choice("scale", scale, 1)
    width = rotary_embedding_dim or 2 * static(cos.shape[1])
    heads = heads_of(x, num_heads or static(x.shape[2]) // width) if x.rank == 3 else x
    require_rank(heads, 4)
    require(rotary_embedding_dim or width == heads.shape[3], "its tables do not fit its heads")
    positions = ops.saturate(positions)
    if positions.rank < 2:
        positions = ops.reshape(positions, [1, 1]) + arange(ops.size_of(heads, 2))
    y = _rotated(heads, positions, cos, sin, width=width, is_interleaved=bool(interleaved))
    return nn.join_heads(y) if x.rank == 3 else y


def _rotated(
    x: Value, positions: Value, cos: Value, sin: Value, *, width: int, is_interleaved: bool
) -> Value:
    cos = ops.Gather()(cos, positions)
    sin = ops.Gather()(sin, positions)
    return nn.rotary_embedding(x, cos, sin, width=width, is_interleaved=is_interleaved)


@lowers("com.microsoft.GroupQueryAttention")
def group_query_attention(
    q: Value,
    k: Value | None,
    v: Value | None,
    past_keys: Value | None,
    past_values: Value | None,
    last_steps: Value,
    total_length: Value,
    cos: Value | None = None,
    sin: Value | None = None,
    positions: Value | None = None,
    score_bias: Value | None = None,
    *others: Value | None,
    node: Node,
    kv_num_heads: int,
    num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    local_window_size: int = -1,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: int = -1,
    softcap: float = 0.0,
) -> list[Value]:
    """Each sample's new steps end at its entry in `last_steps`. Only a first call has padding."""
    require(not others, "sinks, norms and quantized caches are not supported in it")
    require(not (qk_output or node.wants(3)), "its scores are not supported as a result")
    require_choice("causal", causal, 1)
    require_choice("smooth_softmax", smooth_softmax, -1, 0)
    require(local_window_size != 0, "its window is empty")
    if k is None or v is None:
        counts = [num_heads, kv_num_heads, kv_num_heads]
        head_width = static(q.shape[-1]) // max(sum(counts), 1)
        q, k, v = split_features(q, [count * head_width for count in counts])
    q = heads_of(q, num_heads)
    k = heads_of(k, kv_num_heads)
    v = heads_of(v, kv_num_heads)
    require(k.shape[2] != 0, "it shares the keys of another layer")
    steps = ops.size_of(q, 2)
    lengths = ops.reshape(last_steps, [ops.size_of(q, 0), 1]) + 1
    starts = ops.maximum(lengths - steps, 0)
    own_steps = starts + arange(steps)
    if do_rotary:
        if cos is None or sin is None:
            raise Refusal("it lacks the tables for its rotary embedding")
        rotate = partial(
            _rotated,
            positions=own_steps
            if positions is None
            else _positions(positions, steps, total_length),
            cos=cos,
            sin=sin,
            width=2 * static(cos.shape[1]),
            is_interleaved=bool(rotary_interleaved),
        )
        q = rotate(q)
        k = rotate(k)
    if past_keys is not None and past_values is not None:
        longest = ops.maximum(ops.reshape(total_length, []), number(ops.size_of(past_keys, 2)))
        size = ops.as_size(longest)
        k = _present(past_keys, k, starts, size)
        v = _present(past_values, v, starts, size)
    mask = _mask(own_steps, lengths, ops.size_of(k, 2), local_window_size, score_bias)
    y = nn.dot_product_attention(q, k, v, mask=mask, scale=score_scale(q, scale), softcap=softcap)
    return [nn.join_heads(y), k, v]


def _positions(given: Value, steps: ops.Size, total_length: Value) -> Value:
    """A first call, whose steps are all there are, counts on from the first of the positions."""
    given = ops.saturate(given)
    counted = ops.take(ops.reshape(given, [-1]), 0, 0) + arange(steps)
    return ops.select(ops.equal(ops.reshape(total_length, []), number(steps)), counted, given)


def _present(past: Value, new: Value, starts: Value, size: ops.Size) -> Value:
    """For each sample: its past up to its start, then the new steps, then zeros."""
    steps = arange(size)
    in_new = ops.minimum(steps - starts, number(ops.size_of(new, 2))) + ops.size_of(past, 2)
    rows = ops.concat([past, pad(new, [(0, 0), (0, 0), (0, 1), (0, 0)])], 2)
    return ops.Gather(2, 1)(rows, ops.select(steps < starts, steps, in_new))


def _mask(
    own_steps: Value, lengths: Value, keys: ops.Size, window: int, score_bias: Value | None
) -> Mask:
    """No step sees padding, so the window of a step of padding may be empty."""
    allowed = arange(keys) <= ops.expand_dims(ops.minimum(own_steps, lengths - 1), 1, 3)
    if window > 0:
        allowed = ops.logical_and(allowed, arange(keys) > ops.expand_dims(own_steps - window, 1, 3))
    if score_bias is None:
        return Mask(allowed, has_empty_rows=window > 0)
    margins = [(0, 0), (0, 0), (0, 0), (0, keys - ops.size_of(score_bias, 3))]
    given = mask_of_bias(pad(score_bias, margins))
    if given.allowed is not None:
        allowed = ops.logical_and(allowed, given.allowed)
    return Mask(allowed, given.bias)
