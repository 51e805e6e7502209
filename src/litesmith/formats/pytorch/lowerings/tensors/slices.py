"""Regular parts of a tensor: taking them, writing them, and splitting into them."""

from __future__ import annotations

from itertools import pairwise

from litesmith import nn, ops
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.formats.pytorch.lowerings.tensors.arguments import axis_in, declared_size, with_rank
from litesmith.ir import Value
from litesmith.ir.types import INT32_MAX
from litesmith.nn import blocks, slicing
from litesmith.nn.grids import number
from litesmith.ops.operands import integer

Bound = ops.Size | None


@lowers("slice")
def take_slice(
    x: Value, dim: int, start: Bound, end: Bound, step: ops.Size, *, node: TorchNode
) -> Value:
    axis = axis_in(x, dim)
    length = declared_size(node, axis)
    if isinstance(start, Value) and length is not None and step == 1:
        first = blocks.slice_start(start, ops.size_of(x, axis))
        return nn.narrow(x, axis=axis, start=first, size=length)
    return _sliced(x, axis, start, end, step)


@lowers("slice_scatter")
def write_slice(x: Value, new: Value, dim: int, start: Bound, end: Bound, step: ops.Size) -> Value:
    axis = axis_in(x, dim)
    first = 0 if start is None else start
    return slicing.write_along(x, ops.cast(new, x.dtype), axis=axis, start=first, step=step)


@lowers("select")
def select(x: Value, dim: int, index: ops.Size) -> Value:
    return nn.gather(x, number(index), axis=dim)


@lowers("select_scatter")
def write_selected(x: Value, new: Value, dim: int, index: ops.Size) -> Value:
    axis = axis_in(x, dim)
    return blocks.write_block(x, ops.expand_dims(ops.cast(new, x.dtype), axis), {axis: index})


@lowers("narrow", "narrow_copy")
def narrow(x: Value, dim: int, start: ops.Size, length: ops.Size) -> Value:
    axis = axis_in(x, dim)
    first = blocks.from_front(start, ops.size_of(x, axis))
    if isinstance(first, int) and isinstance(length, int) and isinstance(x.shape[axis], int):
        return ops.take(x, axis, ops.Span(first, first + length))
    return nn.narrow(x, axis=axis, start=first, size=length)


@lowers("split", "unsafe_split", "split_with_sizes", "unsafe_split_with_sizes")
def split(x: Value, size: ops.Size | list[ops.Size], dim: int, *, node: TorchNode) -> list[Value]:
    axis = axis_in(x, dim)
    if isinstance(size, list):
        return nn.split_by_sizes(x, size, axis=axis)
    whole_parts = len(node.metas) - 1
    rest = ops.size_of(x, axis) - size * whole_parts
    return nn.split_by_sizes(x, [*[size] * whole_parts, rest], axis=axis)


@lowers("chunk", "unsafe_chunk")
def chunk(x: Value, chunks: int, dim: int, *, node: TorchNode) -> list[Value]:
    return split(x, (ops.size_of(x, dim) + (chunks - 1)) // chunks, dim, node=node)


@lowers("unbind")
def unbind(x: Value, dim: int, *, node: TorchNode) -> list[Value]:
    if isinstance(x.shape[dim], int) and 0 not in x.shape:
        return ops.unstack(x, dim)
    return [select(x, dim, index) for index in range(len(node.metas))]


@lowers("tensor_split")
def tensor_split(x: Value, cuts: ops.Size | list[ops.Size], dim: int) -> list[Value]:
    """`cuts` is the number of parts, of which the first are the larger, or where to cut."""
    axis = axis_in(x, dim)
    if isinstance(cuts, list):
        return [_sliced(x, axis, start, end) for start, end in pairwise([None, *cuts, None])]
    count = integer(number(cuts), "the number of parts")
    sizes = [(ops.size_of(x, axis) + (count - 1 - part)) // count for part in range(count)]
    return nn.split_by_sizes(x, sizes, axis=axis)


@lowers("tensor_split.tensor_indices_or_sections")
def split_by_tensor(x: Value, cuts: Value, dim: int, *, node: TorchNode) -> list[Value]:
    return tensor_split(x, ops.as_sizes(cuts) if cuts.rank else len(node.metas), dim)


@lowers("vsplit")
def split_rows(x: Value, cuts: ops.Size | list[ops.Size]) -> list[Value]:
    return tensor_split(x, cuts, 0)


@lowers("hsplit")
def split_columns(x: Value, cuts: ops.Size | list[ops.Size]) -> list[Value]:
    return tensor_split(x, cuts, min(x.rank - 1, 1))


@lowers("dsplit")
def split_depth(x: Value, cuts: ops.Size | list[ops.Size]) -> list[Value]:
    return tensor_split(x, cuts, 2)


@lowers("unfold")
def unfold(x: Value, dim: int, size: ops.Size, step: ops.Size) -> Value:
    axis = axis_in(x, dim)
    windows = slicing.sliding_windows(with_rank(x, 1), axis=axis, size=size, step=step)
    return ops.move_axis(windows, axis + 1, -1) if x.rank else ops.take(windows, 0, 0)


def _sliced(x: Value, axis: int, start: Bound, end: Bound, step: ops.Size = 1) -> Value:
    slices = [nn.AxisSlice()] * x.rank
    slices[axis] = nn.AxisSlice(start, None if end == INT32_MAX else end, step)
    return nn.strided_slice(x, slices)
