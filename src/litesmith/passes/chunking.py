"""LiteRT copies every value that a loop carries at every step.

A loop that collects T rows would copy T * T of them. As chunks of steps within groups of chunks, it
copies few enough that the steps' own work decides the time, up to some 100,000 steps.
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
    """Write rows into a small buffer, and only now and then into the large one."""
    loop = root.op
    for counter in [] if loop.is_chunk else counters(loop.body):
        found = collectors(loop, counter)
        long = [each for each in found if _exceeds(operands[each.slot], 2 * STEPS_IN_A_CHUNK)]
        if long and counter.dtype == INT32:
            return _Nest(loop, list(operands), counter, long).build()
    return None


def _exceeds(rows: Value, count: int) -> bool:
    return not isinstance(rows.shape[0], int) or rows.shape[0] > count


class _Nest:
    def __init__(
        self, loop: ops.While, operands: list[Value], counter: Value, found: list[Collector]
    ) -> None:
        self._loop = loop
        self._rows = dict(found)
        self._firsts = operands[: len(loop.types)]
        self._captured = operands[len(loop.types) :]
        self._time = loop.body.inputs.index(counter)
        self._sequences = {
            user.result: operands[loop.body.inputs.index(sequence)]
            for user in counter.users
            if user.op and (sequence := row_source(user.result, loop.body)) is not None
        }

    def build(self) -> list[Value]:
        buffer = self._firsts[next(iter(self._rows))]
        length = ops.maximum(ops.size_of(buffer, 0), 1)
        sizes = [chunk := ops.minimum(length, STEPS_IN_A_CHUNK)]
        if _exceeds(buffer, 2 * STEPS_IN_A_CHUNK * CHUNKS_IN_A_GROUP):
            sizes.insert(0, chunk * ops.minimum((length - 1) // chunk + 1, CHUNKS_IN_A_GROUP))
        state = list(self._firsts)
        for slot, row in self._rows.items():  # the last chunk may reach past the end
            margins = [(0, ops.as_size(sizes[0])), *[(0, 0)] * (row.rank - 1)]
            state[slot] = nn.pad(state[slot], margins)
        results = self._run(state, self._sequences, None, sizes)
        for slot, row in self._rows.items():
            kept = ops.vector([ops.size_of(self._firsts[slot], 0), *[-1] * (row.rank - 1)])
            results[slot] = ops.Window()(results[slot], [0] * row.rank, kept)
        return results

    def _run(
        self,
        state: list[Value],
        sequences: dict[Value, Value],
        count: Value | None,
        sizes: list[Value],
    ) -> list[Value]:
        """At most `count` steps, whose rows are the first of the buffers and the sequences."""
        origin = state[self._time]

        def goes_on(values: list[Value]) -> Value:
            (own,) = replay(self._loop.condition, [*values, *self._captured])
            return own if count is None else own & (values[self._time] < origin + count)

        def step(values: list[Value]) -> list[Value]:
            place = values[self._time] if count is None else values[self._time] - origin
            if sizes:
                news = self._chunk(values, sequences, place, sizes)
            else:
                news = self._step(values, sequences, place)
            for slot in self._rows:
                news[slot] = write_rows(values[slot], place, news[slot])
            return news

        return while_loop(goes_on, step, state, is_chunk=True)

    def _chunk(
        self, values: list[Value], sequences: dict[Value, Value], place: Value, sizes: list[Value]
    ) -> list[Value]:
        places = ops.Range()(0, sizes[0], 1) + place
        state = [ops.Gather()(x, places) if i in self._rows else x for i, x in enumerate(values)]
        # Entering a loop also copies what it only reads.
        parts = {
            row: ops.Gather()(whole, ops.minimum(places, ops.size_of(whole, 0) - 1))
            for row, whole in sequences.items()
        }
        return self._run(state, parts, sizes[0], sizes[1:])

    def _step(
        self, values: list[Value], sequences: dict[Value, Value], place: Value
    ) -> list[Value]:
        body = self._loop.body
        wanted = [self._rows.get(slot, new) for slot, new in enumerate(body.outputs)]
        rows = {row: ops.Gather()(whole, place) for row, whole in sequences.items()}
        return replay(body, [*values, *self._captured], wanted, rows)
