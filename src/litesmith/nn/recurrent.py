"""Recurrent cells, and running one over a sequence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from litesmith import ops
from litesmith.ir import Value, constant
from litesmith.ops.regions import while_loop

# From one step's rows (or without sequences, its number) and the state, to the new state and
# what is to be collected.
Cell = Callable[[list[Value], list[Value]], tuple[Sequence[Value], Sequence[Value]]]


class LstmStep(NamedTuple):
    input_gate: Value
    cell: Value
    forget_gate: Value
    output_gate: Value
    candidate: Value
    squashed_cell: Value
    hidden: Value


def lstm_step(
    gates: Sequence[Value], cell: Value, peepholes: Sequence[Value] = (), limit: float = 0
) -> LstmStep:
    """`gates` are the sums for input, forget, cell and output; `peepholes` lack the third."""
    admit, forget, candidate, emit = gates
    if peepholes:
        admit = admit + cell * peepholes[0]
        forget = forget + cell * peepholes[1]
    admit = ops.sigmoid(admit)
    forget = ops.sigmoid(forget)
    candidate = ops.tanh(candidate)
    cell = forget * cell + admit * candidate
    if limit > 0:
        cell = ops.clip(cell, -limit, limit)
    emit = ops.sigmoid(emit + cell * peepholes[2] if peepholes else emit)
    squashed = ops.tanh(cell)
    return LstmStep(admit, cell, forget, emit, candidate, squashed, emit * squashed)


def write_rows(rows: Value, start: ops.Size, block: Value) -> Value:
    return ops.UpdateSlice()(rows, block, ops.vector([start, *[0] * (rows.rank - 1)]))


def scan(
    cell: Cell,
    sequences: Sequence[Value],
    state: Sequence[Value],
    like: Sequence[Value],
    count: Value,
) -> tuple[list[Value], list[Value]]:
    """The last state, and what the first `count` steps collect, with zeros after.

    `like` gives the shape of each row that is collected.
    """
    length = ops.size_of(sequences[0], 0) if sequences else count
    blanks = [ops.broadcast_to(constant(0, x.dtype), [length, *ops.sizes_of(x)]) for x in like]

    def step(values: list[Value]) -> list[Value]:
        time = values[0]
        buffers = values[1 : len(like) + 1]
        old = values[len(like) + 1 :]
        new, rows = cell([ops.Gather()(each, time) for each in sequences] or [time], old)
        pairs = zip(buffers, rows, strict=True)
        written = [write_rows(buffer, time, ops.expand_dims(row, 0)) for buffer, row in pairs]
        return [time + 1, *written, *new]

    results = while_loop(lambda values: values[0] < count, step, [constant(0), *blanks, *state])
    return results[len(like) + 1 :], results[1 : len(like) + 1]
