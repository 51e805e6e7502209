"""Resize and Upsample. LiteRT's kernels serve where they read the same pixels."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.ir import Constant, Dim, Value, constant
from litesmith.ir.types import FLOAT32, INT32, is_float, normalize_axis
from litesmith.ir.values import known_elements
from litesmith.ops.expansions import resampling
from litesmith.ops.expansions.grids import column, number, places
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


class Stretch(NamedTuple):
    """What happens to one axis. Without a `scale`, it is the ratio of the sizes."""

    old: ops.Size
    new: ops.Size
    scale: Value | None = None
    region: tuple[Value, Value] | None = None


class Method(NamedTuple):
    mode: str
    mapping: str
    rounding: str


@lowers("Resize", "Upsample")
def resize(node: Node, x: Value, *given: Value | None) -> Value:
    is_old = node.op == "Upsample" or node.opset < 11
    if is_old:
        given = (None, given[0] if given else constant(node["scales"], FLOAT32))
    region, scales, sizes = (
        None if v is None or v.type.size == 0 else v for v in (*given, None, None)[:3]
    )
    method = Method(
        node.choice("mode", "nearest", "linear", "cubic", "bilinear").removeprefix("bi"),
        "asymmetric" if is_old else node.choice("coordinate_transformation_mode", *_MAPPINGS),
        "floor" if is_old else node.choice("nearest_mode", *_ROUNDINGS),
    )
    require(
        method.mode == "nearest" or is_float(x.dtype), "integers can only be resized by nearest"
    )
    axes = [normalize_axis(axis, x.rank) for axis in node.get("axes", range(x.rank))]
    stretches = dict(
        zip(
            axes,
            _stretches(node, [ops.size_of(x, axis) for axis in axes], scales, sizes),
            strict=True,
        )
    )
    if method.mapping == "tf_crop_and_resize" and region is not None:
        ends = ops.unstack(ops.cast(region, FLOAT32), 0)
        for axis, start, stop in zip(axes, ends, ends[len(axes) :], strict=False):
            if not (is_all(start, 0) and is_all(stop, 1)):
                stretches[axis] = stretches[axis]._replace(region=(start, stop))
    stretches = {axis: each for axis, each in stretches.items() if not _is_idle(each)}
    y = None if node.get("antialias", 0) else _by_kernel(method, x, stretches, node)
    if y is not None:
        return y
    for axis, stretch in stretches.items():
        x = _along(node, method, x, axis, stretch, is_old)
    return x


def _stretches(
    node: Node, olds: list[ops.Size], scales: Value | None, sizes: Value | None
) -> list[Stretch]:
    if sizes is None:
        require(scales is not None, "it needs scales or sizes")
        if scales is None:
            raise Refusal("it has neither scales nor sizes")
        return [
            _scaled(old, scale, 0) for old, scale in zip(olds, ops.unstack(scales, 0), strict=True)
        ]
    news = ops.as_sizes(ops.saturate(sizes))
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if policy == "stretch":
        return [Stretch(old, new) for old, new in zip(olds, news, strict=True)]
    ratios = [
        number(new, FLOAT32) / number(old, FLOAT32) for old, new in zip(olds, news, strict=True)
    ]
    scale = reduce(ops.minimum if policy == "not_larger" else ops.maximum, ratios)
    return [_scaled(old, scale, 0.5) for old in olds]


def _scaled(old: ops.Size, scale: Value, half: float) -> Stretch:
    if (factor := scalar(scale)) is not None and factor.is_integer():
        return Stretch(old, old if factor == 1 else old * int(factor))
    exact = number(old, FLOAT32) * scale
    new = ops.as_size(ops.cast(ops.floor(exact + half), INT32))
    return Stretch(old, new, None if isinstance(new, int) and scalar(exact) == new else scale)


def _dim(size: ops.Size) -> Dim | None:
    found: Dim | None = size if isinstance(size, int) else known_elements(size).item()
    return found


def _is_idle(each: Stretch) -> bool:
    return (
        each.scale is None
        and each.region is None
        and _dim(each.new) is not None
        and _dim(each.new) == _dim(each.old)
    )


def _centers(mapping: str, stretch: Stretch) -> Value:
    """Where each new pixel lies among the old ones."""
    old, new, steps = (
        number(stretch.old, FLOAT32),
        number(stretch.new, FLOAT32),
        places(stretch.new, FLOAT32),
    )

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


def _nearest(method: Method, stretch: Stretch) -> Value:
    rounded = _ROUNDINGS[method.rounding](_centers(method.mapping, stretch))
    return ops.cast(ops.clip(rounded, 0, number(stretch.old, FLOAT32) - 1), INT32)


def _along(
    node: Node, method: Method, x: Value, axis: int, stretch: Stretch, is_old: bool
) -> Value:
    old, centers = number(stretch.old, FLOAT32), _centers(method.mapping, stretch)
    if method.mode == "nearest":
        if is_old:  # rounds down when it enlarges, and up when it shrinks
            centers = ops.select(
                number(stretch.new) < number(stretch.old), ops.ceil(centers), centers
            )
            y = ops.Gather(axis)(x, ops.cast(ops.minimum(centers, old - 1), INT32))
        else:
            y = ops.Gather(axis)(x, _nearest(method, stretch))
    else:
        scale = number(stretch.new, FLOAT32) / old if stretch.scale is None else stretch.scale
        scale = ops.minimum(scale, 1) if node.get("antialias", 0) else constant(1.0)
        reach = ops.ceil((1 if method.mode == "linear" else 2) / scale)
        sources = (
            ops.floor(column(centers)) + places(ops.cast(reach, INT32) * 2, FLOAT32) + (1 - reach)
        )
        distances = abs(sources - column(centers)) * scale
        weights = (
            ops.relu(1 - distances)
            if method.mode == "linear"
            else resampling.keys_weight(node.get("cubic_coeff_a", -0.75), distances)
        )
        if node.get("exclude_outside", 0):
            weights = ops.select((sources >= 0) & (sources < old), weights, 0)
        y = resampling.resample(x, axis, sources, ops.cast(resampling.normalized(weights), x.dtype))
    if stretch.region is None:
        return y
    is_inside = ops.expand_dims((centers >= 0) & (centers <= old - 1), *range(1, x.rank - axis))
    return ops.select(is_inside, y, node.get("extrapolation_value", 0.0))


def _by_kernel(method: Method, x: Value, stretches: dict[int, Stretch], node: Node) -> Value | None:
    first = next((first for first in (2, 1) if stretches.keys() <= {first, first + 1}), None)
    if x.rank != 4 or first is None or not stretches or x.dtype != FLOAT32:
        return None
    choices = [(False, False), (False, True), (True, False)]
    for each in stretches.values():
        if each.region is not None or _dim(each.new) == 0:
            return None
        choices = [choice for choice in choices if _agrees(method, each, choice, node.opset < 11)]
    if not choices:
        return None
    kind: Any = "resize_bilinear" if method.mode == "linear" else "resize_nearest_neighbor"
    sizes = [stretches[a].new if a in stretches else ops.size_of(x, a) for a in (first, first + 1)]
    channels = 1 if first == 2 else 3
    return ops.move_axis(
        ops.Resize(kind, *choices[0])(ops.move_axis(x, channels, 3), ops.vector(sizes)), 3, channels
    )


def _agrees(method: Method, stretch: Stretch, options: tuple[bool, bool], is_old: bool) -> bool:
    """`options` are the kernel's: whether it aligns corners, and whether it centers pixels."""
    old, new, mapping = _dim(stretch.old), _dim(stretch.new), method.mapping
    factor = None if old is None or new is None or old == 0 else new // old
    is_multiple = isinstance(factor, int) and old is not None and factor * old == new
    if mapping == "half_pixel_symmetric" or (
        mapping == "pytorch_half_pixel" and (is_multiple or (isinstance(new, int) and new > 1))
    ):
        mapping = "half_pixel"
    named = {
        (False, False): "asymmetric",
        (False, True): "half_pixel",
        (True, False): "align_corners",
    }[options]
    if method.mode != "nearest":
        return (
            method.mode == "linear" and mapping == named and (stretch.scale is None or options[0])
        )
    if is_old and not is_multiple:
        return False
    if isinstance(old, int) and isinstance(new, int):
        ramp = np.arange(old).reshape(1, old, 1, 1)
        picked = ops.Resize("resize_nearest_neighbor", *options).evaluate(ramp, np.array([new, 1]))
        wanted = _nearest(method, stretch)
        return isinstance(wanted, Constant) and np.array_equal(picked.ravel(), wanted.array)
    repeats = (mapping, method.rounding) == ("asymmetric", "floor") or (
        mapping == "half_pixel" and method.rounding.startswith("round")
    )
    return stretch.scale is None and is_multiple and repeats and options == (False, True)
