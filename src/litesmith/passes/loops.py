"""Simplifies loops and conditionals, and unrolls loops on request.

A slot is the position of a carried value among a loop's operands, arguments and results.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from litesmith import ops
from litesmith.ir import Constant, Graph, Op, Operation, Value
from litesmith.ops.regions import conditional, may_run_early, replay, while_loop
from litesmith.passes.loop_patterns import collectors, counters
from litesmith.rewrite import Miss, Outcome, RuleSet

rules = RuleSet()
unrolling_rules = RuleSet()

MAX_UNROLLED_OPERATIONS = 200_000
# Invariant values are taken out of a loop only if they are this share of its values. Taking a few
# out may show that the next few never change, and building a very wide loop again for each link of
# such a chain would take quadratic time.
MIN_INVARIANT_SHARE = 1 / 64


@rules.add(ops.While)
def simplify_loop(root: Operation[ops.While], *operands: Value) -> Outcome:
    """A loop's invariant work is hoisted, and it carries only values that change and are needed."""
    loop = root.op
    count = len(root.outputs)
    body = loop.body
    results = body.outputs
    invariant = {
        slot
        for slot, new in enumerate(results)
        if new is body.inputs[slot] or new.key == operands[slot].key
    }
    if len(invariant) < count * MIN_INVARIANT_SHARE:
        invariant.clear()
    first_equal = _equal_counters(body, operands)
    live = _live_slots(loop, (slot for slot, result in enumerate(root.outputs) if result.users))
    kept = sorted({first_equal.get(slot, slot) for slot in live} - invariant)
    if len(kept) == count and not _has_needless_capture(loop.regions, operands[count:]):
        hoistable = (
            may_run_early(each)
            and all(isinstance(x, Constant) or x in region.invariants for x in each.inputs)
            for region in loop.regions
            for each in region.operations()
        )
        if not any(hoistable):
            return None

    def arguments(state: Sequence[Value]) -> list[Value]:
        given = dict(zip(kept, state, strict=True))
        return [
            given.get(first_equal.get(slot, slot), first) for slot, first in enumerate(operands)
        ]

    final_values = while_loop(
        lambda state: replay(loop.condition, arguments(state))[0],
        lambda state: replay(body, arguments(state), [results[slot] for slot in kept]),
        [operands[slot] for slot in kept],
        loop.is_chunk,
    )
    return [
        new if old.users else old
        for old, new in zip(root.outputs, arguments(final_values), strict=False)
    ]


def _equal_counters(body: Graph, operands: Sequence[Value]) -> dict[int, int]:
    """Maps each counter's slot to the slot of the first counter that starts at the same value."""
    first_slots: dict[object, int] = {}
    counting = set(counters(body))
    slots = [slot for slot, argument in enumerate(body.inputs) if argument in counting]
    return {slot: first_slots.setdefault(operands[slot].key, slot) for slot in slots}


def _live_slots(loop: ops.While, read: Iterable[int]) -> set[int]:
    """The slots that are read after the loop or by its condition, and those that they depend on."""
    count = len(loop.types)
    live = {*read, *(slot for slot in range(count) if loop.condition.inputs[slot].users)}
    slots = {argument: slot for slot, argument in enumerate(loop.body.inputs[:count])}
    results = loop.body.outputs
    needed: set[Value] = set()
    pending = [results[slot] for slot in live]
    while pending:
        x = pending.pop()
        if x not in needed:
            needed.add(x)
            pending += [results[slots[x]]] if x in slots else x.inputs
    return live | {slots[x] for x in needed if x in slots}


def _has_needless_capture(regions: Sequence[Graph], captured: Sequence[Value]) -> bool:
    """Whether a captured value is constant, captured twice, or unused."""
    arguments = zip(*(region.inputs[::-1] for region in regions), captured[::-1], strict=False)
    return len(set(captured)) < len(captured) or any(
        isinstance(outer, Constant) or not (a.users or b.users) for a, b, outer in arguments
    )


@rules.add(ops.If)
def simplify_conditional(root: Operation[ops.If], choice: Value, *given: Value) -> Outcome:
    """A constant condition picks its branch, and results that nothing reads are dropped."""
    read = [index for index, result in enumerate(root.outputs) if result.users]
    is_minimal = len(read) == len(root.outputs) and not _has_needless_capture(
        root.op.regions, given
    )
    if is_minimal and not isinstance(choice, Constant):
        return None

    def branch(region: Graph) -> list[Value]:
        outputs = region.outputs
        return replay(region, given, [outputs[index] for index in read])

    results = conditional(choice, lambda: branch(root.op.then), lambda: branch(root.op.otherwise))
    new_results = dict(zip(read, results, strict=True))
    return [new_results.get(index, old) for index, old in enumerate(root.outputs)]


@rules.add(ops.UpdateSlice)
def whole_update(root: Operation[Op], x: Value, block: Value, _: Value) -> Outcome:
    """An update with a block as large as the tensor is that block."""
    return block if block.shape == x.shape else None


@unrolling_rules.add(ops.While)
def unroll_loop(root: Operation[ops.While], *operands: Value) -> Outcome:
    """A loop whose length is known is written out step by step."""
    from litesmith.nn.recurrent import write_rows

    loop = root.op
    body = root.op.body
    state = list(operands[: len(root.outputs)])
    captured = operands[len(root.outputs) :]
    counter = next((c for c in counters(body) if collectors(loop, c)), None)
    rows: dict[int, list[Value]] = {}
    wanted = body.outputs
    if counter is not None:
        for slot, row in collectors(loop, counter):
            wanted[slot] = row
            rows[slot] = []
    for _ in range(MAX_UNROLLED_OPERATIONS // (len(body.operations()) + 1)):
        (continues,) = replay(loop.condition, [*state, *captured])
        if not isinstance(continues, Constant):
            return Miss("the number of steps is not fixed; --shape may fix it")
        if not continues.array:
            break
        for slot, new in enumerate(replay(body, [*state, *captured], wanted)):
            if slot in rows:
                rows[slot].append(new)
            else:
                state[slot] = new
    else:
        return Miss(f"it would take more than {MAX_UNROLLED_OPERATIONS:,} operators")
    for slot, written in rows.items():
        if written and counter is not None:
            start = ops.as_size(operands[body.inputs.index(counter)])
            state[slot] = write_rows(state[slot], start, ops.concat(written, 0))
    return state
