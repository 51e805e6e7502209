"""Folds constant scales and shifts into the weights before them, or into each other."""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Quantization, Value, constant, dims
from litesmith.ir.folding import GROWTH_BUDGET
from litesmith.ir.types import FLOAT32, INT8, static
from litesmith.ops.operands import has_other_readers, replaced
from litesmith.rewrite import Effect, Miss, Outcome, RuleSet

rules = RuleSet()

ACTIVATIONS = (ops.relu, ops.relu6, ops.relu_n1_to_1)
# A larger shift may cancel most of its operand's digits, or round it on purpose.
LARGEST_MOVED_SHIFT = 256


@rules.add(ops.add, ops.mul, ops.div, effect=Effect.ROUNDING)
def fold_into_weights(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """A scale or shift for each channel, such as batch norm, goes into weights and bias."""
    op = x.op
    if not (isinstance(op, ops.Weighted) and isinstance(y, Constant)):
        return None
    source, weights, bias, *rest = x.inputs
    if x.is_shared:
        return Miss("the unscaled result has other users")
    if root.result.shape != x.shape or any(size != 1 for size in y.shape[:-1]):
        return Miss("the constant is not one number for each channel")
    if not isinstance(bias, Constant) or x.dtype != FLOAT32:
        return Miss("the bias is not a float32 constant")
    row = ops.reshape(y, [-1])
    if root.op == ops.add:
        if is_large(bias) and _cancels(bias, y):
            return Miss("adding and taking away a large number is a way to round")
        return op(source, weights, bias + row, *rest)
    scaled = _scaled_quantized_weights(op, weights, root.op(1.0, row))
    if scaled is not None:
        return op(source, scaled, root.op(bias, row), *rest)
    if not isinstance(weights, Constant):
        return Miss("the weights are not a float constant")
    if not is_moderate(y, allow_zero=root.op == ops.mul):
        return Miss("the scaled weights might overflow")
    trailing = weights.rank - 1 - op.weights_output_axis % weights.rank
    scales = ops.reshape(y, [-1] + [1] * trailing)
    return op(source, root.op(weights, scales), root.op(bias, row), *rest)


def _scaled_quantized_weights(op: ops.Weighted, weights: Value, factors: Value) -> Value | None:
    """Quantized weights times a factor for each channel, or None if that cannot be expressed.

    The stored integers change only their sign. The factors go into per-channel scales.
    """
    match weights, factors:
        case Value(ops.Dequantize(old) as dequantize, [Constant() as stored]), Constant():
            axis = op.weights_output_axis % weights.rank
            if any(old.zero_points) or (len(old.scales) > 1 and old.axis != axis):
                return None
            if (
                stored.dtype != INT8
                or stored.array.min() < -127
                or not is_moderate(factors, allow_zero=False)
            ):
                return None
            numbers = np.broadcast_to(factors.array, stored.array.shape[axis])
            scales = tuple((np.abs(numbers) * np.array(old.scales, FLOAT32)).tolist())
            new = Quantization(scales, (0,) * len(scales), axis)
            signs = np.sign(numbers).astype(INT8).reshape(-1, *[1] * (weights.rank - 1 - axis))
            levels = constant(stored.array * signs, quantization=new).made_from(stored)
            return type(dequantize)(new)(levels)
    return None


@rules.add(ops.add, ops.mul, ops.div, *ACTIVATIONS)
def hoist_above_reshape(root: Operation[Op], x: Value, *operands: Value) -> Outcome:
    """A bias, scale or activation moves before a reshape, next to the layer that absorbs it.

    Before:  reshape(fully_connected(x, w, b)) + shift
    After:   reshape(fully_connected(x, w, b) + shift)
    """
    match x:
        case Value(ops.Reshape(), [Value(ops.Weighted()) as product, shape]):
            # A user of only the product's shape is no obstacle: `shape_of_neighbour` moves it.
            if x.is_shared or has_other_readers(product) or root.result.shape != x.shape:
                return None
            if root.op == ops.relu and any(user.op == ops.minimum for user in root.result.users):
                return Miss("the two halves of a clip belong together")
            moved = [per_channel(operand, x, product) for operand in operands]
            if None not in moved:
                return ops.reshape(root.op(product, *(v for v in moved if v is not None)), shape)
    return None


def per_channel(y: Value, reshaped: Value, product: Value) -> Value | None:
    """A constant that broadcasts against `reshaped`, as a row for the last axis of `product`.

    Returns None if the constant is not one number for each of those channels.
    """
    if not isinstance(y, Constant):
        return None
    if y.size == 1:
        return ops.reshape(y, [])
    for count in range(1, reshaped.rank + 1):
        tail = reshaped.shape[-count:]
        if dims.product(tail) == product.shape[-1] and all(s == 1 for s in y.shape[:-count]):
            sizes = [size for size in tail if isinstance(size, int)]
            if len(sizes) == count:
                trimmed = ops.reshape(y, [s for s in y.shape[-count:] if isinstance(s, int)])
                return ops.reshape(ops.broadcast_to(trimmed, sizes), [-1])
    return None


@rules.add(ops.add, ops.mul, ops.div, *ACTIVATIONS)
def hoist_above_move(root: Operation[Op], x: Value, *operands: Value) -> Outcome:
    """A bias, scale or activation moves before a transpose or depth-to-space, next to its layer.

    Before:  transpose(conv(x, w, b)) + shift
    After:   transpose(conv(x, w, b) + shift)
    """
    if not isinstance(x.op, ops.Transpose | ops.DepthToSpace) or root.result.shape != x.shape:
        return None
    (product,) = x.inputs
    if not isinstance(product.op, ops.Weighted) or x.is_shared or product.is_shared:
        return None
    if root.op == ops.relu and any(user.op == ops.minimum for user in root.result.users):
        return Miss("the two halves of a clip belong together")
    axis = x.op.permutation.index(x.rank - 1) if isinstance(x.op, ops.Transpose) else x.rank - 1
    rows = []
    for y in operands:
        if not isinstance(y, Constant):
            return None
        if y.size <= 1:
            rows.append(constant(y.array.flat[0]))
            continue
        padded_shape = (1,) * (x.rank - y.rank) + y.shape
        if padded_shape != replaced((1,) * x.rank, axis, y.size):
            return Miss("the constant is not one number for each channel")
        rows.append(constant(np.resize(y.array, static(product.shape[-1]))))
    return x.op(root.op(product, *rows))


@rules.add(ops.add, ops.mul, ops.div, effect=Effect.ROUNDING)
def merge_affine_steps(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """A chain of constant scales and shifts becomes one scale and one shift.

    Before:  (x * a + b) * c + d
    After:   x * (a * c) + (b * c + d)
    """
    first = scale_or_shift_of(x)
    second = scale_or_shift_of(root.result)
    if first is None or second is None or x.is_shared:
        return None
    if root.op == ops.add and x.op != ops.add:
        return None
    if max(first.size, second.size) < np.broadcast(first.array, second.array).size:
        return Miss("the merged constant would be larger than both")
    source = x.inputs[0]
    if root.op == ops.add:
        return Miss("the first shift is large") if is_large(first) else source + (first + second)
    if not (is_moderate(first, x.op != ops.div) and is_moderate(second, root.op != ops.div)):
        return Miss("the merged constant might overflow")
    merged = root.op(1 / first if x.op == ops.div else first, second)
    assert isinstance(merged, Constant)
    if x.op != ops.add:
        is_lost = (np.abs(merged.array) < 1e-37) & (first.array != 0) & (second.array != 0)
        return Miss("the merged constant underflows") if is_lost.any() else source * merged
    if is_large(merged):
        return Miss("the scaled shift is large")
    # Scaling ahead of the shift pays only if one of them then meets another of its kind.
    after = [user.result for user in root.result.users if user.op == ops.add]
    meets_shift = not root.result.is_shared and after and scale_or_shift_of(after[0]) is not None
    if meets_shift or (scale_or_shift_of(source) is not None and not source.is_shared):
        return root.op(source, second) + merged
    return None


def is_large(shift: Constant) -> bool:
    """Whether a shift is too large to be reordered with other arithmetic."""
    return bool((np.abs(shift.array) > LARGEST_MOVED_SHIFT).any())


def _cancels(first: Constant, second: Constant) -> bool:
    """Whether some element of the sum is far smaller than its first term."""
    return bool(np.any(np.abs(first.array + second.array) < np.abs(first.array) * 2**-10))


def scale_or_shift_of(x: Value) -> Constant | None:
    """The constant by which a float32 value was scaled or shifted."""
    match x:
        case Value(ops.add | ops.mul | ops.div, [source, Constant() as amount]):
            fits = x.dtype == FLOAT32 and x.shape == source.shape and amount.size <= GROWTH_BUDGET
            return amount if fits and np.isfinite(amount.array).all() else None
    return None


def is_moderate(y: Constant, allow_zero: bool) -> bool:
    """Whether a factor is far enough from float32's limits to multiply ordinary numbers by."""
    magnitudes = np.abs(y.array)
    return bool(((magnitudes < 1e18) & (allow_zero or magnitudes > 1e-18)).all())
