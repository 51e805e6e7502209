"""Rotary position embedding."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32


class Rotary(NamedTuple):
    """Each pair of features turns by its frequency times the position, and grows by the factor."""

    frequencies: tuple[float, ...]
    factor: float = 1.0

    @property
    def width(self) -> int:
        return 2 * len(self.frequencies)


def rotation_factors(positions: Value, rotary: Rotary, size: int) -> tuple[Value, Value]:
    """What `rotate_halves` multiplies by, for `size` features. Those beyond the width stay."""
    still = size - rotary.width
    count = len(rotary.frequencies)
    angles = positions * np.array([*rotary.frequencies * 2, *[0] * still], FLOAT32)
    lengths = np.repeat([rotary.factor, 1], [rotary.width, still]).astype(FLOAT32)
    signs = np.repeat([-1, 1, 0], [count, count, still]).astype(FLOAT32)
    cos = ops.cos(angles)
    return cos if rotary.factor == 1 else cos * lengths, ops.sin(angles) * (lengths * signs)


def rotate_halves(x: Value, cos: Value, sin: Value, *, width: int) -> Value:
    """Feature i of the last axis is paired with feature i + width / 2."""
    spans = [ops.Span(width // 2, width), ops.Span(None, width // 2)]
    if width != x.shape[-1]:
        spans.append(ops.Span(width))
    return x * cos + ops.concat([ops.take(x, -1, span) for span in spans], -1) * sin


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
