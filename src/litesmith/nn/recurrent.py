"""Runs a function over the rows of sequences, in a loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import DType, Value, constant
from litesmith.nn.grids import number
from litesmith.ops.regions import while_loop

# From one step's rows (or without sequences, its number) and the state, to the new state and
# what is to be collected.
Cell = Callable[[list[Value], list[Value]], tuple[Sequence[Value], Sequence[Value]]]
# From one row and the state, to the output and the new state.
Step = Callable[[Value, list[Value]], tuple[Value, list[Value]]]

_MOST_UNROLLED_STEPS = 10_000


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


class CellResults(NamedTuple):
    outputs: Value  # of every step
    last_output: Value
    last_state: list[Value]


def run_cell(
    step: Step,
    rows: Value,
    state: Sequence[Value],
    *,
    mask: Value | None = None,
    zeroes_masked: bool = False,
    unrolls: bool = False,
) -> CellResults:
    """Run any cell forward over [steps, batch, ...].

    Where `mask`, [steps, batch], is false, a sample keeps its state and repeats its last output,
    which is zeros before the first. With `zeroes_masked` such an output is always zeros.
    """
    # The loop carries the output as a part of the state. A trial shows whether it already is one.
    output, new_state = step(ops.take(rows, 0, 0), list(state))
    require(len(new_state) == len(state), "the cell returns another number of states than it takes")
    blank = zeros_for(rows, ops.sizes_of(output)[1:], output.dtype)
    shows_first_state = mask is not None and not zeroes_masked
    slots = [
        slot
        for slot, part in enumerate(new_state)
        if part is output and (not shows_first_state or ops.is_filled_with(state[slot], 0))
    ]
    carried = list(state) if slots else [*state, blank]
    slot = slots[0] if slots else len(state)

    def advance(given: list[Value], old: list[Value]) -> tuple[list[Value], list[Value]]:
        output, new = step(given[0], old[: len(state)])
        new = new if slots else [*new, output]
        if mask is not None:
            new = [_select(given[1], a, b) for a, b in zip(new, old, strict=True)]
        return new, [new[slot]]

    if mask is not None:
        mask = _with_rank(mask, min(part.rank for part in carried) + 1)
    sequences = [rows] if mask is None else [rows, mask]
    steps = ops.size_of(rows, 0)
    if unrolls and isinstance(steps, int) and steps <= _MOST_UNROLLED_STEPS:
        last, (outputs,) = _unrolled_scan(advance, sequences, carried)
    else:
        last, (outputs,) = scan(advance, sequences, carried, [blank], number(steps))
    last_output = last[slot]
    if mask is not None and zeroes_masked:
        outputs = _select(mask, outputs, 0)
        last_output = _select(ops.take(mask, 0, -1), last_output, 0)
    return CellResults(outputs, last_output, last[: len(state)])


def zeros_for(rows: Value, sizes: Sequence[ops.Size], dtype: DType) -> Value:
    """Zeros of these sizes for each sample of [steps, batch, ...]."""
    return ops.broadcast_to(constant(0, dtype), [ops.size_of(rows, 1), *sizes])


def _unrolled_scan(
    cell: Cell, sequences: Sequence[Value], state: Sequence[Value]
) -> tuple[list[Value], list[Value]]:
    collected = []
    for given in zip(*(ops.unstack(each, 0) for each in sequences), strict=True):
        state, rows = cell(list(given), list(state))
        collected.append(rows)
    return list(state), [ops.stack(list(rows), 0) for rows in zip(*collected, strict=True)]


def _select(mask: Value, x: Value, otherwise: Value | float) -> Value:
    return ops.select(_with_rank(mask, x.rank), x, otherwise)


def _with_rank(mask: Value, rank: int) -> Value:
    return ops.expand_dims(mask, *range(mask.rank, rank))
