"""Removes arithmetic that does nothing, and gives equivalent expressions one canonical form."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, DType, Op, Operation, Value, constant
from litesmith.ir.folding import GROWTH_BUDGET
from litesmith.ir.types import BOOL, broadcast_shapes, is_float
from litesmith.ops.operands import is_all, scalar
from litesmith.rewrite import Effect, Outcome, RuleSet

rules = RuleSet()

_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1, "pow": 1, "logical_and": 1, "logical_or": 0}
_PAIRS = [(ops.equal, ops.not_equal), (ops.less, ops.greater_equal), (ops.greater, ops.less_equal)]
_OPPOSITES: dict[Op, Op] = {a: b for pair in _PAIRS for a, b in (pair, pair[::-1])}
_POWERS: dict[float | None, Callable[[Value], Value]] = {
    0.5: ops.sqrt,
    -0.5: ops.rsqrt,
    -1: lambda x: 1 / x,
}


@rules.add(ops.add, ops.mul, ops.maximum, ops.minimum, ops.logical_and, ops.logical_or)
def constant_to_the_right(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """c + x is x + c, so that other rules look on one side only."""
    return root.op(y, x) if isinstance(x, Constant) and not isinstance(y, Constant) else None


@rules.add(ops.Binary, ops.Select)
def implicit_broadcast(root: Operation[Op], *operands: Value) -> Outcome:
    """An operand needs no explicit broadcast when the operator broadcasts it anyway."""
    for index, operand in enumerate(operands):
        compact = _before_broadcast(operand)
        if compact is not None:
            changed = [*operands[:index], compact, *operands[index + 1 :]]
            if broadcast_shapes(*(x.shape for x in changed)) == root.result.shape:
                return root.op(*changed)
    return None


def _before_broadcast(x: Value) -> Value | None:
    """A smaller value that broadcasts to `x`, if there is one."""
    if isinstance(x, Constant):
        if not (1 < x.size <= GROWTH_BUDGET and x.dtype.kind in "fiub"):
            return None
        array = x.array
        bits = array.view(f"u{array.itemsize}")  # tells 0 from -0
        is_uniform = bits.flat[0] == bits.flat[-1] and (bits == bits.flat[0]).all()
        return constant(array.flat[0]) if is_uniform else None
    match x:
        case Value(ops.BroadcastTo(), [source, _]):
            return source
        case Value(ops.Reshape(), [Value(ops.BroadcastTo(), [source, _]), _]) if source.rank == 0:
            return source
        case Value(ops.Tile(), [source, _]):
            pairs = zip(source.shape, x.shape, strict=True)
            return source if all(old in (1, new) for old, new in pairs) else None
    return None


@rules.add(ops.add, ops.sub, ops.mul, ops.div, ops.power, ops.logical_and, ops.logical_or)
def neutral_operand(root: Operation[ops.Binary], x: Value, y: Value) -> Outcome:
    """x + 0, x * 1 and the like are x."""
    return x if root.result.shape == x.shape and is_all(y, _NEUTRAL[root.op.kind]) else None


@rules.add(ops.maximum, ops.minimum)
def infinite_bound(root: Operation[Op], x: Value, bound: Value) -> Outcome:
    """max(x, -inf) and min(x, inf) are x."""
    neutral = -math.inf if root.op == ops.maximum else math.inf
    return x if scalar(bound) == neutral and root.result.shape == x.shape else None


@rules.add(ops.sub)
def subtract_constant(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """x - c is x + -c, which a bias can absorb."""
    is_small = isinstance(y, Constant) and y.size <= GROWTH_BUDGET
    return x + -y if is_small and is_float(x.dtype) else None


@rules.add(ops.add, either_order=True)
def add_negative(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """x + -y is x - y."""
    return x - y.inputs[0] if y.op == ops.neg else None


@rules.add(ops.mul, ops.power)
def as_square(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """x * x and x ** 2 are one square."""
    is_square = x is y if root.op == ops.mul else scalar(y) == 2
    return (
        ops.square(x) if is_square and is_float(x.dtype) and root.result.shape == x.shape else None
    )


@rules.add(ops.square)
def square_of_difference(root: Operation[Op], x: Value) -> Outcome:
    """(x - y) ** 2 has a kernel of its own."""
    return ops.squared_difference(*x.inputs) if x.op == ops.sub and not x.is_shared else None


@rules.add(ops.div, effect=Effect.ROUNDING)
def reciprocal_root(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """1 / sqrt(x) has a kernel of its own."""
    is_reciprocal = scalar(x) == 1 and y.op == ops.sqrt and root.result.shape == y.shape
    return ops.rsqrt(*y.inputs) if is_reciprocal else None


@rules.add(ops.neg, ops.logical_not)
def undone_twice(root: Operation[Op], x: Value) -> Outcome:
    """Two negations cancel."""
    return x.inputs[0] if x.op == root.op else None


@rules.add(ops.absolute, ops.floor, ops.ceil, ops.rint, ops.sign)
def done_twice(root: Operation[Op], x: Value) -> Outcome:
    """Rounding, abs and sign change nothing the second time."""
    return x if x.op == root.op else None


@rules.add(ops.logical_and, ops.logical_or, ops.maximum, ops.minimum)
def same_twice(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """`x and x`, max(x, x) and the like are x."""
    return x if x is y else None


@rules.add(ops.logical_not)
def negated_comparison(root: Operation[Op], x: Value) -> Outcome:
    """not (x == y) is x != y, and where there is no NaN, not (x < y) is x >= y."""
    if x.op not in _OPPOSITES or x.op is None or x.is_shared:
        return None
    has_opposite = x.op in (ops.equal, ops.not_equal) or not is_float(x.inputs[0].dtype)
    return _OPPOSITES[x.op](*x.inputs) if has_opposite else None


@rules.add(ops.Select)
def select_by_negation(root: Operation[Op], condition: Value, x: Value, y: Value) -> Outcome:
    """Swapping the choices saves negating the condition."""
    return root.op(*condition.inputs, y, x) if condition.op == ops.logical_not else None


@rules.add(ops.power, effect=Effect.ROUNDING)
def simple_power(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """A power of 0.5, -0.5 or -1 becomes a root or a quotient, which XNNPACK can run."""
    form = _POWERS.get(scalar(y))
    return form(x) if form and is_float(x.dtype) and root.result.shape == x.shape else None


@rules.add(ops.Select)
def settled_select(root: Operation[Op], condition: Value, x: Value, y: Value) -> Outcome:
    """A select that always makes the same choice is the chosen operand."""
    if x is y or is_all(condition, True):
        chosen = x
    elif is_all(condition, False):
        chosen = y
    else:
        return None
    return chosen if chosen.shape == root.result.shape else None


@rules.add(ops.Cast)
def merge_casts(root: Operation[ops.Cast], x: Value) -> Outcome:
    """A cast to the same type is dropped, and so is a lossless one before another cast."""
    match x:
        case Value(ops.Cast(), [source]) if _can_represent(x.dtype, source.dtype):
            # From a float, a number out of range would convert differently.
            if is_float(source.dtype) == is_float(x.dtype) or _can_represent(
                root.op.dtype, source.dtype
            ):
                return ops.cast(source, root.op.dtype)
    return x if x.dtype == root.op.dtype else None


def _can_represent(wide: DType, narrow: DType) -> bool:
    """Whether every value of `narrow` is exactly a value of `wide`.

    NumPy calls the cast from int64 to float64 safe, which it is not.
    """
    loses_digits = narrow.kind in "iu" and narrow.itemsize == 8 and wide.kind in "fc"
    return narrow == BOOL or (np.can_cast(narrow, wide) and not loses_digits)
