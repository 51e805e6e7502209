"""Attention with several heads, between dense layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from litesmith import nn, ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.keras.lowerings.attention_weights import (
    KeyMask,
    all_of,
    causal_mask,
    steps_behind,
)
from litesmith.formats.keras.lowerings.call import (
    Call,
    Masked,
    as_float,
    masks_of,
    require_inference,
)
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.ir import Dim, Value
from litesmith.ir.types import BOOL
from litesmith.nn.attention import Attention
from litesmith.nn.head_groups import repeat_heads

_LOWEST_SCORE = -0.7 * 3.38953e38  # what Keras 3's dot_product_attention gives a hidden key


@lowers("MultiHeadAttention", "GroupedQueryAttention", "GroupQueryAttention")
def multi_head_attention(
    query: Value,
    value: Value,
    key: Value | None = None,
    *,
    node: Call,
    query_mask: Value | None = None,
    value_mask: Value | None = None,
    key_mask: Value | None = None,
    attention_mask: Value | None = None,
    return_attention_scores: bool = False,
    use_causal_mask: bool = False,
    training: object = None,
    num_heads: int | None = None,
    num_query_heads: int | None = None,
    num_key_value_heads: int | None = None,
    key_dim: int | None = None,
    value_dim: int | None = None,
    head_dim: int | None = None,
    output_shape: int | Sequence[int] | None = None,
    attention_axes: int | Sequence[int] | None = None,
    sliding_window: int | None = None,
    use_bias: bool = True,
    use_gate: bool = False,
    dropout: float = 0.0,
    softmax_robust_masking: bool = False,
    flash_attention: object = None,
    query_shape: object = None,
    key_shape: object = None,
    value_shape: object = None,
) -> Any:
    """The two layers differ in the names of their sizes, and in little else."""
    require_inference(training and dropout)
    key = value if key is None else key
    require(query.rank == key.rank == value.rank > 2, "it needs sequences of the same rank")
    output_mask = masks_of(node.operands["query"])
    if node.release < (2, 10):  # which knows only the mask that the call gives
        query_mask = value_mask = key_mask = output_mask = None
    is_grouped = node.layer.kind != "MultiHeadAttention"
    if node.release >= (3, 8) and not is_grouped:
        query_mask = output_mask  # it ignores one that the call gives
        _take_masks_off(node)
    # Keras 3 then leaves the work to `dot_product_attention`, which masks in its own way.
    is_plain = query.rank == 3 and not (dropout or return_attention_scores)
    is_fused = node.release >= (3, 7) and is_plain
    axes = [1] if is_fused else _attention_axes(node, attention_axes, query.rank)

    heads = num_heads or num_query_heads
    width = key_dim or head_dim
    if not heads or not width:
        raise Refusal("it lacks the number or the width of its heads", DAMAGED_HINT)
    shared_heads = num_key_value_heads or heads
    value_width = value_dim or width
    # The axes that stay apart come first, and the heads are the last of them.
    outer = [axis for axis in range(query.rank) if axis not in axes]
    order = [*outer, *axes, query.rank]

    def by_head(part: str, x: Value, count: int, size: int) -> Value:
        y = ops.transpose(_dense(node, part, as_float(x), 1, (count, size), use_bias), order)
        y = ops.regroup(y, [*[1] * len(outer), len(axes), 1])
        return y if count == heads else repeat_heads(y, heads)

    q = by_head("query_dense", query, heads, width)
    k = by_head("key_dense", key, shared_heads, width)
    v = by_head("value_dense", value, shared_heads, value_width)

    masks = _implied_masks(node, query_mask, value_mask, key_mask)
    lengths = ops.size_of(query, 1), ops.size_of(value, 1)
    if use_causal_mask:
        masks.append(causal_mask(*lengths))
    if sliding_window is not None:
        masks.append(abs(steps_behind(*lengths)) < sliding_window)
    mask = attention_mask
    if masks or (node.release >= (3, 7) and (is_fused or not is_grouped)):
        mask = all_of(masks if mask is None else [*masks, mask])
    query_sizes = [ops.size_of(query, axis) if axis < query.rank - 1 else heads for axis in axes]
    key_sizes = [ops.size_of(key, axis) if axis < key.rank - 1 else heads for axis in axes]
    if mask is not None:
        mask = _over_scores(mask, len(outer), query_sizes, key_sizes)

    hiding = _key_mask(node, mask, q, is_fused, softmax_robust_masking)
    weights = hiding.weights(Attention(width**-0.5).scores(q, k))
    if node.release < (3, 10) and len(axes) > 1 and mask is not None:
        weights = _as_keras_rounds(weights, mask)
        y = ops.matmul(weights, v)
    elif return_attention_scores:
        y = ops.matmul(weights, v)
    else:
        y = hiding.attend(q, k, v, width**-0.5)
    y = ops.reshape(y, [*ops.sizes_of(y)[:-2], *query_sizes, value_width])
    y = ops.transpose(y, map(order.index, range(len(order))))
    if use_gate:
        gate = _dense(node, "gate_dense", as_float(query), 1, (heads, value_width), use_bias)
        y *= ops.sigmoid(gate)
    sizes = [output_shape] if isinstance(output_shape, int) else output_shape
    output = Masked(_dense(node, "output_dense", y, 2, sizes or [None], use_bias), output_mask)
    if not return_attention_scores:
        return output
    return [output, ops.reshape(weights, [*ops.sizes_of(weights)[:-2], *query_sizes, *key_sizes])]


def _take_masks_off(node: Call) -> None:
    """Since 3.8 Keras does so to its operands, and the layers that read them later see no mask."""
    for operand in node.operands.values():
        if isinstance(operand, Masked):
            operand.mask = None


def _attention_axes(node: Call, given: int | Sequence[int] | None, rank: int) -> list[int]:
    if given is None:
        return list(range(1, rank - 1))
    axes = [given] if isinstance(given, int) else list(given)
    if node.version >= 3:
        axes = [axis + rank if axis < 0 else axis for axis in axes]
    if not axes or len(set(axes).intersection(range(rank))) != len(axes):
        raise NeedsKeras(f"its attention_axes {given} are not supported")
    return axes


def _dense(
    node: Call, part: str, x: Value, summed: int, sizes: Sequence[Dim | None], use_bias: bool
) -> Value:
    """Replace the last `summed` axes by axes of these sizes."""
    require(part in node.layer.parts, f"the file lacks its {part}", DAMAGED_HINT)
    layer = node.layer.parts[part]
    kernel = layer.weight("kernel", (*x.shape[-summed:], *sizes))
    flat = ops.regroup(x, [*[1] * (x.rank - summed), summed])
    y = nn.matmul(flat, ops.regroup(kernel, [summed, len(sizes)]))
    if use_bias:
        y += ops.regroup(layer.weight("bias", kernel.shape[summed:]), [len(sizes)])
    return ops.reshape(y, [*ops.sizes_of(y)[:-1], *ops.sizes_of(kernel)[summed:]])


def _implied_masks(node: Call, of_queries: Value | None, *of_keys: Value | None) -> list[Value]:
    query_axis, key_axis = (-1, -2) if node.version >= 3 else (2, 1)
    masks = [] if of_queries is None else [ops.expand_dims(of_queries, query_axis)]
    distinct = dict.fromkeys(mask for mask in of_keys if mask is not None)
    return masks + [ops.expand_dims(mask, key_axis) for mask in distinct]


def _over_scores(
    mask: Value, outer: int, query_sizes: list[ops.Size], key_sizes: list[ops.Size]
) -> Value:
    """Return the mask as [..., queries, keys], with an axis for each of the `outer` ones."""
    count = len(query_sizes)
    require(2 * count <= mask.rank <= outer + 2 * count, f"the mask {mask.type} does not fit")
    own = mask.rank - 2 * count
    mask = ops.expand_dims(mask, *range(own, outer))
    if count == 1:
        return mask
    spread = ops.broadcast_to(mask, [*ops.sizes_of(mask)[:outer], *query_sizes, *key_sizes])
    return ops.regroup(spread, [*[1] * outer, count, count])


def _key_mask(node: Call, mask: Value | None, q: Value, is_fused: bool, is_robust: bool) -> KeyMask:
    if node.release < (3, 10) and not (is_robust or is_fused):
        return KeyMask.added(mask, q.dtype)
    allowed = mask if mask is None or mask.dtype == BOOL else as_float(mask) > 0.5
    if is_fused:
        return KeyMask(allowed, masked_score=_LOWEST_SCORE)
    return KeyMask(allowed, zeroes_weights=node.version >= 3)


def _as_keras_rounds(weights: Value, mask: Value) -> Value:
    """Over several axes, a query that may see no key weighs each with 1.

    Keras subtracts the logarithm of the sum there, which is lost beside the penalty.
    """
    sees_any = ops.reduce_axes("any", ops.cast(mask, BOOL), [-1], keep_dims=True)
    return ops.select(sees_any, weights, 1)
