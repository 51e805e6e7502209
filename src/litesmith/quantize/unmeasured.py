"""Finds the values whose ranges calibration cannot know, though it may have seen some of them.

They follow from a branch, a loop or a signature that no sample ran, or from a running sum.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence

from litesmith import ops
from litesmith.ir import Constant, Graph, Op, Operation, Value
from litesmith.ir.types import FLOAT32
from litesmith.kernels import FixedScale, unwrapped
from litesmith.quantize.integer_kernels import integers_of
from litesmith.quantize.links import Link


def unseen_values(graph: Graph, measured: Container[Value]) -> list[Value]:
    """Return the graph's float values if no sample ran it, and otherwise none."""
    results = (y for operation in graph.operations() for y in operation.outputs)
    floats = [x for x in (*graph.inputs, *results) if x.dtype == FLOAT32]
    return [] if any(x in measured for x in floats) else floats


def affected_operations(
    causes: Mapping[Value, str], links: Sequence[Link]
) -> dict[Operation[Op], str]:
    """Return the operations that these values reach, each with its value's reason."""
    receivers: dict[Value, list[Value]] = {}
    for link in links:
        for x in link.senders:
            receivers.setdefault(x, []).extend(link.receivers)
    reasons = dict(causes)
    pending = list(causes)
    affected: dict[Operation[Op], str] = {}
    while pending:
        x = pending.pop()
        reached = list(receivers.get(x, ()))
        for user in x.users:
            if user.op and not user.op.regions and user not in affected:
                affected[user] = reasons[x]
                reached += _unbounded_results(user)
        for y in reached:
            if y not in reasons:
                reasons[y] = reasons[x]
                pending.append(y)
    return affected


def _unbounded_results(operation: Operation[Op]) -> Iterable[Value]:
    """A function that saturates has its own range, and so has the quotient of a mean or a norm."""
    op = unwrapped(operation.op)
    is_quotient = op == ops.div and not isinstance(operation.inputs[1], Constant)
    if is_quotient or op in (ops.sin, ops.cos) or isinstance(integers_of(operation), FixedScale):
        return []
    return [y for y in operation.outputs if y.dtype == FLOAT32]
