"""Indices that follow a loop's counter. With these rules a scan looks like any other loop."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from litesmith import ops
from litesmith.ir import Builder, Dim, Op, Operation, Value, dims
from litesmith.ir.constants import known_elements
from litesmith.ir.types import INT32, STRING
from litesmith.ops.operands import is_all
from litesmith.ops.regions import replay, while_loop
from litesmith.passes.loop_patterns import collectors, counters
from litesmith.rewrite import Outcome, RuleSet

rules = RuleSet()

MAX_TERMS = 4


class Progression(NamedTuple):
    """`sign * counter + offset`."""

    counter: Value
    sign: int
    offset: Dim


def _known(x: Value) -> Dim | None:
    is_size = x.type.size == 1 and x.dtype.kind == "i"
    return known_elements(x).item() if is_size else None


def _progression(x: Value, counting: Sequence[Value], depth: int = MAX_TERMS) -> Progression | None:
    if any(x is counter for counter in counting):
        return Progression(x, 1, 0)
    may_wrap_around = x.dtype.itemsize < 4
    if not depth or x.rank or may_wrap_around or x.op not in (ops.add, ops.sub):
        return None
    left, right = x.inputs
    sign = 1 if x.op == ops.add else -1
    if (step := _known(right)) is not None and (inner := _progression(left, counting, depth - 1)):
        return inner._replace(offset=inner.offset + sign * step)
    if (start := _known(left)) is not None and (inner := _progression(right, counting, depth - 1)):
        return Progression(inner.counter, sign * inner.sign, start + sign * inner.offset)
    return None


def _count(root: Operation[ops.While]) -> tuple[Value, Dim, Dim] | None:
    """The counter, where it starts and before what it stops, if it alone ends the loop."""
    loop = root.op
    test = loop.condition.outputs[0]
    if test.op != ops.less or test.inputs[0] not in loop.condition.inputs:
        return None
    slot = loop.condition.inputs.index(test.inputs[0])
    counter = loop.body.inputs[slot]
    first = _known(root.inputs[slot])
    limit = _known(test.inputs[1])
    if counter not in counters(loop.body) or first is None or limit is None:
        return None
    return counter, first, limit


@rules.add(ops.Slice)
def last_collected_row(root: Operation[ops.Slice], rows: Value) -> Outcome:
    """The last row that a loop collects of its state is the state at its end."""
    owner = rows.producer
    if not (owner and isinstance(owner.op, ops.While)) or not (found := _count(owner)):
        return None
    counter, first, limit = found
    entry, *others = root.op.index
    last_entries = (-1, limit - 1, ops.Span(-1), ops.Span(limit - 1))  # type: ignore[arg-type]
    if limit != rows.shape[0] or not dims.is_non_negative(limit - 1 - first):
        return None
    states = owner.op.body.outputs
    for slot, row in collectors(owner.op, counter):
        is_state = isinstance(row.op, ops.Reshape) and row.inputs[0] in states
        if owner.outputs[slot] is rows and is_state and entry in last_entries:
            state = owner.outputs[states.index(row.inputs[0])]
            if state.shape == rows.shape[1:]:
                y = ops.subscript(state, dict(enumerate(others)))
                return y if isinstance(entry, int) else ops.expand_dims(y, 0)
    return None


@rules.add(ops.While)
def counter_within_bounds(root: Operation[ops.While], *operands: Value) -> Outcome:
    """An index that follows a loop's counter needs no clamp to bounds that it never passes."""
    loop = root.op
    if (found := _count(root)) is None:
        return None
    counter, first, limit = found
    settled = {}
    for operation in loop.body.operations():
        if (outcome := _settled(operation, counter, first, limit - 1)) is not None:
            settled[operation.result] = outcome
    if not settled:
        return None
    count = len(root.outputs)

    def step(state: list[Value]) -> list[Value]:
        arguments = [*state, *operands[count:]]
        given = {old: replay(loop.body, arguments, [new])[0] for old, new in settled.items()}
        return replay(loop.body, arguments, given=given)

    def condition(state: list[Value]) -> Value:
        return replay(loop.condition, [*state, *operands[count:]])[0]

    return while_loop(condition, step, operands[:count], loop.is_chunk)


def _settled(operation: Operation[Op], counter: Value, first: Dim, last: Dim) -> Value | None:
    """The operand that a clamp, or a wrap of negative indices, gives for each count."""

    def is_at_least(x: Value, bound: Value, direction: int = 1) -> bool:
        index = _progression(x, [counter])
        limit = _known(bound)
        if index is None or limit is None or bound.rank:
            return False
        nearest = first if index.sign == direction else last
        return dims.is_non_negative(direction * (index.sign * nearest + index.offset - limit))

    match operation.op, operation.inputs:
        case ops.maximum, [x, bound] if is_at_least(x, bound):
            return x
        case ops.minimum, [x, bound] if is_at_least(x, bound, -1):
            return x
        case ops.Select(), [Value(ops.less, [x, bound]), _, other] if is_at_least(x, bound):
            # It is built a second time, which would draw a random number anew.
            is_index = _progression(other, [counter]) and other.shape == operation.result.shape
            return other if is_index else None
    return None


def _counter_from_end(index: Value, length: Dim, counting: Sequence[Value]) -> Value | None:
    """The counter, if the index is `length - 1 - counter`."""
    found = _progression(index, counting)
    return found.counter if found and found.sign == -1 and found.offset == length - 1 else None


@rules.add(ops.Gather)
def read_reversed_sequence(root: Operation[Op], sequence: Value, index: Value) -> Outcome:
    """A loop that reads a sequence from its end reads the reversed sequence from its start."""
    body = Builder.current().graph
    if root.op != ops.Gather() or sequence not in body.invariants or index.op != ops.sub:
        return None
    if sequence.dtype == STRING:  # LiteRT cannot reverse them
        return None
    counter = _counter_from_end(index, sequence.shape[0], counters(body))
    return None if counter is None else ops.Gather()(ops.Reverse((0,))(sequence), counter)


@rules.add(ops.While)
def write_reversed_sequence(root: Operation[ops.While], *operands: Value) -> Outcome:
    """Rows that a loop writes from the end are written from the start, and then reversed."""
    loop = root.op
    body = loop.body
    counting = counters(body)
    writes = {}
    for slot, (old, new) in enumerate(zip(body.inputs, body.outputs, strict=False)):
        match new:
            case Value(ops.UpdateSlice(), [rows, row, Value(ops.Stack(), [index, *rest])]):
                is_unread = not (
                    old.is_shared or new.is_shared or loop.condition.inputs[slot].users
                )
                is_row = row.shape[:1] == (1,) and all(is_all(start, 0) for start in rest)
                if rows is old and is_unread and is_row and body.outputs.count(new) == 1:
                    if (counter := _counter_from_end(index, old.shape[0], counting)) is not None:
                        writes[slot] = (row, counter)
    if not writes:
        return None
    count = len(root.outputs)

    def flipped(state: Sequence[Value]) -> list[Value]:
        return [_reversed(x) if slot in writes else x for slot, x in enumerate(state)]

    def step(state: list[Value]) -> list[Value]:
        # All at once, so that a row and the state share their random numbers and inner loops.
        wanted = [*body.outputs, *chain.from_iterable(writes.values())]
        built = dict(zip(wanted, replay(body, [*state, *operands[count:]], wanted), strict=True))
        results = [built[new] for new in body.outputs]
        for slot, write in writes.items():
            row, counter = (built[x] for x in write)
            starts = ops.vector([ops.cast(counter, INT32), *[0] * (row.rank - 1)])
            results[slot] = ops.UpdateSlice()(state[slot], row, starts)
        return results

    def condition(state: list[Value]) -> Value:
        return replay(loop.condition, [*state, *operands[count:]])[0]

    return flipped(while_loop(condition, step, flipped(operands[:count]), loop.is_chunk))


def _reversed(x: Value) -> Value:
    is_uniform = isinstance(x.op, ops.BroadcastTo) and x.inputs[0].rank == 0
    return x if is_uniform else ops.Reverse((0,))(x)
