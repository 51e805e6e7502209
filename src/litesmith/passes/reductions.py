"""Simplifies reductions, and the means and variances that norms are written out with.

`layers/norms.py` then recognises whole norms in the forms that these rules leave.
"""

from __future__ import annotations

from dataclasses import replace

from litesmith import nn, ops
from litesmith.ir import Constant, Op, Operation, Value, constant, dims
from litesmith.ir.types import FLOAT32
from litesmith.ops.operands import scalar
from litesmith.passes.algebra import is_close, product_of
from litesmith.rewrite import Effect, Miss, Outcome, RuleSet

rules = RuleSet()


@rules.add(ops.sub, effect=Effect.ROUNDING)
def centered_variance(root: Operation[Op], variance: Value, correction: Value) -> Outcome:
    """A variance need not subtract the squared mean of values that are already centered.

    Before:  c = x - mean(x);  mean(square(c)) - square(mean(c))
    After:   mean(square(c))
    """
    match correction:
        case Value(ops.square, [Value(ops.Reduce("mean", axes), [Value(ops.sub, [x, mean])])]):
            if mean.op == ops.Reduce("mean", axes, True) and mean.inputs[0] is x:
                is_variance = variance.op == correction.inputs[0].op and _is_square(
                    *variance.inputs
                )
                if is_variance and x.dtype == FLOAT32 and variance.shape == root.result.shape:
                    return variance
    return None


@rules.add(ops.sub, effect=Effect.ROUNDING)
def variance_from_moments(root: Operation[Op], second: Value, correction: Value) -> Outcome:
    """A variance from the mean of the squares is taken of the centered values instead.

    Before:  mean(square(x)) - square(mean(x))
    After:   mean(square(x - mean(x)))
    """
    match second, correction:
        case (
            Value(ops.Reduce("mean") as op, [Value(ops.square, [x])]),
            Value(ops.square, [mean]),
        ) if _is_mean_of(x, mean) and x.dtype == FLOAT32:
            inner = mean.inputs[0] if isinstance(mean.op, ops.Reshape) else mean
            assert isinstance(inner.op, ops.Reduce)
            if inner.op.axes == op.axes and second.shape == mean.shape:
                center = replace(op, keep_dims=True)(x)
                return op(ops.square(x - center))
    return None


@rules.add(ops.relu, ops.absolute)
def never_negative(root: Operation[Op], x: Value) -> Outcome:
    """Squares, and sums and means of them, need no guard against negative numbers."""
    is_total = isinstance(x.op, ops.Reduce) and x.op.kind in ("sum", "mean")
    return x if x.dtype == FLOAT32 and _is_square(x.inputs[0] if is_total else x) else None


def _is_square(x: Value) -> bool:
    return x.op in (ops.square, ops.squared_difference)


@rules.add(ops.add, ops.sub, effect=Effect.ROUNDING, either_order=True)
def center_before_scaling(root: Operation[Op], scaled: Value, rest: Value) -> Outcome:
    """x * f + (b - mean * f) is (x - mean) * f + b, with one product less."""
    if scaled.op != ops.mul or scaled.is_shared or rest.is_shared or scaled.dtype != FLOAT32:
        return None
    sign = 1 if root.op == ops.add else -1
    shift = constant(0.0)
    if root.op == ops.sub and scaled is not root.inputs[0]:
        return None
    match rest:
        case Value(ops.sub, [Constant() as shift, rest]) if root.op == ops.add:
            sign = -1
        case Value(ops.add, [rest, Constant() as shift]) if root.op == ops.add:
            pass
    for x, factor in (scaled.inputs, scaled.inputs[::-1]):
        if rest.op == ops.mul and not rest.is_shared and factor in rest.inputs:
            left, right = rest.inputs
            gain, means = product_of(right if left is factor else left)
            if gain * sign == -1 and len(means) == 1 and _is_mean_of(x, means[0]):
                return (x - means[0]) * factor + shift
    return None


def _is_mean_of(x: Value, mean: Value) -> bool:
    mean = mean.inputs[0] if isinstance(mean.op, ops.Reshape) else mean
    return isinstance(mean.op, ops.Reduce) and mean.op.kind == "mean" and mean.inputs[0] is x


@rules.add(ops.mul, effect=Effect.ROUNDING, either_order=True)
def scale_last(root: Operation[Op], x: Value, factor: Value) -> Outcome:
    """x * (rsqrt(v) * scale) is x * rsqrt(v) * scale, so the next layer may absorb the scale."""
    match factor:
        case Value(ops.mul, [Value(ops.rsqrt) as inverse, Constant() as scale]):
            if factor.is_shared or isinstance(x, Constant):
                return None
            if factor.shape != root.result.shape or x.shape != factor.shape:
                return Miss("the factor is smaller than the result, and so is cheaper to scale")
            return x * inverse * scale
    return None


@rules.add(ops.Reshape)
def reshape_as_keep_dims(root: Operation[Op], x: Value, _: Value) -> Outcome:
    """A reshape that only restores or drops reduced axes becomes the reduction's option."""
    if not isinstance(x.op, ops.Reduce) or x.is_shared:
        return None
    other = replace(x.op, keep_dims=not x.op.keep_dims)
    return other(*x.inputs) if other.infer(*x.inputs).shape == root.result.shape else None


@rules.add(ops.Reduce, effect=Effect.ROUNDING)
def merge_reductions(root: Operation[ops.Reduce], x: Value) -> Outcome:
    """Two reductions of one kind are one."""
    first = x.op
    second = root.op
    if not isinstance(first, ops.Reduce) or first.kind != second.kind or x.is_shared:
        return None
    if first.keep_dims != second.keep_dims or (first.kind == "mean" and x.dtype != FLOAT32):
        return None
    left = [axis for axis in range(x.inputs[0].rank) if first.keep_dims or axis not in first.axes]
    axes = [*first.axes, *(left[axis] for axis in second.axes)]
    return ops.reduce_axes(first.kind, x.inputs[0], axes, first.keep_dims)


@rules.add(ops.mul, ops.div, effect=Effect.ROUNDING)
def sum_as_mean(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """A sum divided by the number of its terms is a mean."""
    if not (isinstance(x.op, ops.Reduce) and x.op.kind == "sum"):
        return None
    number = scalar(y)
    if not number:
        return None
    count = dims.product(x.inputs[0].shape[axis] for axis in x.op.axes)
    if x.is_shared or x.dtype != FLOAT32 or x.shape != root.result.shape:
        return None
    divisor = number if root.op == ops.div else 1 / number
    is_mean = isinstance(count, int) and is_close([count], [divisor])
    return replace(x.op, kind="mean")(*x.inputs) if is_mean else None


@rules.add(ops.div, effect=Effect.ROUNDING)
def written_out_softmax(root: Operation[Op], powers: Value, total: Value) -> Outcome:
    """exp(x - max(x)) divided by its sum is a softmax."""
    found = _softmax_operand(powers, total)
    return None if found is None else nn.softmax(found[0], axis=found[1])


@rules.add(ops.sub, effect=Effect.ROUNDING)
def written_out_log_softmax(root: Operation[Op], shifted: Value, logarithm: Value) -> Outcome:
    """x - max(x), less the logarithm of the sum of its exponentials, is a log-softmax."""
    match logarithm:
        case Value(ops.log, [Value(ops.Reduce(), [Value(ops.exp, [same]) as powers]) as total]):
            if same is shifted and (found := _softmax_operand(powers, total)):
                return nn.log_softmax(found[0], axis=found[1])
    return None


def _softmax_operand(powers: Value, total: Value) -> tuple[Value, int] | None:
    """`x` and the axis, if these are exp(x - max(x)) and their sum along that one axis."""
    match powers:
        case Value(ops.exp, [Value(ops.sub, [x, Value(ops.Reduce("max", [axis], True), [same])])]):
            is_total = total.op == ops.Reduce("sum", (axis,), True) and total.inputs[0] is powers
            if is_total and same is x and x.dtype == FLOAT32:
                return x, axis
    return None
