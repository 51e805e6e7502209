"""The types that hold for a loop's values at every step."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

from litesmith.diagnostics.errors import Refusal
from litesmith.ir import Graph, Op, Operation, Type, Value, dims
from litesmith.ir.builder import result_types


def common_type(a: Type, b: Type, narrowest: Type) -> Type:
    """A type that holds for both `a` and `b`, with a new symbol for each size that differs.

    A size of `a` that already differs from that of `narrowest` is such a symbol, and is kept.
    """
    if (a.dtype, len(a.shape)) != (b.dtype, len(b.shape)):
        hint = "give it one rank and element type on every path"
        raise Refusal(f"a value is {a} on one path and {b} on another", hint)
    sizes = zip(a.shape, b.shape, narrowest.shape, strict=True)
    return a.with_shape(x if x == y or x != narrow else dims.fresh() for x, y, narrow in sizes)


def widened_along_chains(
    body: Graph, types: Sequence[Type], initial_types: Sequence[Type]
) -> list[Type]:
    """Widen every carried value that a widened one flows into, at any later step.

    Tracing the body again finds only the next link of such a chain. This infers anew just the
    operations that a change reaches, and leaves it to one more trace to confirm the result.
    """
    types = list(types)
    operations = body.operations()
    position = {operation: index for index, operation in enumerate(operations)}
    widened: dict[Value, Value] = {}
    pending: list[int] = []  # a heap of the positions of the operations to infer again
    slots = [slot for slot, argument in enumerate(body.inputs) if argument.type != types[slot]]

    def widen(value: Value, type: Type) -> None:
        widened[value] = Value(type)
        for user, operand_positions in value.users.items():
            if user in position:
                heapq.heappush(pending, position[user])
            if user is not body.exit:
                continue
            for slot in operand_positions:
                wider = common_type(types[slot], type, initial_types[slot])
                if wider != types[slot]:
                    types[slot] = wider
                    slots.append(slot)

    while slots or pending:
        if slots:
            slot = slots.pop()
            widen(body.inputs[slot], types[slot])
            continue
        operation = operations[heapq.heappop(pending)]
        for value, type in zip(operation.outputs, _inferred(operation, widened), strict=False):
            known = widened.get(value, value).type
            if (wider := common_type(known, type, value.type)) != known:
                widen(value, wider)
    return types


def _inferred(operation: Operation[Op], widened: dict[Value, Value]) -> Sequence[Type]:
    """The operation's result types, if it read the widened values."""
    try:
        return result_types(operation.op, [widened.get(x, x) for x in operation.inputs])
    except Refusal:
        return ()  # it was lowered for fixed sizes, and the next trace lowers it anew
