"""Quantized tensors. ONNX holds them as plain integers, with their scales beside them."""

from __future__ import annotations

from functools import partial

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.dynamic_layers import Layer, QuantizedInput
from litesmith.formats.onnx.lowerings.convolution import conv
from litesmith.formats.onnx.lowerings.precision import DOUBLE, FLOAT, FLOAT16
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Context, Node
from litesmith.formats.onnx.tensors import Nibbles, dtype_of
from litesmith.ir import Dim, Value, constant, dims
from litesmith.ir.types import (
    FLOAT32,
    INT32,
    static_shape,
)
from litesmith.nn.functions import warn_of_float32

UINT8 = np.dtype(np.uint8)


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
    return nn.quantize(
        x,
        scale,
        zero,
        sources=node.context.levels,
        axis=axis,
        block_size=block_size,
        precision=division,
    )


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
    return ops.cast(dequantized(node.context, x, scale, zero, axis, block_size), dtype)


@lowers("DynamicQuantizeLinear")
def quantize_by_range(x: Value, *, node: Node) -> list[Value]:
    scale, zero = nn.quantization_of_range(x)
    levels = nn.quantize(x, scale, zero, sources=node.context.levels)
    node.context.dynamic_layers.note_input(levels, QuantizedInput(x, scale, zero))
    return [levels, scale, zero]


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
    x = dequantized(node.context, x, x_scale, x_zero, axis=0)
    filters = dequantized(node.context, filters, filter_scale, filter_zero, axis=0)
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
    return nn.quantize(y, y_scale, y_zero, sources=node.context.levels)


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
    a = dequantized(node.context, a, a_scale, a_zero, axis=-2)
    b = dequantized(node.context, b, b_scale, b_zero, axis=-1)
    return nn.quantize(nn.matmul(a, b), y_scale, y_zero, sources=node.context.levels)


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
    convolve = partial(
        conv,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    y = convolve(
        dequantized(node.context, x, constant(1.0), x_zero, axis=-2),
        dequantized(node.context, filters, _unit_scales(filter_zero), filter_zero, axis=0),
    )
    sums = ops.cast(ops.rint(y), INT32)
    layer = Layer(convolve, filters, filter_zero, 0, 1 - x.rank, has_groups=group != 1)
    node.context.dynamic_layers.note_layer(sums, x, x_zero, layer)
    _note_if_inexact(node, sums, terms=dims.product(filters.shape[1:]))
    return sums


@lowers("MatMulInteger")
def integer_matmul(
    a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None, *, node: Node
) -> Value:
    y = nn.matmul(
        dequantized(node.context, a, constant(1.0), a_zero, axis=-2),
        dequantized(node.context, b, _unit_scales(b_zero), b_zero, axis=-1),
    )
    sums = ops.cast(ops.rint(y), INT32)
    if b.rank == 2:
        layer = Layer(nn.matmul, b, b_zero, weights_axis=-1, result_axis=-1)
        node.context.dynamic_layers.note_layer(sums, a, a_zero, layer)
    _note_if_inexact(node, sums, terms=a.shape[-1])
    return sums


def dequantized(
    context: Context, x: Value, scale: Value, zero: Value | None, axis: int, block_size: int = 0
) -> Value:
    return nn.dequantize(
        x,
        scale,
        zero,
        sources=context.levels,
        axis=axis,
        block_size=block_size,
        has_four_bits=isinstance(x, Nibbles),
        keeps_blocks=context.keeps_blocks,
    )


def _unit_scales(zero: Value | None) -> Value:
    return constant(np.ones(() if zero is None else static_shape(zero.shape), FLOAT32))


def _note_if_inexact(node: Node, sums: Value, terms: Dim) -> None:
    if not isinstance(terms, int) or terms * 255 * 255 > 1 << 24:
        node.context.inexact_sums[sums] = node.op
