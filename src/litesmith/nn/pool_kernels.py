"""Pooling with LiteRT's kernel where it fits, and by gathering elsewhere. Channels are last."""

from __future__ import annotations

from typing import Literal, TypeAlias

from litesmith import ops
from litesmith.ir import Value
from litesmith.nn.padding import Margins, has_margins
from litesmith.nn.windows import Geometry, kernel_arguments

PoolKind: TypeAlias = Literal["max_pool", "average_pool"]


def reached_margins(x: Value, geometry: Geometry, rounds_up: bool) -> Margins:
    """The padding that the windows reach, with what rounding the size up adds at the end."""
    if not rounds_up or isinstance(geometry.padding, str):
        return geometry.trimmed(x, geometry.margins(x))
    # A last window that would start in the padding does not count.
    axes = zip(geometry.padding, geometry.sliding.strides, geometry.extents, strict=True)
    margins = [
        (before, min(after + stride - 1, max(extent - 1, after)))
        for (before, after), stride, extent in axes
    ]
    return geometry.trimmed(x, margins)


def _has_kernel(geometry: Geometry) -> bool:
    return set(geometry.sliding.dilations) == {1} and len(geometry.window) <= 3


def kernel_can_pad(x: Value, geometry: Geometry, rounds_up: bool) -> bool:
    """Whether there is padding, and a kernel's own "same" padding equals it."""
    if not _has_kernel(geometry):
        return False
    if geometry.padding == "same":
        return True
    margins = reached_margins(x, geometry, rounds_up)
    if not has_margins(margins):
        return False
    return margins == geometry.sliding.same_padding(x.shape[1:-1], geometry.window)


def padded_taps(padded: Value, geometry: Geometry) -> Value:
    """The elements of each window of an input that already has its padding."""
    from litesmith.nn.patches import taps_of

    return taps_of(padded, geometry._replace(padding=[(0, 0)] * len(geometry.window)))


def pooled(kind: PoolKind, x: Value, geometry: Geometry, op: ops.Sliding | None = None) -> Value:
    """Pool an input that already has its padding, or with the padding of `op`."""
    if not _has_kernel(geometry):
        return ops.reduce_axes(
            "max" if kind == "max_pool" else "mean", padded_taps(x, geometry), [-2]
        )
    window = geometry.window
    arguments = kernel_arguments(op or geometry.sliding)
    if len(window) == 1:
        return ops.squeeze(ops.Pool(*arguments, kind, (1, *window))(ops.expand_dims(x, 1)), 1)
    pool = ops.Pool(*arguments, kind, window)
    return pool(x) if len(window) == 2 else _pooled_3d(pool, x)


def _pooled_3d(op: ops.Pool, x: Value) -> Value:
    """Pool each plane, then across the planes. That is exact for a maximum and for an average."""

    def across(images: Value, strides: ops.Ints, window: ops.Ints) -> Value:
        plane = ops.Pool(strides, (1, 1), op.padding, op.kind, window)
        return images if strides == window == (1, 1) else plane(images)

    batch, depth = ops.sizes_of(x)[:2]
    planes = across(ops.regroup(x, [2, 1, 1, 1]), op.strides[1:], op.window[1:])
    _, height, width, channels = ops.sizes_of(planes)
    columns = ops.reshape(planes, [batch, depth, height * width, channels])
    result = across(columns, (op.strides[0], 1), (op.window[0], 1))
    return ops.reshape(result, [batch, ops.size_of(result, 1), height, width, channels])
