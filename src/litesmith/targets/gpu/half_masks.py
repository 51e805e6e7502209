"""Masks that a softmax reads, without the fills of -1e9 or float32's lowest that they are made of.

A smaller fill would not do. In a row that is wholly masked, float32 rounds the scores away and
weighs the least masked keys equally, and the sum of two fills overflows again. So the scores are
taken apart into their plain numbers and a `penalty` that counts the fills. The penalty has the
size of the mask, and layers with one mask share it.

Before:  softmax(scores + (1 - mask) * -1e9)
After:   p = -(1 - mask);  softmax(scores * (p == 0) + (p < max(p)) * -60000)
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value, constant
from litesmith.ir.types import FLOAT32
from litesmith.ops.operands import Movement, is_all, scalar
from litesmith.rewrite import Effect, Miss, Outcome, RuleSet
from litesmith.targets.gpu.half_limits import LARGEST

rules = RuleSet()

EXCLUDED = -60000.0
ABSORBING = 1e8  # float32 keeps nothing of a usual score beside a fill of this size
SPREAD = 16  # the penalties of finite fills lie within this factor of 1
INFINITE = 4096.0  # the penalty of an infinite fill
MAX_DEPTH = 24
LARGEST_FLOAT32 = float(np.finfo(FLOAT32).max)


class Masked(NamedTuple):
    """plain + penalty * a large unit. A part that is None is zero, and either may broadcast."""

    plain: Value | None
    penalty: Value | None = None
    overlaps: bool = False  # `plain` may be other than zero where there is a penalty


@rules.add(ops.Softmax, effect=Effect.ROUNDING)
def separate_mask(root: Operation[Op], scores: Value) -> Outcome:
    """A mask's fill that float16 cannot hold becomes a count, and then a fill that it can."""
    if scores.dtype != FLOAT32:
        return None
    separator = Separator()
    plain, penalty, overlaps = separator.parts(scores)
    if penalty is None or not penalty.rank:
        return None
    if not separator.has_distinct_fills:
        return Miss("the fills are too close to each other, or too far apart")
    if plain is None and separator.has_fractions:
        return Miss("the large number scales the scores, and is no fill")
    users = root.result.users
    has_guard = any(user.op == ops.not_equal for user in users)
    if has_guard and not any(u.op == ops.Select() and is_all(u.inputs[1], 0) for u in users):
        return Miss("the model turns NaN into something other than zero")
    if separator.unit is None and not has_guard:
        return Miss("infinite fills act alike in both precisions")
    best = ops.reduce_axes("max", penalty, [-1], keep_dims=True)
    masked = ops.cast(penalty < best, FLOAT32) * EXCLUDED
    if plain is not None:
        if overlaps and (separator.unit or 0) >= ABSORBING and not is_all(best, 0):
            plain = plain * ops.cast(ops.equal(penalty, 0), FLOAT32)
        masked = plain + masked
    weights = root.op(_spread(masked, scores))
    if not separator.reaches_infinity:
        return weights
    # A row at minus infinity gave NaN, which models turn into zeros. There is no NaN now.
    lowest = min(LARGEST_FLOAT32 / (separator.unit or 1), INFINITE / SPREAD)
    is_alive = ops.cast(best >= -lowest, FLOAT32)
    return weights if is_all(is_alive, 1) else weights * is_alive


class Separator:
    """Takes apart the values that lead to one softmax."""

    def __init__(self) -> None:
        self.unit: float | None = None  # the size of the first finite fill
        self.has_fractions = False  # a fill is multiplied by a mask of floats
        self._has_infinity = False
        self._has_sums = False  # of two fills
        self._levels = {0.0}  # the finite fills, and the numbers that come nearest to them
        self._found: dict[Value, Masked] = {}

    @property
    def has_distinct_fills(self) -> bool:
        """Whether no score can bridge two of them, and their penalties fit float16."""
        levels = np.array(sorted(self._levels))
        is_fill = np.abs(levels) > LARGEST
        gaps = np.diff(levels)[is_fill[1:] | is_fill[:-1]]
        sizes = np.abs(levels[is_fill]) / (self.unit or 1)
        return bool(
            (gaps >= LARGEST / 2).all() and (np.abs(np.log2(sizes)) <= np.log2(SPREAD)).all()
        )

    @property
    def reaches_infinity(self) -> bool:
        """Whether a masked score may be infinite in float32."""
        is_huge = (self.unit or 0) > LARGEST_FLOAT32 / SPREAD
        return self._has_infinity or (self._has_sums and is_huge)

    def parts(self, x: Value, depth: int = MAX_DEPTH) -> Masked:
        if x not in self._found:
            found = self._taken_apart(x, depth - 1) if depth and x.dtype == FLOAT32 else None
            self._found[x] = found if found and found.penalty is not None else Masked(x)
        return self._found[x]

    def _taken_apart(self, x: Value, depth: int) -> Masked | None:
        if isinstance(x, Constant):
            return self._constant(x)
        match x:
            case Value(ops.add | ops.sub, [a, b]):
                terms = [self.parts(a, depth), self.parts(b, depth)]
                self._has_sums |= all(term.penalty is not None for term in terms)
                return _sum(x.op == ops.sub, *terms)
            case Value(ops.mul, [a, b]):
                return self._product(a, b, depth) or self._product(b, a, depth)
            case Value(ops.div, [a, b]) if (number := scalar(b)) and 1 <= number <= SPREAD:
                return self._product(a, constant(1 / number), depth)
            case Value(ops.Select(), [condition, a, b]):
                return _choice(condition, self.parts(a, depth), self.parts(b, depth))
            case Value(ops.maximum, [a, floor]) if (scalar(floor) or 0) < -LARGEST:
                found = self.parts(a, depth)
                if found.penalty is not None:
                    bound = _or_zero(self.parts(floor, depth).penalty)
                    return found._replace(penalty=ops.maximum(found.penalty, bound))
            case Value(Movement() as op, [a, *rest]) if x.producer and len(x.producer.outputs) == 1:
                if list(op.data_operands(x.inputs)) == [0]:
                    plain, penalty, overlaps = self.parts(a, depth)
                    if penalty is not None:
                        plain = None if plain is None else op(_spread(plain, a), *rest)
                        return Masked(plain, op(_spread(penalty, a), *rest), overlaps)
        return None

    def _constant(self, x: Constant) -> Masked | None:
        array = x.array
        is_fill = np.abs(array) > LARGEST
        if not is_fill.any():
            return None
        self._has_infinity |= bool(np.isinf(array).any())
        plain = np.where(is_fill, 0, array)
        fills = np.unique(array[is_fill & np.isfinite(array)]).tolist()
        self._levels.update(fills, [float(plain.min()), float(plain.max())])
        self.unit = self.unit or max(map(abs, fills), default=None)
        penalty = np.where(is_fill, array / np.float32(self.unit or 1), 0).clip(-INFINITE, INFINITE)
        return Masked(constant(plain, FLOAT32) if plain.any() else None, constant(penalty, FLOAT32))

    def _product(self, x: Value, factor: Value, depth: int) -> Masked | None:
        """A factor between 0 and 1 could bring a small fill down among the scores."""
        plain, penalty, overlaps = self.parts(x, depth)
        if penalty is None or self.unit is None or self.parts(factor, depth).penalty is not None:
            return None
        is_scale = 1 / SPREAD <= abs(scalar(factor) or 0) <= SPREAD
        if not (is_scale or _is_whole(factor)):
            if self.unit < ABSORBING or not isinstance(x, Constant):
                return None
            self.has_fractions = True
        return Masked(None if plain is None else plain * factor, penalty * factor, overlaps)


def _sum(subtracts: bool, a: Masked, b: Masked) -> Masked | None:
    if a.penalty is None and b.penalty is None:
        return None

    def combined(x: Value | None, y: Value | None) -> Value | None:
        if y is None:
            return x
        if x is None:
            return -y if subtracts else y
        return x - y if subtracts else x + y

    meets = any(x.plain is not None and y.penalty is not None for x, y in ((a, b), (b, a)))
    overlaps = a.overlaps or b.overlaps or meets
    return Masked(combined(a.plain, b.plain), combined(a.penalty, b.penalty), overlaps)


def _choice(condition: Value, a: Masked, b: Masked) -> Masked | None:
    if a.penalty is None and b.penalty is None:
        return None
    plains = (_or_zero(a.plain), _or_zero(b.plain))
    plain = None if all(is_all(x, 0) for x in plains) else ops.select(condition, *plains)
    penalty = ops.select(condition, _or_zero(a.penalty), _or_zero(b.penalty))
    return Masked(plain, penalty, a.overlaps or b.overlaps)


def _or_zero(x: Value | None) -> Value:
    return constant(0.0) if x is None else x


def _spread(part: Value, whole: Value) -> Value:
    return part if part.shape == whole.shape else ops.broadcast_to(part, ops.sizes_of(whole))


def _is_whole(x: Value, depth: int = 6) -> bool:
    """Whether every element is sure to be a whole number."""
    if x.dtype.kind in "biu":
        return True
    if isinstance(x, Constant):
        return bool((x.array == np.rint(x.array)).all())
    op = x.op
    if op is None or not depth:
        return False
    keeps_whole = isinstance(op, Movement | ops.Cast) or op in (ops.add, ops.sub, ops.mul, ops.neg)
    return keeps_whole and all(_is_whole(each, depth - 1) for each in x.inputs)
