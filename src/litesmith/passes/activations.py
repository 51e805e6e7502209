"""Replaces activations that are written out in arithmetic with LiteRT's kernels for them."""

from __future__ import annotations

import math

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value, constant
from litesmith.ir.types import FLOAT32
from litesmith.ops.operands import scalar
from litesmith.passes.algebra import (
    activation_for,
    clamp_of,
    is_close,
    polynomial_in,
    product_of,
    whole_clamp_of,
)
from litesmith.rewrite import Effect, Miss, Outcome, RuleSet

rules = RuleSet()

_TANH_GAIN = math.sqrt(2 / math.pi)
# 2 * activation(x) = x * (offset + function(polynomial(x)))
_GELUS: list[tuple[Op, float, Op, list[float]]] = [
    (ops.gelu, 1, ops.erf, [0, math.sqrt(0.5)]),
    (ops.gelu, 0, ops.erfc, [0, -math.sqrt(0.5)]),
    (ops.gelu_tanh, 1, ops.tanh, [0, _TANH_GAIN, 0, 0.044715 * _TANH_GAIN]),
]


@rules.add(ops.maximum, ops.minimum, ops.relu, ops.relu6, ops.relu_n1_to_1)
def clamp_as_relu(root: Operation[Op], *_: Value) -> Outcome:
    """A clamp to [0, inf), [0, 6] or [-1, 1] has a kernel of its own."""
    if root.result.dtype == FLOAT32:
        for clamp in (whole_clamp_of(root.result), clamp_of(root.result)):
            if clamp and (activation := activation_for(clamp)):
                return activation(clamp.source)
    return None


@rules.add(ops.maximum, either_order=True)
def leaky_relu(root: Operation[Op], x: Value, scaled: Value) -> Outcome:
    """max(x, slope * x) has a kernel of its own."""
    match scaled:
        case Value(ops.mul, [source, slope]) if source is x and x.dtype == FLOAT32:
            if (alpha := scalar(slope)) is not None and root.result.shape == x.shape:
                return (
                    ops.LeakyRelu(alpha)(x) if 0 < alpha < 1 else Miss("the slope is not in (0, 1)")
                )
    return None


@rules.add(ops.Select)
def selected_leaky_relu(root: Operation[Op], condition: Value, x: Value, scaled: Value) -> Outcome:
    """A choice of x where it is positive, and of a multiple of x elsewhere, is a leaky ReLU."""
    match condition, scaled:
        case Value(ops.greater | ops.greater_equal, [a, zero]), Value(ops.mul, [b, slope]):
            is_plain = x.dtype == FLOAT32 and root.result.shape == x.shape and scalar(zero) == 0
            if a is x is b and is_plain and isinstance(slope, Constant):
                alpha = scalar(slope)
                return ops.prelu(x, slope) if alpha is None else ops.LeakyRelu(alpha)(x)
    return None


@rules.add(ops.add, ops.sub, effect=Effect.ROUNDING, either_order=True)
def prelu(root: Operation[Op], positive: Value, negative: Value) -> Outcome:
    """relu(x) plus a multiple of the negative part of x has a kernel of its own."""
    if positive.op != ops.relu or (root.op == ops.sub and positive is not root.inputs[0]):
        return None
    (x,) = positive.inputs
    coefficient, factors = product_of(negative)
    slopes = [factor for factor in factors if isinstance(factor, Constant)]
    parts = [factor for factor in factors if not isinstance(factor, Constant)]
    if len(parts) != 1 or len(slopes) > 1:
        return None
    gain = _negative_part_gain(x, parts[0])
    if not gain:
        return None
    if root.result.shape != x.shape or x.dtype != FLOAT32:
        return Miss("the slope changes the shape")
    gain *= coefficient if root.op == ops.add else -coefficient
    return ops.prelu(x, slopes[0] * gain) if slopes else ops.LeakyRelu(gain)(x)


def _negative_part_gain(x: Value, part: Value) -> float:
    """The `k` for which the part is k * min(x, 0), or 0."""
    match part:
        case Value(ops.relu, [Value(ops.neg, [source])]) if source is x:
            return -1
        case Value(ops.minimum, [source, bound]) if source is x and scalar(bound) == 0:
            return 1
        case Value(ops.sub, [source, Value(ops.absolute, [same])]) if source is x is same:
            return 2
    return 0


@rules.add(ops.div, effect=Effect.ROUNDING)
def written_out_sigmoid(root: Operation[Op], x: Value, divisor: Value) -> Outcome:
    """x / (1 + exp(-y)) is x times the sigmoid of y."""
    match divisor:
        case Value(ops.add, [Value(ops.exp, [Value(ops.neg, [y])]) as power, one]):
            if scalar(one) == 1 and divisor.shape == y.shape and y.dtype == FLOAT32:
                return None if divisor.is_shared or power.is_shared else x * ops.sigmoid(y)
    return None


@rules.add(ops.mul, effect=Effect.ROUNDING)
def hard_swish(root: Operation[Op], *_: Value) -> Outcome:
    """x * relu6(x + 3) / 6 is a hard swish, however it is grouped."""
    for coefficient, x, gate in _as_gated(root.result):
        for clamp in (clamp_of(gate), whole_clamp_of(gate)):
            if clamp and clamp.low == 0 and 0 < clamp.high < math.inf:
                if is_close(polynomial_in(x, clamp.source), [clamp.high / 2, clamp.high / 6]):
                    return _scaled(ops.hard_swish(x), coefficient * clamp.high)
    return None


@rules.add(ops.mul, effect=Effect.ROUNDING)
def gelu(root: Operation[Op], *_: Value) -> Outcome:
    """x times the normal distribution function, written with erf, erfc or tanh, is a GELU."""
    for coefficient, x, gate in _as_gated(root.result):
        shift: float | None = 0.0
        if gate.op == ops.add:
            shift = scalar(gate.inputs[1])
            gate = gate.inputs[0]
        gain, factors = product_of(gate)
        for activation, offset, function, coefficients in _GELUS:
            if shift is not None and [factor.op for factor in factors] == [function]:
                argument = polynomial_in(x, factors[0].inputs[0])
                if is_close([shift], [offset * gain]) and is_close(argument, coefficients):
                    return _scaled(activation(x), 2 * coefficient * gain)
    return None


def _as_gated(y: Value) -> list[tuple[float, Value, Value]]:
    """The ways to see a product as coefficient * x * gate."""
    coefficient, factors = product_of(y)
    if len(factors) != 2 or y.dtype != FLOAT32:
        return []
    pairs = (factors, factors[::-1])
    return [(coefficient, x, gate) for x, gate in pairs if gate.producer and x.shape == y.shape]


def _scaled(x: Value, gain: float) -> Value:
    return x if is_close([gain], [1]) else x * constant(np.float32(gain))
