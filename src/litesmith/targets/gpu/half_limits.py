"""What float16 holds, and what to do about the constants that it does not."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from litesmith import ops
from litesmith.diagnostics.locations import name_of
from litesmith.diagnostics.notices import warn
from litesmith.ir import Constant, Graph, Op, Operation, Value
from litesmith.ir.types import BOOL, FLOAT32
from litesmith.ops.operands import Movement, scalar
from litesmith.rewrite import Outcome, RuleSet, computed_once

rules = RuleSet()

LARGEST = 65504.0
SMALLEST_NORMAL = 2.0**-14  # a GPU may take anything smaller for zero
ROUNDS_TO_ZERO = 2.0**-25
NAMED_NODES = 3  # in one warning
ADVICE = "check the answers with --verify, or have your program run the GPU in float32"


@rules.add_for_graph
def warn_of_constants(graph: Graph) -> Iterator[dict[Value, Value]]:
    """A constant that is infinite or zero in float16 gets a warning that names its node."""
    _warn(graph)
    yield from ()


@computed_once  # the weights are read once, before other rules add constants of their own
def _warn(graph: Graph) -> None:
    large: dict[str, float] = {}
    small: dict[str, float] = {}
    for operation in graph.operations():
        for position, x in enumerate(operation.inputs):
            if not (isinstance(x, Constant) and x.dtype == FLOAT32):
                continue
            number = _extreme_of(x)
            if abs(number) > LARGEST and not _may_be_infinite(operation, number):
                large.setdefault(name_of(operation.location), number)
            is_tiny = x.size == 1 and 0 < abs(number) <= ROUNDS_TO_ZERO
            if is_tiny and _needs_nonzero(operation.op, position):
                small.setdefault(name_of(operation.location), number)
    for found, fate in ((large, "infinite"), (small, "zero")):
        if found:
            listed = [f"{number:.3g} at '{node}'" for node, number in found.items()]
            more = f" and {len(listed) - NAMED_NODES} more" if len(listed) > NAMED_NODES else ""
            warn(
                f"in float16, in which phones run the GPU, a constant becomes {fate}: "
                f"{', '.join(listed[:NAMED_NODES])}{more}; {ADVICE}"
            )


def _extreme_of(x: Constant) -> float:
    """The finite element that is farthest from zero."""
    array = x.array
    ends = np.array([array.min(initial=0), array.max(initial=0)])
    if not np.isfinite(ends).all():
        finite = array[np.isfinite(array)]
        ends = np.array([finite.min(initial=0), finite.max(initial=0)])
    return float(ends[np.abs(ends).argmax()])


def _may_be_infinite(operation: Operation[Op], number: float, depth: int = 8) -> bool:
    """Whether the number only stands for no bound at all, or is only ever compared."""
    op = operation.op
    if op == (ops.maximum if number < 0 else ops.minimum) or op == ops.Cast(BOOL):
        return True
    if isinstance(op, ops.Comparison) or (isinstance(op, ops.Pool) and op.kind == "max_pool"):
        return True
    passes_it_on = isinstance(op, Movement | ops.Select) or op == ops.add
    users = [user for result in operation.outputs for user in result.users]
    return passes_it_on and depth > 0 and all(_may_be_infinite(u, number, depth - 1) for u in users)


def _needs_nonzero(op: Op, position: int) -> bool:
    """A factor or a divisor, or an epsilon that keeps one from zero."""
    return op in (ops.add, ops.maximum, ops.mul) or (op == ops.div and position == 1)


@rules.add(ops.mul, either_order=True)
def keep_zero_from_infinity(_: Operation[Op], x: Value, factor: Value) -> Outcome:
    """A factor that is infinite in float16 skips the zeros of a mask, which would become NaN."""
    number = scalar(factor)
    if number is None or x.dtype != FLOAT32 or not LARGEST < abs(number) < np.inf:
        return None
    return x * ops.select(ops.equal(x, 0), 0.0, factor)
