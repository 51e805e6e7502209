"""Sums, products, quotients and powers of elements."""

from __future__ import annotations

from litesmith import ops
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.promotion import Scalar, promoted
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value


@lowers("add")
def add(x: Value, other: Scalar, alpha: Scalar = 1, *, node: TorchNode) -> Value:
    x, other, factor = promoted(x, other, alpha, dtype=node.dtype)
    return x + (other if alpha == 1 else other * factor)


@lowers("mul")
def mul(x: Value, other: Scalar, *, node: TorchNode) -> Value:
    return ops.mul(*promoted(x, other, dtype=node.dtype))
