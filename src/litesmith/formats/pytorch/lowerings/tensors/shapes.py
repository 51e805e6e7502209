"""Operators that give the same elements another shape, or their axes another order."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from litesmith import ops
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.registry import LOWERINGS, lowers
from litesmith.formats.pytorch.lowerings.tensors.arguments import axis_in, with_rank
from litesmith.ir import Value
from litesmith.nn.complex_numbers import conjugate


@lowers("reshape", "view.default", "_unsafe_view")
def reshape(x: Value, sizes: list[ops.Size]) -> Value:
    return ops.reshape(x, sizes)


@lowers("reshape_as", "view_as")
def reshape_as(x: Value, other: Value) -> Value:
    return ops.reshape(x, ops.sizes_of(other))


@lowers("flatten")
def flatten(x: Value, start_dim: int, end_dim: int) -> Value:
    first = axis_in(x, start_dim)
    last = axis_in(x, end_dim)
    return ops.regroup(
        with_rank(x, 1), [1] * first + [last + 1 - first] + [1] * (x.rank - last - 1)
    )


@lowers("ravel")
def ravel(x: Value) -> Value:
    return ops.reshape(x, [-1])


@lowers("unflatten")
def unflatten(x: Value, dim: int, parts: list[ops.Size]) -> Value:
    axis = axis_in(x, dim)
    sizes = ops.sizes_of(x)
    given = [part for part in parts if not _is_open(part)]
    parts = [sizes[axis] // ops.size_product(given) if _is_open(part) else part for part in parts]
    return ops.reshape(x, [*sizes[:axis], *parts, *sizes[axis + 1 :]])


@lowers("squeeze", "prims.squeeze")
def squeeze(x: Value, dim: int | list[int] | None = None, *, node: TorchNode) -> Value:
    """Tracing has decided which axes go. A dynamic one stays, even if a run gives it size 1."""
    assert node.operand_meta
    shape = node.operand_meta.shape
    dims = range(x.rank) if dim is None else [dim] if isinstance(dim, int) else dim
    return ops.squeeze(x, *(each for each in dims if x.rank and shape[each] == 1))


@lowers("unsqueeze")
def unsqueeze(x: Value, dim: int) -> Value:
    return ops.expand_dims(x, dim)


def at_least_3d(x: Value) -> Value:
    return x if x.rank >= 3 else ops.expand_dims(with_rank(x, 2), 2)


def _on_each(function: Callable[[Value], Value], x: Value | list[Value]) -> Any:
    return [function(each) for each in x] if isinstance(x, list) else function(x)


LOWERINGS["atleast_1d"] = partial(_on_each, partial(with_rank, rank=1))
LOWERINGS["atleast_2d"] = partial(_on_each, partial(with_rank, rank=2))
LOWERINGS["atleast_3d"] = partial(_on_each, at_least_3d)


@lowers("permute", "prims.transpose")
def permute(x: Value, dims: list[int]) -> Value:
    return ops.transpose(x, [axis_in(x, dim) for dim in dims])


@lowers("transpose", "swapaxes", "swapdims")
def transpose(x: Value, first: int, second: int) -> Value:
    swapped = {axis_in(x, first): axis_in(x, second), axis_in(x, second): axis_in(x, first)}
    return ops.transpose(x, [swapped.get(axis, axis) for axis in range(x.rank)])


@lowers("t", "numpy_T")
def reverse_axes(x: Value) -> Value:
    return ops.transpose(x, reversed(range(x.rank)))


@lowers("mT")
def transpose_matrices(x: Value) -> Value:
    return transpose(x, -2, -1) if x.rank else x


@lowers("mH", "matrix_H", "adjoint")
def adjoint(x: Value) -> Value:
    return transpose_matrices(conjugate(x) if x.dtype.kind == "c" else x)


@lowers("movedim", "moveaxis")
def move_axes(x: Value, source: int | list[int], destination: int | list[int]) -> Value:
    if not x.rank:
        return x
    sources, destinations = (
        [axis_in(x, dim) for dim in ([dims] if isinstance(dims, int) else dims)]
        for dims in (source, destination)
    )
    order = [axis for axis in range(x.rank) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return ops.transpose(x, order)


@lowers("expand", "broadcast_to")
def expand(x: Value, sizes: list[ops.Size]) -> Value:
    x = with_rank(x, len(sizes))
    wanted = [ops.size_of(x, axis) if _is_open(size) else size for axis, size in enumerate(sizes)]
    return ops.broadcast_to(x, wanted)


@lowers("expand_as")
def expand_as(x: Value, other: Value) -> Value:
    return expand(x, ops.sizes_of(other))


@lowers("broadcast_tensors")
def broadcast_together(tensors: list[Value]) -> list[Value]:
    shape = reduce(ops.BroadcastShapes(), map(ops.shape_of, tensors))
    return [ops.broadcast_to(x, shape) for x in tensors]


@lowers("prims.broadcast_in_dim")
def broadcast_axes(x: Value, sizes: list[ops.Size], places: list[int]) -> Value:
    new_axes = [axis for axis in range(len(sizes)) if axis not in places]
    return ops.broadcast_to(ops.expand_dims(x, *new_axes), sizes)


@lowers("sum_to_size")
def sum_to_size(x: Value, sizes: list[ops.Size], *, node: TorchNode) -> Value:
    padded = [1] * (x.rank - len(sizes)) + sizes
    axes = [axis for axis, size in enumerate(padded) if isinstance(size, int) and size == 1]
    return ops.reshape(ops.reduce_axes("sum", ops.cast(x, node.dtype), axes), sizes)


def _is_open(size: ops.Size) -> bool:
    return isinstance(size, int) and size == -1
