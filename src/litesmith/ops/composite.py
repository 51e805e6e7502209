"""Layers that stay one operation for as long as a later stage cares what they are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from litesmith.ir import Builder, Constant, Graph, Op, Type, Value


class Composite(Op, kw_only=True):
    """A name, parameters, and the function that writes the layer out in simpler operators.

    A subclass defines `result_types` and `decompose`. Both take the required operands by position,
    and the optional ones, such as a mask, by keyword.
    """

    optional_operands: tuple[str, ...] = ()  # the keywords of the last operands
    folds = False

    def result_types(self, *operands: Any, **optional: Any) -> Sequence[Type]:
        raise NotImplementedError

    def decompose(self, *operands: Any, **optional: Any) -> Sequence[Value]:
        raise NotImplementedError

    def apply(self, *operands: Value, **optional: Value | None) -> list[Value]:
        """Add the layer to the graph. On constants it is written out at once, so that it folds."""
        given = {name: x for name, x in optional.items() if x is not None}
        if all(isinstance(x, Constant) for x in (*operands, *given.values())):
            return list(self.decompose(*operands, **given))
        return replace(self, optional_operands=tuple(given)).results(*operands, *given.values())

    def infer(self, *operands: Value) -> Sequence[Type]:
        required, optional = self.split_operands(operands)
        return self.result_types(*required, **optional)

    def written_out(self, *operands: Value) -> list[Value]:
        required, optional = self.split_operands(operands)
        return list(self.decompose(*required, **optional))

    def split_operands(self, operands: Sequence[Value]) -> tuple[Sequence[Value], dict[str, Value]]:
        count = len(operands) - len(self.optional_operands)
        return operands[:count], dict(zip(self.optional_operands, operands[count:], strict=True))

    def as_graph(self, types: Sequence[Type]) -> Graph:
        """The layer written out in a graph of its own, whose inputs have these types."""
        graph = Graph()
        with Builder(graph):
            inputs = [graph.add_input(f"a{index}", type) for index, type in enumerate(types)]
            results = self.written_out(*inputs)
            graph.set_outputs([f"r{index}" for index in range(len(results))], results)
        return graph
