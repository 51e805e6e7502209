"""Differences between neighbours: slopes, and areas under a curve."""

from __future__ import annotations

from functools import partial

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.pytorch.lowerings.elements.axes import Dims, axes_of
from litesmith.formats.pytorch.lowerings.promotion import Scalar, as_tensor, promoted
from litesmith.formats.pytorch.lowerings.registry import LOWERINGS, lowers
from litesmith.ir import Value
from litesmith.ir.types import BOOL, FLOAT32


def _part(x: Value, axis: int, start: int | None, stop: int | None) -> Value:
    return ops.take(x, axis, ops.Span(start, stop))


def _steps(x: Value, axis: int) -> Value:
    subtract = ops.not_equal if x.dtype == BOOL else ops.sub
    return subtract(_part(x, axis, 1, None), _part(x, axis, None, -1))


@lowers("diff")
def difference(x: Value, n: int, dim: int, before: Value | None, after: Value | None) -> Value:
    if not n:
        return x
    x = ops.concat(promoted(*(each for each in (before, x, after) if each is not None)), dim)
    size = x.shape[dim]
    for _ in range(min(n, size) if isinstance(size, int) else n):
        x = _steps(x, dim)
    return x


def _trapezoids(is_running: bool, y: Value, spacing: Scalar, dim: int) -> Value:
    """`spacing` is the distance between all points, or a tensor of their places."""
    axis = dim % y.rank - y.rank  # from the end, which broadcasting keeps
    y, widths = promoted(y, spacing, dtype=FLOAT32)
    if widths.rank == 1:
        widths = ops.expand_dims(widths, *range(1, -axis))
    if widths.rank:
        widths = _steps(ops.expand_dims(widths, *range(y.rank - widths.rank)), axis)
    areas = (_part(y, axis, 1, None) + _part(y, axis, None, -1)) * widths * 0.5
    if is_running:
        return ops.Cumsum(areas.rank + axis)(areas)
    return ops.reduce_axes("sum", areas, [axis])


lowers("trapezoid", "trapz")(partial(_trapezoids, False))
LOWERINGS["cumulative_trapezoid"] = partial(_trapezoids, True)


@lowers("gradient")
def gradient(
    y: Value, *, spacing: Scalar | list[Scalar] | None = None, dim: Dims, edge_order: int
) -> list[Value]:
    axes = axes_of(y, dim)
    given = (
        spacing if isinstance(spacing, list) else [1 if spacing is None else spacing] * len(axes)
    )
    pairs = zip(axes, given, strict=True)
    y = ops.cast(y, FLOAT32)
    return [_slopes(y, axis, as_tensor(each, FLOAT32), edge_order) for axis, each in pairs]


def _slopes(y: Value, axis: int, spacing: Value, edge_order: int) -> Value:
    """The slope at each point of the parabola through it and its neighbours."""
    require(edge_order in (1, 2), f"its edge_order {edge_order} is not supported")
    places = spacing
    if not spacing.rank:
        places = ops.cast(ops.Range()(0, ops.size_of(y, axis), 1), FLOAT32) * spacing
    widths = ops.expand_dims(_steps(places, 0), *range(1, y.rank - axis))
    widths = ops.expand_dims(widths, *range(axis))
    chords = _steps(y, axis) / widths
    before = _part(widths, axis, None, -1)
    after = _part(widths, axis, 1, None)
    bends = _steps(chords, axis) / (before + after)
    first = _part(chords, axis, None, 1)
    last = _part(chords, axis, -1, None)
    if edge_order == 2:
        first -= _part(bends * before, axis, None, 1)
        last += _part(bends * after, axis, -1, None)
    return ops.concat([first, _part(chords, axis, None, -1) + bends * before, last], axis)
