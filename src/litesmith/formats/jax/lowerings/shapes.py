"""Constants, sizes, and the operations that move elements."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.jax.lowerings.gathering import is_whole
from litesmith.formats.jax.lowerings.registry import Call, lowers
from litesmith.formats.jax.lowerings.spreads import Item, Spread, dense, sizes_of, spread, widened
from litesmith.ir import Constant, Value
from litesmith.ir.types import INT32
from litesmith.nn.cropping import pad_then_crop
from litesmith.nn.grids import arange, number
from litesmith.nn.padding import insert_zeros
from litesmith.ops.operands import integers, is_all


@lowers("constant")
def constant_(*, node: Call, value: Constant | str) -> Item:
    require(isinstance(value, Constant), "its elements are stored outside the module")
    assert isinstance(value, Constant)
    return spread(widened(value), node.shape) if value.rank == 0 else widened(value)


@lowers("get_dimension_size", is_lazy=True)
def dimension_size(x: Item, *, dimension: int) -> Value:
    return number(x.sizes[dimension] if isinstance(x, Spread) else ops.size_of(x, dimension))


def _iota(sizes: Sequence[ops.Size], axis: int, node: Call) -> Item:
    steps = ops.cast(arange(sizes[axis]), node.dtype)
    return spread(ops.expand_dims(steps, *range(1, len(sizes) - axis)), sizes)


@lowers("iota")
def iota(*, node: Call, iota_dimension: int) -> Item:
    return _iota(node.shape, iota_dimension, node)


@lowers("dynamic_iota")
def dynamic_iota(shape: Value, *, node: Call, iota_dimension: int) -> Item:
    return _iota(ops.as_sizes(shape), iota_dimension, node)


def _broadcast(item: Item, sizes: Sequence[ops.Size], axes: Sequence[int]) -> Item:
    """`axes` has the place in the result of each of the operand's axes."""
    x = item.compact if isinstance(item, Spread) else item
    if not x.rank:
        return spread(x, sizes)
    axes = axes[len(axes) - x.rank :]
    x = ops.transpose(x, sorted(range(x.rank), key=axes.__getitem__))
    first = min(axes)
    added = [axis - first for axis in range(first, len(sizes)) if axis not in axes]
    return spread(ops.expand_dims(x, *added), sizes)


@lowers("broadcast_in_dim", is_lazy=True)
def broadcast(x: Item, *, node: Call, broadcast_dimensions: Sequence[int]) -> Item:
    return _broadcast(x, node.shape, broadcast_dimensions)


@lowers("dynamic_broadcast_in_dim", is_lazy=True)
def dynamic_broadcast(
    x: Item,
    shape: Item,
    *,
    broadcast_dimensions: Sequence[int],
    known_nonexpanding_dimensions: Sequence[int] = (),
) -> Item:
    sizes = ops.as_sizes(dense(shape))
    dynamic = [axis for axis, size in enumerate(sizes_of(x)) if not isinstance(size, int)]
    y = _broadcast(x, sizes, broadcast_dimensions)
    if isinstance(y, Spread) and not set(dynamic) <= set(known_nonexpanding_dimensions):
        return ops.broadcast_to(y.compact, sizes)  # a dynamic size may turn out to be 1
    return y


def _reshaped(x: Item, sizes: Sequence[ops.Size]) -> Item:
    if isinstance(x, Spread) and x.compact.rank == 0:
        return spread(x.compact, sizes)
    return ops.reshape(dense(x), sizes)


@lowers("reshape", is_lazy=True)
def reshape(x: Item, *, node: Call) -> Item:
    return _reshaped(x, node.shape)


@lowers("dynamic_reshape", is_lazy=True)
def dynamic_reshape(x: Item, shape: Item) -> Item:
    return _reshaped(x, ops.as_sizes(dense(shape)))


@lowers("transpose")
def transpose(x: Value, *, permutation: Sequence[int]) -> Value:
    return ops.transpose(x, permutation)


@lowers("reverse")
def reverse(x: Value, *, dimensions: Sequence[int]) -> Value:
    return ops.Reverse(tuple(sorted(dimensions)))(x) if dimensions else x


@lowers("concatenate")
def concatenate(*parts: Value, dimension: int) -> Value:
    return ops.concat(list(parts), dimension)


def _sliced(
    x: Value, starts: Sequence[ops.Size], stops: Sequence[ops.Size], steps: Sequence[ops.Size]
) -> Value:
    slices = []
    for axis, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        end = None if is_whole(x, axis, stop) else stop
        if step == 1 and (isinstance(start, Value) or isinstance(end, Value)):
            # The bounds lie within the axis. A slice would clamp them, and so blur the size.
            x = nn.narrow(x, axis=axis, start=start, size=stop - start)
            start, end = 0, None
        slices.append(nn.AxisSlice(start, end, step))
    return nn.strided_slice(x, slices)


@lowers("slice")
def slice_(
    x: Value, *, start_indices: Sequence[int], limit_indices: Sequence[int], strides: Sequence[int]
) -> Value:
    return _sliced(x, start_indices, limit_indices, strides)


@lowers("real_dynamic_slice")
def real_dynamic_slice(x: Value, starts: Value, stops: Value, steps: Value) -> Value:
    return _sliced(x, ops.as_sizes(starts), ops.as_sizes(stops), ops.as_sizes(steps))


@lowers("dynamic_slice")
def dynamic_slice(x: Value, *starts: Value, slice_sizes: Sequence[int]) -> Value:
    return _block(x, starts, slice_sizes, ops.sizes_of(x))


@lowers("jax.dynamic_slice")
def dynamic_slice_of_any_size(x: Value, starts: Value, sizes: Value, limits: Value) -> Value:
    firsts = [number(start) for start in ops.as_sizes(ops.saturate(starts))]
    return _block(x, firsts, ops.as_sizes(sizes), ops.as_sizes(limits))


def _block(
    x: Value, starts: Sequence[Value], sizes: Sequence[ops.Size], limits: Sequence[ops.Size]
) -> Value:
    """A start moves back as far as the slice needs to end at its limit."""
    for axis, (start, size, limit) in enumerate(zip(starts, sizes, limits, strict=True)):
        if is_whole(x, axis, size):
            continue
        first = ops.clip(ops.saturate(start), 0, limit - size)
        if size == 1:  # as every reader's loops take a row
            x = ops.expand_dims(ops.Gather(axis)(x, first), axis)
        else:
            x = nn.narrow(x, axis=axis, start=ops.as_size(first), size=size)
    return x


@lowers("dynamic_update_slice")
def dynamic_update_slice(x: Value, block: Value, *starts: Value) -> Value:
    if not starts:
        return block
    return ops.UpdateSlice()(x, block, ops.vector([ops.as_size(ops.saturate(i)) for i in starts]))


def padded(
    x: Value,
    filler: Value,
    lows: Sequence[ops.Size],
    highs: Sequence[ops.Size],
    gaps: Sequence[int],
) -> Value:
    """Put `gaps` fillers between the elements, and then pad the ends. Negative amounts crop."""
    if any(gaps):
        is_original = ops.broadcast_to(number(1), ops.sizes_of(x))
        for axis, gap in enumerate(gaps):
            if gap:
                x = insert_zeros(x, axis, gap + 1)
                is_original = insert_zeros(is_original, axis, gap + 1)
        if not is_all(filler, 0):
            x = ops.select(is_original > 0, x, filler)
    margins = list(zip(lows, highs, strict=True))
    return pad_then_crop(x, margins, mode="constant", filler=filler)


@lowers("pad")
def pad(
    x: Value,
    filler: Value,
    *,
    edge_padding_low: Sequence[int],
    edge_padding_high: Sequence[int],
    interior_padding: Sequence[int],
) -> Value:
    return padded(x, filler, edge_padding_low, edge_padding_high, interior_padding)


@lowers("dynamic_pad")
def dynamic_pad(x: Value, filler: Value, lows: Value, highs: Value, gaps: Value) -> Value:
    interior = integers(ops.cast(gaps, INT32), "the padding between elements")
    return padded(x, filler, ops.as_sizes(lows), ops.as_sizes(highs), interior)
