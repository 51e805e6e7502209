"""Dense layers."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value


@lowers("linear")
def linear(x: Value, weight: Value, bias: Value | None) -> Value:
    y = nn.matmul(x, ops.transpose(weight, range(weight.rank)[::-1]))
    return y if bias is None else y + bias
