"""Padding, and the convolutions and pooling that LiteRT has no single kernel for."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value, constant
from litesmith.ir.types import static, static_shape, unify_shapes
from litesmith.nn.grids import number, with_last_size

Margins = Sequence[tuple[ops.Size, ops.Size]]


def pad(x: Value, margins: Margins, filler: float = 0) -> Value:
    if all(margin == (0, 0) for margin in margins):
        return x
    amounts = ops.reshape(ops.vector([size for margin in margins for size in margin]), [-1, 2])
    return ops.Pad()(x, amounts, constant(filler, x.dtype))


def pad_space(x: Value, margins: Margins, filler: float = 0) -> Value:
    """Pad the axes between batch and channels."""
    return pad(x, [(0, 0), *margins, (0, 0)], filler)


def margins_of(op: ops.Sliding, sizes: Sequence[ops.Size], window: ops.Ints) -> Margins:
    """What the operator's own padding adds to each axis."""
    if op.padding == "valid":
        return [(0, 0)] * len(window)
    totals = [
        ops.as_size(ops.maximum(number(reach - 1 - (size + (stride - 1)) % stride), 0))
        if stride > 1
        else reach - 1
        for size, stride, reach in zip(sizes, op.strides, op.extents(window), strict=True)
    ]
    return [(total // 2, total - total // 2) for total in totals]


def spread(x: Value, axis: int, step: int) -> Value:
    """Put `step - 1` zeros between the elements along an axis."""
    if step == 1:
        return x
    margins = [(0, step - 1 if i == axis + 1 else 0) for i in range(x.rank + 1)]
    padded = pad(ops.expand_dims(x, axis + 1), margins)
    merged = ops.regroup(padded, [2 if i == axis else 1 for i in range(x.rank)])
    return ops.take(merged, axis, ops.Span(None, 1 - step))


def transposed_conv(
    op: ops.TransposedConv, x: Value, weights: Value, shape: Value, margins: Margins = ()
) -> Value:
    """With any dilation, groups, and explicit `margins` on the forward convolution's input."""
    sizes = ops.as_sizes(shape)
    if any(margin != (0, 0) for margin in margins):
        edges = [(0, 0), *margins, (0, 0)]
        grown = [
            size + (before + after) for size, (before, after) in zip(sizes, edges, strict=True)
        ]
        whole = transposed_conv(op, x, weights, ops.vector(grown))
        return ops.Window()(whole, ops.vector([before for before, _ in edges]), ops.vector(sizes))
    for axis, rate in enumerate(op.dilations, 1):
        weights = spread(weights, axis, rate)
    op = dataclasses.replace(op, dilations=(1,) * len(op.dilations))
    width = static(weights.shape[0], "the number of output channels")
    groups = sizes[-1] // width if isinstance(sizes[-1], int) and width else 1
    if groups <= 1:
        return op.without_bias(x, weights, shape)
    part_shape = ops.vector([*sizes[:-1], width])
    parts = zip(ops.split(x, -1, groups), ops.split(weights, -1, groups), strict=True)
    return ops.concat([op.without_bias(*part, part_shape) for part in parts], -1)


def conv_3d(op: ops.Conv3D, x: Value, weights: Value) -> Value:
    """With any number of groups."""
    width = static_shape(weights.shape[-2:-1], "the filter's channels")[0]
    channels = x.shape[-1]
    groups = channels // width if isinstance(channels, int) and 0 < width < channels else 1
    parts = zip(ops.split(x, -1, groups), ops.split(weights, -1, groups), strict=True)
    return ops.concat([op.without_bias(*part) for part in parts], -1)


def transposed_depthwise_conv(
    op: ops.Sliding, x: Value, filters: Value, sizes: Sequence[ops.Size], margins: Margins = ()
) -> Value:
    """The gradient for an input of these spatial sizes. `filters` is [h, w, in, multiplier]."""
    *taps, channels, multiplier = static_shape(filters.shape, "the filter's shape")
    window = tuple(taps)
    margins = margins or margins_of(op, sizes, window)
    grown = [size + before + after for size, (before, after) in zip(sizes, margins, strict=True)]
    if len(known := [size for size in grown if isinstance(size, int)]) == len(grown):
        forward = dataclasses.replace(op, padding="valid").output_sizes(known, window)
        unify_shapes(x.shape[1:-1], forward)
    x = with_last_size(x, channels * multiplier)
    for axis, stride in enumerate(op.strides, 1):
        x = spread(x, axis, stride)
    # The extra stride covers the inputs that the last window stopped short of.
    edges = [(r - 1, r + s - 2) for r, s in zip(op.extents(window), op.strides, strict=True)]
    flipped = ops.regroup(ops.Reverse((0, 1))(filters), [0, 1, 1, 2])
    whole = ops.DepthwiseConv((1, 1), op.dilations, "valid").without_bias(
        pad_space(x, edges), flipped
    )
    starts = [0, *(before for before, _ in margins), 0]
    outer = [ops.size_of(x, 0), *sizes]
    x = ops.Window()(whole, ops.vector(starts), ops.vector([*outer, channels * multiplier]))
    if multiplier == 1:
        return x
    return ops.reduce_axes("sum", ops.reshape(x, [*outer, channels, multiplier]), [-1])


def pool_3d(op: ops.Pool, x: Value) -> Value:
    """Each plane first, then across the planes: both the maximum and the average separate."""

    def pooled(images: Value, strides: ops.Ints, window: ops.Ints) -> Value:
        plane = ops.Pool(strides, (1, 1), op.padding, op.kind, window)
        return images if strides == window == (1, 1) else plane(images)

    require(op.dilations == (1, 1, 1), "pooling cannot be dilated")
    batch, depth = ops.sizes_of(x)[:2]
    planes = pooled(ops.regroup(x, [2, 1, 1, 1]), op.strides[1:], op.window[1:])
    _, height, width, channels = ops.sizes_of(planes)
    columns = ops.reshape(planes, [batch, depth, height * width, channels])
    result = pooled(columns, (op.strides[0], 1), (op.window[0], 1))
    return ops.reshape(result, [batch, ops.size_of(result, 1), height, width, channels])
