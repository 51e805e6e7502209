"""Windows gathered into an axis of their own, and the operators that need to see them so."""

from __future__ import annotations

import math

from litesmith import ops
from litesmith.ir import Value, constant, dims
from litesmith.ir.types import BOOL, INT32, DType, static_shape
from litesmith.nn import windows
from litesmith.nn.grids import column, number, places
from litesmith.ops.operands import require_rank


def extract(op: ops.Sliding, x: Value, window: ops.Ints) -> Value:
    """[batch, *places, taps * channels], with zeros for padding."""
    margins = windows.margins_of(op, ops.sizes_of(x)[1:-1], window)
    padded = windows.pad_space(x, margins)
    return _gathered(padded, _sources(op, x, window))


def dilate(op: ops.Sliding, x: Value, heights: Value) -> Value:
    """Morphology: the largest sum of a pixel and its entry in `heights`, [*window, channels]."""
    require_rank(heights, x.rank - 1, "the filter")
    dims.unify(x.shape[-1], heights.shape[-1], "the input's and the filter's channels")
    window = static_shape(heights.shape[:-1], "the window's size")
    sums = by_tap(extract(op, x, window), x, window) + ops.regroup(heights, [len(window), 1])
    if op.padding == "same":
        image = ops.broadcast_to(constant(True, BOOL), [1, *ops.sizes_of(x)[1:-1], 1])
        lowest = ops.finite_extremes(x.dtype)[0]
        sums = ops.select(column(extract(op, image, window)), sums, lowest)
    return ops.reduce_axes("max", sums, [-2])


def max_pool_with_places(
    op: ops.Pool, x: Value, with_batch: bool, dtype: DType = INT32
) -> tuple[Value, Value]:
    """The maxima, and where the first of each lies in its flattened image or the whole batch."""
    batch, *sizes, channels = ops.sizes_of(x)
    margins = windows.margins_of(op, sizes, op.window)
    # Repeating the edge in place of padding leaves the first maximum the first.
    sources = [
        ops.clip(taps - before, 0, size - 1)
        for taps, (before, _), size in zip(_sources(op, x, op.window), margins, sizes, strict=True)
    ]
    taps = by_tap(_gathered(x, sources), x, op.window)
    best = ops.ArgReduce("arg_max", taps.rank - 2)(taps)
    flat = ops.expand_dims(places(batch), *range(1, x.rank)) if with_batch else number(0)
    for axis, size in enumerate(sizes):
        tap = best // math.prod(op.window[axis + 1 :]) % op.window[axis]
        rows = places(ops.size_of(sources[axis], 0)) * op.window[axis]
        entries = ops.expand_dims(rows, *range(1, x.rank - axis - 1)) + tap
        flat = flat * size + ops.Gather()(ops.regroup(sources[axis], [2]), entries)
    return ops.reduce_axes("max", taps, [-2]), ops.cast(flat * channels + places(channels), dtype)


def _sources(op: ops.Sliding, x: Value, window: ops.Ints) -> list[Value]:
    """For each axis, [places, taps]: which elements of the padded input each window covers."""
    require_rank(x, len(window) + 2)
    op.output_sizes(x.shape[1:-1], window)  # refuses what does not fit
    sources = []
    for axis, (size, reach) in enumerate(
        zip(ops.sizes_of(x)[1:], op.extents(window), strict=False)
    ):
        room = size if op.padding == "same" else size - (reach - 1)
        stride = op.strides[axis]
        starts = places((room + (stride - 1)) // stride) * stride
        sources.append(column(starts) + places(window[axis]) * op.dilations[axis])
    return sources


def _gathered(x: Value, sources: list[Value]) -> Value:
    """Axis by axis, which keeps the rank low."""
    for axis, indices in reversed(list(enumerate(sources, 1))):
        taps = ops.move_axis(ops.Gather(axis)(x, indices), axis + 1, -2)
        x = ops.regroup(taps, [*[1] * (x.rank - 1), 2])
    return x


def by_tap(patches: Value, x: Value, window: ops.Ints) -> Value:
    return ops.reshape(
        patches, [*ops.sizes_of(patches)[:-1], math.prod(window), ops.size_of(x, -1)]
    )
