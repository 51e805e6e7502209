"""Adding elements around and between those of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from litesmith import ops
from litesmith.ir import Value, constant

Margins: TypeAlias = Sequence[tuple[ops.Size, ops.Size]]  # before and after each axis


def pad(x: Value, margins: Margins, filler: float = 0) -> Value:
    if all(margin == (0, 0) for margin in margins):
        return x
    amounts = ops.reshape(ops.vector([size for margin in margins for size in margin]), [-1, 2])
    return ops.Pad()(x, amounts, constant(filler, x.dtype))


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
