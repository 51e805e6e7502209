"""Resize and Upsample. LiteRT's kernels are used where they read the same pixels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.registry import lowers, lowers_before
from litesmith.ir import Constant, Dim, Value, constant
from litesmith.ir.types import FLOAT32, INT32, is_float, normalize_axis
from litesmith.ir.values import known_elements
from litesmith.nn import resampling
from litesmith.nn.grids import arange, column, number
from litesmith.ops.operands import is_all, scalar

_MAPPINGS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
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


class Stretch(NamedTuple):
    """What happens to one axis. Without a `scale`, it is the ratio of the sizes."""

    old: ops.Size
    new: ops.Size
    scale: Value | None = None
    region: tuple[Value, Value] | None = None


class Method(NamedTuple):
    mode: str  # nearest, linear or cubic
    mapping: str  # from a new pixel's index to its position among the old pixels
    rounding: str  # of that position, for the mode nearest
    rounds_up_when_shrinking: bool = False
    antialias: bool = False
    cubic_coefficient: float = -0.75
    excludes_outside: bool = False
    extrapolation_value: float = 0.0


@lowers("Resize")
def resize(
    x: Value,
    region: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: ops.Ints = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    require_choice("coordinate_transformation_mode", coordinate_transformation_mode, *_MAPPINGS)
    require_choice("nearest_mode", nearest_mode, *_ROUNDINGS)
    method = Method(
        _mode_named(mode),
        coordinate_transformation_mode,
        nearest_mode,
        antialias=bool(antialias),
        cubic_coefficient=cubic_coeff_a,
        excludes_outside=bool(exclude_outside),
        extrapolation_value=extrapolation_value,
    )
    chosen = [normalize_axis(axis, x.rank) for axis in axes or range(x.rank)]
    olds = [ops.size_of(x, axis) for axis in chosen]
    if sizes is not None and sizes.type.size != 0:
        found = _to_sizes(olds, ops.as_sizes(ops.saturate(sizes)), keep_aspect_ratio_policy)
    elif scales is not None and scales.type.size != 0:
        found = _by_scales(olds, scales)
    else:
        raise Refusal("it has neither scales nor sizes")
    stretches = dict(zip(chosen, found, strict=True))
    if method.mapping == "tf_crop_and_resize" and region is not None and region.type.size != 0:
        ends = ops.unstack(ops.cast(region, FLOAT32), 0)
        for axis, start, stop in zip(chosen, ends, ends[len(chosen) :], strict=False):
            if not (is_all(start, 0) and is_all(stop, 1)):
                stretches[axis] = stretches[axis]._replace(region=(start, stop))
    return resize_axes(x, stretches, method=method)


@lowers("Upsample")
@lowers_before(11, "Resize")
def upsample(x: Value, scales: Value, *, mode: str = "nearest") -> Value:
    method = Method(_mode_named(mode), "asymmetric", "floor", rounds_up_when_shrinking=True)
    return resize_axes(x, dict(enumerate(_by_scales(ops.sizes_of(x), scales))), method=method)


@lowers_before(9, "Upsample")
def upsample_by_attribute(x: Value, *, scales: tuple[float, ...], mode: str = "nearest") -> Value:
    return upsample(x, constant(scales, FLOAT32), mode=mode)


def _mode_named(mode: str) -> str:
    require_choice("mode", mode, "nearest", "linear", "bilinear", "cubic")
    return mode.removeprefix("bi")


def _by_scales(olds: list[ops.Size], scales: Value) -> list[Stretch]:
    return [_scaled(old, scale) for old, scale in zip(olds, ops.unstack(scales, 0), strict=True)]


def _to_sizes(olds: list[ops.Size], news: list[ops.Size], policy: str) -> list[Stretch]:
    require_choice("keep_aspect_ratio_policy", policy, "stretch", "not_larger", "not_smaller")
    pairs = list(zip(olds, news, strict=True))
    if policy == "stretch":
        return [Stretch(old, new) for old, new in pairs]
    ratios = [number(new, FLOAT32) / number(old, FLOAT32) for old, new in pairs]
    scale = reduce(ops.minimum if policy == "not_larger" else ops.maximum, ratios)
    return [_scaled(old, scale, rounds_to_nearest=True) for old in olds]


def _scaled(old: ops.Size, scale: Value, rounds_to_nearest: bool = False) -> Stretch:
    if (factor := scalar(scale)) is not None and factor.is_integer():
        return Stretch(old, old if factor == 1 else old * int(factor))
    exact = number(old, FLOAT32) * scale
    new = ops.as_size(ops.cast(ops.floor(exact + 0.5 if rounds_to_nearest else exact), INT32))
    return Stretch(old, new, None if isinstance(new, int) and scalar(exact) == new else scale)


def resize_axes(x: Value, stretches: Mapping[int, Stretch], *, method: Method) -> Value:
    is_possible = method.mode == "nearest" or is_float(x.dtype)
    require(is_possible, "integers can only be resized by nearest")
    stretches = {axis: each for axis, each in stretches.items() if not _changes_nothing(each)}
    if (y := _by_kernel(x, stretches, method)) is not None:
        return y
    for axis, stretch in stretches.items():
        x = _resize_axis(x, axis, stretch, method)
    return x


def _dim(size: ops.Size) -> Dim | None:
    found: Dim | None = size if isinstance(size, int) else known_elements(size).item()
    return found


def _changes_nothing(stretch: Stretch) -> bool:
    if stretch.scale is not None or stretch.region is not None:
        return False
    return _dim(stretch.new) is not None and _dim(stretch.new) == _dim(stretch.old)


def _centers(mapping: str, stretch: Stretch) -> Value:
    """Where each new pixel lies among the old ones."""
    old = number(stretch.old, FLOAT32)
    new = number(stretch.new, FLOAT32)
    steps = arange(stretch.new, FLOAT32)

    def shrunk(where: Value) -> Value:
        return where * old / new if stretch.scale is None else where / stretch.scale

    spread = steps * (old - 1) / ops.maximum(new - 1, 1)
    match mapping:
        case "asymmetric":
            return shrunk(steps)
        case "tf_half_pixel_for_nn":
            return shrunk(steps + 0.5)
        case "align_corners":
            return spread
        case "tf_crop_and_resize":
            start, stop = stretch.region or (constant(0.0), constant(1.0))
            return ops.select(new > 1, spread, (old - 1) / 2) * (stop - start) + start * (old - 1)
        case "pytorch_half_pixel":
            return ops.select(new > 1, shrunk(steps + 0.5) - 0.5, 0)
        case "half_pixel_symmetric":
            return shrunk(steps + 0.5) - 0.5 + (old - shrunk(new)) / 2
    return shrunk(steps + 0.5) - 0.5


def _nearest(stretch: Stretch, method: Method) -> Value:
    """The index of the old pixel that each new one copies."""
    centers = _centers(method.mapping, stretch)
    last = number(stretch.old, FLOAT32) - 1
    if method.rounds_up_when_shrinking:
        shrinks = number(stretch.new) < number(stretch.old)
        return ops.cast(ops.minimum(ops.select(shrinks, ops.ceil(centers), centers), last), INT32)
    return ops.cast(ops.clip(_ROUNDINGS[method.rounding](centers), 0, last), INT32)


def _interpolated(x: Value, axis: int, stretch: Stretch, method: Method) -> Value:
    old = number(stretch.old, FLOAT32)
    centers = column(_centers(method.mapping, stretch))
    scale: Value = constant(1.0)
    if method.antialias:
        ratio = number(stretch.new, FLOAT32) / old if stretch.scale is None else stretch.scale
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


def _resize_axis(x: Value, axis: int, stretch: Stretch, method: Method) -> Value:
    if method.mode == "nearest":
        y = ops.Gather(axis)(x, _nearest(stretch, method))
    else:
        y = _interpolated(x, axis, stretch, method)
    if stretch.region is None:
        return y
    centers = _centers(method.mapping, stretch)
    is_inside = (centers >= 0) & (centers <= number(stretch.old, FLOAT32) - 1)
    is_inside = ops.expand_dims(is_inside, *range(1, x.rank - axis))
    return ops.select(is_inside, y, method.extrapolation_value)


def _by_kernel(x: Value, stretches: Mapping[int, Stretch], method: Method) -> Value | None:
    """None unless one of LiteRT's kernels gives the same result."""
    if x.rank != 4 or x.dtype != FLOAT32 or method.antialias or not stretches:
        return None
    if stretches.keys() <= {2, 3}:
        channels = 1
    elif stretches.keys() <= {1, 2}:
        channels = 3
    else:
        return None
    if any(each.region is not None or _dim(each.new) == 0 for each in stretches.values()):
        return None
    kind: Any = "resize_bilinear" if method.mode == "linear" else "resize_nearest_neighbor"
    for mapping, options in _KERNEL_OPTIONS.items():
        if all(_kernel_agrees(mapping, each, method) for each in stretches.values()):
            space = [axis for axis in (1, 2, 3) if axis != channels]
            sizes = [stretches[a].new if a in stretches else ops.size_of(x, a) for a in space]
            y = ops.Resize(kind, *options)(ops.move_axis(x, channels, 3), ops.vector(sizes))
            return ops.move_axis(y, 3, channels)
    return None


def _kernel_agrees(kernel_mapping: str, stretch: Stretch, method: Method) -> bool:
    old = _dim(stretch.old)
    new = _dim(stretch.new)
    factor = None if old is None or new is None or old == 0 else new // old
    is_multiple = isinstance(factor, int) and old is not None and factor * old == new
    mapping = method.mapping
    if mapping == "half_pixel_symmetric":
        mapping = "half_pixel"
    if mapping == "pytorch_half_pixel" and (is_multiple or (isinstance(new, int) and new > 1)):
        mapping = "half_pixel"
    if method.mode != "nearest":
        ignores_scale = stretch.scale is None or mapping == "align_corners"
        return method.mode == "linear" and mapping == kernel_mapping and ignores_scale
    if method.rounds_up_when_shrinking and not is_multiple:
        return False
    if isinstance(old, int) and isinstance(new, int):
        kernel = ops.Resize("resize_nearest_neighbor", *_KERNEL_OPTIONS[kernel_mapping])
        picked = kernel.evaluate(np.arange(old).reshape(1, old, 1, 1), np.array([new, 1]))
        wanted = _nearest(stretch, method)
        return isinstance(wanted, Constant) and np.array_equal(picked.ravel(), wanted.array)
    if mapping == "half_pixel":
        repeats_pixels = method.rounding.startswith("round")
    else:
        repeats_pixels = mapping == "asymmetric" and method.rounding == "floor"
    is_whole = stretch.scale is None and is_multiple
    return is_whole and repeats_pixels and kernel_mapping == "half_pixel"
