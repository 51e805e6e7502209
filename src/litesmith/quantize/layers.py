"""The weights and the bias of a convolution or a dense layer, as its integer kernel takes them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.ir import Array, Constant, Op, Operation, Quantization, Type, Value, constant
from litesmith.ir.types import FLOAT32, INT8, INT32, INT64
from litesmith.kernels import unwrapped
from litesmith.quantize import weights as stored_weights
from litesmith.quantize.ranges import INT16, UINT8, Encoding

MAX_BIAS = 1 << 30  # leaves half of an accumulator for the products


class Adjustments(NamedTuple):
    """The layer reads x / `input_scales`, and gives y / `output_scales`."""

    input_scales: Array | None = None
    output_scales: Array | None = None
    input_means: Array | None = None  # of x's channels, to correct the bias for rounded weights
    is_by_channel: bool = True


def real_numbers(x: Value) -> Array | None:
    """Return the elements of a constant, or of a dequantized constant."""
    match x:
        case Constant():
            return x.array
        case Value(ops.Dequantize() as op, [Constant() as levels]):
            return np.asarray(op.evaluate(levels.array), FLOAT32)
    return None


def is_constant(x: Value) -> bool:
    return isinstance(x.inputs[0] if isinstance(x.op, ops.Dequantize) else x, Constant)


def output_axis(layer: Operation[Op]) -> int:
    op = unwrapped(layer.op)
    assert isinstance(op, ops.Weighted)
    return op.weights_output_axis % layer.inputs[1].rank


def trained_weights(layer: Operation[Op], x: Encoding) -> Constant | None:
    """Return the source's own integer weights, if the kernel takes them and their bias fits."""
    match layer.inputs[1]:
        case Value(ops.Dequantize(quantization), [Constant() as levels]):
            is_by_channel = len(quantization.scales) > 1
        case _:
            return None
    if x.dtype == UINT8:
        is_taken = levels.dtype == UINT8 and not is_by_channel
    else:
        has_axis = not is_by_channel or quantization.axis == output_axis(layer)
        is_taken = levels.dtype == INT8 and has_axis and not any(quantization.zero_points)
    bias = real_numbers(layer.inputs[2])
    if not is_taken or bias is None or levels.type.quantization != quantization:
        return None
    fits = np.all(np.abs(bias) < MAX_BIAS * x.scale * np.array(quantization.scales))
    return levels if fits else None


def integer_parameters(
    layer: Operation[Op], x: Encoding, adjustments: Adjustments
) -> tuple[Constant, Constant]:
    """Return the weights and the bias for an input of this encoding."""
    bias = real_numbers(layer.inputs[2])
    assert bias is not None
    levels = trained_weights(layer, x)
    if levels is None or (not adjustments.is_by_channel and len(_scales_of(levels)) > 1):
        levels, bias = _rounded(layer, bias.astype(float), x, adjustments)
    if adjustments.output_scales is not None:
        # Only the scales change, so weights that another layer shares keep their bytes.
        scales = _scales_of(levels) / adjustments.output_scales
        levels = _with_scales(levels, scales, output_axis(layer))
        bias = bias / adjustments.output_scales
    bias_scales = _scales_of(levels) * np.float32(x.scale)
    counts = np.rint(bias / bias_scales.astype(float))
    dtype = INT64 if x.dtype == INT16 else INT32
    return levels, constant(counts, dtype, _symmetric(bias_scales, 0))


def _rounded(
    layer: Operation[Op], bias: Array, x: Encoding, adjustments: Adjustments
) -> tuple[Constant, Array]:
    source = layer.inputs[1]
    array = real_numbers(source)
    assert array is not None
    means = adjustments.input_means
    if adjustments.input_scales is not None:
        array = array * adjustments.input_scales
        means = None if means is None else means / adjustments.input_scales
    axis = output_axis(layer)
    largest = stored_weights.largest_magnitudes(array, axis)
    # The bias counts in steps of both scales' product, which must therefore not be too fine.
    scales = np.maximum(largest / 127, np.abs(bias) / MAX_BIAS / x.scale)
    if not adjustments.is_by_channel:
        scales = scales.max(keepdims=True)
    scales = stored_weights.usable_scales(scales)
    rounded = stored_weights.levels_of(array, scales, axis)
    if means is not None:
        bias = bias + _mean_error(layer, array, rounded, scales, means)
    levels = Constant(Type(INT8, source.shape, _symmetric(scales, axis)), rounded)
    stored = source if isinstance(source, Constant) else source.inputs[0]
    assert isinstance(stored, Constant)
    return levels.made_from(stored), bias


def _mean_error(
    layer: Operation[Op], exact: Array, rounded: Array, scales: Array, means: Array
) -> Array:
    """Return how much lower each channel's mean is with the rounded weights."""
    op = unwrapped(layer.op)
    if isinstance(op, ops.TransposedConv):  # each result sees only a part of the window
        return np.zeros(1)
    if isinstance(op, ops.DepthwiseConv):
        sums = (exact - rounded * scales).reshape(-1, exact.shape[-1]).sum(0)
        return np.asarray(sums * np.repeat(means, len(sums) // len(means)))
    outputs = len(exact)
    inputs = exact.shape[-1]
    if len(means) % inputs:
        return np.zeros(1)
    window = tuple(range(1, exact.ndim - 1))
    sums = exact.sum(window) - rounded.sum(window, FLOAT32) * scales[:, None]
    groups = len(means) // inputs
    errors = sums.reshape(groups, -1, inputs) @ means.astype(FLOAT32).reshape(groups, inputs, 1)
    return np.asarray(errors.reshape(outputs))


def _scales_of(levels: Constant) -> Array:
    assert levels.type.quantization
    return np.array(levels.type.quantization.scales, FLOAT32)


def _with_scales(levels: Constant, scales: Array, axis: int) -> Constant:
    type = levels.type._replace(quantization=_symmetric(scales.astype(FLOAT32), axis))
    return Constant(type, lambda: levels.array).made_from(levels)


def _symmetric(scales: Array, axis: int) -> Quantization:
    return Quantization(tuple(scales.tolist()), (0,) * len(scales), axis if len(scales) > 1 else 0)
