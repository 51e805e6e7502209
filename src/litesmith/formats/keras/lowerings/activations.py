"""The activations that a layer names in its options, and the layers that are activations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from litesmith import nn, ops
from litesmith.formats.keras.layer import Layer, is_framework_module
from litesmith.formats.keras.lowerings.call import Call, as_float, without_masks
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.ir import Value
from litesmith.ir.types import BOOL, normalize_axis

MASKED_SCORE = -1e9

# By their names in Keras 3.
ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "celu": nn.celu,
    "elu": ops.elu,
    "exponential": ops.exp,
    "gelu": ops.gelu,
    "glu": nn.gated_linear_unit,
    "hard_shrink": partial(nn.shrink, threshold=0.5, amount=0),
    "hard_sigmoid": nn.hard_sigmoid,
    "hard_silu": ops.hard_swish,
    "hard_swish": ops.hard_swish,
    "hard_tanh": ops.relu_n1_to_1,
    "leaky_relu": partial(nn.leaky_relu, alpha=0.2),
    "linear": lambda x: x,
    "log_sigmoid": lambda x: -nn.softplus(-x),
    "log_softmax": nn.log_softmax,
    "mish": nn.mish,
    "relu": ops.relu,
    "relu6": ops.relu6,
    "selu": nn.selu,
    "sigmoid": ops.sigmoid,
    "silu": nn.swish,
    "soft_shrink": partial(nn.shrink, threshold=0.5, amount=0.5),
    "softmax": nn.softmax,
    "softmax_v2": nn.softmax,  # TensorFlow's name for it
    "softplus": nn.softplus,
    "softsign": nn.softsign,
    "sparse_plus": lambda x: ops.select(x < 1, ops.square(ops.relu(x + 1)) * 0.25, x),
    "sparse_sigmoid": partial(nn.hard_sigmoid, slope=0.5),
    "sparsemax": nn.sparsemax,
    "squareplus": lambda x: (x + ops.sqrt(ops.square(x) + 4)) * 0.5,
    "swish": nn.swish,
    "tanh": ops.tanh,
    "tanh_shrink": lambda x: x - ops.tanh(x),
}
_KERAS_2_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    **ACTIVATIONS,
    "hard_sigmoid": partial(nn.hard_sigmoid, slope=0.2),
}


def activate(x: Value, activation: Any, node: Call) -> Value:
    """Apply what an option such as `activation` holds: nothing, a name, a function or a layer."""
    match activation:
        case None:
            return x
        case str(name) | {"class_name": "function", "config": str(name)}:
            pass  # Keras too loads a function such as tf.nn.relu as its own of that name
        case {"class_name": str(kind), "config": dict(config)} if kind != "__lambda__":
            path = f"{node.layer.path}/activation"
            is_custom = not is_framework_module(activation.get("module", "keras"))
            layer = node.layer.parts.get("activation")
            layer = layer or Layer(kind, config, path, node.release, is_custom)
            result: Value = without_masks(node.apply(layer, x))
            return result
        case _:
            raise NeedsKeras("its activation is a function, which holds own code")
    table = ACTIVATIONS if node.version >= 3 else _KERAS_2_ACTIVATIONS
    if name not in table:
        raise NeedsKeras(f"its activation '{name}' is not one of Keras's, so it holds own code")
    if name == "sparsemax":
        require_true_sparsemax(node)
    return x if name == "linear" else table[name](as_float(x))


def require_true_sparsemax(node: Call) -> None:
    if node.release < (3, 16):
        raise NeedsKeras("before Keras 3.16, sparsemax had another formula, which is not supported")


@lowers("Activation", keeps_mask=True)
def activation(inputs: Value, *, node: Call, activation: Any) -> Value:
    return activate(inputs, activation, node)


@lowers("ELU", keeps_mask=True)
def elu(inputs: Value, *, alpha: float = 1.0) -> Value:
    return nn.elu(inputs, alpha=float(alpha))


@lowers("LeakyReLU", keeps_mask=True)
def leaky_relu(inputs: Value, *, negative_slope: float = 0.3, alpha: float | None = None) -> Value:
    return nn.leaky_relu(inputs, alpha=float(negative_slope if alpha is None else alpha))


@lowers("PReLU", keeps_mask=True)
def prelu(inputs: Value, *, node: Call, shared_axes: Sequence[int] | None = None) -> Value:
    shape = list(inputs.shape[1:])
    for axis in shared_axes or ():
        shape[axis - 1] = 1
    return nn.prelu(inputs, node.weight("alpha", shape))


@lowers("ReLU", keeps_mask=True)
def relu(
    inputs: Value,
    *,
    max_value: float | None = None,
    negative_slope: float = 0.0,
    threshold: float = 0.0,
) -> Value:
    x = inputs
    slope = float(negative_slope)
    threshold = float(threshold)
    if slope > 0 and threshold >= 0:  # what leaks is negative, and so never above the maximum
        if threshold:
            y = ops.select(x > threshold, x, (x - threshold) * slope)
        else:
            y = nn.leaky_relu(x, alpha=slope)
        return y if max_value is None else ops.minimum(y, float(max_value))
    y = nn.thresholded_relu(x, threshold=threshold) if threshold else ops.relu(x)
    if threshold < 0 and max_value is not None:
        y = ops.relu(y)
    if max_value is not None:
        y = ops.minimum(y, float(max_value))
    return y + ops.minimum(x - threshold, 0) * slope if slope else y


@lowers("ThresholdedReLU", keeps_mask=True)
def thresholded_relu(inputs: Value, *, theta: float = 1.0) -> Value:
    return nn.thresholded_relu(inputs, threshold=float(theta))


@lowers("Softmax", keeps_mask=True)
def softmax(
    inputs: Value,
    *,
    node: Call,
    axis: int | Sequence[int] = -1,
    robust_masking: bool = False,
    mask: Value | None = None,
) -> Value:
    x = inputs
    if mask is not None and (robust_masking or node.release >= (3, 13)):
        mask = mask if mask.dtype == BOOL else as_float(mask) > 0.5
        x = ops.select(mask, x, MASKED_SCORE)
    elif mask is not None:
        x = x + (1 - ops.cast(mask, x.dtype)) * MASKED_SCORE
    axes = [normalize_axis(each, x.rank) for each in ([axis] if isinstance(axis, int) else axis)]
    y = nn.softmax(x, axis=axes[0]) if len(axes) == 1 else nn.softmax_over(x, axes=axes)
    if mask is None or node.release < (3, 10):
        return y
    return ops.select(mask, y, 0) if mask.dtype == BOOL else y * ops.cast(mask, y.dtype)
