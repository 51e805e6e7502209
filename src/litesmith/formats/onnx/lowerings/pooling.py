"""Pooling, with any padding, dilation and rounding. The helpers take channels last."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.onnx.lowerings.geometry import Geometry, Margins, as_plane, geometry_of
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.ir import Value, constant
from litesmith.ir.types import INT32, INT64
from litesmith.nn import patches, scatter, windows
from litesmith.nn.grids import places
from litesmith.ops.operands import require_rank


def _margins(x: Value, geometry: Geometry, rounds_up: bool) -> Margins:
    """The padding that the windows reach, with what rounding the size up adds at the end."""
    require_rank(x, len(geometry.window) + 2)
    margins = geometry.margins(x)
    if rounds_up and not geometry.is_same:
        # A last window that would start in the padding does not count.
        axes = zip(geometry.pads, geometry.sliding.strides, geometry.extents, strict=True)
        margins = [
            (before, min(after + stride - 1, max(extent - 1, after)))
            for (before, after), stride, extent in axes
        ]
    return geometry.trimmed(x, margins)


def _is_padded(margins: Margins) -> bool:
    return any(pair != (0, 0) for pair in margins)


def _has_kernel(geometry: Geometry) -> bool:
    return set(geometry.sliding.dilations) == {1} and len(geometry.window) <= 3


def _kernel_can_pad(x: Value, geometry: Geometry, margins: Margins) -> bool:
    """Whether there are margins, and the kernel's own "same" padding equals them."""
    if not (_is_padded(margins) and _has_kernel(geometry)):
        return False
    if geometry.auto_pad == "SAME_UPPER":
        return True
    return margins == geometry.sliding.same_padding(x.shape[1:-1], geometry.window)


def _taps(x: Value, geometry: Geometry) -> Value:
    """The elements of each window, along a new axis before the channels."""
    extracted = patches.extract(geometry.sliding, x, geometry.window)
    return patches.by_tap(extracted, x, geometry.window)


def _pooled(
    kind: Literal["max_pool", "average_pool"],
    x: Value,
    geometry: Geometry,
    padding: ops.Padding = "valid",
) -> Value:
    if not _has_kernel(geometry):
        return ops.reduce_axes("max" if kind == "max_pool" else "mean", _taps(x, geometry), [-2])
    window = geometry.window
    plane = as_plane(replace(geometry.sliding, padding=padding))
    if len(window) == 1:
        return ops.squeeze(ops.Pool(*plane, kind, (1, *window))(ops.expand_dims(x, 1)), 1)
    pool = ops.Pool(*plane, kind, window)
    return pool(x) if len(window) == 2 else windows.pool_3d(pool, x)


def pool_maxima(x: Value, *, geometry: Geometry, rounds_up: bool) -> Value:
    margins = _margins(x, geometry, rounds_up)
    if _kernel_can_pad(x, geometry, margins):
        return _pooled("max_pool", x, geometry, "same")
    lowest, _ = ops.extremes(x.dtype)
    return _pooled("max_pool", windows.pad_space(x, margins, lowest), geometry)


def indices_of_maxima(
    x: Value, maxima: Value, *, geometry: Geometry, rounds_up: bool, is_column_major: bool
) -> Value:
    """The index of each window's first maximum in all of `x`, flattened with channels first."""
    margins = _margins(x, geometry, rounds_up)
    batch, *sizes, channels = ops.sizes_of(x)
    numbered = places(ops.size_product([batch, channels, *sizes]))
    if is_column_major:
        numbered = ops.reshape(numbered, [batch, channels, *sizes[::-1]])
        numbered = ops.transpose(numbered, (0, 1, *range(x.rank - 1, 1, -1)))
    numbered = ops.move_axis(ops.reshape(numbered, [batch, channels, *sizes]), 1, -1)
    lowest, _ = ops.extremes(x.dtype)
    outside = np.iinfo(INT32).max
    taps = _taps(windows.pad_space(x, margins, lowest), geometry)
    ids = _taps(windows.pad_space(numbered, margins, outside), geometry)
    is_best = ops.equal(taps, ops.expand_dims(maxima, -2)) & (ids < outside)
    first = ops.ArgReduce("arg_max", taps.rank - 2)(is_best)
    return ops.Gather(first.rank, first.rank)(ops.move_axis(ids, -2, -1), first)


def pool_averages(x: Value, *, geometry: Geometry, rounds_up: bool, counts_padding: bool) -> Value:
    margins = _margins(x, geometry, rounds_up)
    if not counts_padding and _kernel_can_pad(x, geometry, margins):
        return _pooled("average_pool", x, geometry, "same")
    y = _pooled("average_pool", windows.pad_space(x, margins), geometry)
    counted = ops.broadcast_to(constant(1, x.dtype), [1, *ops.sizes_of(x)[1:-1], 1])
    uncounted = margins
    if counts_padding:
        given = geometry.margins(x)
        counted = windows.pad_space(counted, given, 1)
        uncounted = [
            (0, max(full - own, 0) if isinstance(full, int) and isinstance(own, int) else 0)
            for (_, full), (_, own) in zip(margins, given, strict=True)
        ]
        require(
            set(geometry.sliding.dilations) == {1} or not _is_padded(uncounted),
            "runtimes disagree on whether a dilated window counts what ceil_mode adds",
            "export it with count_include_pad=0, or with explicit pads",
        )
    if not _is_padded(uncounted):
        return y
    share = _pooled("average_pool", windows.pad_space(counted, uncounted), geometry)
    return y * (1 / share)


def pool_norms(x: Value, *, geometry: Geometry, rounds_up: bool, order: float) -> Value:
    powers = windows.pad_space(ops.power(abs(x), order), _margins(x, geometry, rounds_up))
    sums = _pooled("average_pool", powers, geometry) * math.prod(geometry.window)
    return ops.power(sums, 1 / order)


@lowers("MaxPool")
def max_pool(
    x: Value,
    *,
    node: Node,
    kernel_shape: ops.Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: ops.Ints = (),
    pads: ops.Ints = (),
    storage_order: int = 0,
    strides: ops.Ints = (),
) -> list[Value]:
    geometry = geometry_of(
        kernel_shape, auto_pad=auto_pad, dilations=dilations, pads=pads, strides=strides
    )
    x = ops.move_axis(x, 1, -1)
    y = pool_maxima(x, geometry=geometry, rounds_up=bool(ceil_mode))
    if not node.wants(1):
        return [ops.move_axis(y, -1, 1)]
    indices = indices_of_maxima(
        x, y, geometry=geometry, rounds_up=bool(ceil_mode), is_column_major=bool(storage_order)
    )
    return [ops.move_axis(y, -1, 1), ops.cast(ops.move_axis(indices, -1, 1), INT64)]


@lowers("AveragePool")
def average_pool(
    x: Value,
    *,
    kernel_shape: ops.Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: ops.Ints = (),
    pads: ops.Ints = (),
    strides: ops.Ints = (),
) -> Value:
    geometry = geometry_of(
        kernel_shape, auto_pad=auto_pad, dilations=dilations, pads=pads, strides=strides
    )
    x = ops.move_axis(x, 1, -1)
    y = pool_averages(
        x, geometry=geometry, rounds_up=bool(ceil_mode), counts_padding=bool(count_include_pad)
    )
    return ops.move_axis(y, -1, 1)


@lowers("LpPool")
def lp_pool(
    x: Value,
    *,
    kernel_shape: ops.Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: ops.Ints = (),
    p: float = 2,
    pads: ops.Ints = (),
    strides: ops.Ints = (),
) -> Value:
    geometry = geometry_of(
        kernel_shape, auto_pad=auto_pad, dilations=dilations, pads=pads, strides=strides
    )
    y = pool_norms(ops.move_axis(x, 1, -1), geometry=geometry, rounds_up=bool(ceil_mode), order=p)
    return ops.move_axis(y, -1, 1)


@lowers("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    return ops.reduce_axes("mean", x, range(2, x.rank), True)


@lowers("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return ops.reduce_axes("max", x, range(2, x.rank), True)


@lowers("GlobalLpPool")
def global_lp_pool(x: Value, *, p: float = 2) -> Value:
    return ops.power(ops.reduce_axes("sum", ops.power(abs(x), p), range(2, x.rank), True), 1 / p)


@lowers("MaxUnpool")
def max_unpool(
    x: Value,
    indices: Value,
    shape: Value | None = None,
    *,
    kernel_shape: ops.Ints,
    pads: ops.Ints = (),
    strides: ops.Ints = (),
) -> Value:
    geometry = geometry_of(kernel_shape, pads=pads, strides=strides)
    if shape is None:
        batch, channels, *space = ops.sizes_of(x)
        axes = zip(space, geometry.sliding.strides, kernel_shape, geometry.pads, strict=True)
        grown = [(size - 1) * stride + extent - sum(pair) for size, stride, extent, pair in axes]
        sizes = [batch, channels, *grown]
    else:
        sizes = ops.as_sizes(ops.saturate(shape))
    blank = ops.broadcast_to(constant(0, x.dtype), [ops.size_product(sizes)])
    flat = scatter.overwrite(
        blank, ops.reshape(ops.saturate(indices), [-1, 1]), ops.reshape(x, [-1])
    )
    return ops.reshape(flat, sizes)
