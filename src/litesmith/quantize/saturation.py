"""The part of a tensor's range that its readers can tell apart. The rest needs no levels."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from math import inf

from litesmith import ops
from litesmith.ir import Op, Operation, Value
from litesmith.quantize.ranges import Range
from litesmith.quantize.statistics import Statistics

WHOLE = Range(-inf, inf)
# Beyond these bounds, each function moves by less than a step of int16.
_SATURATING: dict[Op, Range] = {
    ops.relu: Range(0, inf),
    ops.relu6: Range(0, 6),
    ops.relu_n1_to_1: Range(-1, 1),
    ops.hard_swish: Range(-3, inf),
    ops.gelu: Range(-5, inf),
    ops.gelu_tanh: Range(-5, inf),
    ops.sigmoid: Range(-11, 11),
    ops.tanh: Range(-6, 6),
}


def needed_range(x: Value, measured: Range, statistics: Mapping[Value, Statistics]) -> Range:
    needs = [_need_of(user, x, statistics) for user in x.users]
    low, high = reduce(Range.joined, needs) if needs else WHOLE
    return Range(max(measured.low, low), min(measured.high, high))


def _need_of(user: Operation[Op], x: Value, statistics: Mapping[Value, Statistics]) -> Range:
    match user.op:
        case ops.Activated(ops.add, ops.relu | ops.relu6):
            # The sum is negative, and so becomes zero, once x outweighs the other term.
            others = [each for each in user.inputs if each is not x]
            # That term may be cut short in the same way, but never at its upper end.
            if others and others[0] in statistics:
                return Range(-statistics[others[0]].range.high, inf)
    return _SATURATING.get(user.op, WHOLE) if isinstance(user.op, ops.Unary) else WHOLE
