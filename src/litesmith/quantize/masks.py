"""Ranges for masked scores, where a softmax must run on integers.

A mask fills in -1e9 or the lowest float, beside which every score would round to one level. The
softmax cannot tell such a fill from one that is a little below the lowest score.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from litesmith import ops
from litesmith.ir import Constant, Graph, Op, Operation, Value
from litesmith.kernels import unwrapped
from litesmith.quantize.integer_kernels import only_selects
from litesmith.quantize.ranges import Range
from litesmith.quantize.statistics import MASKED, Statistics

MARGIN = 12.0  # a score this far below the others gets a weight of 6e-6


def masked_ranges(
    graphs: Sequence[Graph], statistics: Mapping[Value, Statistics]
) -> dict[Value, Range]:
    """Return a range for each tensor or constant that brings a mask's fill to a softmax."""
    ranges: dict[Value, Range] = {}

    def is_masked(x: Value) -> bool:
        if isinstance(x, Constant):
            return x.dtype.kind == "f" and bool((x.array <= MASKED).any())
        found = statistics.get(x)
        return found is not None and (found.range.low <= MASKED or not found.is_finite)

    # A maximum cannot tell the fill of its padding from the lowest level either.
    for pad in (each for g in graphs for each in g.operations() if isinstance(each.op, ops.Pad)):
        source, _, filler = pad.inputs
        if source in statistics and is_masked(filler) and all(map(_is_max_pool, pad.result.users)):
            ranges[filler] = ranges[pad.result] = statistics[source].range

    softmaxes = [each for g in graphs for each in g.operations() if each.op == ops.Softmax()]
    for scores in (each.inputs[0] for each in softmaxes if is_masked(each.inputs[0])):
        low, high = statistics[scores].unmasked_range
        floor = Range(low - MARGIN, high)
        # What is added must take the highest score down to that floor.
        pending = [(scores, floor)]
        while pending:
            x, needed = pending.pop()
            if x in ranges and ranges[x].low <= needed.low:
                continue
            own_high = statistics[x].range.high if x in statistics else 0.0
            ranges[x] = Range(needed.low, own_high)
            if x.producer and only_selects(x.producer):
                pending += [(each, needed) for each in x.inputs if is_masked(each)]
            elif x.op and unwrapped(x.op) in (ops.add, ops.mul):
                term = Range(-floor.span, 0)
                pending += [(each, term) for each in x.inputs if is_masked(each)]
    return ranges


def _is_max_pool(user: Operation[Op]) -> bool:
    op = user.op and unwrapped(user.op)
    return isinstance(op, ops.Pool) and op.kind == "max_pool"
