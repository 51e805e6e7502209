"""Recognises the layers that ONNX Runtime's `quantize_dynamic` writes, as their nodes are lowered.

    levels, scale, zero = DynamicQuantizeLinear(x)
    sums = MatMulInteger(levels, weights, zero, weights_zero)  # or ConvInteger
    y = Mul(Cast(sums), Mul(scale, weights_scale))

Each node is lowered exactly. The last Mul then gives a float layer on `x` in place of its product,
so the integer arithmetic stays only if something else reads it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from litesmith import nn, ops
from litesmith.ir import Array, Constant, Quantization, Value, constant
from litesmith.ir.types import FLOAT32, INT8, UNIT_SCALE, static, static_shape

LARGEST_LEVEL = 127  # the hybrid kernels may overflow on a weight of -128


class QuantizedInput(NamedTuple):
    reals: Value
    scale: Value
    zero: Value


class Layer(NamedTuple):
    """A MatMulInteger or a ConvInteger. `apply(x, weights)` is the same layer on floats."""

    apply: Callable[[Value, Value], Value]
    weights: Value
    zero: Value | None
    weights_axis: int  # of the output channels
    result_axis: int  # of the same channels, counted from the end
    has_groups: bool = False


class DynamicLayers:
    """The parts of the pattern that one model has shown so far."""

    def __init__(self, is_enabled: bool) -> None:
        self._is_enabled = is_enabled
        self._inputs: dict[Value, QuantizedInput] = {}
        self._layers: dict[Value, tuple[QuantizedInput, Layer]] = {}

    def note_input(self, levels: Value, source: QuantizedInput) -> None:
        if self._is_enabled and not isinstance(levels, Constant):
            self._inputs[levels] = source

    def note_layer(self, sums: Value, levels: Value, zero: Value | None, layer: Layer) -> None:
        source = self._inputs.get(levels)
        if source is not None and zero is source.zero:
            self._layers[sums] = source, layer

    def product(self, x: Value, y: Value) -> Value | None:
        """The float layer, if the product of `x` and `y` completes the pattern."""
        for floats, factor in ((x, y), (y, x)):
            if isinstance(floats.op, ops.Cast) and floats.inputs[0] in self._layers:
                source, layer = self._layers[floats.inputs[0]]
                scale = _weights_scale(factor, source.scale)
                if scale is not None and _is_by_channel(scale, layer, floats.rank):
                    return _float_layer(source.reals, layer, scale.array.ravel())
        return None


def _weights_scale(factor: Value, input_scale: Value) -> Constant | None:
    match factor:
        case Value(ops.mul, [other, Constant() as scale] | [Constant() as scale, other]):
            if other is input_scale and np.all((scale.array > 0) & np.isfinite(scale.array)):
                return scale
    return None


def _is_by_channel(scale: Constant, layer: Layer, result_rank: int) -> bool:
    """Whether there is one scale, or one for each of the layer's output channels."""
    if scale.rank > result_rank:
        return False
    channels = layer.weights.shape[layer.weights_axis]
    sizes = (1,) * (result_rank - scale.rank) + scale.shape
    return scale.size == 1 or scale.size == channels == sizes[layer.result_axis]


def _float_layer(x: Value, layer: Layer, scales: Array) -> Value | None:
    weights = layer.weights
    zero = constant(0, weights.dtype) if layer.zero is None else layer.zero
    if not (isinstance(weights, Constant) and isinstance(zero, Constant) and weights.size):
        return None
    if weights.dtype.itemsize != 1 or zero.rank > 1:
        return None
    axis = layer.weights_axis % weights.rank
    if layer.has_groups:
        scale = constant(np.broadcast_to(scales, max(scales.size, zero.size)))
        return layer.apply(x, nn.dequantize(weights, scale, zero, sources={}, axis=axis))
    zeros = zero.array.astype(np.int16)
    levels, centres = _centred(weights.array, zeros, axis)
    dequantize = ops.HybridWeights if levels.min() >= -LARGEST_LEVEL else ops.Dequantize
    scales_axis = axis if scales.size > 1 else 0
    symmetric = Quantization(tuple(scales.tolist()), (0,) * scales.size, scales_axis)
    stored = constant(levels, quantization=symmetric).made_from(weights)
    y = layer.apply(x, dequantize(symmetric)(stored))
    offsets = (centres - zeros) * scales
    if not offsets.any():
        return y
    # What centring took from a channel's weights is a multiple of the sum of the inputs. A layer of
    # ones gives that sum, and rounds the inputs as the first layer does.
    sizes = list(static_shape(weights.shape))
    sizes[axis] = 1
    ones = constant(np.ones(sizes, INT8), quantization=UNIT_SCALE)
    total = layer.apply(x, dequantize(UNIT_SCALE)(ones))
    channels = static(weights.shape[axis])
    return y + total * offsets.astype(FLOAT32).reshape(channels, *[1] * (-1 - layer.result_axis))


def _centred(weights: Array, zeros: Array, axis: int) -> tuple[Array, Array]:
    """The weights as int8, and what was subtracted from each channel to make them fit.

    That is the number nearest to the zero point that leaves the channel within ±127. A channel that
    spans all 256 levels has no such number, and keeps a -128.
    """
    others = tuple(each for each in range(weights.ndim) if each != axis)
    lowest = weights.min(others).astype(np.int16)
    highest = weights.max(others).astype(np.int16)
    centres = np.maximum(np.minimum(zeros, lowest + LARGEST_LEVEL), highest - LARGEST_LEVEL)
    return (weights - np.expand_dims(centres, others)).astype(INT8), centres
