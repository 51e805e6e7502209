"""Adding elements around and between those of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from litesmith import ops
from litesmith.ir import Value, constant
from litesmith.nn.grids import arange, number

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
