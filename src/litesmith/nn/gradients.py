"""The gradients of sliding layers, on channels-last images, given that of their result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value, constant
from litesmith.ir.types import INT32, static
from litesmith.nn.patches import extract_patches
from litesmith.nn.pooling import max_pool_with_indices, sum_pool
from litesmith.nn.transposed_convolutions import depthwise_conv_transpose


def filter_gradient(x: Value, gradient: Value, *, shape: Sequence[int], **sliding: Any) -> Value:
    """`shape` is the filter's, as [*window, inputs, outputs]."""
    *window, inputs, outputs = shape
    require(x.shape[-1] == inputs or not isinstance(x.shape[-1], int), "the filter has groups")
    patches = extract_patches(x, window=window, **sliding)
    rows = ops.reshape(patches, [-1, int(np.prod(window)) * inputs])
    sums = ops.matmul(ops.transpose(rows, (1, 0)), ops.reshape(gradient, [-1, outputs]))
    return ops.reshape(sums, shape)


def depthwise_filter_gradient(
    x: Value, gradient: Value, *, shape: Sequence[int], **sliding: Any
) -> Value:
    """`shape` is the filter's, as [*window, channels, multiplier]."""
    *window, channels, multiplier = shape
    patches = extract_patches(x, window=window, **sliding)
    taps = ops.reshape(patches, [-1, int(np.prod(window)), channels, 1])
    products = taps * ops.reshape(gradient, [-1, 1, channels, multiplier])
    return ops.reshape(ops.reduce_axes("sum", products, [0]), shape)


def max_pool_gradient(x: Value, gradient: Value, **sliding: Any) -> Value:
    """It goes to the first maximum of each window."""
    _, indices = max_pool_with_indices(x, index_axes=range(x.rank), **sliding)
    sizes = ops.sizes_of(x)
    targets = ops.cast(ops.reshape(indices, [-1]), INT32)
    add_up = ops.SegmentReduce("segment_sum")
    return ops.reshape(add_up(ops.reshape(gradient, [-1]), targets, ops.size_product(sizes)), sizes)


def average_pool_gradient(
    gradient: Value, *, sizes: Sequence[ops.Size], window: Sequence[int], **sliding: Any
) -> Value:
    """`sizes` are the input's, between batch and channels. The padding does not count."""
    pixels = ops.broadcast_to(constant(1, gradient.dtype), [1, *sizes, 1])
    shares = gradient / sum_pool(pixels, window=window, **sliding)
    channels = static(gradient.shape[-1], "the number of channels")
    ones = constant(np.ones([*window, channels, 1], gradient.dtype))
    return depthwise_conv_transpose(shares, ones, sizes, **sliding)
