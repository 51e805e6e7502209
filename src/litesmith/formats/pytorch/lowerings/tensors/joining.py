"""Joining tensors, repeating them, and changing the order of their elements."""

from __future__ import annotations

import itertools
import math

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.promotion import promoted
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.formats.pytorch.lowerings.tensors.arguments import axis_in, with_rank
from litesmith.formats.pytorch.lowerings.tensors.shapes import at_least_3d
from litesmith.ir import Value, constant
from litesmith.ir.types import INT32, static
from litesmith.nn import repeating
from litesmith.nn.grids import column, number

MAX_COMBINED = 1 << 22  # elements in the table of combinations


@lowers("cat", "concat", "concatenate", "prims.cat")
def concat(tensors: list[Value], dim: int, *, node: TorchNode) -> Value:
    """An empty vector may stand among tensors of any shape."""
    parts = [x for x in tensors if x.shape != (0,)] or tensors[:1]
    filled = [x for x in parts if x.shape[dim % x.rank] != 0] or parts[:1]
    return ops.concat(promoted(*filled, dtype=node.dtype), dim % parts[0].rank)


@lowers("stack")
def stack(tensors: list[Value], dim: int, *, node: TorchNode) -> Value:
    return ops.stack(promoted(*tensors, dtype=node.dtype), dim)


@lowers("hstack")
def join_columns(tensors: list[Value], *, node: TorchNode) -> Value:
    return concat([with_rank(x, 1) for x in tensors], int(tensors[0].rank > 1), node=node)


@lowers("vstack", "row_stack")
def join_rows(tensors: list[Value], *, node: TorchNode) -> Value:
    return concat([with_rank(x, 2) for x in tensors], 0, node=node)


@lowers("dstack")
def join_depth(tensors: list[Value], *, node: TorchNode) -> Value:
    return concat([at_least_3d(x) for x in tensors], 2, node=node)


@lowers("column_stack")
def stack_columns(tensors: list[Value], *, node: TorchNode) -> Value:
    return concat([x if x.rank > 1 else column(with_rank(x, 1)) for x in tensors], 1, node=node)


@lowers("block_diag")
def block_diagonal(tensors: list[Value], *, node: TorchNode) -> Value:
    blocks = [with_rank(x, 2) for x in promoted(*tensors, dtype=node.dtype)]
    edges = list(itertools.accumulate((ops.size_of(x, 1) for x in blocks), initial=0))
    rows = [
        nn.pad(x, [(0, 0), (start, edges[-1] - end)])
        for x, (start, end) in zip(blocks, itertools.pairwise(edges), strict=True)
    ]
    return ops.concat(rows, 0)


@lowers("repeat", "tile")
def tile(x: Value, counts: list[ops.Size]) -> Value:
    x = with_rank(x, len(counts))
    if all(count == 1 for count in counts):
        return x
    return ops.Tile()(x, ops.vector([1] * (x.rank - len(counts)) + counts))


@lowers("repeat_interleave")
def repeat_each(x: Value, counts: ops.Size, dim: int | None, total: ops.Size | None) -> Value:
    x = ops.reshape(x, [-1]) if dim is None else with_rank(x, 1)
    axis = axis_in(x, dim or 0)
    if isinstance(counts, Value) and counts.type.size != 1:
        return ops.Gather(axis)(x, repeated_indices(counts, total=total))
    return repeating.repeat_each(x, ops.as_size(number(counts)), axis=axis)


@lowers("repeat_interleave.Tensor")
def repeated_indices(counts: Value, total: ops.Size | None) -> Value:
    return repeating.repeated_indices(ops.cast(counts, INT32), total)


@lowers("meshgrid")
def meshgrid(tensors: list[Value], indexing: str = "ij") -> list[Value]:
    vectors = [with_rank(x, 1) for x in tensors]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    sizes = [ops.size_of(vectors[axis], 0) for axis in axes]
    return [
        ops.broadcast_to(ops.expand_dims(x, *(each for each in axes if each != axis)), sizes)
        for x, axis in zip(vectors, axes, strict=True)
    ]


@lowers("cartesian_prod")
def cartesian_product(tensors: list[Value]) -> Value:
    if len(tensors) == 1:
        return tensors[0]
    return ops.regroup(ops.stack(meshgrid(tensors), -1), [len(tensors), 1])


@lowers("combinations")
def combinations(x: Value, length: int, with_replacement: bool) -> Value:
    if not length:
        return ops.take(x, 0, ops.Span(None, 0))
    size = static(x.shape[0], "the number of elements to combine")
    count = math.comb(size + (length - 1) * with_replacement, length)
    require(count * length <= MAX_COMBINED, f"there are over {MAX_COMBINED} elements to combine")
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    table = np.array(list(choose(range(size), length)), INT32).reshape(count, length)
    return ops.Gather()(x, constant(table))


@lowers("flip", "prims.rev")
def flip(x: Value, dims: list[int]) -> Value:
    axes = sorted(axis_in(x, dim) for dim in dims if x.rank and x.shape[dim] != 1)
    if not x.type.is_static:  # LiteRT's reverse crashes on some empty tensors
        return ops.subscript(x, dict.fromkeys(axes, ops.Span(step=-1)))
    return ops.Reverse(tuple(axes))(x) if axes else x


@lowers("flipud")
def flip_rows(x: Value) -> Value:
    return flip(x, [0])


@lowers("fliplr")
def flip_columns(x: Value) -> Value:
    return flip(x, [1])


@lowers("rot90")
def rotate(x: Value, turns: int, dims: list[int]) -> Value:
    first, second = (axis_in(x, dim) for dim in dims)
    flipped = flip(x, [[], [second], [first, second], [first]][turns % 4])
    swapped = {first: second, second: first} if turns % 2 else {}
    return ops.transpose(flipped, [swapped.get(axis, axis) for axis in range(x.rank)])


@lowers("roll")
def roll(x: Value, shifts: list[ops.Size], dims: list[int]) -> Value:
    if not dims or not x.rank:
        return ops.reshape(roll(ops.reshape(x, [-1]), shifts, [0]), ops.sizes_of(x))
    for shift, dim in zip(shifts, dims, strict=True):
        x = nn.roll(x, number(shift), axis=axis_in(x, dim))
    return x


@lowers("fft_fftshift")
def center_spectrum(x: Value, dims: list[int] | None) -> Value:
    return _roll_by_half(x, dims, 1)


@lowers("fft_ifftshift")
def uncenter_spectrum(x: Value, dims: list[int] | None) -> Value:
    return _roll_by_half(x, dims, -1)


def _roll_by_half(x: Value, dims: list[int] | None, direction: int) -> Value:
    axes = list(range(x.rank)) if dims is None else dims
    return roll(x, [ops.size_of(x, axis) // 2 * direction for axis in axes], axes) if axes else x
