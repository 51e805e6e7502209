"""Runs a function over the rows of sequences, in a loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from litesmith import ops
from litesmith.ir import Value, constant
from litesmith.ops.regions import while_loop

# From one step's rows (or without sequences, its number) and the state, to the new state and
# what is to be collected.
Cell = Callable[[list[Value], list[Value]], tuple[Sequence[Value], Sequence[Value]]]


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
