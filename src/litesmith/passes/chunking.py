"""Splits a long loop that collects rows into nested loops, so that it copies less.

LiteRT copies every value that a loop carries at every step, so a loop that collects T rows would
copy T * T of them. As chunks of steps within groups of chunks, it copies few enough that the steps'
own work decides the time, up to some 100,000 steps.
"""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.ir import Operation, Value
from litesmith.ir.types import INT32
from litesmith.nn.recurrent import write_rows
from litesmith.ops.regions import replay, while_loop
from litesmith.passes.loop_patterns import Collector, collectors, counters, row_source
from litesmith.rewrite import Outcome, RuleSet

rules = RuleSet()

STEPS_IN_A_CHUNK = 32
CHUNKS_IN_A_GROUP = 8


@rules.add(ops.While)
def collect_in_chunks(root: Operation[ops.While], *operands: Value) -> Outcome:
    """A long loop writes its rows into a small buffer, and once a chunk into the large one."""
    loop = root.op
    if loop.is_chunk:
        return None
    for counter in counters(loop.body):
        found = collectors(loop, counter)
        long = [each for each in found if _exceeds(operands[each.slot], 2 * STEPS_IN_A_CHUNK)]
        if long and counter.dtype == INT32:
            return _ChunkedLoop(loop, list(operands), counter, long).build()
    return None


def _exceeds(rows: Value, count: int) -> bool:
    """Whether there may be more than `count` rows."""
    return not isinstance(rows.shape[0], int) or rows.shape[0] > count


class _ChunkedLoop:
    """Builds the nested loops that replace one loop."""

    def __init__(
        self, loop: ops.While, operands: list[Value], counter: Value, found: list[Collector]
    ) -> None:
        self._loop = loop
        self._rows = dict(found)
        self._initial_values = operands[: len(loop.types)]
        self._captured = operands[len(loop.types) :]
        self._counter_slot = loop.body.inputs.index(counter)
        self._sequences = {
            user.result: operands[loop.body.inputs.index(sequence)]
            for user in counter.users
            if user.op and (sequence := row_source(user.result, loop.body)) is not None
        }

    def build(self) -> list[Value]:
        buffer = self._initial_values[next(iter(self._rows))]
        length = ops.maximum(ops.size_of(buffer, 0), 1)
        chunk = ops.minimum(length, STEPS_IN_A_CHUNK)
        sizes = [chunk]
        if _exceeds(buffer, 2 * STEPS_IN_A_CHUNK * CHUNKS_IN_A_GROUP):
            sizes.insert(0, chunk * ops.minimum((length - 1) // chunk + 1, CHUNKS_IN_A_GROUP))
        state = list(self._initial_values)
        for slot, row in self._rows.items():  # the last chunk may reach past the end
            margins = [(0, ops.as_size(sizes[0])), *[(0, 0)] * (row.rank - 1)]
            state[slot] = nn.pad(state[slot], margins)
        results = self._run(state, self._sequences, None, sizes)
        for slot, row in self._rows.items():
            kept = ops.vector([ops.size_of(self._initial_values[slot], 0), *[-1] * (row.rank - 1)])
            results[slot] = ops.Window()(results[slot], [0] * row.rank, kept)
        return results

    def _run(
        self,
        state: list[Value],
        sequences: dict[Value, Value],
        count: Value | None,
        sizes: list[Value],
    ) -> list[Value]:
        """Build a loop of at most `count` steps, which start at row 0 of buffers and sequences.

        `count` is None for the outermost loop. `sizes` has the number of steps that each of the
        loops inside this one takes, the outermost first.
        """
        first_step = state[self._counter_slot]

        def continues(values: list[Value]) -> Value:
            (original_test,) = replay(self._loop.condition, [*values, *self._captured])
            return (
                original_test
                if count is None
                else original_test & (values[self._counter_slot] < first_step + count)
            )

        def step(values: list[Value]) -> list[Value]:
            index = (
                values[self._counter_slot]
                if count is None
                else values[self._counter_slot] - first_step
            )
            if sizes:
                next_values = self._chunk(values, sequences, index, sizes)
            else:
                next_values = self._step(values, sequences, index)
            for slot in self._rows:
                next_values[slot] = write_rows(values[slot], index, next_values[slot])
            return next_values

        return while_loop(continues, step, state, is_chunk=True)

    def _chunk(
        self, values: list[Value], sequences: dict[Value, Value], index: Value, sizes: list[Value]
    ) -> list[Value]:
        """Build an inner loop over the rows from `index` on, and return its results."""
        indices = ops.Range()(0, sizes[0], 1) + index
        state = [ops.Gather()(x, indices) if i in self._rows else x for i, x in enumerate(values)]
        # Entering a loop also copies what it only reads, so it gets only its part of a sequence.
        parts = {
            row: ops.Gather()(whole, ops.minimum(indices, ops.size_of(whole, 0) - 1))
            for row, whole in sequences.items()
        }
        return self._run(state, parts, sizes[0], sizes[1:])

    def _step(
        self, values: list[Value], sequences: dict[Value, Value], index: Value
    ) -> list[Value]:
        """Build one step of the original loop. Each buffer's result is only its new row."""
        body = self._loop.body
        wanted = [self._rows.get(slot, new) for slot, new in enumerate(body.outputs)]
        rows = {row: ops.Gather()(whole, index) for row, whole in sequences.items()}
        return replay(body, [*values, *self._captured], wanted, rows)
