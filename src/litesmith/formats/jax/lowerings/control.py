"""Loops, branches, assertions, and the operations that only instruct a compiler."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.formats.jax.lowerings.registry import Call, lowers, lowers_custom_call
from litesmith.formats.jax.lowerings.spreads import Item, dense
from litesmith.ir import Constant, Value
from litesmith.ops import regions


@lowers("while", is_lazy=True)
def while_loop(*initial: Item, node: Call) -> list[Item]:
    """JAX carries weights and sizes through a loop too. Those are read from outside instead."""
    body = node.regions[1]
    pairs = enumerate(zip(body.arguments, body.results, strict=True))
    changing = [index for index, (before, after) in pairs if before != after]

    def all_items(state: Sequence[Value]) -> list[Item]:
        current = dict(zip(changing, state, strict=True))
        return [current.get(index, item) for index, item in enumerate(initial)]

    def step(state: list[Value]) -> list[Value]:
        results = node.run(1, all_items(state))
        return [results[index] for index in changing]

    def test(state: list[Value]) -> Value:
        return node.run(0, all_items(state))[0]

    return all_items(regions.while_loop(test, step, [dense(initial[i]) for i in changing]))


@lowers("if")
def conditional(choice: Value, *, node: Call) -> list[Value]:
    return regions.conditional(choice, partial(node.run, 0), partial(node.run, 1))


@lowers("case")
def case(index: Value, *, node: Call) -> list[Value]:
    """An index that is out of range chooses the last branch."""

    def among(first: int, last: int) -> list[Value]:
        if first == last:
            return node.run(first)
        middle = (first + last) // 2
        is_early = ops.equal(index, first) if first == middle else (index >= 0) & (index <= middle)
        early = partial(among, first, middle)
        return regions.conditional(is_early, early, partial(among, middle + 1, last))

    return among(0, len(node.regions) - 1)


@lowers_custom_call("shape_assertion")
def shape_assertion(holds: Value, *sizes: Value, error_message: str = "") -> list[Value]:
    """The file checks nothing, but sizes that are already known must pass."""
    if isinstance(holds, Constant) and not holds.array:
        for index, size in enumerate(sizes):
            text = str(size.array) if isinstance(size, Constant) else "?"
            error_message = error_message.replace(f"{{{index}}}", text)
        reason = error_message.partition(" Using the following")[0]
        raise Refusal(reason or "the inputs' sizes do not fit", "give sizes that fit with --shape")
    return []


@lowers("optimization_barrier", is_lazy=True)
@lowers_custom_call("Sharding", "annotate_device_placement", "LayoutConstraint")
def unchanged(*operands: Item) -> list[Item]:
    return list(operands)


@lowers("sdy.sharding_constraint", "sdy.reshard")
def sharded(x: Value, *, sharding: Any) -> Value:
    return x
