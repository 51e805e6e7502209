"""Axes and sizes, as PyTorch's operators take them."""

from __future__ import annotations

from litesmith import ops
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.ir import Value
from litesmith.ir.types import normalize_axis


def axis_in(x: Value, dim: int) -> int:
    """A scalar counts as having one axis."""
    return normalize_axis(dim, max(x.rank, 1))


def with_rank(x: Value, rank: int) -> Value:
    """`x` with leading axes of size 1, if it has too few."""
    return ops.expand_dims(x, *range(rank - x.rank))


def declared_size(node: TorchNode, axis: int) -> int | None:
    """A size of the result, if tracing has found it to be fixed."""
    size = node.meta.shape[axis]
    return size if isinstance(size, int) else None
