"""Quantized tensors. ONNX holds them as plain integers, with their scales beside them."""

from __future__ import annotations

from functools import partial

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.diagnostics.notices import warn
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.convolution import conv
from litesmith.formats.onnx.lowerings.precision import DOUBLE, FLOAT, FLOAT16
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Context, Node
from litesmith.formats.onnx.tensors import Nibbles, dtype_of
from litesmith.ir import Constant, Dim, DType, Quantization, Value, constant, dims
from litesmith.ir.types import (
    FLOAT32,
    INT8,
    INT32,
    UNIT_SCALE,
    is_integer,
    normalize_axis,
    static_shape,
)
from litesmith.nn.functions import warn_of_float32
from litesmith.nn.grids import arange
from litesmith.ops.operands import is_all

UINT8 = np.dtype(np.uint8)


def _beside(numbers: Value, x: Value, axis: int, block: int = 0) -> Value:
    """Scales or zero points, ready to broadcast against `x`."""
    if numbers.type.size == 1:
        return ops.reshape(numbers, [])
    axis = normalize_axis(axis, x.rank)
    if block:
        return ops.Gather(axis)(numbers, arange(ops.size_of(x, axis)) // block)
    return ops.expand_dims(numbers, *range(1, x.rank - axis)) if numbers.rank == 1 else numbers


def _as_int8(scale: Value, zero: Value, axis: int) -> Quantization | None:
    """The same quantization for signed integers, if LiteRT's kernels can take it."""
    if not (isinstance(scale, Constant) and isinstance(zero, Constant)) or scale.rank > 1:
        return None
    if zero.dtype not in (INT8, UINT8) or scale.dtype != FLOAT32:
        return None
    if not np.all((scale.array > 0) & np.isfinite(scale.array)):
        return None
    shift = 128 if zero.dtype == UINT8 else 0
    zeros = np.broadcast_to(zero.array.ravel().astype(int) - shift, scale.size)
    if scale.size > 1 and zeros.any():
        return None
    scales = tuple(scale.array.ravel().tolist())
    return Quantization(scales, tuple(zeros.tolist()), axis if scale.size > 1 else 0)


def quantized(
    context: Context,
    x: Value,
    scale: Value,
    zero: Value,
    axis: int = 1,
    block: int = 0,
    precision: DType = FLOAT32,
) -> Value:
    """`precision` is the type of the division by the scale."""
    require(is_integer(zero.dtype), f"it cannot quantize to {zero.dtype}")

    def rounded(y: Value) -> Value:
        return ops.cast(ops.cast(y, precision), FLOAT32)

    reals = rounded(x)
    steps = rounded(_beside(scale, x, axis, block))
    offsets = ops.cast(_beside(zero, x, axis, block), FLOAT32)
    limits = np.iinfo(zero.dtype)
    clipped = ops.clip(ops.rint(rounded(reals / steps)) + offsets, limits.min, limits.max)
    levels = ops.cast(clipped, zero.dtype)
    quantization = _as_int8(scale, zero, 0)
    if quantization and scale.type.size == 1 and precision == FLOAT32:
        context.levels[levels] = reals, quantization
    return levels


def real(
    context: Context, x: Value, scale: Value, zero: Value | None, axis: int = 1, block: int = 0
) -> Value:
    """Weights, and levels that were just made, keep a form that gives integer kernels."""
    zero = constant(0, x.dtype) if zero is None else zero
    quantization = None if block else _as_int8(scale, zero, axis % max(x.rank, 1))
    if quantization and isinstance(x, Constant) and x.rank > 1:
        require(
            len(quantization.scales) in (1, x.shape[quantization.axis]), "its scales do not fit"
        )
        levels = (x.array ^ 128).view(INT8) if x.dtype == UINT8 else x.array
        return ops.Dequantize(quantization)(
            constant(levels, quantization=quantization).made_from(x)
        )
    if quantization and (made := context.levels.get(x)) and made[1] == quantization:
        return ops.Dequantize(quantization)(ops.Quantize(INT8, quantization)(made[0]))
    if isinstance(x, Constant) and x.origins and x.dtype.itemsize == 1:
        if block or isinstance(x, Nibbles):
            axis = normalize_axis(axis, x.rank) if block or scale.type.size != 1 else 0
            return _scaled_weights(x, scale, zero, axis, block, context.keeps_blocks)
    steps, offsets = (ops.cast(_beside(each, x, axis, block), FLOAT32) for each in (scale, zero))
    return (ops.cast(x, FLOAT32) - offsets) * steps


def _scaled_weights(
    x: Constant, scale: Value, zero: Value, axis: int, block: int, stays_narrow: bool
) -> Value:
    """LiteRT's kernels for blocks also round their input, so a product applies the scales."""
    sizes = list(static_shape(x.shape))
    length = sizes[axis]
    block = min(block, length)
    middle = 0 if x.dtype == INT8 else 8 if isinstance(x, Nibbles) else 128
    signed, offsets = (ops.cast(ops.cast(each, INT32) - middle, INT8) for each in (x, zero))
    terms = [offsets, ops.cast(scale, FLOAT32)]
    if block:
        sizes[axis] += -length % block  # the last block may be short
        margins = [(0, new - old) for new, old in zip(sizes, static_shape(x.shape), strict=True)]
        signed = nn.pad(signed, margins)
        signed = ops.reshape(signed, [*sizes[:axis], -1, block, *sizes[axis + 1 :]])
        terms = [ops.expand_dims(each, axis + 1) if each.rank else each for each in terms]
    else:
        terms = [_beside(each, x, axis) for each in terms]
    offsets, scales = terms
    widened = _widened_at_run_time if stays_narrow else partial(ops.cast, dtype=FLOAT32)
    reals = widened(signed) if is_all(offsets, 0) else widened(signed) - widened(offsets)
    return ops.take(ops.reshape(reals * scales, sizes), axis, ops.Span(0, length))


def _widened_at_run_time(x: Value) -> Value:
    if not isinstance(x, Constant):
        return ops.cast(x, FLOAT32)
    levels = Constant(x.type._replace(quantization=UNIT_SCALE), lambda: x.array).made_from(x)
    return ops.Dequantize(UNIT_SCALE)(levels)


@lowers("QuantizeLinear")
def quantize(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    node: Node,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
) -> Value:
    """Without a `precision` it divides in float32, as ONNX Runtime does."""
    require(not isinstance(zero, Nibbles), "it cannot quantize to four bits")
    require_choice("precision", precision, 0, FLOAT, FLOAT16, DOUBLE)
    if precision == DOUBLE:
        warn_of_float32(dtype_of(DOUBLE))
    if zero is None:
        zero = constant(0, dtype_of(output_dtype) if output_dtype else UINT8)
    division = dtype_of(FLOAT16) if precision == FLOAT16 else FLOAT32
    return quantized(node.context, x, scale, zero, axis, block_size, division)


@lowers("DequantizeLinear")
def dequantize(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    node: Node,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    dtype = dtype_of(output_dtype) if output_dtype else scale.dtype
    return ops.cast(real(node.context, x, scale, zero, axis, block_size), dtype)


@lowers("DynamicQuantizeLinear")
def quantize_by_range(x: Value, *, node: Node) -> list[Value]:
    low = ops.minimum(ops.reduce_axes("min", x, range(x.rank)), 0)
    span = ops.maximum(ops.reduce_axes("max", x, range(x.rank)), 0) - low
    scale = ops.select(span > 0, span / 255, 1)
    zero = ops.cast(ops.rint(ops.clip(-low / scale, 0, 255)), UINT8)
    return [quantized(node.context, x, scale, zero), scale, zero]


@lowers("QLinearConv")
def quantized_conv(
    x: Value,
    x_scale: Value,
    x_zero: Value,
    filters: Value,
    filter_scale: Value,
    filter_zero: Value,
    y_scale: Value,
    y_zero: Value,
    bias: Value | None = None,
    *,
    node: Node,
    auto_pad: str = "NOTSET",
    dilations: ops.Ints = (),
    group: int = 1,
    kernel_shape: ops.Ints | None = None,
    pads: ops.Ints = (),
    strides: ops.Ints = (),
) -> Value:
    x = real(node.context, x, x_scale, x_zero, axis=0)
    filters = real(node.context, filters, filter_scale, filter_zero, axis=0)
    if bias is not None:
        bias = ops.cast(bias, FLOAT32) * (x_scale * filter_scale)
    y = conv(
        x,
        filters,
        bias,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return quantized(node.context, y, y_scale, y_zero)


@lowers("QLinearMatMul")
def quantized_matmul(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    y_scale: Value,
    y_zero: Value,
    *,
    node: Node,
) -> Value:
    a = real(node.context, a, a_scale, a_zero, axis=-2)
    b = real(node.context, b, b_scale, b_zero, axis=-1)
    return quantized(node.context, nn.matmul(a, b), y_scale, y_zero)


@lowers("ConvInteger")
def integer_conv(
    x: Value,
    filters: Value,
    x_zero: Value | None = None,
    filter_zero: Value | None = None,
    *,
    node: Node,
    auto_pad: str = "NOTSET",
    dilations: ops.Ints = (),
    group: int = 1,
    kernel_shape: ops.Ints | None = None,
    pads: ops.Ints = (),
    strides: ops.Ints = (),
) -> Value:
    _warn_if_inexact("ConvInteger", terms=dims.product(filters.shape[1:]))
    x = real(node.context, x, constant(1.0), x_zero, axis=-2)
    filters = real(node.context, filters, _unit_scales(filter_zero), filter_zero, axis=0)
    y = conv(
        x,
        filters,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return ops.cast(ops.rint(y), INT32)


@lowers("MatMulInteger")
def integer_matmul(
    a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None, *, node: Node
) -> Value:
    _warn_if_inexact("MatMulInteger", terms=a.shape[-1])
    a = real(node.context, a, constant(1.0), a_zero, axis=-2)
    b = real(node.context, b, _unit_scales(b_zero), b_zero, axis=-1)
    return ops.cast(ops.rint(nn.matmul(a, b)), INT32)


def _unit_scales(zero: Value | None) -> Value:
    return constant(np.ones(() if zero is None else static_shape(zero.shape), FLOAT32))


def _warn_if_inexact(op: str, terms: Dim) -> None:
    if not isinstance(terms, int) or terms * 255 * 255 > 1 << 24:
        warn(f"{op} runs in float32, which is exact only within ±16,777,216")
