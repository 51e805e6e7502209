"""Pooling, with any padding, dilation and rounding."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.onnx.lowerings import geometry
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.ir import Value, constant
from litesmith.ir.types import INT32, INT64
from litesmith.ops.expansions import patches, scatter, windows
from litesmith.ops.expansions.grids import places
from litesmith.ops.operands import require_rank


def _layout(
    node: Node, x: Value
) -> tuple[ops.Sliding, ops.Ints, geometry.Margins, geometry.Margins]:
    """The margins come twice: as given, and with what rounding up adds at the end."""
    window = tuple(node["kernel_shape"])
    require_rank(x, len(window) + 2)
    op = geometry.sliding(node, len(window))
    given = full = geometry.margins(node, op, x, window)
    if node.get("ceil_mode", 0) and not geometry.auto_pad(node).startswith("SAME"):
        # A last window that would start in the padding does not count.
        explicit = zip(
            geometry.explicit_margins(node, len(window)),
            op.strides,
            op.extents(window),
            strict=True,
        )
        full = [
            (before, min(after + stride - 1, max(reach - 1, after)))
            for (before, after), stride, reach in explicit
        ]
    return op, window, given, geometry.trimmed(op, x, window, full)


def _pooled(op: ops.Sliding, kind: Any, window: ops.Ints, x: Value) -> Value:
    if set(op.dilations) != {1} or len(window) > 3:
        taps = patches.by_tap(patches.extract(op, x, window), x, window)
        return ops.reduce_axes("max" if kind == "max_pool" else "mean", taps, [-2])
    if len(window) == 1:
        return ops.squeeze(
            ops.Pool(*geometry.as_plane(op), kind, (1, *window))(ops.expand_dims(x, 1)), 1
        )
    pool = ops.Pool(*geometry.as_plane(op), kind, window)
    return pool(x) if len(window) == 2 else windows.pool_3d(pool, x)


def _is_same(
    node: Node, op: ops.Sliding, x: Value, window: ops.Ints, margins: geometry.Margins
) -> bool:
    fits = geometry.auto_pad(node) == "SAME_UPPER" or margins == op.same_padding(
        x.shape[1:-1], window
    )
    return fits and set(op.dilations) == {1} and len(window) <= 3


@lowers("MaxPool")
def max_pool(node: Node, x: Value) -> list[Value]:
    x = ops.move_axis(x, 1, -1)
    op, window, _, margins = _layout(node, x)
    padded = windows.pad_space(x, margins, ops.extremes(x.dtype)[0])
    if _is_same(node, op, x, window, margins) and any(pair != (0, 0) for pair in margins):
        y = _pooled(replace(op, padding="same"), "max_pool", window, x)
    else:
        y = _pooled(op, "max_pool", window, padded)
    if not node.wants(1):
        return [ops.move_axis(y, -1, 1)]
    batch, *sizes, channels = ops.sizes_of(x)
    numbered = places(ops.size_product([batch, channels, *sizes]))
    if node.get("storage_order", 0):
        numbered = ops.transpose(
            ops.reshape(numbered, [batch, channels, *sizes[::-1]]),
            (0, 1, *range(x.rank - 1, 1, -1)),
        )
    numbered = ops.move_axis(ops.reshape(numbered, [batch, channels, *sizes]), 1, -1)
    beyond = np.iinfo(INT32).max
    taps, ids = (
        patches.by_tap(patches.extract(op, each, window), x, window)
        for each in (padded, windows.pad_space(numbered, margins, beyond))
    )
    is_best = ops.equal(taps, ops.expand_dims(y, -2)) & (ids < beyond)
    first = ops.ArgReduce("arg_max", taps.rank - 2)(is_best)
    found = ops.Gather(first.rank, first.rank)(ops.move_axis(ids, -2, -1), first)
    return [ops.move_axis(y, -1, 1), ops.cast(ops.move_axis(found, -1, 1), INT64)]


@lowers("AveragePool")
def average_pool(node: Node, x: Value) -> Value:
    x = ops.move_axis(x, 1, -1)
    op, window, given, margins = _layout(node, x)
    counts_padding, is_padded = (
        node.get("count_include_pad", 0),
        any(pair != (0, 0) for pair in margins),
    )
    if is_padded and not counts_padding and _is_same(node, op, x, window, margins):
        return ops.move_axis(_pooled(replace(op, padding="same"), "average_pool", window, x), -1, 1)
    y = _pooled(op, "average_pool", window, windows.pad_space(x, margins))
    ones = ops.broadcast_to(constant(1, x.dtype), [1, *ops.sizes_of(x)[1:-1], 1])
    if counts_padding:
        extras = [
            (0, max(a - b, 0) if isinstance(a, int) and isinstance(b, int) else 0)
            for (_, a), (_, b) in zip(margins, given, strict=True)
        ]
        is_clear = set(op.dilations) == {1} or all(pair == (0, 0) for pair in extras)
        message = "runtimes disagree on whether a dilated window counts what ceil_mode adds"
        require(is_clear, message, "export it with count_include_pad=0, or with explicit pads")
        ones, margins = windows.pad_space(ones, given, 1), list(extras)
    if any(pair != (0, 0) for pair in margins):
        y = y * (1 / _pooled(op, "average_pool", window, windows.pad_space(ones, margins)))
    return ops.move_axis(y, -1, 1)


def _norm(node: Node, x: Value, total: Callable[[Value], Value]) -> Value:
    order = node.get("p", 2)
    return ops.power(total(ops.power(abs(x), order)), 1 / order)


@lowers("LpPool")
def norm_pool(node: Node, x: Value) -> Value:
    x = ops.move_axis(x, 1, -1)
    op, window, _, margins = _layout(node, x)
    y = _norm(
        node,
        x,
        lambda y: (
            _pooled(op, "average_pool", window, windows.pad_space(y, margins)) * math.prod(window)
        ),
    )
    return ops.move_axis(y, -1, 1)


@lowers("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(node: Node, x: Value) -> Value:
    axes = range(2, x.rank)
    if node.op == "GlobalLpPool":
        return _norm(node, x, lambda y: ops.reduce_axes("sum", y, axes, True))
    return ops.reduce_axes("max" if node.op == "GlobalMaxPool" else "mean", x, axes, True)


@lowers("MaxUnpool")
def unpool(node: Node, x: Value, where: Value, shape: Value | None = None) -> Value:
    window = node["kernel_shape"]
    op, (batch, channels, *sizes) = geometry.sliding(node, len(window)), ops.sizes_of(x)
    steps = zip(
        sizes, op.strides, window, geometry.explicit_margins(node, len(window)), strict=True
    )
    own = [
        batch,
        channels,
        *((size - 1) * stride + reach - sum(pads) for size, stride, reach, pads in steps),
    ]
    full = own if shape is None else ops.as_sizes(ops.saturate(shape))
    blank = ops.broadcast_to(constant(0, x.dtype), [ops.size_product(full)])
    return ops.reshape(
        scatter.overwrite(blank, ops.reshape(ops.saturate(where), [-1, 1]), ops.reshape(x, [-1])),
        full,
    )
