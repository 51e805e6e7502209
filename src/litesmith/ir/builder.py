"""The builder infers types, folds constants and reuses equal operations as it builds."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, cast

from litesmith.diagnostics.locations import UNKNOWN, Location, fuse
from litesmith.ir import folding
from litesmith.ir.constants import Constant, constant
from litesmith.ir.graph import Graph, Op, Operand, Operation, Value, current_builder
from litesmith.ir.types import Type


class Builder:
    """Inside `with Builder(graph)`, calling an operator adds it to the graph, at `location`."""

    def __init__(self, graph: Graph, location: Location = UNKNOWN) -> None:
        self.graph = graph
        self.location = location
        self.created: list[Operation[Op]] = []
        self.analyses: dict[Hashable, Any] = {}  # see `rewrite.computed_once`

    @staticmethod
    def current() -> Builder:
        return cast("Builder", current_builder.get())

    def __enter__(self) -> Builder:
        self._token = current_builder.set(self)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        current_builder.reset(self._token)
        if error is not None:
            vars(error).setdefault("location", self.location)  # for the stage's message
        self.graph.erase_unused(self.created)

    def apply(self, op: Op, operands: Sequence[Operand]) -> list[Value]:
        """Like `emit`, where operands may also be numbers and arrays."""
        return self.emit(
            op, [x if isinstance(x, Value) else constant(x) for x in op.promote(operands)]
        )

    def emit(self, op: Op, inputs: Sequence[Value]) -> list[Value]:
        """The results of an equal operation, constants, or else those of a new operation."""
        key = computation_key(op, inputs)
        if earlier := self.graph.computed.get(key):
            if equal_operation := earlier[0].producer:
                equal_operation.location = fuse(self.location, equal_operation.location)
            return earlier
        types = result_types(op, inputs)
        results = folding.fold(op, inputs, types, self.location)
        if results is None:
            operation = Operation(op, inputs, types, self.location)
            operation.key = key
            operation.graph = self.graph
            self.created.append(operation)
            results = folding.follow_sizes(operation)
        if results and isinstance(results[0], Constant):
            folded = [value for value in inputs if isinstance(value, Constant)]
            location = fuse(*[x.location for x in folded], self.location)
            for value in results:
                assert isinstance(value, Constant)
                value.location = location
                value.made_from(*folded)
        if op.is_pure:
            self.graph.computed[key] = results
        return results


def computation_key(op: Op, inputs: Sequence[Value]) -> Hashable:
    return op, *[value.key for value in inputs]


def result_types(op: Op, inputs: Sequence[Value]) -> Sequence[Type]:
    inferred = op.infer(*inputs)
    return [inferred] if isinstance(inferred, Type) else inferred
