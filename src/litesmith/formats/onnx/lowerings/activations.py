"""Activations."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.registry import LOWERINGS, lowers, lowers_before
from litesmith.ir import Value, constant
from litesmith.ir.types import normalize_axis
from litesmith.ops.operands import is_all

LOWERINGS.update(
    {
        "Relu": ops.relu,
        "Sigmoid": ops.sigmoid,
        "HardSwish": ops.hard_swish,
        "Softplus": nn.softplus,
        "Softsign": nn.softsign,
        "PRelu": nn.prelu,
        "Mish": nn.mish,
    }
)


@lowers_before(7, "PRelu")
def prelu_by_channel(x: Value, slope: Value) -> Value:
    """A vector has a slope for each channel, where later opsets align it with the last axis."""
    return nn.prelu(x, ops.expand_dims(slope, *range(1, x.rank - 1)) if slope.rank == 1 else slope)


@lowers("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return nn.leaky_relu(x, alpha=alpha)


@lowers("ThresholdedRelu")
def thresholded_relu(x: Value, *, alpha: float = 1.0) -> Value:
    return nn.thresholded_relu(x, threshold=alpha)


@lowers("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return nn.hard_sigmoid(x, slope=alpha, offset=beta)


@lowers("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return nn.elu(x, alpha=alpha)


@lowers("Selu")
def selu(x: Value, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Value:
    return nn.selu(x, alpha=alpha, scale=gamma)


lowers_before(6, "Selu")(partial(selu, alpha=1.6732, gamma=1.0507))


@lowers("Celu")
def celu(x: Value, *, alpha: float = 1.0) -> Value:
    return nn.celu(x, alpha=alpha)


@lowers("Gelu")
def gelu(x: Value, *, approximate: str = "none") -> Value:
    require_choice("approximate", approximate, "none", "tanh")
    return nn.gelu(x, approximate=approximate == "tanh")


@lowers("GeGLU")
def geglu(gate: Value, x: Value, *, approximate: str = "none") -> Value:
    return gelu(gate, approximate=approximate) * x


@lowers("Swish")
def swish(x: Value, *, alpha: float = 1.0) -> Value:
    return nn.swish(x, alpha=alpha)


@lowers("SwiGLU")
def swiglu(gate: Value, x: Value, *, alpha: float = 1.0) -> Value:
    return swish(gate, alpha=alpha) * x


@lowers("Shrink")
def shrink(x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> Value:
    return nn.shrink(x, threshold=lambd, amount=bias)


@lowers("Dropout")
def dropout(x: Value, ratio: Value | None = None, training: Value | None = None) -> list[Value]:
    is_off = training is None or is_all(training, False) or (ratio is not None and is_all(ratio, 0))
    require(is_off, "it is in training mode", "export the model for inference")
    return [x, ops.broadcast_to(constant(True), ops.shape_of(x))]


@lowers_before(7, "Dropout")
def dropout_with_test_flag(x: Value, *, is_test: int = 0, ratio: float = 0.5) -> list[Value]:
    return dropout(x, constant(ratio), constant(not is_test))


def along_flattened_axes(function: Callable[[Value], Value], x: Value, *, axis: int = 1) -> Value:
    """Apply a function to the last axis, after all axes from `axis` on are merged into it."""
    axis = normalize_axis(axis, x.rank)
    if axis == x.rank - 1:
        return function(x)
    return ops.reshape(function(ops.regroup(x, [axis, x.rank - axis])), ops.sizes_of(x))


LOWERINGS.update({"Softmax": nn.softmax, "LogSoftmax": nn.log_softmax, "Hardmax": nn.hardmax})
for _name in ("Softmax", "LogSoftmax", "Hardmax"):
    lowers_before(13, _name)(partial(along_flattened_axes, LOWERINGS[_name]))
