"""Products and convolutions in the forms that the accelerator gets right."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from litesmith import ops
from litesmith.ir import Op, Operation, Value
from litesmith.ir.types import FLOAT32, INT32, static, static_shape
from litesmith.rewrite import Effect, Outcome, RuleSet
from litesmith.targets.check import is_computed
from litesmith.targets.gpu.faults import transposed_margin

rules = RuleSet()


@rules.add(ops.MatMul)
def matmul_in_equal_batches(root: Operation[ops.MatMul], x: Value, y: Value) -> Outcome:
    """The GPU broadcasts no batch, so batches that share a matrix become its rows, or are tiled."""
    batch = root.result.shape[:-2]
    x = ops.expand_dims(x, *range(len(batch) + 2 - x.rank))
    y = ops.expand_dims(y, *range(len(batch) + 2 - y.rank))
    if x.dtype != FLOAT32 or x.shape[:-2] == y.shape[:-2]:
        return None
    # Grouped heads are the last batch axes, along which the keys have size 1.
    kept = len(batch)
    while kept and y.shape[kept - 1] == 1:
        kept -= 1
    if any(size != 1 for size in batch[kept:]) and not root.op.transpose_x:
        rows = ops.regroup(x, [*[1] * kept, len(batch) - kept + 1, 1])
        product = root.op(rows, ops.squeeze(y, *range(kept, len(batch))))
        sizes = [*ops.sizes_of(product)[:kept], *ops.sizes_of(x)[kept:-1], ops.size_of(product, -1)]
        return ops.reshape(product, sizes)
    if not root.result.type.is_static:
        return None
    sizes = list(static_shape(batch))
    return root.op(*(ops.broadcast_to(each, sizes + ops.sizes_of(each)[-2:]) for each in (x, y)))


@rules.add(ops.FullyConnected, ops.Conv, ops.DepthwiseConv, ops.TransposedConv)
def add_computed_bias(
    root: Operation[ops.Weighted], x: Value, weights: Value, bias: Value, *rest: Value
) -> Outcome:
    """A computed bias is added afterwards, since the GPU's layers take only a constant one."""
    return root.op.without_bias(x, weights, *rest) + bias if is_computed(bias) else None


@rules.add(ops.FullyConnected, effect=Effect.ROUNDING)
def dense_as_matmul(_: Operation[Op], x: Value, weights: Value, bias: Value) -> Outcome:
    """A dense layer with computed weights becomes a matrix product, as the GPU misreads them."""
    if not is_computed(weights):
        return None
    product = ops.MatMul(transpose_y=True)(ops.regroup(x, [x.rank - 1, 1]), weights)
    return ops.reshape(product, [*ops.sizes_of(x)[:-1], ops.size_of(weights, 0)]) + bias


@rules.add(ops.DepthwiseConv)
def repeat_channels_first(root: Operation[Op], x: Value, weights: Value, bias: Value) -> Outcome:
    """The GPU ignores the multiplier of a 1x1 or computed filter, so a gather repeats channels."""
    channels = static(x.shape[-1])
    depth = static(weights.shape[-1])
    if channels == depth or not (is_computed(weights) or weights.shape[1:3] == (1, 1)):
        return None
    sources = np.arange(depth, dtype=INT32) // (depth // channels)
    return root.op(ops.Gather(3)(x, sources), weights, bias)


@rules.add(ops.Conv)
def group_by_group(root: Operation[Op], x: Value, weights: Value, bias: Value) -> Outcome:
    """The GPU misreads a computed filter with groups, so each group becomes a convolution."""
    channels = x.shape[-1]
    if not isinstance(channels, int) or channels == weights.shape[-1] or not is_computed(weights):
        return None
    groups = channels // static(weights.shape[-1])
    parts = ops.split(x, -1, groups), ops.split(weights, 0, groups), ops.split(bias, 0, groups)
    return ops.concat([root.op(*group) for group in zip(*parts, strict=True)], -1)


@rules.add(ops.TransposedConv, effect=Effect.ROUNDING)
def convolve_spread_input(
    root: Operation[ops.TransposedConv], x: Value, weights: Value, bias: Value, _: Value
) -> Outcome:
    """The GPU transposes only a constant filter, so any other slides over an input with gaps."""
    op = root.op
    if not is_computed(weights) or x.rank != 4 or not root.result.type.is_static:
        return None
    spread = ops.Pad()(x, [[0, 0], [0, 1], [0, 1], [0, 0]], 0.0)  # the gaps copy these zeros
    for axis, stride, extent in zip(
        (1, 2), op.strides, op.extents(op.window(weights)), strict=True
    ):
        old = static(x.shape[axis])
        new = static(root.result.shape[axis])
        margin = max((old - 1) * stride + extent - new, 0) // 2 if op.padding == "same" else 0
        sources = np.full(new + extent - 1, old, INT32)
        sources[np.arange(old) * stride + extent - 1 - margin] = np.arange(old)
        spread = ops.Gather(axis)(spread, sources)
    return ops.Conv((1, 1), op.dilations, "valid")(spread, ops.Reverse((1, 2))(weights), bias)


@rules.add(ops.TransposedConv)
def crop_transposed_conv(
    root: Operation[ops.TransposedConv], x: Value, weights: Value, bias: Value, _: Value
) -> Outcome:
    """A transposed convolution is cropped afterwards where the GPU would crop it wrongly."""
    op = root.op
    if op.padding == "valid" or x.rank != 4 or not root.result.type.is_static:
        return None
    batch, *sizes, channels = static_shape(root.result.shape)
    whole = []
    crops = {}
    is_right = True
    per_axis = zip(static_shape(x.shape[1:3]), sizes, op.window(weights), op.strides, strict=True)
    for axis, (old, new, window, stride) in enumerate(per_axis, 1):
        reach = (old - 1) * stride + window
        margin = max(reach - new, 0) // 2
        is_right &= margin == transposed_margin(old, window, stride)
        whole.append(max(reach, new))
        crops[axis] = ops.Span(margin, margin + new)
    if is_right:
        return None
    uncropped = replace(op, padding="valid")(x, weights, bias, [batch, *whole, channels])
    return ops.subscript(uncropped, crops)
