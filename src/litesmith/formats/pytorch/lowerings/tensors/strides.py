"""Operators that see how a tensor lies in memory, which its declaration tells."""

from __future__ import annotations

import math

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.nn import scatter
from litesmith.nn.grids import arange, column, number

_HINT = "call contiguous() and clone() on it first"


@lowers("sym_stride.int")
def stride(x: Value, dim: int, *, node: TorchNode) -> ops.Size:
    assert node.operand_meta
    order = _memory_order(node)
    inner = order[order.index(dim % x.rank) + 1 :]
    example = math.prod(node.operand_meta.example_sizes[axis] for axis in inner)
    require(example == node.operand_meta.example_strides[dim], "its stride is not known", _HINT)
    return ops.size_product(ops.size_of(x, axis) for axis in inner)


def _storage_offset(node: TorchNode) -> int:
    assert node.operand_meta
    require(node.operand_meta.has_fixed_offset, "its operand starts at a dynamic offset", _HINT)
    return node.operand_meta.example_offset


@lowers("as_strided")
def as_strided(
    x: Value,
    sizes: list[ops.Size],
    strides: list[ops.Size],
    offset: ops.Size | None,
    *,
    node: TorchNode,
) -> Value:
    """A view that reaches outside its operand is refused, or fails while the model runs."""
    memory = ops.reshape(ops.transpose(x, _memory_order(node)), [-1])
    return ops.Gather()(memory, _places(sizes, strides, offset, node))


@lowers("as_strided_scatter")
def write_strided(
    x: Value,
    new: Value,
    sizes: list[ops.Size],
    strides: list[ops.Size],
    offset: ops.Size | None,
    *,
    node: TorchNode,
) -> Value:
    order = _memory_order(node)
    stored = ops.transpose(x, order)
    places = ops.reshape(_places(sizes, strides, offset, node), [-1])
    memory = ops.reshape(stored, [-1])
    inside = ops.Gather()(arange(ops.size_of(memory, 0)), places)  # a gather checks the range
    written = scatter.overwrite_along(memory, inside, ops.reshape(new, [-1]), axis=0)
    return ops.transpose(ops.reshape(written, ops.sizes_of(stored)), np.argsort(order).tolist())


def _places(
    sizes: list[ops.Size],
    strides: list[ops.Size],
    offset: ops.Size | None,
    node: TorchNode,
) -> Value:
    places = number(0 if offset is None else offset - _storage_offset(node))
    for size, step in zip(sizes, strides, strict=True):
        places = column(places) + arange(size) * step
    return places


def _memory_order(node: TorchNode) -> list[int]:
    """The operand's axes from the outermost in, if it fills its memory without gaps or repeats."""
    assert node.operand_meta
    sizes = node.operand_meta.example_sizes
    strides = node.operand_meta.example_strides
    order = sorted(range(len(sizes)), key=lambda axis: (-strides[axis], sizes[axis] == 1))
    covered = 1
    for axis in reversed(order):
        is_dense = sizes[axis] <= 1 or strides[axis] == covered
        require(is_dense, "its operand is a view with gaps or repeats", _HINT)
        covered *= sizes[axis]
    return order
