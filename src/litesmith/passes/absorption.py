"""Scales, shifts and transposes that the weights of a nearby layer can absorb."""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value, constant, dims
from litesmith.ir.types import FLOAT32, static_shape
from litesmith.passes.affine import is_large, is_moderate, per_channel, scale_or_shift_of
from litesmith.rewrite import Effect, Miss, Outcome, RuleSet

rules = RuleSet()

MAX_DEPTH = 6
MAX_LAYERS = 32  # that absorb one scale or shift, since each of them checks all the others


@rules.add(ops.FullyConnected, ops.Conv, ops.DepthwiseConv, effect=Effect.ROUNDING)
def fold_into_next_weights(
    root: Operation[ops.Weighted], x: Value, weights: Value, bias: Value
) -> Outcome:
    """A scale, or a shift where padding allows, is folded into the layer that follows.

    Before:  fully_connected(x * scale, w, b)
    After:   fully_connected(x, w * scale, b)
    """
    affine = x.inputs[0] if isinstance(x.op, ops.Reshape | ops.Transpose) else x
    amount = scale_or_shift_of(affine)
    if amount is None or affine.op is None:
        return None
    if affine is not x and affine.is_shared:
        return None
    if len(x.users) > MAX_LAYERS:
        return Miss("too many layers read it")
    if not all(_absorbs(user, x, affine.op) for user in x.users):
        return Miss("it has a user that is no layer with constant weights, or that pads")
    if isinstance(x.op, ops.Transpose):
        amount = x.op(ops.expand_dims(amount, *range(x.rank - amount.rank)))  # type: ignore[assignment]
    row = per_channel(amount, affine if isinstance(x.op, ops.Reshape) else x, x)
    if not isinstance(row, Constant):
        return Miss("the constant is not one number for each channel")
    source = affine.inputs[0]
    if x is not affine and x.op is not None:  # the reshape or transpose between them stays
        source = x.op(source, *x.inputs[1:])
    channels, width = static_shape((x.shape[-1], weights.shape[-1]))
    numbers = np.repeat(np.broadcast_to(row.array, channels), width // channels)
    if affine.op != ops.add:
        if not is_moderate(row, allow_zero=affine.op == ops.mul):
            return Miss("the scaled weights might overflow")
        return root.op(source, affine.op(weights, numbers), bias)
    assert isinstance(weights, Constant)
    is_depthwise = isinstance(root.op, ops.DepthwiseConv)
    array = weights.array
    gain = array.sum((0, 1, 2)) * numbers if is_depthwise else (array @ numbers)
    shift = constant(gain.reshape(len(gain), -1).sum(1))
    if is_large(row) or is_large(shift):
        return Miss("the shift is large, so the order of steps matters")
    return root.op(source, weights, bias + shift)


def _absorbs(layer: Operation[Op], x: Value, affine: Op) -> bool:
    """Whether this reader of `x` can fold the scale or shift that made `x` into its constants."""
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
    return fits and not (is_padded and affine == ops.add)


@rules.add(ops.mul, ops.div, effect=Effect.ROUNDING)
def scale_into_earlier_weights(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """A scalar factor, such as attention's scale, is folded into an earlier layer's weights.

    Before:  mat_mul(reshape(fully_connected(x, w, b)), k) * scale
    After:   mat_mul(reshape(fully_connected(x, w * scale, b * scale)), k)
    """
    if not (isinstance(y, Constant) and y.size == 1 and x.dtype == FLOAT32):
        return None
    if x.shape != root.result.shape or isinstance(x.op, ops.Weighted):
        return None
    if not is_moderate(y, allow_zero=False):
        return None
    return _with_scaled_weights(x, root.op, constant(y.array.flat[0]), MAX_DEPTH)


def _with_scaled_weights(x: Value, scale: Op, number: Value, depth: int) -> Value | None:
    """`scale(x, number)`, built by scaling a layer within `depth` operations, if there is one."""
    if x.is_shared or not depth or x.op is None:
        return None
    match x:
        case Value(ops.Weighted(), [source, Constant() as weights, Constant() as bias, *rest]):
            return x.op(source, scale(weights, number), scale(bias, number), *rest)
        case Value(ops.Reshape() | ops.Transpose() | ops.MatMul()):
            data_count = 2 if isinstance(x.op, ops.MatMul) else 1
            for index in range(data_count):
                new = _with_scaled_weights(x.inputs[index], scale, number, depth - 1)
                if new is not None:
                    return x.op(*x.inputs[:index], new, *x.inputs[index + 1 :])
    return None


@rules.add(ops.FullyConnected)
def transpose_into_weights(root: Operation[Op], x: Value, weights: Value, bias: Value) -> Outcome:
    """A transpose before a flatten and a dense layer becomes a reordering of the weights.

    Before:  fully_connected(flatten(transpose(x)), w, b)
    After:   fully_connected(flatten(x), w with its columns reordered, b)
    """
    match x:
        case Value(ops.Reshape(), [Value(ops.Transpose(order), [source]) as transposed, shape]):
            if x.is_shared or transposed.is_shared or not isinstance(weights, Constant):
                return None
            for kept in range(len(order)):  # the number of leading axes that are not flattened
                features = transposed.shape[kept:]
                if order[:kept] != tuple(range(kept)) or weights.shape[1] == 0:
                    continue
                if dims.product(features) == weights.shape[1]:
                    columns = ops.reshape(weights, [-1, *static_shape(features)])
                    inverse = [order.index(axis) - kept + 1 for axis in range(kept, len(order))]
                    restored = ops.transpose(columns, [0, *inverse])
                    reordered = ops.regroup(restored, [1, len(inverse)])
                    return root.op(ops.reshape(source, shape), reordered, bias)
    return None
