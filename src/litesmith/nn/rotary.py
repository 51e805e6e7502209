"""Rotary position embedding."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Value


def rotary_embedding(
    x: Value, cos: Value, sin: Value, *, width: int, is_interleaved: bool
) -> Value:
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
