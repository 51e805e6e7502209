"""Activations that are more than one operator, or that work along any axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from litesmith import ops
from litesmith.ir import Value
from litesmith.ir.types import (
    FLOAT32,
    is_float,
)
from litesmith.nn.functions import expm1
from litesmith.nn.grids import arange, column, number

SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


def softsign(x: Value) -> Value:
    return x / (abs(x) + 1)


def softplus(x: Value) -> Value:
    small = ops.exp(-abs(x))  # the textbook form overflows above 88
    # For y in (0, 1], log(1 + y) <= y holds with near equality just where 1 + y rounds y away.
    return ops.relu(x) + ops.select(small < 1e-3, small * (1 - small * 0.5), ops.log(small + 1))


def mish(x: Value) -> Value:
    return x * ops.tanh(softplus(x))


def prelu(x: Value, slope: Value) -> Value:
    return ops.prelu(x, slope) if is_float(x.dtype) else ops.select(x < 0, x * slope, x)


def leaky_relu(x: Value, *, alpha: float) -> Value:
    return ops.LeakyRelu(alpha)(x)


def thresholded_relu(x: Value, *, threshold: float) -> Value:
    return ops.select(x > threshold, x, 0)


def hard_sigmoid(x: Value, *, slope: float = 1 / 6, offset: float = 0.5) -> Value:
    """`x * slope + offset`, clipped to [0, 1]. It uses relu6, which the layer before can apply."""
    return ops.relu6(x * (6 * slope) + 6 * offset) * (1 / 6)


def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return ops.elu(x) if alpha == 1 else ops.LeakyRelu(alpha)(ops.elu(x))


def selu(x: Value, *, alpha: float = SELU_ALPHA, scale: float = SELU_SCALE) -> Value:
    return elu(x, alpha=alpha) * scale


def celu(x: Value, *, alpha: float = 1.0) -> Value:
    return ops.relu(x) + ops.minimum(expm1(x / alpha) * alpha, 0)


def gelu(x: Value, *, approximate: bool = False) -> Value:
    """The approximation is the one that uses tanh."""
    return ops.gelu_tanh(x) if approximate else ops.gelu(x)


def swish(x: Value, *, alpha: float = 1.0) -> Value:
    return x * ops.sigmoid(x if alpha == 1 else x * alpha)


def gated_linear_unit(x: Value, *, axis: int = -1) -> Value:
    """The first half of the axis, times the sigmoid of the second."""
    passed, gate = ops.split(x, axis, 2)
    return passed * ops.sigmoid(gate)


def shrink(x: Value, *, threshold: float, amount: float) -> Value:
    """Zero within `threshold` of zero. Other elements move toward zero by `amount`."""
    real = x if is_float(x.dtype) else ops.cast(x, FLOAT32)
    y = ops.select(real < -threshold, real + amount, ops.select(real > threshold, real - amount, 0))
    return ops.cast(y, x.dtype)


def softmax(x: Value, *, axis: int = -1) -> Value:
    return _along(axis, ops.Softmax(), x)


def softmax_over(x: Value, *, axes: Sequence[int]) -> Value:
    """The results sum to 1 over all of these axes together."""
    powers = ops.exp(x - ops.reduce_axes("max", x, axes, keep_dims=True))
    return powers / ops.reduce_axes("sum", powers, axes, keep_dims=True)


def sparsemax(x: Value, *, axis: int = -1) -> Value:
    """The nearest point whose elements along the axis are not negative and sum to 1."""
    return _along(axis, _sparsemax_of_rows, x)


def _sparsemax_of_rows(x: Value) -> Value:
    size = ops.size_of(x, -1)
    descending, _ = ops.TopK().results(x, number(size))
    counts = ops.cast(arange(size) + 1, x.dtype)
    # The threshold that keeps the k largest is greatest at the right k.
    thresholds = (ops.Cumsum(x.rank - 1)(descending) - 1) / counts
    return ops.relu(x - ops.reduce_axes("max", thresholds, [-1], keep_dims=True))


def safe_softmax(x: Value, *, axis: int = -1) -> Value:
    """A row whose every element is minus infinity gives zeros, and not NaN."""
    from litesmith.nn.attention_masks import softmax_or_zeros

    return _along(axis, softmax_or_zeros, x)


def log_softmax(x: Value, *, axis: int = -1) -> Value:
    return _along(axis, ops.LogSoftmax(), x)


def hardmax(x: Value, *, axis: int = -1) -> Value:
    """One for the first maximum along the axis, and zero for the other elements."""
    return _along(axis, _hardmax_of_rows, x)


def _hardmax_of_rows(x: Value) -> Value:
    best = ops.ArgReduce("arg_max", x.rank - 1)(x)
    return ops.cast(ops.equal(column(best), arange(ops.size_of(x, -1))), x.dtype)


def _along(axis: int, function: Callable[[Value], Value], x: Value) -> Value:
    """Apply a function that works along the last axis to any axis."""
    if axis == -1:
        return function(x)
    return ops.move_axis(function(ops.move_axis(x, axis, -1)), -1, axis)
