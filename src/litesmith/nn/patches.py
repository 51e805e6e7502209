"""Windows gathered into an axis of their own, and the layers that are built on that.

A tap is one element of a window.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value, constant, dims
from litesmith.ir.types import (
    BOOL,
    static_shape,
)
from litesmith.nn.grids import arange, column
from litesmith.nn.layouts import (
    CHANNELS_LAST,
    Layout,
    from_channels_last,
    to_channels_last,
)
from litesmith.nn.padding import pad_space
from litesmith.nn.windows import Geometry, Padding, geometry_of
from litesmith.ops.operands import (
    require_rank,
)


def extract_patches(
    x: Value,
    *,
    window: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    padding: Padding = "valid",
    layout: Layout = CHANNELS_LAST,
) -> Value:
    """Each window's elements as the channels of one pixel, tap by tap. The padding is zeros."""
    geometry = geometry_of(window, strides, dilations, padding)
    return from_channels_last(_patches(to_channels_last(x, layout), geometry), layout)


def fold_patches(
    columns: Value,
    sizes: Sequence[ops.Size],
    *,
    window: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    padding: Padding = "valid",
) -> Value:
    """Add each column's elements to the pixels that its window covers.

    `columns` is [batch, channels * taps, windows], and the result is [batch, channels, *sizes].
    """
    geometry = geometry_of(window, strides, dilations, padding)
    count = ops.size_product(sizes)
    require(not isinstance(count, int) or count <= 1 << 24, "the image is too large")
    numbered = ops.reshape(arange(count), [1, *sizes, 1])
    ids = ops.reshape(ops.move_axis(_patches(numbered, geometry, filler=-1), -1, 0), [-1])
    batch = ops.size_of(columns, 0)
    channels = ops.size_of(columns, 1) // math.prod(window)
    rows = ops.transpose(ops.reshape(columns, [batch * channels, ops.size_of(ids, 0)]), (1, 0))
    sums = ops.SegmentReduce("segment_sum")(rows, ids, count)
    return ops.reshape(ops.transpose(sums, (1, 0)), [batch, channels, *sizes])


def morphological_dilation(
    x: Value,
    heights: Value,
    *,
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    padding: Padding = "valid",
    layout: Layout = CHANNELS_LAST,
) -> Value:
    """Each window's largest sum of a pixel and its entry in `heights`, [*window, channels]."""
    require_rank(heights, x.rank - 1, "the filter")
    x = to_channels_last(x, layout)
    dims.unify(x.shape[-1], heights.shape[-1], "the input's and the filter's channels")
    window = static_shape(heights.shape[:-1], "the window's size")
    geometry = geometry_of(window, strides, dilations, padding)
    sums = taps_of(x, geometry) + ops.regroup(heights, [len(window), 1])
    if padding != "valid":
        image = ops.broadcast_to(constant(True, BOOL), [1, *ops.sizes_of(x)[1:-1], 1])
        lowest, _ = ops.finite_extremes(x.dtype)
        sums = ops.select(column(_patches(image, geometry)), sums, lowest)
    return from_channels_last(ops.reduce_axes("max", sums, [-2]), layout)


def taps_of(x: Value, geometry: Geometry) -> Value:
    """From [batch, *space, channels] to [batch, *windows, taps, channels]."""
    patches = _patches(x, geometry)
    taps = math.prod(geometry.window)
    return ops.reshape(patches, [*ops.sizes_of(patches)[:-1], taps, ops.size_of(x, -1)])


def _patches(x: Value, geometry: Geometry, filler: float = 0) -> Value:
    """From [batch, *space, channels] to [batch, *windows, taps * channels]."""
    require_rank(x, len(geometry.window) + 2)
    padded = pad_space(x, geometry.margins(x), filler)
    if isinstance(geometry.padding, str):
        return _gathered(padded, _source_indices(geometry.same, x, geometry.window))
    return _gathered(padded, _source_indices(geometry.sliding, padded, geometry.window))


def _source_indices(op: ops.Sliding, x: Value, window: ops.Ints) -> list[Value]:
    """For each axis, the indices in the padded input that the windows cover: [windows, taps]."""
    op.output_sizes(x.shape[1:-1], window)  # refuses what does not fit
    sources = []
    for axis, (size, extent) in enumerate(
        zip(ops.sizes_of(x)[1:], op.extents(window), strict=False)
    ):
        travel = size if op.padding == "same" else size - (extent - 1)
        stride = op.strides[axis]
        starts = arange((travel + (stride - 1)) // stride) * stride
        sources.append(column(starts) + arange(window[axis]) * op.dilations[axis])
    return sources


def _gathered(x: Value, sources: list[Value]) -> Value:
    """Gather one axis at a time, which keeps the rank low."""
    for axis, indices in reversed(list(enumerate(sources, 1))):
        taps = ops.move_axis(ops.Gather(axis)(x, indices), axis + 1, -2)
        x = ops.regroup(taps, [*[1] * (x.rank - 1), 2])
    return x
