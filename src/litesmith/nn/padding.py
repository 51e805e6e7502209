"""Adding elements around and between those of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from litesmith import ops
from litesmith.ir import Value, constant, dims
from litesmith.ir.constants import known_elements
from litesmith.nn.grids import arange, number
from litesmith.nn.slicing import narrow

Margins: TypeAlias = Sequence[tuple[ops.Size, ops.Size]]  # before and after each axis


def pad(x: Value, margins: Margins, filler: float = 0) -> Value:
    if not has_margins(margins):
        return x
    return ops.Pad()(x, _as_matrix(margins), constant(filler, x.dtype))


def pad_space(x: Value, margins: Margins, filler: float = 0) -> Value:
    """Pad the axes between batch and channels."""
    return pad(x, [(0, 0), *margins, (0, 0)], filler)


def has_margins(margins: Margins) -> bool:
    return any(pair != (0, 0) for pair in margins)


def insert_zeros(x: Value, axis: int, step: int) -> Value:
    """Put `step - 1` zeros between the elements along an axis."""
    if step == 1:
        return x
    margins = [(0, step - 1 if i == axis + 1 else 0) for i in range(x.rank + 1)]
    padded = pad(ops.expand_dims(x, axis + 1), margins)
    merged = ops.regroup(padded, [2 if i == axis else 1 for i in range(x.rank)])
    return ops.take(merged, axis, ops.Span(None, 1 - step))


def pad_with_mode(x: Value, margins: Margins, *, mode: str, filler: Value) -> Value:
    """`mode` is "constant", which adds `filler`, or "reflect", "edge" or "wrap"."""
    matrix = _as_matrix(margins)
    if mode == "constant":
        return ops.Pad()(x, matrix, filler)
    reflects_twice = any(
        isinstance(size, int) and isinstance(amount, int) and amount > 0 and amount >= size
        for size, pair in zip(x.shape, margins, strict=True)
        for amount in pair
    )
    if mode == "reflect" and not reflects_twice:
        return ops.MirrorPad("reflect")(x, matrix)
    for axis, (before, after) in enumerate(margins):
        if (before, after) != (0, 0):
            size = ops.size_of(x, axis)
            indices = arange(size + before + after) - before
            x = ops.Gather(axis)(x, _brought_inside(indices, size, mode))
    return x


def pad_or_crop(x: Value, margins: Margins, *, mode: str, filler: Value) -> Value:
    """As `pad_with_mode`, but a negative amount crops, before anything is added."""
    added = []
    for axis, (front, back) in enumerate(margins):
        before = _at_least_zero(front)
        after = _at_least_zero(back)
        added.append((before, after))
        if before is not front or after is not back:
            cropped = (before - front) + (after - back)
            x = narrow(x, axis=axis, start=before - front, size=ops.size_of(x, axis) - cropped)
    return pad_with_mode(x, added, mode=mode, filler=filler)


def pad_then_crop(x: Value, margins: Margins, *, mode: str, filler: Value) -> Value:
    """As `pad_or_crop`, but what is added at one end may copy what is cropped at the other."""
    added = [(_at_least_zero(front), _at_least_zero(back)) for front, back in margins]
    y = pad_with_mode(x, added, mode=mode, filler=filler) if has_margins(added) else x
    for axis, ((front, back), (before, after)) in enumerate(zip(margins, added, strict=True)):
        if before is not front or after is not back:
            y = narrow(y, axis=axis, start=before - front, size=ops.size_of(x, axis) + front + back)
    return y


def center_crop_or_pad(x: Value, *, axis: int, size: ops.Size) -> Value:
    """Crop both ends of an axis, or pad them with zeros. An odd element goes to the end."""
    old = ops.size_of(x, axis)
    extra = _at_least_zero(old - size)
    missing = _at_least_zero(size - old)
    margins: list[tuple[ops.Size, ops.Size]] = [(0, 0)] * x.rank
    margins[axis] = (missing // 2, missing - missing // 2)
    return pad(narrow(x, axis=axis, start=extra // 2, size=old - extra), margins)


def _at_least_zero(amount: ops.Size) -> ops.Size:
    if isinstance(amount, int):
        return amount if amount >= 0 else 0
    known = known_elements(amount).item()
    return amount if known is not None and dims.is_non_negative(known) else ops.maximum(amount, 0)


def _brought_inside(indices: Value, size: ops.Size, mode: str) -> Value:
    """For each index beyond the ends of an axis, the index of the element that the mode copies."""
    if mode == "edge":
        return ops.clip(indices, 0, size - 1)
    if mode == "wrap":
        return indices % size
    period = ops.maximum(number(2 * size - 2), 1)
    return ops.minimum(indices % period, -indices % period)


def _as_matrix(margins: Margins) -> Value:
    return ops.reshape(ops.vector([amount for pair in margins for amount in pair]), [-1, 2])
