"""Tells a first axis that is time from one that is a batch, whose rows are samples of their own."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Graph, Value
from litesmith.ir.types import is_float

_BUFFER_ACCESS = (ops.Gather, ops.UpdateSlice, ops.ShapeOf)


def is_time_major(graph: Graph) -> bool:
    """Return whether a recurrence runs along the dynamic first axis of an input."""
    first_sizes = {x.shape[0] for x in graph.inputs if x.rank and not isinstance(x.shape[0], int)}
    sequences: list[Value] = []
    for operation in graph.operations():
        op = operation.op
        if isinstance(op, ops.SequenceLstm):
            sequences.append(operation.inputs[0])
        elif isinstance(op, ops.While) and _carries_state(op):
            pairs = zip(operation.inputs, op.body.inputs, strict=True)
            sequences += [x for x, inside in pairs if _is_read_by_row(inside)]
    return any(x.shape[0] in first_sizes for x in sequences)


def _carries_state(loop: ops.While) -> bool:
    """A loop that maps over a batch carries only counters, and buffers for its results."""
    carried = [x for x in loop.body.inputs[: len(loop.types)] if is_float(x.dtype)]
    return any(
        user.op and not isinstance(user.op, _BUFFER_ACCESS) for x in carried for user in x.users
    )


def _is_read_by_row(x: Value) -> bool:
    return any(user.op == ops.Gather() and user.inputs[0] is x for user in x.users)
