"""Reductions, scans and rankings, from the kernels that the accelerator gets right."""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value, constant
from litesmith.ir.types import BOOL, FLOAT32, INT32, static_shape
from litesmith.ops.operands import Movement
from litesmith.rewrite import Effect, Outcome, RuleSet
from litesmith.targets.gpu.limits import CHANNEL_GROUP

rules = RuleSet()

VANISHING_SCORE = -200.0  # its exponential is 0 in float32
_ARITHMETIC = (ops.add, ops.sub, ops.mul, ops.div, ops.neg, ops.minimum)


@rules.add(ops.LogSoftmax, effect=Effect.ROUNDING)
def expand_log_softmax(_: Operation[Op], x: Value) -> Outcome:
    """The GPU has no log-softmax, so it becomes s - log(sum(exp(s))), where s is x - max(x)."""
    shifted = x - ops.reduce_axes("max", x, [-1], True)
    return shifted - ops.log(ops.reduce_axes("sum", ops.exp(shifted), [-1], True))


@rules.add(ops.Softmax, effect=Effect.ROUNDING)
def softmax_of_finite_scores(root: Operation[Op], x: Value) -> Outcome:
    """Scores that may be -inf get a floor, since the GPU gives NaN if the first four are."""
    if x.dtype != FLOAT32 or not _may_be_infinite(x):
        return None
    return root.op(ops.maximum(x - ops.reduce_axes("max", x, [-1], True), VANISHING_SCORE))


def _may_be_infinite(scores: Value) -> bool:
    """Whether they come from a logarithm, a mask among the inputs, or an infinite constant."""
    pending = [scores]
    seen = set(pending)
    for x in pending:
        if isinstance(x, Constant):
            if np.isinf(x.array).any():
                return True
        elif x.op is None or x.op == ops.log:
            return True
        elif x.op in _ARITHMETIC or isinstance(x.op, Movement | ops.Select):
            found = {y for y in x.inputs if y.dtype == FLOAT32} - seen
            seen |= found
            pending += found
    return False


@rules.add(ops.L2Normalization, effect=Effect.ROUNDING)
def expand_l2_normalization(_: Operation[Op], x: Value) -> Outcome:
    """The GPU has no L2 normalization, so it becomes x * rsqrt(max(sum(x * x), 1e-12))."""
    return x * ops.rsqrt(ops.maximum(ops.reduce_axes("sum", ops.square(x), [-1], True), 1e-12))


@rules.add(ops.LocalResponseNormalization, effect=Effect.ROUNDING)
def expand_local_response(root: Operation[ops.LocalResponseNormalization], x: Value) -> Outcome:
    """The GPU has no local response normalization, so a dense layer sums the nearby squares."""
    op = root.op
    if not isinstance(count := x.shape[-1], int):
        return None
    is_near = abs(np.arange(count)[:, None] - np.arange(count)) <= op.radius
    weights = (is_near * op.alpha).astype(FLOAT32)
    total = ops.FullyConnected()(ops.square(x), weights, np.full(count, op.bias, FLOAT32))
    return x * ops.power(total, -op.beta)


@rules.add(ops.Reduce)
def integer_mean(root: Operation[ops.Reduce], x: Value) -> Outcome:
    """The GPU has no mean of integers, so it becomes a sum and a division."""
    op = root.op
    if op.kind != "mean" or x.dtype != INT32:
        return None
    count = ops.size_product(ops.size_of(x, axis) for axis in op.axes)
    return ops.reduce_axes("sum", x, op.axes, op.keep_dims) / count


@rules.add(ops.ArgReduce)
def index_by_comparing(root: Operation[ops.ArgReduce], x: Value) -> Outcome:
    """An argmax or argmin becomes the least index that holds the extreme.

    The GPU's own argmax ignores what is below -10,000, and takes any of several equal elements.
    """
    axis = root.op.axis
    if not isinstance(count := x.shape[axis], int):
        return None
    x = ops.cast(x, INT32) if x.dtype == BOOL else x
    extreme = ops.reduce_axes("max" if root.op.kind == "arg_max" else "min", x, [axis], True)
    # Counted from the end, so that a product with 0 or 1 can choose among them.
    remaining = np.arange(count, 0, -1, dtype=INT32).reshape(count, *[1] * (x.rank - axis - 1))
    found = ops.cast(ops.equal(x, extreme), INT32) * remaining
    index = -ops.maximum(ops.reduce_axes("max", found, [axis]), 1) + count
    return ops.cast(index, root.op.dtype)


@rules.add(ops.TopK)
def top_k_of_whole_groups(root: Operation[Op], x: Value, k: Value) -> Outcome:
    """Rows are padded with -inf to a multiple of four, or the GPU would rank its own padding."""
    count = x.shape[-1]
    if x.dtype != FLOAT32 or not isinstance(count, int) or count % CHANNEL_GROUP == 0:
        return None
    amounts = [[0, 0]] * (x.rank - 1) + [[0, -count % CHANNEL_GROUP]]
    return root.op.results(ops.Pad()(x, amounts, -np.inf), k)


@rules.add(ops.Cumsum, effect=Effect.ROUNDING)
def plain_cumulative_sum(root: Operation[ops.Cumsum], x: Value) -> Outcome:
    """A cumulative sum becomes the forward, inclusive one of floats, which is all the GPU has."""
    op = root.op
    axis = op.axis
    if op.reverse:
        flip = ops.Reverse((axis,))
        return flip(ops.Cumsum(axis, op.exclusive)(flip(x)))
    if not x.type.is_static:
        return None
    if op.exclusive:
        return ops.Cumsum(axis)(_shifted(x, axis, 1))
    if x.dtype != INT32:
        return None
    # Floats would round, so each step doubles the number of terms in every sum.
    for step in range((static_shape(x.shape)[axis] - 1).bit_length()):
        x = x + _shifted(x, axis, 1 << step)
    return x


def _shifted(x: Value, axis: int, distance: int) -> Value:
    """x moved towards the end of an axis, with zeros entering at the start."""
    amounts = [[distance if each == axis else 0, 0] for each in range(x.rank)]
    padded = ops.Pad()(x, amounts, constant(0, x.dtype))
    return ops.take(padded, axis, ops.Span(None, -distance))
