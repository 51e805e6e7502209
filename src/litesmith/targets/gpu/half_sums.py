"""Products, sums and exponentials whose result fits float16, though a step on the way does not.

The kernels of the mean, the softmax and the GELU need no help: they are right over all of float16.
"""

from __future__ import annotations

import math
from dataclasses import replace

from litesmith import nn, ops
from litesmith.ir import Op, Operation, Value, dims
from litesmith.ir.types import FLOAT32
from litesmith.ops.operands import has_other_readers, scalar
from litesmith.rewrite import Effect, Outcome, RuleSet

rules = RuleSet()

LARGEST_TOTAL = 1 << 15
# With fewer terms, most of them masked, a mean is likelier to vanish than a sum to overflow.
FEW_TERMS = 512


@rules.add(ops.mul, ops.div, effect=Effect.ROUNDING)
def scale_before_product(root: Operation[Op], product: Value, y: Value) -> Outcome:
    """Attention scales its queries, since the scores may overflow before they are scaled."""
    if not isinstance(product.op, ops.MatMul) or has_other_readers(product):
        return None
    if not 2**-8 <= _factor(root) < 1:
        return None
    queries, keys = product.inputs
    return product.op(root.op(queries, ops.reshape(y, [])), keys)


@rules.add(ops.mul, ops.div, effect=Effect.ROUNDING)
def mean_before_scale(root: Operation[Op], total: Value, _: Value) -> Outcome:
    """A sum that is then scaled down, as for an unbiased variance, is taken as a mean."""
    factor = _factor(root)
    count = _terms(total)
    if not (factor < 1 and factor * count >= 1 / 2):
        return None
    return _as_mean(total) * (factor * count)


@rules.add(ops.div, effect=Effect.ROUNDING)
def quotient_of_means(_: Operation[Op], total: Value, weight: Value) -> Outcome:
    """A weighted or masked mean over many elements divides two means, and not two sums."""
    guarded = weight
    if weight.op in (ops.add, ops.maximum) and scalar(weight.inputs[1]) is not None:
        weight = weight.inputs[0]
    count = _terms(total)
    if count <= FEW_TERMS or _terms(weight) != count:
        return None
    mean = _as_mean(weight)
    if guarded.op and guarded is not weight:
        mean = guarded.op(mean, guarded.inputs[1] / count)
    return _as_mean(total) / mean


def _factor(root: Operation[Op]) -> float:
    """The one number that the operation multiplies by, or 0."""
    x, y = root.inputs
    number = scalar(y)
    if not number or x.dtype != FLOAT32 or x.shape != root.result.shape:
        return 0.0
    return number if root.op == ops.mul else 1 / number


def _terms(x: Value) -> int:
    """The number of terms in a sum of floats, or 0 if it is something else or not fixed."""
    if not (isinstance(x.op, ops.Reduce) and x.op.kind == "sum" and x.dtype == FLOAT32):
        return 0
    count = dims.product(x.inputs[0].shape[axis] for axis in x.op.axes)
    return count if isinstance(count, int) else 0


def _as_mean(total: Value) -> Value:
    assert isinstance(total.op, ops.Reduce)
    return replace(total.op, kind="mean")(*total.inputs)


@rules.add(ops.LogSoftmax, effect=Effect.ROUNDING)
def log_softmax_of_many(_: Operation[Op], x: Value) -> Outcome:
    """A log-softmax over a large vocabulary lowers its exponentials, so that their sum fits."""
    count = x.shape[-1]
    if x.dtype != FLOAT32 or not isinstance(count, int) or count <= LARGEST_TOTAL:
        return None
    shifted = x - ops.reduce_axes("max", x, [-1], True) - math.log(count / LARGEST_TOTAL)
    return shifted - ops.log(ops.reduce_axes("sum", ops.exp(shifted), [-1], True))


@rules.add(ops.div, effect=Effect.ROUNDING)
def softmax_without_overflow(_: Operation[Op], powers: Value, total: Value) -> Outcome:
    """exp(x) / sum(exp(x)) is a softmax, whose kernel does not overflow above 11."""
    match total:
        case Value(ops.Reduce("sum", [axis], True), [Value(ops.exp, [x]) as same]):
            if same is powers and x.dtype == FLOAT32:
                return nn.softmax(x, axis=-1 if axis == x.rank - 1 else axis)
    return None


@rules.add(ops.log, effect=Effect.ROUNDING)
def softplus_without_overflow(_: Operation[Op], total: Value) -> Outcome:
    """log(exp(x) + 1) is relu(x) + log(exp(-|x|) + 1), which does not overflow above 11."""
    match total:
        case Value(ops.add, [Value(ops.exp, [x]), one]) if scalar(one) == 1:
            is_done = x.op == ops.neg and x.inputs[0].op == ops.absolute
            if x.dtype == FLOAT32 and not is_done:
                return ops.relu(x) + ops.log(ops.exp(-abs(x)) + one)
    return None
