"""Reductions over sliding windows, which are how JAX writes pools and cumulative sums."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from litesmith import nn, ops
from litesmith.formats.jax.lowerings.gathering import is_whole
from litesmith.formats.jax.lowerings.products import pairs_in
from litesmith.formats.jax.lowerings.reductions import is_neutral, reduction_in, running_totals
from litesmith.formats.jax.lowerings.registry import Call, lowers
from litesmith.formats.jax.lowerings.taps import Windows, tap_by_tap, with_padding
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32
from litesmith.nn import pooling, scans
from litesmith.nn.layouts import CHANNELS_FIRST, CHANNELS_LAST, Layout, spatial_axes
from litesmith.ops.operands import integers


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
    inputs, starts = node.promoted(operands[:count]), node.promoted(operands[count:])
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
    return tap_by_tap(inputs, starts, windows, node) if y is None else [y]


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
        x = with_padding(x, start, windows)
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
