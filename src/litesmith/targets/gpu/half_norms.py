"""Norms and lengths whose squares neither overflow nor vanish in float16.

Each row is divided by a `unit` that brings its largest element to 128, which a norm does not
notice, and the epsilon is divided with it.

Before:  x * rsqrt(mean(square(x)) + epsilon)
After:   u = x / unit;  u * rsqrt(mean(square(u)) + epsilon / unit ** 2)
"""

from __future__ import annotations

import math
from typing import NamedTuple

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value, dims
from litesmith.ir.types import FLOAT32
from litesmith.nn.normalization import Norm
from litesmith.ops.operands import is_all, scalar
from litesmith.rewrite import Effect, Outcome, RuleSet
from litesmith.targets.gpu.half_limits import LARGEST, SMALLEST_NORMAL

rules = RuleSet()

PEAK = 128.0
# Up to this many elements, a row that reaches the peak has a mean square of at least 4.
LONGEST_SHORT_ROW = 4096
# A rescaled epsilon of this size hides the squares that vanish, and is nothing beside that 4.
RESCALED_EPSILON = 2.0**-10


class Guard(NamedTuple):
    """An epsilon that is added, or is a floor. `size` is on the scale of the row's elements."""

    op: Op
    size: float


class Length(NamedTuple):
    """gain * outer(sqrt(inner(mean(square(x))))), where `inner` and `outer` are guards."""

    x: Value
    axes: tuple[int, ...]
    gain: float = 1.0
    inner: Guard | None = None
    outer: Guard | None = None
    keeps_zeros: bool = False  # a row of zeros is not divided, though there is no guard

    @property
    def guard_size(self) -> float:
        return max((each.size for each in (self.inner, self.outer) if each), default=0.0)


@rules.add(Norm, effect=Effect.ROUNDING)
def rescale_norm(root: Operation[Norm], x: Value, scale: Value | None = None) -> Outcome:
    """A layer, RMS, group or instance norm rescales each row before it squares it."""
    norm = root.op
    if x.dtype != FLOAT32 or norm.epsilon < 0 or not norm.axes or x.type.size == 0:
        return None
    if norm.kind == "layer_norm":
        x = x - _mean(x, norm.axes)
    y = _normalized(Length(x, norm.axes, inner=Guard(ops.add, math.sqrt(norm.epsilon))))
    return y if scale is None else y * scale


@rules.add(ops.L2Normalization, effect=Effect.ROUNDING)
def rescale_l2_normalization(_: Operation[Op], x: Value) -> Outcome:
    """An L2 normalization rescales each row before it squares it."""
    count = x.shape[-1]
    if x.dtype != FLOAT32 or not isinstance(count, int) or not count:
        return None
    gain = math.sqrt(count)
    return _normalized(Length(x, (x.rank - 1,), gain, inner=Guard(ops.maximum, 1e-6 / gain)))


@rules.add(ops.mul, ops.div, effect=Effect.ROUNDING)
def rescale_quotient(root: Operation[Op], *_: Value) -> Outcome:
    """Any other quotient of a row and its own length rescales the row first."""
    found = _quotient(root)
    if found is None:
        return None
    length, scale = found
    return _normalized(length) if scale is None else _normalized(length) * scale


@rules.add(ops.sqrt, ops.rsqrt, effect=Effect.ROUNDING)
def rescale_length(root: Operation[Op], total: Value) -> Outcome:
    """A length, distance or deviation is taken of the rescaled row, and then scaled back."""
    if _leads_to_quotient(root.result):
        return None
    length = _length(total, needs_kept_axes=False)
    if length is None:
        return None
    # With the cap, a row that holds infinity still has an infinite length.
    unit = _unit(length, max(length.guard_size, SMALLEST_NORMAL))
    unit = ops.minimum(unit, max(LARGEST / PEAK, length.guard_size))
    scaled = root.op(_mean_square(length, length.x / unit, unit))
    undo = ops.mul if root.op == ops.sqrt else ops.div
    result = undo(scaled, unit) if length.gain == 1 else undo(undo(scaled, unit), length.gain)
    return result if result.rank == total.rank else ops.squeeze(result, *length.axes)


def _normalized(length: Length) -> Value:
    """x / length. A short row with a usual epsilon takes fewer operators."""
    x, axes, gain, inner, outer, keeps_zeros = length
    count = dims.product(x.shape[axis] for axis in axes)
    is_short = isinstance(count, int) and count <= LONGEST_SHORT_ROW
    if inner and not outer and is_short and SMALLEST_NORMAL <= inner.size * PEAK <= LARGEST:
        # The constant epsilon is exact at the floor of the unit. Above it the row reaches the peak.
        floor = max(inner.size / math.sqrt(RESCALED_EPSILON), SMALLEST_NORMAL)
        u = x / _unit(length, floor)
        y = u * ops.rsqrt(inner.op(_mean(ops.square(u), axes), (inner.size / floor) ** 2))
    else:
        unit = _unit(length, max(length.guard_size, SMALLEST_NORMAL))
        u = x / unit
        divisor = ops.sqrt(_mean_square(length, u, unit))
        if outer:
            divisor = outer.op(divisor, outer.size / unit)
        if keeps_zeros or 0 < length.guard_size < SMALLEST_NORMAL:
            divisor += ops.cast(ops.equal(divisor, 0), FLOAT32)
        y = u / divisor
    return y if gain == 1 else y * (1 / gain)


def _unit(length: Length, floor: float) -> Value:
    largest = ops.reduce_axes("max", abs(length.x), length.axes, keep_dims=True)
    return ops.maximum(largest * (1 / PEAK), floor)


def _is_rescaled(x: Value) -> bool:
    unit = x.inputs[1] if x.op == ops.div else x
    match unit.inputs[0] if unit.op == ops.minimum else unit:
        case Value(ops.maximum, [Value(ops.mul, [Value(ops.Reduce("max")), factor]), _]):
            return scalar(factor) == 1 / PEAK
    return False


def _mean_square(length: Length, u: Value, unit: Value) -> Value:
    total = _mean(ops.square(u), length.axes)
    inner = length.inner
    return inner.op(total, ops.square(inner.size / unit)) if inner and inner.size else total


def _mean(x: Value, axes: tuple[int, ...]) -> Value:
    return ops.reduce_axes("mean", x, axes, keep_dims=True)


def _leads_to_quotient(x: Value, depth: int = 2) -> bool:
    return any(
        _quotient(user) or (depth and any(_leads_to_quotient(y, depth - 1) for y in user.outputs))
        for user in x.users
    )


def _quotient(root: Operation[Op]) -> tuple[Length, Value | None] | None:
    """The length that this operation divides its row by, and any constant that it multiplies by."""
    if root.op == ops.div:
        x, divisor = root.inputs
        length = _divisor(divisor)
        return (length, None) if length and length.x is x else None
    for x, factor in (root.inputs, root.inputs[::-1]) if root.op == ops.mul else ():
        scale = None
        if factor.op == ops.mul and isinstance(factor.inputs[1], Constant):
            factor, scale = factor.inputs
        if factor.op == ops.rsqrt and (length := _length(factor.inputs[0])) and length.x is x:
            return length, scale
    return None


def _divisor(x: Value) -> Length | None:
    match x:
        case Value(ops.Select(), [Value(ops.greater, [total, zero]), Value(ops.sqrt, [same]), one]):
            is_guard = same is total and is_all(zero, 0) and is_all(one, 1)
            length = _length(total) if is_guard and x.shape == total.shape else None
            return length and length._replace(keeps_zeros=True)
    root, guard, epsilon = _unguarded(x)
    length = _length(root.inputs[0]) if root.op == ops.sqrt else None
    if length and guard:
        return length._replace(outer=Guard(guard, epsilon / length.gain))
    return length


def _length(total: Value, needs_kept_axes: bool = True) -> Length | None:
    """The root of `total`, if that is a multiple of a mean square, with or without a guard."""
    if total.dtype != FLOAT32:
        return None
    total, guard, epsilon = _unguarded(total)
    factor = 1.0
    match total:
        case Value(ops.relu, [inner]):
            total = inner
        case Value(ops.mul | ops.div, [inner, y]) if (number := _positive(y, inner)) is not None:
            factor = number if total.op == ops.mul else 1 / number
            total = inner
    found = _squared(total)
    if found is None:
        return None
    x, reduce = found
    count = dims.product(x.shape[axis] for axis in reduce.axes)
    if reduce.kind == "sum":
        if not isinstance(count, int):
            return None
        factor *= count
    is_aligned = reduce.keep_dims or len(reduce.axes) == x.rank
    if count == 0 or _is_rescaled(x) or (needs_kept_axes and not is_aligned):
        return None
    inner_guard = Guard(guard, math.sqrt(epsilon / factor)) if guard else None
    return Length(x, reduce.axes, math.sqrt(factor), inner_guard)


def _squared(total: Value) -> tuple[Value, ops.Reduce] | None:
    """What a sum or a mean of squares is taken of, and how."""
    match total:
        case Value(ops.Reduce("sum" | "mean") as reduce, [squares]):
            if squares.op == ops.squared_difference:
                return ops.sub(*squares.inputs), reduce
            if (x := _base(squares)) is not None:
                return x, reduce
        case Value(ops.sub, [Value(ops.Reduce("mean") as reduce, [squares]), correction]):
            x = _base(squares)  # a variance as Flax writes it, mean(x * x) - mean(x) ** 2
            mean = _base(correction)
            if x is not None and mean is not None and mean.op == reduce and mean.inputs[0] is x:
                return x - _mean(x, reduce.axes), reduce
    return None


def _base(square: Value) -> Value | None:
    match square:
        case Value(ops.square, [x]):
            return x
        case Value(ops.mul, [x, same]) if same is x:
            return x
        case Value(ops.power, [x, exponent]) if _positive(exponent, x) == 2:
            return x
    return None


def _unguarded(x: Value) -> tuple[Value, Op | None, float]:
    match x:
        case Value(ops.add | ops.maximum, [inner, y]) if epsilon := _positive(y, inner):
            return inner, x.op, epsilon
    return x, None, 0.0


def _positive(y: Value, beside: Value) -> float | None:
    """The number in `y`, if it is positive and adds no axes to the other operand."""
    number = scalar(y)
    return number if number and 0 < number < math.inf and y.rank <= beside.rank else None
