"""Sliding windows that no kernel takes, which are read one place after another."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.jax.lowerings.products import Pairs, pairs_in
from litesmith.formats.jax.lowerings.registry import Call, lowers
from litesmith.formats.jax.lowerings.scattering import combined_rows
from litesmith.formats.jax.lowerings.shapes import padded
from litesmith.ir import Value
from litesmith.nn.grids import arange, number
from litesmith.ops import regions

MAX_TAPS = 256  # of a window that is written out, and not read in a loop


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
    def is_small(self) -> bool:
        sizes = [size for size in self.sizes if isinstance(size, int)]
        return len(sizes) == len(self.sizes) and math.prod(sizes) <= MAX_TAPS

    @property
    def may_hold_only_padding(self) -> bool:
        axes = zip(self.sizes, self.dilations, self.margins, strict=True)
        return any(self.gaps) or any(
            isinstance(size, int) and isinstance(amount, int) and amount > (size - 1) * step
            for size, step, pair in axes
            for amount in pair
        )


def with_padding(x: Value, filler: Value, windows: Windows) -> Value:
    lows = [low for low, _ in windows.margins]
    return padded(x, filler, lows, [high for _, high in windows.margins], windows.gaps)


def tap_by_tap(
    inputs: Sequence[Value], starts: Sequence[Value], windows: Windows, node: Call
) -> list[Value]:
    if not windows.is_small:
        return _in_a_loop(inputs, starts, windows, node)
    totals = list(starts)
    for taps in _taps(inputs, starts, windows):
        totals = node.map(0, [*totals, *taps])
    return [ops.broadcast_to(total, ops.sizes_of(taps[0])) for total in totals]


def _in_a_loop(
    inputs: Sequence[Value], starts: Sequence[Value], windows: Windows, node: Call
) -> list[Value]:
    inputs = [with_padding(x, start, windows) for x, start in zip(inputs, starts, strict=True)]
    sizes = ops.sizes_of(inputs[0])
    corners = {}
    for axis in windows.moving_axes:
        room = number(sizes[axis] - (windows.sizes[axis] - 1) * windows.dilations[axis])
        corners[axis] = ops.Range()(0, ops.maximum(room, 0), windows.strides[axis])
        sizes[axis] = ops.size_of(corners[axis], 0)

    def step(state: list[Value]) -> list[Value]:
        index, *totals = state
        taps, rest = inputs, index
        for axis, corner in reversed(corners.items()):
            rest, place = rest // windows.sizes[axis], rest % windows.sizes[axis]
            taps = [ops.Gather(axis)(x, corner + place * windows.dilations[axis]) for x in taps]
        return [index + 1, *(ops.broadcast_to(y, sizes) for y in node.map(0, [*totals, *taps]))]

    count = ops.size_product(windows.sizes)
    initial = [number(0), *(ops.broadcast_to(start, sizes) for start in starts)]
    return regions.while_loop(lambda state: state[0] < count, step, initial)[1:]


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
    require(windows.is_small, f"its window must have a fixed size of {MAX_TAPS:,} elements at most")
    inputs = [with_padding(x, start, windows) for x, start in zip(inputs, starts, strict=True)]
    for tap in product(*map(range, sizes)):
        spans = {
            axis: ops.Span(place * step, (place + 1 - size) * step or None, stride)
            for axis, (place, size, step, stride) in enumerate(
                zip(tap, sizes, windows.dilations, windows.strides, strict=True)
            )
        }
        yield [ops.subscript(x, spans) for x in inputs]
