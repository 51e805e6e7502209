"""Scaled dot-product attention."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.formats.pytorch.lowerings.layers.dropout import require_no_dropout
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.ir.types import BOOL
from litesmith.nn.attention_masks import Mask, compact, mask_of_bias
from litesmith.nn.grids import arange, column, number


@lowers("scaled_dot_product_attention")
def attention(
    q: Value,
    k: Value,
    v: Value,
    given_mask: Value | None,
    dropout: float,
    is_causal: bool,
    scale: float | Value | None,
    has_groups: bool,
) -> Value:
    """A query that may see no key gives zeros."""
    require_no_dropout(dropout)
    width = ops.size_of(q, -1)
    if scale is None:
        scale = (
            max(width, 1) ** -0.5 if isinstance(width, int) else ops.rsqrt(number(width, q.dtype))
        )
    if isinstance(scale, Value):
        q = q * ops.cast(scale, q.dtype)
        scale = 1.0
    mask = _mask(given_mask, is_causal, q, k)
    return nn.dot_product_attention(q, k, v, mask=mask, scale=scale, has_groups=has_groups)


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    q: Value,
    k: Value,
    v: Value,
    dropout: float,
    is_causal: bool,
    given_mask: Value | None,
    scale: float | None,
) -> list[Value | None]:
    """The second result only serves the gradient."""
    return [attention(q, k, v, given_mask, dropout, is_causal, scale, True), None]


def _mask(given: Value | None, is_causal: bool, q: Value, k: Value) -> Mask:
    if given is None:
        mask = Mask()
    else:
        mask = Mask(compact(given)) if given.dtype == BOOL else mask_of_bias(given)
    if not is_causal:
        return mask
    is_past = column(arange(ops.size_of(q, -2))) >= arange(ops.size_of(k, -2))
    if mask.allowed is None:
        return mask._replace(allowed=is_past, has_empty_rows=False)
    return mask._replace(allowed=mask.allowed & is_past)
