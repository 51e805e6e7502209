"""Pooling to given sizes, over [batch, channels, *space].

Along an axis that goes from `old` to `new` elements, bin `i` reaches from floor(i * old / new) to
ceil((i + 1) * old / new). So bins may overlap, and differ in length.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from litesmith import ops
from litesmith.ir import Value
from litesmith.nn import pooling
from litesmith.nn.grids import arange, column, number
from litesmith.nn.layouts import CHANNELS_FIRST


def average_pool(x: Value, sizes: Sequence[ops.Size]) -> Value:
    if all(size == 1 for size in sizes):
        return pooling.global_average_pool(x, layout=CHANNELS_FIRST)
    if (y := _by_kernel(pooling.average_pool, x, sizes)) is not None:
        return y
    for axis, size in _changed_axes(x, sizes):
        starts, stops = _bounds(ops.size_of(x, axis), size)
        positions = arange(ops.size_of(x, axis))
        is_inside = (positions >= starts) & (positions < stops)
        shares = ops.cast(is_inside, x.dtype) / ops.cast(stops - starts, x.dtype)
        x = ops.move_axis(ops.MatMul(False, True)(ops.move_axis(x, axis, -1), shares), -1, axis)
    return x


def max_pool(x: Value, sizes: Sequence[ops.Size]) -> Value:
    if all(size == 1 for size in sizes):
        return pooling.global_max_pool(x, layout=CHANNELS_FIRST)
    if (y := _by_kernel(pooling.max_pool, x, sizes)) is not None:
        return y
    for axis, size in _changed_axes(x, sizes):
        x = ops.reduce_axes("max", _bins(x, axis, size), [axis + 1])
    return x


def max_indices(x: Value, sizes: Sequence[ops.Size]) -> Value:
    """The int32 index of each bin's first maximum, among the pixels of its channel."""
    space = ops.sizes_of(x)[2:]
    ids = ops.broadcast_to(ops.reshape(arange(ops.size_product(space)), space), ops.sizes_of(x))
    for axis, size in reversed(_changed_axes(x, sizes)):
        bins = _bins(x, axis, size)
        first = ops.ArgReduce("arg_max", axis + 1)(bins)
        candidates = ops.move_axis(_bins(ids, axis, size), axis + 1, -1)
        ids = ops.Gather(first.rank, first.rank)(candidates, first)
        x = ops.reduce_axes("max", bins, [axis + 1])
    return ids


def _changed_axes(x: Value, sizes: Sequence[ops.Size]) -> list[tuple[int, ops.Size]]:
    return [(axis, size) for axis, size in enumerate(sizes, 2) if size != ops.size_of(x, axis)]


def _by_kernel(pool: Callable[..., Value], x: Value, sizes: Sequence[ops.Size]) -> Value | None:
    """None unless the bins are equally long and evenly spaced."""
    if not _changed_axes(x, sizes):
        return x
    window = []
    strides = []
    for old, new in zip(x.shape[2:], sizes, strict=True):
        if not (isinstance(old, int) and isinstance(new, int) and 0 < new <= old):
            return None
        stride = old // new
        length = old - (new - 1) * stride
        bins = [(i * old // new, -(-(i + 1) * old // new)) for i in range(new)]
        if bins != [(i * stride, i * stride + length) for i in range(new)]:
            return None
        window.append(length)
        strides.append(stride)
    return pool(x, window=window, strides=strides, layout=CHANNELS_FIRST)


def _bounds(old: ops.Size, new: ops.Size) -> tuple[Value, Value]:
    """Where each bin starts and stops, as columns."""
    scaled = column(arange(new)) * old
    return scaled // new, (scaled + (old + new - 1)) // new


def _bins(x: Value, axis: int, size: ops.Size) -> Value:
    """The axis as [bins, elements]. A short bin repeats its last element."""
    old = ops.size_of(x, axis)
    starts, stops = _bounds(old, size)
    longest = ops.as_size(ops.minimum(number(old // size + 2), old))
    return ops.Gather(axis)(x, ops.minimum(starts + arange(longest), stops - 1))
