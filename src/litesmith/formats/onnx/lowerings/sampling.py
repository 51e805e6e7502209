"""Operators that read an image at computed places."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import product

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.onnx.lowerings import geometry
from litesmith.formats.onnx.lowerings.convolution import convolve
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.ir import Value, constant
from litesmith.ir.types import INT32, is_float, static_shape
from litesmith.ops.expansions import resampling
from litesmith.ops.expansions.grids import column, number, places
from litesmith.ops.operands import require_rank

Tap = tuple[Value, Value]  # along one axis: a whole place, and its weight


def _read(
    pixels: Value, sizes: Sequence[ops.Size], taps: Sequence[Sequence[Tap]], first: Value
) -> list[Value]:
    """Each combination of taps, weighted. `first` says in which image of the batch."""
    terms = []
    for combination in product(*taps):
        index, weights = first, [weight for _, weight in combination]
        for size, (place, _) in zip(sizes, combination, strict=True):
            index = index * size + ops.cast(
                ops.clip(place, 0, number(size, place.dtype) - 1), INT32
            )
        terms.append(ops.Gather()(pixels, index) * column(reduce(ops.mul, weights)))
    return terms


def _pixels(x: Value) -> Value:
    return ops.regroup(ops.move_axis(x, 1, -1), [x.rank - 1, 1])


def _linear(where: Value) -> list[Tap]:
    low = ops.floor(where)
    return [(low, 1 - (where - low)), (low + 1, where - low)]


def _inside(taps: list[Tap], size: Value) -> list[Tap]:
    return [(place, ops.select((place >= 0) & (place < size), weight, 0)) for place, weight in taps]


def _reflected(where: Value, low: Value, high: Value) -> Value:
    span = ops.maximum(high - low, 1e-6)
    return high - abs((where - low) % (span * 2) - span)


def _grid_taps(node: Node, coordinate: Value, size: Value) -> list[Tap]:
    mode = node.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic").removeprefix(
        "bi"
    )
    padding, half = (
        node.choice("padding_mode", "zeros", "border", "reflection"),
        0 if node.get("align_corners", 0) else 0.5,
    )
    where = (coordinate + 1) * ((size - 1 + 2 * half) / 2) - half
    ends = constant(-half, size.dtype), size - 1 + half
    if mode != "cubic" and padding != "zeros":
        where = ops.clip(
            _reflected(where, *ends) if padding == "reflection" else where, 0, size - 1
        )
    if mode == "cubic":
        nearby = [ops.floor(where) + offset for offset in (-1, 0, 1, 2)]
        taps = [(place, resampling.keys_weight(-0.75, abs(where - place))) for place in nearby]
        taps = [
            (ops.rint(_reflected(p, *ends)) if padding == "reflection" else p, w) for p, w in taps
        ]
    else:
        taps = _linear(where) if mode == "linear" else [(ops.rint(where), ops.full_like(where, 1))]
    return _inside(taps, size) if padding == "zeros" else taps


@lowers("GridSample")
def grid_sample(node: Node, x: Value, grid: Value) -> Value:
    batch, _, *sizes = ops.sizes_of(x)
    require(
        is_float(x.dtype) and grid.shape[-1] == len(sizes) <= 3,
        "it takes floats in up to three dimensions",
    )
    coordinates = ops.unstack(ops.cast(grid, x.dtype), -1)[::-1]
    taps = [
        _grid_taps(node, each, number(size, x.dtype))
        for each, size in zip(coordinates, sizes, strict=True)
    ]
    images = ops.expand_dims(places(batch), *range(1, grid.rank - 1))
    return ops.move_axis(reduce(ops.add, _read(_pixels(x), sizes, taps, images)), -1, 1)


@lowers("AffineGrid")
def affine_grid(node: Node, theta: Value, shape: Value) -> Value:
    batch, _, *sizes = ops.as_sizes(ops.saturate(shape))
    columns = []
    for axis, size in enumerate(sizes):
        steps, count = places(size, theta.dtype), number(size, theta.dtype)
        line = (
            steps * 2 / ops.maximum(count - 1, 1) - 1
            if node.get("align_corners", 0)
            else (steps * 2 + 1) / count - 1
        )
        columns.append(ops.broadcast_to(ops.expand_dims(line, *range(1, len(sizes) - axis)), sizes))
    points = ops.stack([*columns[::-1], ops.full_like(columns[0], 1)], -1)
    moved = ops.MatMul(False, True)(ops.regroup(points, [len(sizes), 1]), theta)
    return ops.reshape(moved, [batch, *sizes, len(sizes)])


@lowers("RoiAlign")
def roi_align(node: Node, x: Value, boxes: Value, images: Value) -> Value:
    """Every bin gets as many samples as the largest needs; those it does not need weigh nothing."""
    mappings = ("half_pixel", "output_half_pixel")[:: 1 if node.opset >= 16 else -1]
    half = 0.5 * (node.choice("coordinate_transformation_mode", *mappings) == "half_pixel")
    is_average, ratio = node.choice("mode", "avg", "max") == "avg", node.get("sampling_ratio", 0)
    corners, sizes = boxes * node.get("spatial_scale", 1.0) - half, ops.sizes_of(x)[2:]
    taps, shape = [], [ops.size_of(boxes, 0)]
    for axis, (size, name) in enumerate(zip(sizes, ("output_height", "output_width"), strict=True)):
        start, stop = (ops.expand_dims(ops.take(corners, 1, each - axis), 1, 2) for each in (1, 3))
        bins, length = node.get(name, 1), number(size, x.dtype)
        step = (stop - start if half else ops.maximum(stop - start, 1)) / bins
        count = constant(ratio, x.dtype) if ratio > 0 else ops.ceil(step)
        most = ops.as_size(
            ops.cast(ops.maximum(ops.reduce_axes("max", count, range(count.rank)), 1), INT32)
        )
        samples, divisor = places(most, x.dtype), ops.maximum(count, 1)
        where = (
            start
            + (column(places(bins, x.dtype)) + (ops.minimum(samples, divisor - 1) + 0.5) / divisor)
            * step
        )
        counts = (
            (where >= -1) & (where <= length) & ((samples < count) if is_average else (count > 0))
        )
        share = ops.cast(counts, x.dtype) / divisor if is_average else ops.cast(counts, x.dtype)
        pairs = [
            (place, weight * share) for place, weight in _linear(ops.clip(where, 0, length - 1))
        ]
        lined = [
            [ops.expand_dims(ops.regroup(v, [1, 2]), 2 - axis) for v in pair] for pair in pairs
        ]
        taps.append([(place, weight) for place, weight in lined])
        shape += [bins, most]
    terms = _read(_pixels(x), sizes, taps, ops.expand_dims(ops.saturate(images), 1, 2))
    total = ops.reshape(
        reduce(ops.add if is_average else ops.maximum, terms), [*shape, ops.size_of(x, 1)]
    )
    return ops.move_axis(ops.reduce_axes("sum" if is_average else "max", total, (2, 4)), -1, 1)


@lowers("DeformConv")
def deformable_conv(
    node: Node,
    x: Value,
    filters: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
) -> Value:
    require_rank(x, 4)
    (batch, channels, *sizes), window = ops.sizes_of(x), static_shape(filters.shape[2:])
    op, groups, count = geometry.sliding(node, 2), node.get("offset_group", 1), math.prod(window)
    outer = ops.sizes_of(offsets)[2:]
    moves = ops.unstack(ops.reshape(offsets, [batch * groups, count, 2, *outer]), 2)
    taps = []
    for axis, (before, _) in enumerate(geometry.explicit_margins(node, 2)):
        within = constant(
            np.indices(window)[axis].reshape(-1, 1, 1) * op.dilations[axis] - before, x.dtype
        )
        starts = ops.expand_dims(places(outer[axis], x.dtype) * op.strides[axis], 1 - axis)
        taps.append(_inside(_linear(moves[axis] + (starts + within)), number(sizes[axis], x.dtype)))
    pixels = _pixels(ops.reshape(x, [batch * groups, channels // groups, *sizes]))
    read = reduce(
        ops.add, _read(pixels, sizes, taps, ops.expand_dims(places(batch * groups), 1, 2, 3))
    )
    read = read if mask is None else read * ops.reshape(mask, [batch * groups, count, *outer, 1])
    spread = ops.transpose(
        ops.reshape(read, [batch, groups, count, *outer, channels // groups]), (0, 3, 4, 1, 5, 2)
    )
    flat = ops.expand_dims(ops.regroup(filters, [1, 3]), 2, 3)
    y = convolve(
        ops.Sliding((1, 1), (1, 1), "valid"),
        ops.regroup(spread, [1, 1, 1, 3]),
        flat,
        node.get("group", 1),
    )
    return ops.move_axis(y if bias is None else y + bias, -1, 1)
