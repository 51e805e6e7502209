"""General matrix products and convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from string import ascii_letters
from typing import Any

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.jax.lowerings.registry import Call, lowers
from litesmith.formats.jax.lowerings.shapes import padded
from litesmith.ir import Constant, Dim, DType, Value, constant, dims
from litesmith.ir.types import BOOL, FLOAT32, INT32, is_integer, static_shape
from litesmith.ops.operands import replaced

MAX_EXACT = 2**24  # float32 holds every integer up to this
Axes = Sequence[int]
Pairs = list[tuple[ops.Size, ops.Size]]


@lowers("dot_general")
def dot_general(
    x: Value,
    y: Value,
    *,
    node: Call,
    lhs_batching_dimensions: Axes,
    rhs_batching_dimensions: Axes,
    lhs_contracting_dimensions: Axes,
    rhs_contracting_dimensions: Axes,
) -> Value:
    """The result has the batch axes, then the other axes of `x`, and then those of `y`."""
    require(x.rank + y.rank <= len(ascii_letters), "its operands have too many axes")
    left = list(ascii_letters[: x.rank])
    right = list(ascii_letters[x.rank :][: y.rank])
    left_paired = [*lhs_batching_dimensions, *lhs_contracting_dimensions]
    right_paired = [*rhs_batching_dimensions, *rhs_contracting_dimensions]
    for own, other in zip(right_paired, left_paired, strict=True):
        right[own] = left[other]
    result = [left[axis] for axis in lhs_batching_dimensions]
    result += [label for axis, label in enumerate(left) if axis not in left_paired]
    result += [label for axis, label in enumerate(right) if axis not in right_paired]
    if 0 in x.shape:  # XNNPACK fails on a sum of nothing
        sizes = dict(zip(left + right, ops.sizes_of(x) + ops.sizes_of(y), strict=True))
        return ops.broadcast_to(constant(0, node.dtype), [sizes[label] for label in result])
    dtype = _working_dtype(x, y, [x.shape[axis] for axis in lhs_contracting_dimensions], node)
    if isinstance(x, Constant) and not (isinstance(y, Constant) or lhs_batching_dimensions):
        # Only weights on the right make a dense layer, which can be quantized.
        x, y, left, right = y, x, right, left
    equation = f"{''.join(left)},{''.join(right)}->{''.join(result)}"
    return _as_result(nn.einsum(equation, ops.cast(x, dtype), ops.cast(y, dtype)), node)


def _working_dtype(x: Value, y: Value, summed: Sequence[Dim], node: Call) -> DType:
    """LiteRT multiplies matrices in float32, which is exact for sums of a few narrow integers."""
    if node.dtype == BOOL:
        return FLOAT32
    count = dims.product(summed)
    if is_integer(x.dtype) and is_integer(y.dtype) and isinstance(count, int):
        bounds = [max(abs(int(end)) for end in ops.extremes(each.dtype)) for each in (x, y)]
        if count * bounds[0] * bounds[1] <= MAX_EXACT:
            return FLOAT32
    return node.dtype


def _as_result(y: Value, node: Call) -> Value:
    """A sum of integers wraps around, whereas a cast of a float would saturate."""
    is_counted = y.dtype == FLOAT32 and is_integer(node.dtype)
    return ops.cast(ops.cast(y, INT32) if is_counted else y, node.dtype)


@lowers("dot")
def dot(x: Value, y: Value, *, node: Call) -> Value:
    dtype = _working_dtype(x, y, x.shape[-1:], node)
    return _as_result(nn.matmul(ops.cast(x, dtype), ops.cast(y, dtype)), node)


def pairs_in(padding: Value | None, count: int) -> Pairs:
    """Return the amounts before and after each axis, from a [count, 2] tensor or one number."""
    if padding is None or (isinstance(padding, Constant) and padding.rank == 0):
        amount = 0 if padding is None else int(padding.array)
        return [(amount, amount)] * count
    amounts = ops.as_sizes(padding)
    return list(zip(amounts[::2], amounts[1::2], strict=True))


@lowers("convolution", "dynamic_conv")
def convolution(
    x: Value,
    kernel: Value,
    computed_padding: Value | None = None,
    *,
    node: Call,
    input_batch_dimension: int,
    input_feature_dimension: int,
    input_spatial_dimensions: Axes,
    kernel_input_feature_dimension: int,
    kernel_output_feature_dimension: int,
    kernel_spatial_dimensions: Axes,
    output_batch_dimension: int,
    output_feature_dimension: int,
    output_spatial_dimensions: Axes,
    window_strides: Sequence[int] = (),
    padding: Value | None = None,
    lhs_dilation: Sequence[int] = (),
    rhs_dilation: Sequence[int] = (),
    window_reversal: Sequence[bool] = (),
    feature_group_count: int = 1,
    batch_group_count: int = 1,
) -> Value:
    if node.is_empty:
        return ops.broadcast_to(constant(0, node.dtype), node.shape)
    summed = replaced(kernel.shape, kernel_output_feature_dimension)
    dtype = _working_dtype(x, kernel, summed, node)
    count = len(input_spatial_dimensions)
    order = [input_batch_dimension, *input_spatial_dimensions, input_feature_dimension]
    x = ops.transpose(ops.cast(x, dtype), order)
    features = [kernel_input_feature_dimension, kernel_output_feature_dimension]
    kernel = ops.transpose(ops.cast(kernel, dtype), [*kernel_spatial_dimensions, *features])
    if reversed_axes := tuple(axis for axis, flag in enumerate(window_reversal) if flag):
        kernel = ops.Reverse(reversed_axes)(kernel)
    if batch_group_count > 1:  # each part of the batch then meets its own filters
        x = ops.concat(ops.split(x, 0, batch_group_count), -1)
    groups = feature_group_count * batch_group_count
    margins = pairs_in(padding if computed_padding is None else computed_padding, count)
    strides = list(window_strides) or [1] * count
    dilations = list(rhs_dilation) or [1] * count
    if count == 0:
        y = ops.squeeze(
            nn.conv(ops.expand_dims(x, 1), ops.expand_dims(kernel, 0), groups=groups), 1
        )
    elif any(step > 1 for step in lhs_dilation):
        y = _transposed(x, kernel, margins, lhs_dilation, dilations, groups)
        y = ops.subscript(y, {axis: ops.Span(step=step) for axis, step in enumerate(strides, 1)})
    else:
        x, rest = _with_awkward_margins(x, margins)
        y = nn.conv(x, kernel, strides=strides, dilations=dilations, padding=rest, groups=groups)
    order = [output_batch_dimension, *output_spatial_dimensions, output_feature_dimension]
    return ops.transpose(_as_result(y, node), np.argsort(order).tolist())


def _with_awkward_margins(x: Value, margins: Pairs) -> tuple[Value, Any]:
    """Apply the margins if any is computed or negative. Return those that are left."""
    if all(isinstance(amount, int) and amount >= 0 for pair in margins for amount in pair):
        return x, margins
    lows, highs = zip((0, 0), *margins, (0, 0), strict=True)
    return padded(x, constant(0, x.dtype), lows, highs, [0] * x.rank), "valid"


def _transposed(
    x: Value, kernel: Value, margins: Pairs, strides: Axes, dilations: Axes, groups: int
) -> Value:
    """A convolution over an input with gaps is a transposed one with the filter reversed."""
    *window, inputs, outputs = static_shape(kernel.shape, "the filter's shape")
    count = len(window)
    kernel = ops.Reverse(tuple(range(count)))(kernel)
    grouped = ops.reshape(kernel, [*window, inputs, groups, outputs // groups])
    swapped = ops.transpose(grouped, [*range(count), count + 2, count + 1, count])
    filters = ops.reshape(swapped, [*window, outputs // groups, groups * inputs])
    reaches = [(size - 1) * step for size, step in zip(window, dilations, strict=True)]
    crops = [
        (reach - low, reach - high) for reach, (low, high) in zip(reaches, margins, strict=True)
    ]
    fixed = [(low, high) for low, high in crops if isinstance(low, int) and isinstance(high, int)]
    is_fixed = len(fixed) == count
    y = nn.conv_transpose(
        x, filters, strides=strides, dilations=dilations, crops=fixed * is_fixed, groups=groups
    )
    return y if is_fixed else _with_awkward_margins(y, [(-low, -high) for low, high in crops])[0]
