"""The fused forms of nn.MultiheadAttention and nn.TransformerEncoderLayer.

A strict export of a model in inference mode has them. Their operands are [batch, steps, width].
"""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.formats.pytorch.lowerings.layers.linear import linear
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.ir.types import BOOL
from litesmith.nn.attention_masks import Mask

_KEY_PADDING = 1  # the type of a mask that is [batch, keys]


@lowers("_native_multi_head_attention")
def multi_head_attention(
    queries: Value,
    keys: Value,
    values: Value,
    width: int,
    heads: int,
    in_weights: Value,
    in_bias: Value,
    out_weights: Value,
    out_bias: Value,
    hidden: Value | None,
    needs_weights: bool,
    averages_weights: bool,
    mask_type: int | None,
) -> list[Value | None]:
    parts = zip(ops.split(in_weights, 0, 3), ops.split(in_bias, 0, 3), strict=True)
    pairs = zip((queries, keys, values), parts, strict=True)
    q, k, v = (nn.split_heads(linear(x, *part), heads) for x, part in pairs)
    mask = _mask(hidden, mask_type)
    scale = (width // heads) ** -0.5
    if not needs_weights:
        y = nn.dot_product_attention(q, k, v, mask=mask, scale=scale)
        return [linear(nn.join_heads(y), out_weights, out_bias), None]
    weights = nn.attention_stages(q, k, mask=mask, scale=scale).weights
    y = linear(nn.join_heads(ops.matmul(weights, v)), out_weights, out_bias)
    return [y, ops.reduce_axes("mean", weights, [1]) if averages_weights else weights]


def _mask(hidden: Value | None, mask_type: int | None) -> Mask:
    """Any number but zero hides a key. A row without keys has no answer in PyTorch."""
    if hidden is None:
        return Mask()
    allowed = ~hidden if hidden.dtype == BOOL else ops.equal(hidden, 0)
    if mask_type == _KEY_PADDING and allowed.rank == 2:
        allowed = ops.expand_dims(allowed, 1, 2)
    return Mask(allowed, has_empty_rows=False)


@lowers("_transformer_encoder_layer_fwd")
def encoder_layer(
    x: Value,
    width: int,
    heads: int,
    in_weights: Value,
    in_bias: Value,
    out_weights: Value,
    out_bias: Value,
    uses_gelu: bool,
    is_norm_first: bool,
    epsilon: float,
    first_scale: Value,
    first_shift: Value,
    second_scale: Value,
    second_shift: Value,
    up_weights: Value,
    up_bias: Value,
    down_weights: Value,
    down_bias: Value,
    hidden: Value | None,
    mask_type: int | None,
) -> Value:
    def attend(x: Value) -> Value:
        projections = (in_weights, in_bias, out_weights, out_bias)
        y, _ = multi_head_attention(
            x, x, x, width, heads, *projections, hidden, False, False, mask_type
        )
        assert y is not None
        return y

    def feed_forward(x: Value) -> Value:
        wide = linear(x, up_weights, up_bias)
        return linear(nn.gelu(wide) if uses_gelu else ops.relu(wide), down_weights, down_bias)

    blocks = ((attend, first_scale, first_shift), (feed_forward, second_scale, second_shift))
    for block, scale, shift in blocks:
        if is_norm_first:
            x = x + block(nn.layer_norm(x, scale, shift, axes=[-1], epsilon=epsilon))
        else:
            x = nn.layer_norm(x + block(x), scale, shift, axes=[-1], epsilon=epsilon)
    return x
