"""Activations and losses."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.formats.tensorflow.lowerings.registry import lower_directly, lowers
from litesmith.ir import Value

lower_directly(
    {
        "Relu": ops.relu,
        "Relu6": ops.relu6,
        "LeakyRelu": nn.leaky_relu,
        "Elu": nn.elu,
        "Selu": nn.selu,
        "Sigmoid": ops.sigmoid,
        "Tanh": ops.tanh,
        "Softplus": nn.softplus,
        "Softsign": nn.softsign,
        "Softmax": nn.softmax,
        "LogSoftmax": nn.log_softmax,
    }
)


@lowers("LRN")
def local_response_normalization(
    x: Value, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Value:
    return ops.LocalResponseNormalization(depth_radius, bias, alpha, beta)(x)


@lowers("SoftmaxCrossEntropyWithLogits")
def cross_entropy(logits: Value, labels: Value) -> list[Value]:
    return nn.cross_entropy(logits, labels)


@lowers("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(logits: Value, labels: Value) -> list[Value]:
    return nn.sparse_cross_entropy(logits, labels)
