"""Layers from integers to integers: each is the float layer between the two conversions."""

from __future__ import annotations

import math
from functools import partial

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.onnx.lowerings import quantization
from litesmith.formats.onnx.lowerings.activations import along_flattened_axes
from litesmith.formats.onnx.lowerings.geometry import padding_of
from litesmith.formats.onnx.lowerings.quantization import dequantized
from litesmith.formats.onnx.lowerings.registry import LOWERINGS, lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.ir import DType, Op, Value, constant
from litesmith.ir.types import FLOAT32, normalize_axis
from litesmith.nn.layouts import CHANNELS_FIRST, CHANNELS_LAST, Layout
from litesmith.nn.pooling import sum_pool

LOWERINGS["com.microsoft.QuantizeLinear"] = quantization.quantize
LOWERINGS["com.microsoft.DequantizeLinear"] = quantization.dequantize


def _reals(node: Node, x: Value, scale: Value, zero: Value | None) -> Value:
    require(scale.type.size == 1, "it has more than one scale for a tensor")
    return dequantized(node.context, x, scale, zero, axis=0)


def _levels(node: Node, y: Value, scale: Value, zero: Value | None, dtype: DType) -> Value:
    zero = constant(0, dtype) if zero is None else zero
    return nn.quantize(y, scale, zero, sources=node.context.levels)


def binary(
    op: Op,
    a: Value,
    a_scale: Value,
    a_zero: Value | None,
    b: Value,
    b_scale: Value,
    b_zero: Value | None,
    y_scale: Value,
    y_zero: Value | None = None,
    *,
    node: Node,
) -> Value:
    y = op(_reals(node, a, a_scale, a_zero), _reals(node, b, b_scale, b_zero))
    return _levels(node, y, y_scale, y_zero, a.dtype)


LOWERINGS["com.microsoft.QLinearAdd"] = partial(binary, ops.add)
LOWERINGS["com.microsoft.QLinearMul"] = partial(binary, ops.mul)


@lowers("com.microsoft.QLinearSigmoid")
def sigmoid(
    x: Value,
    scale: Value,
    zero: Value | None,
    y_scale: Value,
    y_zero: Value | None = None,
    *,
    node: Node,
) -> Value:
    return _levels(node, ops.sigmoid(_reals(node, x, scale, zero)), y_scale, y_zero, x.dtype)


@lowers("com.microsoft.QLinearLeakyRelu")
def leaky_relu(
    x: Value,
    scale: Value,
    zero: Value | None,
    y_scale: Value,
    y_zero: Value | None = None,
    *,
    node: Node,
    alpha: float = 0.01,
) -> Value:
    y = nn.leaky_relu(_reals(node, x, scale, zero), alpha=alpha)
    return _levels(node, y, y_scale, y_zero, x.dtype)


@lowers("com.microsoft.QLinearSoftmax")
def softmax(
    x: Value,
    scale: Value,
    zero: Value | None,
    y_scale: Value,
    y_zero: Value,
    *,
    node: Node,
    opset: int,
    axis: int = -1,
) -> Value:
    layer = partial(along_flattened_axes, nn.softmax) if opset < 13 else nn.softmax
    return _levels(node, layer(_reals(node, x, scale, zero), axis=axis), y_scale, y_zero, x.dtype)


@lowers("com.microsoft.QLinearReduceMean")
def mean(
    x: Value,
    scale: Value,
    zero: Value | None,
    y_scale: Value,
    y_zero: Value | None = None,
    *,
    node: Node,
    axes: ops.Ints,
    keepdims: int,
) -> Value:
    reals = _reals(node, x, scale, zero)
    y = ops.reduce_axes("mean", reals, axes or range(x.rank), keep_dims=bool(keepdims))
    return _levels(node, y, y_scale, y_zero, x.dtype)


@lowers("com.microsoft.QLinearGlobalAveragePool")
def global_average_pool(
    x: Value,
    scale: Value,
    zero: Value,
    y_scale: Value,
    y_zero: Value,
    *,
    node: Node,
    channels_last: int = 0,
) -> Value:
    layout: Layout = CHANNELS_LAST if channels_last else CHANNELS_FIRST
    y = nn.global_average_pool(_reals(node, x, scale, zero), layout=layout)
    return _levels(node, y, y_scale, y_zero, x.dtype)


@lowers("com.microsoft.QLinearAveragePool")
def average_pool(
    x: Value,
    scale: Value,
    zero: Value | None,
    y_scale: Value,
    y_zero: Value | None = None,
    *,
    node: Node,
    kernel_shape: ops.Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    pads: ops.Ints = (),
    strides: ops.Ints = (),
) -> Value:
    """Unlike AveragePool, with `count_include_pad` it also counts what `ceil_mode` adds."""
    y = (sum_pool if count_include_pad else nn.average_pool)(
        _reals(node, x, scale, zero),
        window=kernel_shape,
        strides=strides,
        padding=padding_of(auto_pad, pads),
        rounds_up=bool(ceil_mode),
        layout=CHANNELS_LAST if channels_last else CHANNELS_FIRST,
    )
    if count_include_pad:
        y *= 1 / math.prod(kernel_shape)
    return _levels(node, y, y_scale, y_zero, x.dtype)


@lowers("com.microsoft.QLinearConcat")
def concat(y_scale: Value, y_zero: Value, *operands: Value, node: Node, axis: int) -> Value:
    """Each tensor is followed by its scale and its zero point."""
    require(operands and len(operands) % 3 == 0, "it lacks some operands")
    parts = [_reals(node, *operands[start : start + 3]) for start in range(0, len(operands), 3)]
    y = ops.concat(parts, normalize_axis(axis, parts[0].rank))
    return _levels(node, y, y_scale, y_zero, y_zero.dtype)


@lowers("com.microsoft.QLinearWhere")
def where(
    condition: Value,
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
    y = ops.select(condition, _reals(node, a, a_scale, a_zero), _reals(node, b, b_scale, b_zero))
    return _levels(node, y, y_scale, y_zero, a.dtype)


@lowers("com.microsoft.QGemm")
def gemm(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    bias: Value | None = None,
    y_scale: Value | None = None,
    y_zero: Value | None = None,
    *,
    node: Node,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    """The bias is in the units of the integer sums. Without a scale, the result is a float."""
    y = nn.dense(
        _reals(node, a, a_scale, a_zero),
        dequantized(node.context, b, b_scale, b_zero, axis=0 if transB else 1),
        None if bias is None else ops.cast(bias, FLOAT32) * (a_scale * b_scale),
        transpose_input=bool(transA),
        transpose_weights=bool(transB),
        product_scale=alpha,
        bias_scale=alpha,
    )
    return y if y_scale is None else _levels(node, y, y_scale, y_zero, a.dtype)
