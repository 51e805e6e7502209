"""Recognises L2 normalization, whose kernel computes x / max(norm, 1e-6) over the last axis."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.ir import Op, Operation, Value
from litesmith.ir.types import FLOAT32
from litesmith.ops.operands import is_all, scalar
from litesmith.passes.algebra import is_square_of
from litesmith.rewrite import Effect, Miss, Outcome, RuleSet

rules = RuleSet()

NORM_FLOOR = float(np.float32(1e-6))
SQUARES_FLOOR = float(np.float32(1e-12))
SMALLEST_NORMAL = float(np.finfo(np.float32).tiny)
LARGEST_EPSILON = float(np.float32(1e-3))


class Guard(NamedTuple):
    """An added epsilon, or a maximum with one, that keeps the divisor from zero."""

    op: Op | None
    epsilon: float
    kernel_floor: float  # the epsilon that would match the kernel, on the norm or on its square


@rules.add(ops.mul, ops.div, effect=Effect.ROUNDING, either_order=True)
def l2_normalization(root: Operation[Op], x: Value, factor: Value) -> Outcome:
    """x / norm(x) has a kernel, if it is guarded against zero just as the kernel is."""
    guards = _guards(root, x, factor)
    if not isinstance(guards, list):
        return guards
    is_one_floor = len(guards) == 1 and guards[0].op == ops.maximum
    if not (is_one_floor and guards[0].epsilon == guards[0].kernel_floor):
        return Miss("the kernel floors the norm at 1e-6; --fast-math accepts other small guards")
    return ops.L2Normalization()(x)


@rules.add(ops.mul, ops.div, effect=Effect.APPROXIMATE, either_order=True)
def approximate_l2_normalization(root: Operation[Op], x: Value, factor: Value) -> Outcome:
    """x / norm(x) becomes the kernel with any small guard against zero, or none."""
    guards = _guards(root, x, factor)
    if not isinstance(guards, list):
        return guards
    if not all(abs(guard.epsilon) <= LARGEST_EPSILON for guard in guards):
        return Miss("the epsilon is above 1e-3")
    return ops.L2Normalization()(x)


def _guards(root: Operation[Op], x: Value, factor: Value) -> list[Guard] | Miss | None:
    """The guards on the way from the sum of squares to the factor, if this is a normalization."""
    guards: list[Guard] = []
    if root.op == ops.div:
        if x is not root.inputs[0]:
            return None
        factor = _unguarded(factor, NORM_FLOOR, guards)
    if factor.op == (ops.sqrt if root.op == ops.div else ops.rsqrt):
        total: Value | None = _unguarded(factor.inputs[0], SQUARES_FLOOR, guards)
    else:
        total = _under_safe_root(factor) if root.op == ops.div else None
    match total:
        case Value(ops.Reduce("sum", axes, keep_dims), [squares]) if is_square_of(x, squares):
            if axes != (x.rank - 1,) or not (keep_dims or x.rank == 1):
                return Miss("the kernel normalizes the last axis only")
            if root.result.shape != x.shape or x.dtype != FLOAT32:
                return Miss("the kernel keeps the shape, and takes float32")
            return guards
    return None


def _unguarded(x: Value, kernel_floor: float, guards: list[Guard]) -> Value:
    """The value before any guard that made `x`. The guard is appended to `guards`."""
    match x:
        case Value(ops.add | ops.maximum, [inner, bound]) if (epsilon := scalar(bound)) is not None:
            guards.append(Guard(x.op, epsilon, kernel_floor))
            return inner
        case Value(ops.relu, [inner]):  # what a maximum with 0 has become by now
            guards.append(Guard(ops.maximum, 0.0, kernel_floor))
            return inner
    return x


def _under_safe_root(x: Value) -> Value | None:
    """The S of `where(S == 0, 0, sqrt(max(S, tiny)))`, which is how tf.norm writes sqrt(S)."""
    match x:
        case Value(
            ops.Select(),
            [
                Value(ops.equal, [total, zero]),
                at_zero,
                Value(ops.sqrt, [Value(ops.maximum, [same, tiny])]),
            ],
        ) if same is total and scalar(zero) == 0 and scalar(tiny) == SMALLEST_NORMAL:
            return total if is_all(at_zero, 0) else None
    return None
