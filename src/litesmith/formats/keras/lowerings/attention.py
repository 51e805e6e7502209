"""Attention without projections: Luong's and Bahdanau's."""

from __future__ import annotations

from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.keras.lowerings.attention_weights import KeyMask, all_of, causal_mask
from litesmith.formats.keras.lowerings.call import (
    Call,
    Masked,
    as_float,
    drops_masks_of_lists,
    masks_of,
    passed_on,
    require_inference,
)
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Value
from litesmith.ir.types import BOOL
from litesmith.nn.grids import column


@lowers("Attention", "AdditiveAttention")
def attention(
    inputs: Any,
    *,
    node: Call,
    mask: Any = None,
    training: object = None,
    return_attention_scores: bool = False,
    use_causal_mask: bool = False,
    causal: bool = False,
    use_scale: bool = False,
    score_mode: str = "dot",
    dropout: float = 0.0,
) -> Any:
    require_inference(training and dropout)
    is_list = isinstance(inputs, list) and len(inputs) in (2, 3)
    require(is_list, "it needs a list of the query, the value and perhaps the key")
    query, value, *others = map(as_float, inputs)
    key = others[0] if others else value
    query_mask, value_mask = mask[:2] if mask else (None, None)
    scores = _scores(node, query, key, use_scale, score_mode)

    is_causal = causal or use_causal_mask
    masks = [causal_mask(*ops.sizes_of(scores)[-2:])] if is_causal else []
    if value_mask is not None:
        gets_axis = node.version < 3 or is_causal or value_mask.rank == 2
        masks.append(ops.expand_dims(value_mask, -2) if gets_axis else value_mask)
    if node.release < (3, 16):
        weights = KeyMask.added(all_of(masks), scores.dtype).weights(scores)
    else:
        weights = KeyMask(all_of(masks), zeroes_weights=True).weights(scores)

    y = ops.matmul(weights, value)
    if query_mask is not None:
        y = ops.select(column(ops.cast(query_mask, BOOL)), y, 0)
    own_masks = masks_of(node.operands["inputs"])
    masks_out = None if drops_masks_of_lists(node) else passed_on(node.release, mask, own_masks)
    output = Masked(y, masks_out[0] if masks_out else None)
    return [output, weights] if return_attention_scores else output


def _scores(node: Call, query: Value, key: Value, use_scale: bool, mode: str) -> Value:
    require_choice("score_mode", mode, "dot", "concat")
    is_additive = node.layer.kind == "AdditiveAttention"
    scale = node.weight("scale", query.shape[-1:] if is_additive else ()) if use_scale else 1
    if mode == "dot" and not is_additive:
        return ops.MatMul(False, True)(query, key) * scale
    pairs = ops.expand_dims(query, -2) + ops.expand_dims(key, -3)
    if is_additive:
        return ops.reduce_axes("sum", ops.tanh(pairs) * scale, [-1])
    sums = ops.reduce_axes("sum", ops.tanh(pairs * scale), [-1])
    return sums * node.weight("concat_score_weight", ())
