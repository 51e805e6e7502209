"""Cumulative products and sums of exponentials, and rotation, along one axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import accumulate

from litesmith import ops
from litesmith.ir import Dim, Value
from litesmith.ir.types import INT32
from litesmith.nn.functions import log1p
from litesmith.nn.grids import arange
from litesmith.nn.padding import pad

MAX_SEQUENTIAL_LENGTH = 16  # a longer axis is combined in rounds


def cumprod(x: Value, *, axis: int, exclusive: bool = False, reverse: bool = False) -> Value:
    return _scan(ops.mul, 1, x, axis, exclusive, reverse)


def cumulative_logsumexp(
    x: Value, *, axis: int, exclusive: bool = False, reverse: bool = False
) -> Value:
    return _scan(_log_add_exp, -math.inf, x, axis, exclusive, reverse)


def cumulative_extreme(x: Value, *, axis: int, is_maximum: bool) -> tuple[Value, Value]:
    """The extreme so far, and the int32 index of the last element that equals it."""
    lowest, highest = ops.extremes(x.dtype)
    combine, neutral = (ops.maximum, lowest) if is_maximum else (ops.minimum, highest)
    values = _scan(combine, neutral, x, axis, False, False)
    positions = ops.expand_dims(arange(ops.size_of(x, axis)), *range(1, x.rank - axis))
    latest = ops.select(ops.equal(x, values), positions, 0)
    return values, _scan(ops.maximum, 0, latest, axis, False, False)


def roll(x: Value, shift: Value, *, axis: int) -> Value:
    size = ops.size_of(x, axis)
    period = ops.maximum(size, 1)
    distance = ops.as_size(shift % ops.cast(period, shift.dtype))
    if isinstance(distance, int) and isinstance(size, int):
        spans = [ops.Span(-distance), ops.Span(None, -distance)] if distance else [ops.WHOLE]
        return ops.concat([ops.take(x, axis, span) for span in spans], axis)
    return ops.Gather(axis)(x, (ops.Range()(0, size, 1) - distance) % period)


def powers_of_two_up_to(size: Dim) -> list[int]:
    """The powers of two up to `size`. For a dynamic size, all those that an int32 holds."""
    bits = max(size, 0).bit_length() if isinstance(size, int) else 8 * INT32.itemsize - 1
    return [1 << bit for bit in range(bits)]


def _scan(
    combine: Callable[[Value, Value], Value],
    neutral: float,
    x: Value,
    axis: int,
    exclusive: bool,
    reverse: bool,
) -> Value:
    size = x.shape[axis]
    if size == 0:
        return x
    if reverse:
        flip = ops.Reverse((axis,))
        return flip(_scan(combine, neutral, flip(x), axis, exclusive, False))
    if exclusive:
        x = _delayed(x, axis, 1, neutral)
    if isinstance(size, int) and size <= MAX_SEQUENTIAL_LENGTH:
        return ops.concat(list(accumulate(ops.split(x, axis, size), combine)), axis)
    for distance in powers_of_two_up_to(size - 1):  # each round doubles what an element covers
        x = combine(_delayed(x, axis, distance, neutral), x)
    return x


def _delayed(x: Value, axis: int, distance: int, filler: float) -> Value:
    """Shift the elements toward the end of the axis, and fill its start."""
    amount = ops.as_size(ops.minimum(ops.size_of(x, axis), distance))
    padded = pad(x, [(amount if i == axis else 0, 0) for i in range(x.rank)], filler)
    return ops.Window()(padded, [0] * x.rank, ops.shape_of(x))


def _log_add_exp(x: Value, y: Value) -> Value:
    gap = ops.select(ops.equal(x, y), 0, abs(x - y))  # equal infinities have no difference
    return ops.maximum(x, y) + log1p(ops.exp(-gap))
