"""Reductions over sliding windows, which are how JAX writes pools and cumulative sums."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.jax.lowerings.gathering import is_whole
from litesmith.formats.jax.lowerings.products import Pairs, pairs_in
from litesmith.formats.jax.lowerings.reductions import is_neutral, reduction_in, running_totals
from litesmith.formats.jax.lowerings.registry import Call, lowers
from litesmith.formats.jax.lowerings.scattering import combined_rows
from litesmith.formats.jax.lowerings.shapes import padded
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32
from litesmith.nn import pooling, scans
from litesmith.nn.grids import arange, number
from litesmith.nn.layouts import CHANNELS_FIRST, CHANNELS_LAST, Layout, spatial_axes
from litesmith.ops.operands import integers

MAX_TAPS = 1024  # of a window whose elements are combined one by one


class Windows(NamedTuple):
    """Each field has an entry for every axis."""

    sizes: Sequence[ops.Size]
    strides: Sequence[int]
    dilations: Sequence[int]
    gaps: Sequence[int]  # between the input's elements
    margins: Pairs

    @property
    def moving_axes(self) -> list[int]:
        still = (1, 1, 0, (0, 0))
        axes = zip(self.sizes, self.strides, self.gaps, self.margins, strict=True)
        return [axis for axis, entry in enumerate(axes) if entry != still]

    @property
    def may_hold_only_padding(self) -> bool:
        axes = zip(self.sizes, self.dilations, self.margins, strict=True)
        return any(self.gaps) or any(
            isinstance(size, int) and isinstance(amount, int) and amount > (size - 1) * step
            for size, step, pair in axes
            for amount in pair
        )


@lowers("reduce_window")
def reduce_window(
    *operands: Value,
    node: Call,
    window_dimensions: Sequence[ops.Size],
    window_strides: Sequence[int] = (),
    base_dilations: Sequence[int] = (),
    window_dilations: Sequence[int] = (),
    padding: Value | None = None,
) -> list[Value]:
    count = len(operands) // 2
    inputs, starts = operands[:count], operands[count:]
    if node.is_empty:
        return [ops.broadcast_to(start, node.shape) for start in starts]
    x = inputs[0]
    ones = [1] * x.rank
    gaps = [step - 1 for step in base_dilations or ones]
    margins = pairs_in(padding, x.rank)
    windows = Windows(
        window_dimensions, window_strides or ones, window_dilations or ones, gaps, margins
    )
    kind = reduction_in(node.regions[0], x.dtype)
    kind = kind if kind and is_neutral(starts[0], kind) else None
    if scan := _scan_in(x, windows):
        return _cumulative(inputs, starts, kind, *scan, node)
    y = _pooled(x, starts[0], kind, windows) if kind else None
    return _tap_by_tap(inputs, starts, windows, node) if y is None else [y]


@lowers("stablehlo.dynamic_reduce_window")
def dynamic_reduce_window(*operands: Value, node: Call) -> list[Value]:
    *tensors, sizes, strides, base_dilations, dilations, padding = operands
    return reduce_window(
        *tensors,
        node=node,
        window_dimensions=ops.as_sizes(sizes),
        window_strides=integers(strides, "the strides"),
        base_dilations=integers(base_dilations, "the dilations"),
        window_dilations=integers(dilations, "the dilations"),
        padding=padding,
    )


def _scan_in(x: Value, windows: Windows) -> tuple[int, bool] | None:
    """Match a window as long as its axis, with room to end at each element or to start there.

    Return the axis, and whether the totals run backward.
    """
    if len(windows.moving_axes) != 1:
        return None
    (axis,) = windows.moving_axes
    before, after = windows.margins[axis]
    is_plain = windows.strides[axis] == windows.dilations[axis] == windows.gaps[axis] + 1 == 1
    reverse = before == 0
    room, other = (after, before) if reverse else (before, after)
    is_long = is_whole(x, axis, windows.sizes[axis]) and is_whole(x, axis, room + 1)
    return (axis, reverse) if is_plain and other == 0 and is_long else None


def _cumulative(
    inputs: Sequence[Value],
    starts: Sequence[Value],
    kind: ops.Reduction | None,
    axis: int,
    reverse: bool,
    node: Call,
) -> list[Value]:
    x = inputs[0]
    if kind == "sum":
        return [ops.Cumsum(axis, reverse=reverse)(x)]
    if kind == "prod":
        return [nn.cumprod(x, axis=axis, reverse=reverse)]
    flip = ops.Reverse((axis,)) if reverse else lambda x: x
    if kind in ("max", "min"):
        return [flip(scans.cumulative_extreme(flip(x), axis=axis, is_maximum=kind == "max")[0])]
    totals = running_totals([flip(x) for x in inputs], axis, node)
    return [ops.broadcast_to(flip(y), ops.sizes_of(x)) for y in node.map(0, [*starts, *totals])]


def _pooled(x: Value, start: Value, kind: ops.Reduction, windows: Windows) -> Value | None:
    sizes = [size for size in windows.sizes if isinstance(size, int)]
    if kind not in ("sum", "max", "min") or x.dtype != FLOAT32 or len(sizes) < x.rank:
        return None
    if kind != "sum" and windows.may_hold_only_padding:
        return None  # the kernel would give the last finite number instead of infinity
    amounts = [amount for pair in windows.margins for amount in pair]
    if any(windows.gaps) or not all(isinstance(each, int) and each >= 0 for each in amounts):
        x = _padded(x, start, windows)
        windows = windows._replace(gaps=[0] * x.rank, margins=[(0, 0)] * x.rank)
    moving = set(windows.moving_axes)
    for layout in CHANNELS_LAST, CHANNELS_FIRST:
        if 3 <= x.rank <= 5 and moving <= set(axes := spatial_axes(x, layout)):
            return _pool(x, kind, windows, axes, layout)
    for axis in sorted(moving):  # each kind can be taken along one axis after another
        before = ops.sizes_of(x)
        rows = _pool(ops.regroup(x, [axis, 1, x.rank - axis - 1]), kind, windows, [axis])
        x = ops.reshape(rows, [*before[:axis], ops.size_of(rows, 1), *before[axis + 1 :]])
    return x


def _pool(
    x: Value, kind: str, windows: Windows, axes: Sequence[int], layout: Layout = CHANNELS_LAST
) -> Value:
    if kind == "min":
        return -_pool(-x, "max", windows, axes, layout)
    fields: list[Any] = [[field[axis] for axis in axes] for field in windows]
    sizes, strides, dilations, _, margins = fields
    pool = nn.max_pool if kind == "max" else pooling.sum_pool
    return pool(
        x, window=sizes, strides=strides, dilations=dilations, padding=margins, layout=layout
    )


def _padded(x: Value, filler: Value, windows: Windows) -> Value:
    lows = [low for low, _ in windows.margins]
    return padded(x, filler, lows, [high for _, high in windows.margins], windows.gaps)


def _tap_by_tap(
    inputs: Sequence[Value], starts: Sequence[Value], windows: Windows, node: Call
) -> list[Value]:
    totals = list(starts)
    for taps in _taps(inputs, starts, windows):
        totals = node.map(0, [*totals, *taps])
    return [ops.broadcast_to(total, ops.sizes_of(taps[0])) for total in totals]


@lowers("select_and_scatter")
def select_and_scatter(
    x: Value,
    source: Value,
    start: Value,
    *,
    node: Call,
    window_dimensions: Sequence[int] = (),
    window_strides: Sequence[int] = (),
    padding: Value | None = None,
) -> Value:
    """Each element of `source` goes to the place that the first region chooses in its window."""
    ones = [1] * x.rank
    margins = pairs_in(padding, x.rank)
    windows = Windows(
        window_dimensions or ones, window_strides or ones, ones, [0] * x.rank, margins
    )
    sizes = ops.sizes_of(x)
    count = ops.size_product(sizes)
    taps = _taps([x, ops.reshape(arange(count), sizes)], [start, number(-1)], windows)
    best, chosen = next(taps)
    for rival, place in taps:
        stays = (place < 0) | ((chosen >= 0) & node.map(0, [best, rival])[0])
        best, chosen = ops.select(stays, best, rival), ops.select(stays, chosen, place)
    rows, ids = ops.broadcast_to(start, [count]), ops.reshape(chosen, [-1])
    (y,) = combined_rows([rows], ids, [ops.reshape(source, [-1])], node, region=1)
    return ops.reshape(y, sizes)


def _taps(
    inputs: Sequence[Value], starts: Sequence[Value], windows: Windows
) -> Iterator[list[Value]]:
    """For each place in a window, yield what every window has there. `starts` are the padding."""
    sizes = [size for size in windows.sizes if isinstance(size, int)]
    is_small = len(sizes) == len(windows.sizes) and math.prod(sizes) <= MAX_TAPS
    require(is_small, f"its window must have a fixed size of {MAX_TAPS:,} elements at most")
    inputs = [_padded(x, start, windows) for x, start in zip(inputs, starts, strict=True)]
    for tap in product(*map(range, sizes)):
        spans = {
            axis: ops.Span(place * step, (place + 1 - size) * step or None, stride)
            for axis, (place, size, step, stride) in enumerate(
                zip(tap, sizes, windows.dilations, windows.strides, strict=True)
            )
        }
        yield [ops.subscript(x, spans) for x in inputs]
