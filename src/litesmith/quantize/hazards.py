"""Finds the operations that have an integer kernel, but would be inaccurate in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, DType, Op, Operation, Value
from litesmith.kernels import FixedScale, Integers, unwrapped
from litesmith.quantize.integer_kernels import (
    computed_operands,
    data_operands,
    fixed_encoding,
    integers_of,
    only_selects,
)
from litesmith.quantize.links import Link
from litesmith.quantize.ranges import spanning
from litesmith.quantize.scales import constant_range
from litesmith.quantize.statistics import Statistics

FEWEST_LEVELS = 8  # that a tensor's whole range may cover
SLOW_DECAY = 0.9
TYPICAL_LEVELS = 1.5  # that its typical element must reach
# Each reason is also given for the operations around the one that it is about.
NOT_FINITE = "some numbers there are not finite"
NORM = "norms, roots, logarithms and quotients magnify the errors of small numbers"
ATTENTION = "attention's masks and small weights do not fit integer levels"
_STEEP_NEAR_ZERO = (ops.sqrt, ops.rsqrt, ops.log)


def hazard(operation: Operation[Op], dtype: DType, statistics: Mapping[Value, Statistics]) -> str:
    """Return why the operation is better left in float, or "" if nothing speaks for that."""
    op = unwrapped(operation.op)
    if op in _STEEP_NEAR_ZERO or (op == ops.div and not isinstance(operation.inputs[1], Constant)):
        return NORM
    if isinstance(op, ops.Softmax) and _feeds_a_product(operation.result):
        return ATTENTION
    operands = [statistics[x] for x in computed_operands(operation) if x in statistics]
    results = [statistics[y] for y in operation.outputs if y in statistics]
    if not all(each.is_finite for each in (*operands, *results)):
        return NOT_FINITE
    if integers_of(operation) is Integers.NONE or not (operands and results):
        return ""
    steps = [_step(each, dtype) for each in operands if each.range.span]
    integers = integers_of(operation)
    if integers is Integers.SHARED_SCALE:
        shared = _step(results[0], dtype)
        if any(0 < each.range.span < FEWEST_LEVELS * shared for each in operands):
            return "numbers of very different sizes are joined there"
    if op in (ops.add, ops.sub):
        constants = [x for x in data_operands(operation) if isinstance(x, Constant)]
        steps += [spanning(constant_range(x), dtype).scale for x in constants]
    if isinstance(integers, FixedScale):
        if op != ops.L2Normalization() and max(steps, default=0) > 0.5:
            return "a function that saturates reads too wide a range there"
        steps = [fixed_encoding(integers, dtype).scale]
    elif not (only_selects(operation) or op in (ops.add, ops.sub, ops.relu, ops.relu6)):
        steps = []  # the others change the scale of their operands
    if any(0 < each.range.span < FEWEST_LEVELS * max(steps, default=0) for each in results):
        return "a result there is small beside the steps of its operands"
    # A function of one operand may saturate, and so ignore its outliers.
    checked = results if isinstance(op, ops.Unary) else [*operands, *results]
    if not isinstance(integers, FixedScale) and any(has_outliers(x, dtype) for x in checked):
        return "outliers there would leave few levels for the other numbers"
    return ""


def has_outliers(statistics: Statistics, dtype: DType) -> bool:
    return 0 < statistics.typical_magnitude < TYPICAL_LEVELS * _step(statistics, dtype)


def accumulating_sums(link: Link, senders: Mapping[Value, Sequence[Value]]) -> list[Operation[Op]]:
    """Return the sums by which a variable or a loop's value may outgrow any measured range.

    `senders` has those of every link's receivers, since a sum may pass a branch or an inner loop.
    """
    sums = []
    receivers = set(link.receivers)
    pending: list[tuple[Value, Operation[Op] | None]] = [(x, None) for x in link.senders]
    seen = set()
    while link.is_recurrent and pending:
        x, last_sum = visit = pending.pop()
        if x in receivers and last_sum:
            sums.append(last_sum)
        if visit in seen or x in receivers:
            continue
        seen.add(visit)
        pending += [(each, last_sum) for each in senders.get(x, ())]
        if x.producer is None or x in senders:
            continue
        if unwrapped(x.producer.op) in (ops.add, ops.sub):
            pending += [(each, last_sum or x.producer) for each in x.inputs]
        elif only_selects(x.producer) or _barely_decays(x.producer):
            pending += [(each, last_sum) for each in data_operands(x.producer)]
    return sums


def _barely_decays(operation: Operation[Op]) -> bool:
    """Rounding to a level undoes a factor near 1, so a slow average would be stuck or drift."""
    factors = [x for x in operation.inputs if isinstance(x, Constant)]
    is_product = unwrapped(operation.op) == ops.mul
    return is_product and any(np.abs(x.array).max(initial=0) >= SLOW_DECAY for x in factors)


def _step(statistics: Statistics, dtype: DType) -> float:
    return statistics.range.span / (np.iinfo(dtype).max - np.iinfo(dtype).min)


def _feeds_a_product(x: Value, depth: int = 4) -> bool:
    """Attention's weights may pass a reshape or a mask on their way to the values."""
    for user in x.users:
        if isinstance(user.op, ops.MatMul):
            return True
        if depth and user.op and (only_selects(user) or user.op == ops.mul):
            if any(_feeds_a_product(y, depth - 1) for y in user.outputs):
                return True
    return False
