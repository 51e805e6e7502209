"""Reading and writing at the indices, or under the masks, that tensors give."""

from __future__ import annotations

import numpy as np

from litesmith import nn, ops
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.pytorch.lowerings.promotion import Scalar, as_tensor
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.formats.pytorch.lowerings.tensors.arguments import axis_in, with_rank
from litesmith.formats.pytorch.lowerings.tensors.shapes import broadcast_together, ravel
from litesmith.ir import Value
from litesmith.ir.types import BOOL, INT32
from litesmith.nn import scatter, subscripts
from litesmith.nn.grids import arange, column

_REDUCTIONS = {
    "none": "none",
    "add": "add",
    "sum": "add",
    "multiply": "mul",
    "prod": "mul",
    "mean": "mean",
    "amax": "max",
    "amin": "min",
}


@lowers("index", "_unsafe_index")
def index(x: Value, indices: list[Value | None]) -> Value:
    return subscripts.read(x, _subscript(indices))


@lowers("index_put", "_unsafe_index_put")
def index_put(x: Value, indices: list[Value | None], new: Value, accumulate: bool) -> Value:
    reduction = "add" if accumulate else "none"
    return subscripts.write(x, _subscript(indices), ops.cast(new, x.dtype), reduction=reduction)


@lowers("index_select")
def index_select(x: Value, dim: int, indices: Value) -> Value:
    y = ops.Gather(axis_in(x, dim))(with_rank(x, 1), ops.cast(ravel(indices), INT32))
    return y if x.rank else ops.reshape(y, [])


@lowers("index_reduce")
def index_reduce(
    x: Value, dim: int, indices: Value, new: Value, reduce: str, include_self: bool = True
) -> Value:
    axis = axis_in(x, dim)
    y = subscripts.write(
        with_rank(x, 1),
        [*[None] * axis, ravel(indices)],
        ops.cast(new, x.dtype),
        reduction=_reduction(reduce),
        includes_old=include_self,
        wraps=False,
    )
    return ops.reshape(y, ops.sizes_of(x))


@lowers("index_copy")
def index_copy(x: Value, dim: int, indices: Value, new: Value) -> Value:
    return index_reduce(x, dim, indices, new, "none")


@lowers("index_add")
def index_add(x: Value, dim: int, indices: Value, new: Value, alpha: Scalar) -> Value:
    scaled = new if alpha == 1 else new * as_tensor(alpha, new.dtype)
    return index_reduce(x, dim, indices, scaled, "sum")


@lowers("index_fill")
def index_fill(x: Value, dim: int, indices: Value, element: Scalar) -> Value:
    subscript = [*[None] * axis_in(x, dim), ravel(indices)]
    y = subscripts.write(with_rank(x, 1), subscript, as_tensor(element, x.dtype))
    return ops.reshape(y, ops.sizes_of(x))


@lowers("gather")
def gather(x: Value, dim: int, indices: Value, sparse_grad: bool) -> Value:
    if 0 in indices.shape:
        return ops.broadcast_to(as_tensor(0, x.dtype), ops.sizes_of(indices))
    y = nn.gather_elements(with_rank(x, 1), with_rank(indices, 1), axis=dim, wraps=False)
    return ops.reshape(y, ops.sizes_of(indices))


@lowers("take_along_dim")
def take_along(x: Value, indices: Value, dim: int | None) -> Value:
    if dim is None:
        return take(x, ravel(indices))
    axis = axis_in(x, dim)
    shapes = [
        ops.vector([1 if each == axis else size for each, size in enumerate(ops.sizes_of(operand))])
        for operand in (x, indices)
    ]
    sizes = ops.as_sizes(ops.BroadcastShapes()(*shapes))
    x, indices = (
        ops.broadcast_to(operand, [*sizes[:axis], ops.size_of(operand, axis), *sizes[axis + 1 :]])
        for operand in (x, indices)
    )
    return nn.gather_elements(x, indices, axis=axis)


@lowers("take")
def take(x: Value, indices: Value) -> Value:
    return nn.gather(ravel(x), indices)


@lowers("put")
def put(x: Value, indices: Value, new: Value, accumulate: bool) -> Value:
    y = index_put(ravel(x), [ravel(indices)], ravel(new), accumulate)
    return ops.reshape(y, ops.sizes_of(x))


@lowers("scatter", "scatter_reduce")
def scatter_elements(
    x: Value,
    dim: int,
    indices: Value,
    new: Scalar,
    *,
    reduce: str = "none",
    include_self: bool = True,
) -> Value:
    """`new` may be larger than `indices`, and then only its first elements count."""
    if 0 in indices.shape:
        return x
    indices = with_rank(indices, 1)
    new = as_tensor(new, x.dtype)
    if new.rank:
        new = ops.Window()(new, [0] * new.rank, ops.shape_of(indices))
    y = nn.scatter_elements(
        with_rank(x, 1),
        indices,
        ops.broadcast_to(new, ops.sizes_of(indices)),
        axis=dim,
        wraps=False,
        reduction=_reduction(reduce),
        includes_old=include_self,
    )
    return ops.reshape(y, ops.sizes_of(x))


@lowers("scatter_add")
def scatter_add(x: Value, dim: int, indices: Value, new: Value) -> Value:
    return scatter_elements(x, dim, indices, new, reduce="sum")


@lowers("masked_select")
def masked_select(x: Value, mask: Value) -> Value:
    x, mask = broadcast_together([x, ops.cast(mask, BOOL)])
    return subscripts.read(x, [mask])


@lowers("masked_scatter")
def masked_scatter(x: Value, mask: Value, source: Value) -> Value:
    x, mask = broadcast_together([x, ops.cast(mask, BOOL)])
    return subscripts.fill_in_order(x, mask, source)


@lowers("nonzero", "argwhere")
def nonzero(x: Value) -> Value:
    return ops.take(ops.NonZero()(with_rank(x, 1)), 1, ops.Span(None, x.rank))


@lowers("nonzero_numpy", "where.default")
def nonzero_by_axis(x: Value) -> list[Value]:
    return ops.unstack(nonzero(with_rank(x, 1)), 1)


@lowers("nonzero_static")
def first_nonzero(x: Value, count: ops.Size, filler: ops.Size) -> Value:
    """No size depends on the data: each nonzero element adds its number to the row that it gets."""
    is_found = ops.cast(ops.cast(ravel(x), BOOL), INT32)
    rows = ops.minimum(ops.Cumsum(0, exclusive=True)(is_found), count)
    numbers = (arange(ops.size_of(is_found, 0)) + 1) * is_found
    with_spare_row = scatter.sums(column(rows), numbers, ops.vector([count + 1]))
    places = column(nn.narrow(with_spare_row, axis=0, start=0, size=count)) - 1
    sizes = [ops.as_size(ops.maximum(size, 1)) for size in ops.sizes_of(x)]
    strides = [ops.size_product(sizes[axis + 1 :]) for axis in range(x.rank)]
    return ops.select(places < 0, filler, places // ops.vector(strides) % ops.vector(sizes))


def _subscript(indices: list[Value | None]) -> list[Value | None]:
    """An index of bytes is a mask."""
    return [ops.cast(x, BOOL) if x is not None and x.dtype == np.uint8 else x for x in indices]


def _reduction(name: str) -> str:
    require_choice("reduce", name, *_REDUCTIONS)
    return _REDUCTIONS[name]
