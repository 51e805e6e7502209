"""Activations, and the softmax."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.layers.arguments import EVAL_HINT
from litesmith.formats.pytorch.lowerings.promotion import Scalar, as_tensor
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import DType, Value
from litesmith.ir.types import is_float
from litesmith.nn.activations import safe_softmax

# Above this, softplus rounds to its input in float32.
_LINEAR_SOFTPLUS = 15


@lowers("relu")
def relu(x: Value) -> Value:
    return ops.relu(x) if is_float(x.dtype) else ops.maximum(x, 0)


@lowers("relu6")
def relu6(x: Value) -> Value:
    return hardtanh(x, 0, 6)


@lowers("hardtanh")
def hardtanh(x: Value, low: Scalar, high: Scalar) -> Value:
    if is_float(x.dtype) and (low, high) == (0, 6):
        return ops.relu6(x)
    return ops.clip(x, as_tensor(low, x.dtype), as_tensor(high, x.dtype))


@lowers("hardsigmoid")
def hardsigmoid(x: Value) -> Value:
    return nn.hard_sigmoid(x)


@lowers("hardswish")
def hardswish(x: Value) -> Value:
    return ops.hard_swish(x)


@lowers("hardshrink")
def hardshrink(x: Value, limit: float) -> Value:
    return ops.select(abs(x) <= limit, 0, x)


@lowers("softshrink")
def softshrink(x: Value, limit: float) -> Value:
    return x - ops.clip(x, -limit, limit)


@lowers("threshold")
def threshold(x: Value, limit: Scalar, replacement: Scalar) -> Value:
    return ops.select(x <= as_tensor(limit, x.dtype), as_tensor(replacement, x.dtype), x)


@lowers("leaky_relu")
def leaky_relu(x: Value, slope: float) -> Value:
    return nn.leaky_relu(x, alpha=float(slope))


@lowers("rrelu")
def rrelu(x: Value, lower: float, upper: float, training: bool) -> Value:
    require(not training, "its slopes are random in training", EVAL_HINT)
    return leaky_relu(x, (lower + upper) / 2)


@lowers("rrelu_with_noise_functional")
def rrelu_with_noise(
    x: Value, noise: Value, lower: float, upper: float, training: bool
) -> list[Value]:
    return [rrelu(x, lower, upper, training), noise]


@lowers("prelu")
def prelu(x: Value, slopes: Value) -> Value:
    """There is one slope, or one for each index of the second axis."""
    sizes = [] if slopes.type.size == 1 else [-1, *[1] * (x.rank - 2)]
    return nn.prelu(x, ops.reshape(slopes, sizes))


@lowers("_prelu_kernel")
def broadcast_prelu(x: Value, slopes: Value) -> Value:
    return nn.prelu(x, slopes)


@lowers("elu")
def elu(x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    if input_scale == 1:
        return nn.elu(x, alpha=alpha) * scale
    return ops.select(x > 0, x, (ops.exp(x * input_scale) - 1) * alpha) * scale


@lowers("selu")
def selu(x: Value) -> Value:
    return nn.selu(x)


@lowers("celu")
def celu(x: Value, alpha: float) -> Value:
    return ops.elu(x / alpha) * alpha if alpha > 0 else elu(x, alpha, 1, 1 / alpha)


@lowers("gelu")
def gelu(x: Value, approximate: str) -> Value:
    require_choice("approximate", approximate, "none", "tanh")
    return nn.gelu(x, approximate=approximate == "tanh")


@lowers("silu")
def silu(x: Value) -> Value:
    return nn.swish(x)


@lowers("mish")
def mish(x: Value) -> Value:
    return nn.mish(x)


@lowers("glu")
def glu(x: Value, dim: int) -> Value:
    return nn.gated_linear_unit(x, axis=dim)


@lowers("softplus")
def softplus(x: Value, beta: float, limit: float) -> Value:
    scaled = x * beta
    y = nn.softplus(scaled) * (1 / beta if beta else np.inf)
    return y if limit >= _LINEAR_SOFTPLUS else ops.select(scaled > limit, x, y)


@lowers("log_sigmoid")
def log_sigmoid(x: Value) -> Value:
    return -nn.softplus(-x)


@lowers("log_sigmoid_forward")
def log_sigmoid_with_buffer(x: Value) -> list[Value]:
    return [log_sigmoid(x), ops.exp(-abs(x))]


@lowers("softmax", "_softmax", "special_softmax")
def softmax(x: Value, dim: int, _type: DType | bool | None, *, node: TorchNode) -> Value:
    return _along(nn.softmax, ops.cast(x, node.dtype), dim)


@lowers("log_softmax", "_log_softmax", "special_log_softmax")
def log_softmax(x: Value, dim: int, _type: DType | bool | None, *, node: TorchNode) -> Value:
    return _along(nn.log_softmax, ops.cast(x, node.dtype), dim)


@lowers("_safe_softmax")
def softmax_or_zeros(x: Value, dim: int, _type: DType | None, *, node: TorchNode) -> Value:
    return _along(safe_softmax, ops.cast(x, node.dtype), dim)


def _along(layer: Callable[..., Value], x: Value, dim: int) -> Value:
    """A scalar counts as a vector of one element."""
    if 0 in x.shape:
        return x
    return layer(x, axis=dim) if x.rank else ops.reshape(layer(ops.reshape(x, [1])), [])
