"""Finds the parts of a loop over a sequence: its counters, and the rows it reads and writes."""

from __future__ import annotations

from typing import NamedTuple

from litesmith import ops
from litesmith.ir import Graph, Value
from litesmith.ops.operands import is_all, scalar


class Collector(NamedTuple):
    """A value that gets one row at each step, and that the loop never reads."""

    slot: int
    row: Value  # with a first axis of size 1


def counters(body: Graph) -> list[Value]:
    """The arguments that each step raises by 1."""
    return [
        argument
        for argument, new in zip(body.inputs, body.outputs, strict=False)
        if new.op == ops.add and new.inputs[0] is argument and scalar(new.inputs[1]) == 1
        if argument.rank == 0 and argument.dtype.kind == "i"
    ]


def row_source(x: Value, body: Graph) -> Value | None:
    """The sequence that `x` is a row of, if it is loop-invariant and indexed by a counter."""
    match x:
        case Value(ops.Gather(0, 0), [sequence, index]) if sequence in body.invariants:
            return sequence if index in counters(body) else None
    return None


def collectors(loop: ops.While, counter: Value) -> list[Collector]:
    """The carried values into which each step writes the row at this counter."""
    found = []
    for slot, (old, new) in enumerate(zip(loop.body.inputs, loop.body.outputs, strict=False)):
        match new:
            case Value(ops.UpdateSlice(), [rows, row, starts]) if rows is old:
                if row.shape[:1] != (1,):
                    continue
                is_unread = not (
                    old.is_shared or new.is_shared or loop.condition.inputs[slot].users
                )
                if is_unread and loop.body.outputs.count(new) == 1 and _is_row_at(counter, starts):
                    found.append(Collector(slot, row))
    return found


def _is_row_at(counter: Value, starts: Value) -> bool:
    """Whether `starts` is [counter, 0, 0, ...]."""
    match starts:
        case Value(ops.Stack(), [first, *rest]):
            return first is counter and all(is_all(start, 0) for start in rest)
        case Value(ops.Reshape(), [first, _]):
            return first is counter
    return False
