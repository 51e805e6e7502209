"""Resizing along any axes. LiteRT's kernels are used where they read the same pixels."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.ir import Constant, Dim, Value, constant
from litesmith.ir.constants import known_elements
from litesmith.ir.types import (
    FLOAT32,
    INT32,
    is_float,
    normalize_axis,
)
from litesmith.nn import resampling
from litesmith.nn.grids import arange, column, number
from litesmith.ops.operands import (
    is_all,
    scalar,
)

_ROUNDINGS: dict[str, Callable[[Value], Value]] = {
    "round_prefer_floor": lambda x: ops.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: ops.floor(x + 0.5),
    "floor": ops.floor,
    "ceil": ops.ceil,
}
# The mappings that LiteRT's kernels have, with their options align_corners and half_pixel_centers.
_KERNEL_OPTIONS = {
    "asymmetric": (False, False),
    "half_pixel": (False, True),
    "align_corners": (True, False),
}


class AxisChange(NamedTuple):
    """What happens to one axis. Without a `scale`, it is the ratio of the sizes."""

    old: ops.Size
    new: ops.Size
    scale: Value | None = None
    region: tuple[Value, Value] | None = None


class Method(NamedTuple):
    """The parameters of `resize` that apply to every axis."""

    mode: str
    mapping: str
    rounding: str = "round_prefer_floor"
    antialias: bool = False
    cubic_coefficient: float = -0.75
    excludes_outside: bool = False
    extrapolation_value: float = 0.0


def resize(
    x: Value,
    *,
    axes: Sequence[int],
    sizes: Sequence[ops.Size] | None = None,
    scales: Value | None = None,
    aspect_policy: str = "stretch",
    mode: str = "nearest",
    mapping: str = "half_pixel",
    rounding: str = "round_prefer_floor",
    antialias: bool = False,
    cubic_coefficient: float = -0.75,
    excludes_outside: bool = False,
    region: Value | None = None,
    extrapolation_value: float = 0.0,
) -> Value:
    """Resize these axes to `sizes`, or else by the vector `scales`.

    The `aspect_policy` "not_larger" or "not_smaller" keeps the aspect ratio, bounded by `sizes`.
    `mode` is "nearest", "linear" or "cubic". `mapping` says position a new pixel lies among the old
    ones (see `_centers`), and `rounding` how "nearest" rounds that position (see `_nearest`).
    `region` has a start for each axis and then a stop for each, from 0 to 1. What it holds beyond
    the image becomes `extrapolation_value`.
    """
    require(mode == "nearest" or is_float(x.dtype), "integers can only be resized by nearest")
    method = Method(
        mode, mapping, rounding, antialias, cubic_coefficient, excludes_outside, extrapolation_value
    )
    axes = [normalize_axis(axis, x.rank) for axis in axes]
    old_sizes = [ops.size_of(x, axis) for axis in axes]
    if sizes is not None:
        found = _to_sizes(old_sizes, sizes, aspect_policy)
    elif scales is not None:
        found = _by_scales(old_sizes, scales)
    else:
        raise Refusal("it has neither scales nor sizes")
    changes = dict(zip(axes, found, strict=True))
    if region is not None:
        bounds = ops.unstack(ops.cast(region, FLOAT32), 0)
        for axis, start, stop in zip(axes, bounds, bounds[len(axes) :], strict=False):
            if not (is_all(start, 0) and is_all(stop, 1)):
                changes[axis] = changes[axis]._replace(region=(start, stop))
    return resize_axes(x, changes, method)


def resize_axes(x: Value, changes: Mapping[int, AxisChange], method: Method) -> Value:
    """As `resize`, for a source that gives both the new sizes and the scales."""
    changes = {axis: each for axis, each in changes.items() if not _changes_nothing(each)}
    if (y := _by_kernel(x, changes, method)) is not None:
        return y
    for axis, change in changes.items():
        x = _resize_axis(x, axis, change, method)
    return x


def _by_scales(old_sizes: list[ops.Size], scales: Value) -> list[AxisChange]:
    return [
        _scaled(old, scale) for old, scale in zip(old_sizes, ops.unstack(scales, 0), strict=True)
    ]


def _to_sizes(
    old_sizes: list[ops.Size], new_sizes: Sequence[ops.Size], policy: str
) -> list[AxisChange]:
    pairs = list(zip(old_sizes, new_sizes, strict=True))
    if policy == "stretch":
        return [AxisChange(old, new) for old, new in pairs]
    ratios = [number(new, FLOAT32) / number(old, FLOAT32) for old, new in pairs]
    scale = reduce(ops.minimum if policy == "not_larger" else ops.maximum, ratios)
    return [_scaled(old, scale, rounds_to_nearest=True) for old in old_sizes]


def _scaled(old: ops.Size, scale: Value, rounds_to_nearest: bool = False) -> AxisChange:
    if (factor := scalar(scale)) is not None and factor.is_integer():
        return AxisChange(old, old if factor == 1 else old * int(factor))
    exact = number(old, FLOAT32) * scale
    new = ops.as_size(ops.cast(ops.floor(exact + 0.5 if rounds_to_nearest else exact), INT32))
    return AxisChange(old, new, None if isinstance(new, int) and scalar(exact) == new else scale)


def _dim(size: ops.Size) -> Dim | None:
    """The size as a number or a symbolic size, or None if it is neither."""
    found: Dim | None = size if isinstance(size, int) else known_elements(size).item()
    return found


def _changes_nothing(change: AxisChange) -> bool:
    if change.scale is not None or change.region is not None:
        return False
    return _dim(change.new) is not None and _dim(change.new) == _dim(change.old)


def _centers(mapping: str, change: AxisChange) -> Value:
    """Where each new pixel lies among the old ones."""
    old = number(change.old, FLOAT32)
    new = number(change.new, FLOAT32)
    indices = arange(change.new, FLOAT32)

    def to_old_scale(position: Value) -> Value:
        return position * old / new if change.scale is None else position / change.scale

    corner_aligned = indices * (old - 1) / ops.maximum(new - 1, 1)
    match mapping:
        case "asymmetric":
            return to_old_scale(indices)
        case "pixel_centers":
            return to_old_scale(indices + 0.5)
        case "align_corners":
            return corner_aligned
        case "region":
            start, stop = change.region or (constant(0.0), constant(1.0))
            return ops.select(new > 1, corner_aligned, (old - 1) / 2) * (stop - start) + start * (
                old - 1
            )
        case "half_pixel_or_zero":
            return ops.select(new > 1, to_old_scale(indices + 0.5) - 0.5, 0)
        case "half_pixel_symmetric":
            return to_old_scale(indices + 0.5) - 0.5 + (old - to_old_scale(new)) / 2
    return to_old_scale(indices + 0.5) - 0.5


def _nearest(change: AxisChange, method: Method) -> Value:
    """The index of the old pixel that each new one copies."""
    centers = _centers(method.mapping, change)
    last = number(change.old, FLOAT32) - 1
    if method.rounding == "floor_or_ceil_if_shrinking":
        shrinks = number(change.new) < number(change.old)
        return ops.cast(ops.minimum(ops.select(shrinks, ops.ceil(centers), centers), last), INT32)
    return ops.cast(ops.clip(_ROUNDINGS[method.rounding](centers), 0, last), INT32)


def _interpolated(x: Value, axis: int, change: AxisChange, method: Method) -> Value:
    old = number(change.old, FLOAT32)
    centers = column(_centers(method.mapping, change))
    scale: Value = constant(1.0)
    if method.antialias:
        ratio = number(change.new, FLOAT32) / old if change.scale is None else change.scale
        scale = ops.minimum(ratio, 1)
    radius = ops.ceil((1 if method.mode == "linear" else 2) / scale)
    sources = ops.floor(centers) + arange(ops.cast(radius, INT32) * 2, FLOAT32) + (1 - radius)
    distances = abs(sources - centers) * scale
    if method.mode == "linear":
        weights = ops.relu(1 - distances)
    else:
        weights = resampling.keys_weight(method.cubic_coefficient, distances)
    if method.excludes_outside:
        weights = ops.select((sources >= 0) & (sources < old), weights, 0)
    return resampling.resample(x, axis, sources, ops.cast(resampling.normalized(weights), x.dtype))


def _resize_axis(x: Value, axis: int, change: AxisChange, method: Method) -> Value:
    if method.mode == "nearest":
        y = ops.Gather(axis)(x, _nearest(change, method))
    else:
        y = _interpolated(x, axis, change, method)
    if change.region is None:
        return y
    centers = _centers(method.mapping, change)
    is_inside = (centers >= 0) & (centers <= number(change.old, FLOAT32) - 1)
    is_inside = ops.expand_dims(is_inside, *range(1, x.rank - axis))
    return ops.select(is_inside, y, method.extrapolation_value)


def _by_kernel(x: Value, changes: Mapping[int, AxisChange], method: Method) -> Value | None:
    """None unless one of LiteRT's kernels gives the same result."""
    if x.rank != 4 or x.dtype != FLOAT32 or method.antialias or not changes:
        return None
    if changes.keys() <= {2, 3}:
        channels = 1
    elif changes.keys() <= {1, 2}:
        channels = 3
    else:
        return None
    if any(each.region is not None or _dim(each.new) == 0 for each in changes.values()):
        return None
    kind: Any = "resize_bilinear" if method.mode == "linear" else "resize_nearest_neighbor"
    for mapping, options in _KERNEL_OPTIONS.items():
        if all(_kernel_agrees(mapping, each, method) for each in changes.values()):
            space = [axis for axis in (1, 2, 3) if axis != channels]
            sizes = [changes[a].new if a in changes else ops.size_of(x, a) for a in space]
            y = ops.Resize(kind, *options)(ops.move_axis(x, channels, 3), ops.vector(sizes))
            return ops.move_axis(y, 3, channels)
    return None


def _kernel_agrees(kernel_mapping: str, change: AxisChange, method: Method) -> bool:
    """Whether a kernel with this mapping gives the same result along one axis."""
    old = _dim(change.old)
    new = _dim(change.new)
    factor = None if old is None or new is None or old == 0 else new // old
    is_multiple = isinstance(factor, int) and old is not None and factor * old == new
    mapping = method.mapping
    if mapping == "half_pixel_symmetric":
        mapping = "half_pixel"
    if mapping == "half_pixel_or_zero" and (is_multiple or (isinstance(new, int) and new > 1)):
        mapping = "half_pixel"
    if method.mode != "nearest":
        ignores_scale = change.scale is None or mapping == "align_corners"
        return method.mode == "linear" and mapping == kernel_mapping and ignores_scale
    if method.rounding == "floor_or_ceil_if_shrinking" and not is_multiple:
        return False
    if isinstance(old, int) and isinstance(new, int):
        kernel = ops.Resize("resize_nearest_neighbor", *_KERNEL_OPTIONS[kernel_mapping])
        picked = kernel.evaluate(np.arange(old).reshape(1, old, 1, 1), np.array([new, 1]))
        wanted = _nearest(change, method)
        return isinstance(wanted, Constant) and np.array_equal(picked.ravel(), wanted.array)
    if mapping == "half_pixel":
        repeats_pixels = method.rounding.startswith("round")
    else:
        repeats_pixels = mapping == "asymmetric" and method.rounding.startswith("floor")
    is_whole = change.scale is None and is_multiple
    return is_whole and repeats_pixels and kernel_mapping == "half_pixel"
