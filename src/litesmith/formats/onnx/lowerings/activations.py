"""Activations."""

from __future__ import annotations

from functools import partial

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.registry import LOWERINGS, lowers, lowers_before
from litesmith.ir import Value, constant
from litesmith.ir.types import FLOAT32, is_float
from litesmith.nn import functions
from litesmith.ops.operands import is_all

LOWERINGS.update(
    {
        "Relu": ops.relu,
        "Sigmoid": ops.sigmoid,
        "HardSwish": ops.hard_swish,
        "Softplus": functions.softplus,
        "Mish": lambda x: x * ops.tanh(functions.softplus(x)),
    }
)


@lowers("Softsign")
def softsign(x: Value) -> Value:
    return x / (abs(x) + 1)


@lowers("PRelu")
def prelu(x: Value, slope: Value) -> Value:
    return ops.prelu(x, slope) if is_float(x.dtype) else ops.select(x < 0, x * slope, x)


@lowers_before(7, "PRelu")
def prelu_by_channel(x: Value, slope: Value) -> Value:
    """A vector has a slope for each channel, where later opsets align it with the last axis."""
    return prelu(x, ops.expand_dims(slope, *range(1, x.rank - 1)) if slope.rank == 1 else slope)


@lowers("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return ops.LeakyRelu(alpha)(x)


@lowers("ThresholdedRelu")
def thresholded_relu(x: Value, *, alpha: float = 1.0) -> Value:
    return ops.select(x > alpha, x, 0)


@lowers("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    """Written with relu6, which the layer before can apply."""
    return ops.relu6(x * (6 * alpha) + 6 * beta) * (1 / 6)


@lowers("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return ops.elu(x) if alpha == 1 else ops.LeakyRelu(alpha)(ops.elu(x))


@lowers("Selu")
def selu(x: Value, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Value:
    return elu(x, alpha=alpha) * gamma


lowers_before(6, "Selu")(partial(selu, alpha=1.6732, gamma=1.0507))


@lowers("Celu")
def celu(x: Value, *, alpha: float = 1.0) -> Value:
    return ops.relu(x) + ops.minimum(functions.expm1(x / alpha) * alpha, 0)


@lowers("Gelu")
def gelu(x: Value, *, approximate: str = "none") -> Value:
    require_choice("approximate", approximate, "none", "tanh")
    return ops.gelu(x) if approximate == "none" else ops.gelu_tanh(x)


@lowers("GeGLU")
def geglu(gate: Value, x: Value, *, approximate: str = "none") -> Value:
    return gelu(gate, approximate=approximate) * x


@lowers("Swish")
def swish(x: Value, *, alpha: float = 1.0) -> Value:
    return x * ops.sigmoid(x * alpha)


@lowers("SwiGLU")
def swiglu(gate: Value, x: Value, *, alpha: float = 1.0) -> Value:
    return swish(gate, alpha=alpha) * x


@lowers("Shrink")
def shrink(x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> Value:
    real = x if is_float(x.dtype) else ops.cast(x, FLOAT32)
    y = ops.select(real < -lambd, real + bias, ops.select(real > lambd, real - bias, 0))
    return ops.cast(y, x.dtype)


@lowers("Dropout")
def dropout(x: Value, ratio: Value | None = None, training: Value | None = None) -> list[Value]:
    is_off = training is None or is_all(training, False) or (ratio is not None and is_all(ratio, 0))
    require(is_off, "it is in training mode", "export the model for inference")
    return [x, ops.broadcast_to(constant(True), ops.shape_of(x))]


@lowers_before(7, "Dropout")
def dropout_with_test_flag(x: Value, *, is_test: int = 0, ratio: float = 0.5) -> list[Value]:
    return dropout(x, constant(ratio), constant(not is_test))
