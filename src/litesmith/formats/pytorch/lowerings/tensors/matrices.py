"""Triangles and diagonals of matrices."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

from litesmith import nn, ops
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.promotion import Scalar, as_tensor
from litesmith.formats.pytorch.lowerings.registry import LOWERINGS, lowers
from litesmith.formats.pytorch.lowerings.tensors.shapes import move_axes, ravel
from litesmith.ir import Value, constant
from litesmith.nn import matrices
from litesmith.nn.grids import arange, number


def _triangle(is_upper: bool, x: Value, offset: ops.Size) -> Value:
    return nn.triangle(x, number(offset), upper=is_upper)


def _triangle_indices(
    is_upper: bool, rows: ops.Size, columns: ops.Size, offset: ops.Size, *_: Any
) -> Value:
    mask = _triangle(is_upper, ops.broadcast_to(constant(True), [rows, columns]), offset)
    return ops.transpose(ops.NonZero()(mask), [1, 0])


for _name, _is_upper in {"tril": False, "triu": True}.items():
    LOWERINGS[_name] = partial(_triangle, _is_upper)
    LOWERINGS[f"{_name}_indices"] = partial(_triangle_indices, _is_upper)


@lowers("diagonal", "linalg_diagonal")
def diagonal(x: Value, offset: ops.Size, dim1: int, dim2: int) -> Value:
    return matrices.diagonal(move_axes(x, [dim1, dim2], [-2, -1]), offset)


@lowers("diagonal_scatter")
def write_diagonal(x: Value, new: Value, offset: ops.Size, dim1: int, dim2: int) -> Value:
    old = move_axes(x, [dim1, dim2], [-2, -1])
    written = matrices.with_diagonal(old, ops.cast(new, x.dtype), offset)
    return move_axes(written, [-2, -1], [dim1, dim2])


@lowers("diag_embed")
def embed_diagonal(x: Value, offset: ops.Size, dim1: int = -2, dim2: int = -1) -> Value:
    size = ops.size_of(x, -1) + ops.as_size(abs(number(offset)))
    zeros = ops.broadcast_to(constant(0, x.dtype), [size, size])
    return move_axes(matrices.with_diagonal(zeros, x, offset), [-2, -1], [dim1, dim2])


@lowers("diagflat")
def embed_flattened(x: Value, offset: ops.Size) -> Value:
    return embed_diagonal(ravel(x), offset)


@lowers("diag")
def embed_or_take_diagonal(x: Value, offset: ops.Size) -> Value:
    return embed_diagonal(x, offset) if x.rank == 1 else matrices.diagonal(x, offset)


@lowers("fill_diagonal")
def fill_diagonal(x: Value, element: Scalar, wraps: bool, *, node: TorchNode) -> Value:
    """In a tall matrix, a diagonal that wraps starts again after one row is left out."""
    first, *others = (
        ops.expand_dims(arange(size), *range(1, x.rank - axis))
        for axis, size in enumerate(ops.sizes_of(x))
    )
    if wraps:
        first = first % (ops.size_of(x, 1) + 1)
    is_on = reduce(ops.logical_and, (ops.equal(first, other) for other in others))
    return ops.select(is_on, as_tensor(element, node.dtype), x)
