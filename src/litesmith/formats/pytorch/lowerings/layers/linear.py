"""Dense layers."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value


@lowers("linear")
def linear(x: Value, weight: Value, bias: Value | None) -> Value:
    y = nn.matmul(x, ops.transpose(weight, range(weight.rank)[::-1]))
    return y if bias is None else y + bias


@lowers("bilinear")
def bilinear(left: Value, right: Value, weight: Value, bias: Value | None) -> Value:
    """`weight` is [outputs, left features, right features]."""
    pairs = ops.expand_dims(left, -1) * ops.expand_dims(right, -2)
    flat = ops.regroup(pairs, [*[1] * (left.rank - 1), 2])
    return linear(flat, ops.regroup(weight, [1, 2]), bias)


@lowers("_trilinear")
def trilinear(
    left: Value,
    weight: Value,
    right: Value,
    *,
    expand1: list[int],
    expand2: list[int],
    expand3: list[int],
    sumdim: list[int],
) -> Value:
    axes = (expand1, expand2, expand3, sumdim)
    require(
        axes == ([1, 3], [0], [1, 2], [2, 3]), "only the axes of a bilinear layer are supported"
    )
    return bilinear(left, right, weight, None)
