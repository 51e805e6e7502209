"""Workarounds for kernels that fail or miscalculate for some operands."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Builder, Constant, Graph, Op, Operation, Value, constant, dims
from litesmith.ir.types import FLOAT32, INT32, INT64, is_float, is_integer, static_shape
from litesmith.ops.operands import Movement, is_all
from litesmith.rewrite import Effect, Outcome, RuleSet, computed_once
from litesmith.targets.target import Target

rules = RuleSet()


@rules.add(ops.Reduce, ops.MatMul, ops.Weighted)
def empty_operand(root: Operation[Op], *operands: Value) -> Outcome:
    """An empty operand of a reduction or product becomes a constant, as XNNPACK fails on it.

    The result can then be folded, so that no sum of nothing is left to run.
    """
    known = [
        constant(np.zeros(static_shape(x.shape), x.dtype))
        if 0 in x.shape and x.type.is_static and not isinstance(x, Constant)
        else x
        for x in operands
    ]
    return root.op.results(*known) if known != list(operands) else None


@rules.add(ops.atan2)
def broadcast_for_atan2(root: Operation[Op], y: Value, x: Value) -> Outcome:
    """The operands of atan2 are broadcast to one shape first, as its kernel does not broadcast."""
    if x.shape == y.shape:
        return None
    shape = ops.BroadcastShapes()(ops.shape_of(y), ops.shape_of(x))
    return root.op(ops.broadcast_to(y, shape), ops.broadcast_to(x, shape))


@rules.add(ops.Range, effect=Effect.ROUNDING)
def float_range_by_counting(_: Operation[Op], start: Value, limit: Value, step: Value) -> Outcome:
    """A float range becomes start + index * step, as the kernel accumulates rounding errors."""
    if not is_float(start.dtype):
        return None
    count = ops.cast(ops.ceil(abs((limit - start) / step)), INT32)
    return start + ops.cast(ops.Range()(0, count, 1), start.dtype) * step


@rules.add(ops.OneHot)
def one_hot_beyond_32_bits(root: Operation[Op], indices: Value, *rest: Value) -> Outcome:
    """A one-hot's int64 indices are clipped to int32, as the kernel ignores their upper half."""
    is_widened = isinstance(indices.op, ops.Cast) and indices.inputs[0].dtype == INT32
    if indices.dtype != INT64 or is_widened or isinstance(indices.op, ops.ArgReduce):
        return None
    return root.op(ops.cast(ops.clip(indices, -1, np.iinfo(INT32).max), INT32), *rest)


@rules.add(ops.ScatterNd)
def scatter_at_one_place(
    root: Operation[Op], indices: Value, updates: Value, shape: Value
) -> Outcome:
    """A scatter at a single index gets a list of one index, which the kernel requires."""
    if indices.rank > 1:
        return None
    return root.op(ops.expand_dims(indices, 0), ops.expand_dims(updates, 0), shape)


@rules.add(ops.power)
def negative_integer_power(_: Operation[Op], x: Value, exponent: Value) -> Outcome:
    """An integer's power with a negative constant exponent is refused, as the kernel fails."""
    if is_integer(x.dtype) and isinstance(exponent, Constant):
        require((exponent.array >= 0).all(), "an integer's power is negative", "cast it to float")
    return None


@rules.add(ops.floor_div)
def floor_the_rounded_quotient(_: Operation[Op], x: Value, y: Value) -> Outcome:
    """A float x // y becomes floor(x / y), as the kernel divides in float64.

    That makes 1 // 0.1 nine, where float32 makes it ten.
    """
    return ops.floor(x / y) if is_float(x.dtype) else None


@rules.add(ops.rsqrt, effect=Effect.ROUNDING)
def reciprocal_root_of_zero(_: Operation[Op], x: Value) -> Outcome:
    """rsqrt(x) becomes 1 / sqrt(x) unless an epsilon rules out 0, for which XNNPACK gives NaN."""
    if x.op in (ops.add, ops.maximum):
        if any(isinstance(term, Constant) and (term.array > 0).all() for term in x.inputs):
            return None
    return 1 / ops.sqrt(x)


@rules.add(ops.sqrt)
def exact_root_before_step(root: Operation[Op], x: Value, *, target: Target) -> Outcome:
    """A square root before a step function becomes x ** 0.5, as XNNPACK's root is inexact.

    Its root of 441 is slightly less than 21, which a floor turns into 20. XNNPACK leaves a power to
    the plain kernel.
    """
    is_at_risk = (
        target.has_approximate_sqrt and x.dtype == FLOAT32 and _feeds_step_function(root.result)
    )
    return ops.power(x, 0.5) if is_at_risk else None


def _feeds_step_function(x: Value, depth: int = 3) -> bool:
    """Whether a step function reads `x`, directly or after a little arithmetic with constants."""
    for user in x.users:
        if user.op and user.op.is_step(user.inputs):
            return True
        has_constants = all(each is x or isinstance(each, Constant) for each in user.inputs)
        if depth and isinstance(user.op, ops.Binary | Movement) and has_constants:
            if _feeds_step_function(user.result, depth - 1):
                return True
    return False


@rules.add(ops.Unstack)
def unstack_what_may_be_empty(root: Operation[ops.Unstack], x: Value) -> Outcome:
    """An unstack becomes slices if the data decides a size, as it fails on an empty tensor."""
    if not _depend_on_data(x.shape):
        return None
    return [ops.take(x, root.op.axis, index) for index in range(root.op.count)]


@rules.add(ops.Reverse)
def reverse_what_may_be_empty(root: Operation[ops.Reverse], x: Value) -> Outcome:
    """A reverse becomes a backward slice if a later axis may be empty, on which it crashes."""
    later = x.shape[min(root.op.axes, default=x.rank) + 1 :]
    if 0 not in later and not _depend_on_data(later):
        return None
    for axis in root.op.axes:
        x = ops.take(x, axis, ops.Span(None, None, -1))
    return x


def _depend_on_data(sizes: Sequence[dims.Dim]) -> bool:
    given = _input_symbols(Builder.current().graph)
    return not all(s.function or s in given for size in sizes for s in dims.symbols(size))


@computed_once
def _input_symbols(graph: Graph) -> set[dims.Symbol]:
    return {symbol for x in graph.inputs for size in x.shape for symbol in dims.symbols(size)}


@rules.add(ops.maximum, ops.minimum, either_order=True)
def bound_that_is_one_number(root: Operation[Op], x: Value, bound: Value) -> Outcome:
    """The operand of max(x, y * 0) or min(x, y * 0) is broadcast first, to keep the shape.

    XNNPACK replaces a product with zero by a scalar, and so loses the shape that it gave the
    result.
    """
    if x.shape == root.result.shape or isinstance(x, Constant) or not _is_multiple_of_zero(bound):
        return None
    shape = ops.BroadcastShapes()(ops.shape_of(x), ops.shape_of(bound))
    return root.op(ops.broadcast_to(x, shape), bound)


def _is_multiple_of_zero(x: Value, depth: int = 6) -> bool:
    if not depth or not isinstance(x.op, ops.Elementwise | Movement):
        return False
    if x.op in (ops.mul, ops.div) and any(is_all(operand, 0) for operand in x.inputs):
        return True
    return any(_is_multiple_of_zero(operand, depth - 1) for operand in x.inputs[:2])
