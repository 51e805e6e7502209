"""The operators of PT2E quantization, and the fake quantization of training.

As in ONNX, a quantized tensor is plain integers. A pair that quantizes and dequantizes them gives
the layers around it their ranges, so that these become integer kernels.
"""

from __future__ import annotations

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.layers.arguments import fixed
from litesmith.formats.pytorch.lowerings.promotion import Scalar, as_scalar, as_tensor
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import DType, Value, constant
from litesmith.ir.types import FLOAT32, INT8, INT32

UINT8 = np.dtype(np.uint8)
_PT2E = "quantized_decomposed."


@lowers(f"{_PT2E}quantize_per_tensor", f"{_PT2E}quantize_per_token")
def quantize(
    x: Value,
    scale: Scalar,
    zero: Scalar,
    low: Scalar,
    high: Scalar,
    dtype: DType,
    *,
    node: TorchNode,
) -> Value:
    return quantize_channels(x, scale, zero, 0, low, high, dtype, node=node)


@lowers(f"{_PT2E}quantize_per_channel")
def quantize_channels(
    x: Value,
    scale: Scalar,
    zero: Scalar,
    axis: int,
    low: Scalar,
    high: Scalar,
    dtype: DType,
    *,
    node: TorchNode,
    block_size: int = 0,
) -> Value:
    first, last = (fixed(as_scalar(bound), "the range of levels") for bound in (low, high))
    return nn.quantize(
        x,
        as_tensor(scale, FLOAT32),
        as_tensor(zero, dtype),
        sources=node.float_sources,
        axis=axis,
        block_size=block_size,
        levels=(first, last),
        inverse_scale=as_tensor(1 / scale, FLOAT32),
    )


@lowers(f"{_PT2E}quantize_per_channel_group")
def quantize_groups(
    x: Value,
    scale: Value,
    zero: Value,
    low: int,
    high: int,
    dtype: DType,
    group_size: int,
    *,
    node: TorchNode,
) -> Value:
    scale, zero = (ops.reshape(each, [ops.size_of(x, 0), -1]) for each in (scale, zero))
    return quantize_channels(x, scale, zero, 1, low, high, dtype, node=node, block_size=group_size)


@lowers(f"{_PT2E}dequantize_per_tensor", f"{_PT2E}dequantize_per_token")
def dequantize(x: Value, scale: Scalar, zero: Scalar, *_types: object, node: TorchNode) -> Value:
    return dequantize_channels(x, scale, zero, 0, node=node)


@lowers(f"{_PT2E}dequantize_per_channel")
def dequantize_channels(
    x: Value, scale: Scalar, zero: Scalar | None, axis: int, *_types: object, node: TorchNode
) -> Value:
    offsets = None if zero is None else as_tensor(zero, x.dtype)
    scales = as_tensor(scale, FLOAT32)
    return nn.dequantize(x, scales, offsets, sources=node.float_sources, axis=axis)


@lowers(f"{_PT2E}dequantize_per_channel_group")
def dequantize_groups(
    x: Value,
    scale: Value,
    zero: Value | None,
    _low: int,
    _high: int,
    _dtype: DType,
    group_size: int,
    _result_dtype: DType,
) -> Value:
    by_row = [ops.size_of(x, 0), -1]
    offsets = None if zero is None else ops.reshape(ops.cast(zero, x.dtype), by_row)
    scales = ops.reshape(scale, by_row)
    return nn.dequantize(x, scales, offsets, sources={}, axis=1, block_size=group_size)


@lowers(f"{_PT2E}choose_qparams")
def choose_parameters(x: Value, low: int, high: int, epsilon: float, _dtype: DType) -> list[Value]:
    least, most = _range_with_zero(ops.reshape(x, [-1]))
    scale = ops.maximum((most - least) / (high - low), epsilon)
    return [scale, ops.clip(low - ops.rint(least / scale), low, high)]


@lowers(f"{_PT2E}choose_qparams_symmetric")
def choose_symmetric_parameters(
    x: Value, low: int, high: int, epsilon: float, dtype: DType
) -> list[Value]:
    largest = ops.reduce_axes("max", abs(ops.reshape(x, [-1])), [0], keep_dims=True)
    middle = (np.iinfo(dtype).max + 1) // 2 if dtype.kind == "u" else 0
    return [ops.maximum(largest / ((high - low) / 2), epsilon), constant([middle], INT32)]


@lowers(f"{_PT2E}choose_qparams_per_token")
def choose_symmetric_token_parameters(x: Value, _dtype: DType) -> list[Value]:
    scale = ops.maximum(ops.reduce_axes("max", abs(x), [-1], keep_dims=True), 1e-5) / 127
    return [scale, ops.full_like(scale, 0)]


@lowers(
    f"{_PT2E}choose_qparams_per_token_asymmetric",
    f"{_PT2E}_choose_qparams_per_token_asymmetric_impl",
)
def choose_token_parameters(x: Value, _dtype: DType) -> list[Value]:
    """The end of the range that lies nearer to zero decides the zero point."""
    least, most = _range_with_zero(x)
    scale = ops.maximum((most - least) / 255, np.finfo(np.float32).eps)
    is_mostly_positive = (least / scale - 128) + (most / scale + 127) > 0
    zero = ops.select(is_mostly_positive, -128 - least / scale, 127 - most / scale)
    return [scale, ops.rint(ops.clip(zero, -128, 127))]


def _range_with_zero(x: Value) -> tuple[Value, Value]:
    least = ops.minimum(ops.reduce_axes("min", x, [-1], keep_dims=True), 0)
    return least, ops.maximum(ops.reduce_axes("max", x, [-1], keep_dims=True), 0)


@lowers("fake_quantize_per_tensor_affine")
def fake_quantize(
    x: Value, scale: Scalar, zero: Scalar, low: int, high: int, *, node: TorchNode
) -> Value:
    return fake_quantize_channels(x, scale, zero, 0, low, high, node=node)


@lowers("fake_quantize_per_channel_affine", f"{_PT2E}fake_quant_per_channel")
def fake_quantize_channels(
    x: Value, scale: Scalar, zero: Scalar, axis: int, low: int, high: int, *, node: TorchNode
) -> Value:
    scales = as_tensor(scale, FLOAT32)
    offsets = as_tensor(zero)
    require(offsets.dtype.kind != "f", "its zero points are not integers")
    holds = (t for t in (INT8, UINT8) if np.iinfo(t).min <= low and high <= np.iinfo(t).max)
    levels = quantize_channels(x, scales, offsets, axis, low, high, next(holds, INT32), node=node)
    return dequantize_channels(levels, scales, offsets, axis, node=node)


@lowers("fake_quantize_per_tensor_affine_cachemask", "fake_quantize_per_channel_affine_cachemask")
def fake_quantize_with_mask(
    x: Value, scale: Scalar, zero: Scalar, *rest: int, node: TorchNode
) -> list[Value | None]:
    """The mask only serves the gradient."""
    *axis, low, high = rest
    return [
        fake_quantize_channels(x, scale, zero, axis[0] if axis else 0, low, high, node=node),
        None,
    ]


@lowers("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams")
def fake_quantize_if_enabled(
    x: Value, scale: Value, zero: Value, is_enabled: Value, low: int, high: int, *, node: TorchNode
) -> list[Value | None]:
    y = fake_quantize(x, scale, zero, low, high, node=node)
    return [ops.select(ops.reshape(is_enabled, []) > 0, y, x), None]
