"""Scales, shifts and transposes that the weights of a nearby layer can absorb."""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value, constant, dims
from litesmith.ir.types import FLOAT32, static_shape
from litesmith.passes.affine import constant_step, is_large, is_moderate, per_channel
from litesmith.rewrite import Effect, Miss, Outcome, RuleSet

rules = RuleSet()

MAX_DEPTH = 6
MAX_LAYERS = 32  # that absorb one step; each of them looks at all the others


@rules.add(ops.FullyConnected, ops.Conv, ops.DepthwiseConv, effect=Effect.ROUNDING)
def fold_into_next_weights(
    root: Operation[ops.Weighted], x: Value, weights: Value, bias: Value
) -> Outcome:
    """A scale, or where padding allows a shift, goes into the layer that follows."""
    step = x.inputs[0] if isinstance(x.op, ops.Reshape | ops.Transpose) else x
    if (amount := constant_step(step)) is None or step.op is None:
        return None
    if step is not x and step.is_shared:
        return None
    if len(x.users) > MAX_LAYERS:
        return Miss("too many layers read it")
    if not all(_absorbs(user, x, step.op) for user in x.users):
        return Miss("it has a user that is no layer with constant weights, or that pads")
    if isinstance(x.op, ops.Transpose):
        amount = x.op(ops.expand_dims(amount, *range(x.rank - amount.rank)))  # type: ignore[assignment]
    row = per_channel(amount, step if isinstance(x.op, ops.Reshape) else x, x)
    if not isinstance(row, Constant):
        return Miss("the constant is not one number for each channel")
    source = step.inputs[0] if x is step or x.op is None else x.op(step.inputs[0], *x.inputs[1:])
    channels, width = static_shape((x.shape[-1], weights.shape[-1]))
    numbers = np.repeat(np.broadcast_to(row.array, channels), width // channels)
    if step.op != ops.add:
        if not is_moderate(row, allow_zero=step.op == ops.mul):
            return Miss("the scaled weights might overflow")
        return root.op(source, step.op(weights, numbers), bias)
    assert isinstance(weights, Constant)
    is_depthwise = isinstance(root.op, ops.DepthwiseConv)
    array = weights.array
    gain = array.sum((0, 1, 2)) * numbers if is_depthwise else (array @ numbers)
    shift = constant(gain.reshape(len(gain), -1).sum(1))
    if is_large(row) or is_large(shift):
        return Miss("the shift is large, so the order of steps matters")
    return root.op(source, weights, bias + shift)


def _absorbs(layer: Operation[Op], x: Value, step: Op) -> bool:
    op = layer.op
    if not isinstance(op, ops.FullyConnected | ops.Conv | ops.DepthwiseConv):
        return False
    _, weights, bias = layer.inputs
    if not (isinstance(weights, Constant) and isinstance(bias, Constant) and weights.size):
        return False
    is_padded = (
        isinstance(op, ops.Sliding) and op.padding == "same" and set(weights.shape[1:-1]) != {1}
    )
    fits = isinstance(op, ops.DepthwiseConv) or x.shape[-1] == weights.shape[-1]
    return fits and not (is_padded and step == ops.add)


@rules.add(ops.mul, ops.div, effect=Effect.ROUNDING)
def scale_into_earlier_weights(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """One number, such as attention's scale, goes back through products and moves into weights."""
    if not (isinstance(y, Constant) and y.size == 1 and x.dtype == FLOAT32):
        return None
    if x.shape != root.result.shape or isinstance(x.op, ops.Weighted) or not is_moderate(y, False):
        return None
    return _scaled(x, root.op, constant(y.array.flat[0]), MAX_DEPTH)


def _scaled(x: Value, scale: Op, number: Value, depth: int) -> Value | None:
    if x.is_shared or not depth or x.op is None:
        return None
    match x:
        case Value(ops.Weighted(), [source, Constant() as weights, Constant() as bias, *rest]):
            return x.op(source, scale(weights, number), scale(bias, number), *rest)
        case Value(ops.Reshape() | ops.Transpose() | ops.MatMul()):
            for index in range(2 if isinstance(x.op, ops.MatMul) else 1):
                if (new := _scaled(x.inputs[index], scale, number, depth - 1)) is not None:
                    return x.op(*x.inputs[:index], new, *x.inputs[index + 1 :])
    return None


@rules.add(ops.FullyConnected)
def transpose_into_weights(root: Operation[Op], x: Value, weights: Value, bias: Value) -> Outcome:
    """Features that are transposed and then flattened meet columns in another order instead."""
    match x:
        case Value(ops.Reshape(), [Value(ops.Transpose(order), [source]) as turned, shape]):
            if x.is_shared or turned.is_shared or not isinstance(weights, Constant):
                return None
            for kept in range(len(order)):
                if order[:kept] == tuple(range(kept)):
                    if dims.product(turned.shape[kept:]) == weights.shape[1] != 0:
                        columns = ops.reshape(weights, [-1, *static_shape(turned.shape[kept:])])
                        back = [0, *(order.index(a) - kept + 1 for a in range(kept, len(order)))]
                        reordered = ops.regroup(ops.transpose(columns, back), [1, len(back) - 1])
                        return root.op(ops.reshape(source, shape), reordered, bias)
    return None
