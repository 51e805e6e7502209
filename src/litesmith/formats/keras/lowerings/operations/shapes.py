"""Reshaping, joining, splitting, padding and repeating."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from litesmith import nn, ops
from litesmith.formats.keras.dtypes import dtype_named
from litesmith.formats.keras.lowerings.operations.promotion import (
    Axes,
    alike,
    along,
    axes_of,
    listed,
    promoted,
    size,
    sizes,
    tensor,
)
from litesmith.formats.keras.lowerings.registry import lowers_operation
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Value
from litesmith.ir.types import INT32, normalize_axis
from litesmith.nn.repeating import repeated_indices


@lowers_operation("Reshape")
def reshape(x: Any, *, newshape: Any) -> Value:
    return ops.reshape(tensor(x), sizes(newshape))


@lowers_operation("Ravel")
def ravel(x: Any) -> Value:
    return ops.reshape(tensor(x), [-1])


@lowers_operation("ExpandDims")
def expand_dims(x: Any, *, axis: Axes) -> Value:
    return ops.expand_dims(tensor(x), *listed(axis))


@lowers_operation("Squeeze")
def squeeze(x: Any, *, axis: Axes = None) -> Value:
    value = tensor(x)
    if axis is not None and listed(axis):
        return ops.squeeze(value, *listed(axis))
    return ops.squeeze_all(value)


@lowers_operation("Transpose")
def transpose(x: Any, *, axes: Sequence[int] | None = None) -> Value:
    value = tensor(x)
    order = range(value.rank)[::-1] if axes is None else listed(axes)
    return ops.transpose(value, [normalize_axis(axis, value.rank) for axis in order])


@lowers_operation("Swapaxes")
def swap_axes(x: Any, *, axis1: int, axis2: int) -> Value:
    value = tensor(x)
    first, second = (normalize_axis(axis, value.rank) for axis in (axis1, axis2))
    swapped = {first: second, second: first}
    return ops.transpose(value, [swapped.get(axis, axis) for axis in range(value.rank)])


@lowers_operation("Moveaxis")
def move_axes(x: Any, *, source: Axes, destination: Axes) -> Value:
    value = tensor(x)
    moved = {
        normalize_axis(new, value.rank): normalize_axis(old, value.rank)
        for old, new in zip(listed(source), listed(destination), strict=True)
    }
    others = (axis for axis in range(value.rank) if axis not in moved.values())
    order = [moved[axis] if axis in moved else next(others) for axis in range(value.rank)]
    return ops.transpose(value, order)


@lowers_operation("BroadcastTo")
def broadcast_to(x: Any, *, shape: Any) -> Value:
    return ops.broadcast_to(tensor(x), sizes(shape))


@lowers_operation("FullLike")
def full_like(x: Any, fill_value: Any, *, dtype: str | None = None) -> Value:
    value = tensor(x)
    filler = tensor(fill_value, dtype_named(dtype) if dtype else value.dtype)
    return ops.broadcast_to(filler, ops.sizes_of(value))


def filled_like(number: int, /, x: Any, *, dtype: str | None = None) -> Value:
    return full_like(x, number, dtype=dtype)


lowers_operation("ZerosLike")(partial(filled_like, 0))
lowers_operation("OnesLike")(partial(filled_like, 1))


@lowers_operation("Concatenate")
def concatenate(xs: Sequence[Any], *, axis: int = 0) -> Value:
    return ops.concat(alike(xs), axis)


@lowers_operation("Hstack")
def hstack(xs: Sequence[Any]) -> Value:
    return concatenate(xs, axis=min(tensor(xs[0]).rank - 1, 1))


@lowers_operation("Append")
def append(x1: Any, x2: Any, *, axis: int | None = None) -> Value:
    return ops.concat([along(x, axis)[0] for x in promoted(x1, x2)], axis or 0)


@lowers_operation("Stack")
def stack(x: Sequence[Any], *, axis: int = 0) -> Value:
    return ops.stack(alike(x), axis)


@lowers_operation("Unstack")
def unstack(x: Any, *, num: int | None = None, axis: int = 0) -> list[Value]:
    value, axis = along(x, axis)
    return ops.unstack(value, axis) if num is None else ops.Unstack(axis, num).results(value)


@lowers_operation("Split")
def split(x: Any, *, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    value, axis = along(x, axis)
    if isinstance(indices_or_sections, int):
        return ops.split(value, axis, indices_or_sections)
    edges = [0, *listed(indices_or_sections), ops.size_of(value, axis)]
    return nn.split_by_sizes(value, [stop - start for start, stop in pairwise(edges)], axis=axis)


@lowers_operation("Tile")
def tile(x: Any, *, repeats: Any) -> Value:
    value = tensor(x)
    counts = sizes(repeats)
    value = ops.expand_dims(value, *range(len(counts) - value.rank))
    return ops.Tile()(value, ops.vector([*[1] * (value.rank - len(counts)), *counts]))


@lowers_operation("Repeat")
def repeat(x: Any, *, repeats: Any, axis: int | None = None) -> Value:
    value, axis = along(x, axis)
    counts = tensor(repeats, INT32)
    if counts.type.size == 1:
        # Unlike a broadcast, a tiling needs none of the dynamic sizes.
        multiples = [size(counts) if each == axis + 1 else 1 for each in range(value.rank + 1)]
        copies = ops.Tile()(ops.expand_dims(value, axis + 1), ops.vector(multiples))
        return ops.regroup(copies, [2 if each == axis else 1 for each in range(value.rank)])
    return ops.Gather(axis)(value, repeated_indices(counts))


@lowers_operation("Pad")
def pad(x: Any, constant_values: Any = None, *, pad_width: Any, mode: str = "constant") -> Value:
    value = tensor(x)
    mode = mode.lower()
    require_choice("mode", mode, "constant", "reflect", "symmetric")
    amounts = ops.broadcast_to(tensor(pad_width, INT32), [value.rank, 2])
    if mode != "constant":
        return ops.MirrorPad("reflect" if mode == "reflect" else "symmetric")(value, amounts)
    filler = tensor(0 if constant_values is None else constant_values, value.dtype)
    return ops.Pad()(value, amounts, filler)


@lowers_operation("Flip")
def flip(x: Any, *, axis: Axes = None) -> Value:
    value = tensor(x)
    return ops.Reverse(tuple(axes_of(value, axis)))(value)


@lowers_operation("Roll")
def roll(x: Any, *, shift: Any, axis: Axes = None) -> Value:
    value = tensor(x)
    if axis is None:
        return ops.reshape(roll(ravel(value), shift=shift, axis=0), ops.sizes_of(value))
    axes = listed(axis)
    shifts = sizes(shift)
    count = max(len(axes), len(shifts))
    for each, amount in zip(axes * count, (shifts * count)[:count], strict=False):
        value = nn.roll(value, tensor(amount), axis=normalize_axis(each, value.rank))
    return value


def triangle(is_upper: bool, /, x: Any, *, k: int = 0) -> Value:
    return nn.triangle(tensor(x), tensor(k), upper=is_upper)


lowers_operation("Triu")(partial(triangle, True))
lowers_operation("Tril")(partial(triangle, False))
