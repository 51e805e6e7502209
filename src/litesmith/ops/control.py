"""Loops and conditionals. Their regions read nothing but their own arguments and constants."""

from __future__ import annotations

from dataclasses import field

from litesmith.diagnostics.errors import require
from litesmith.ir import Graph, Op, Type, Value
from litesmith.ir.types import BOOL


class If(Op):
    """The first operand chooses a branch, which gets the others."""

    then: Graph = field(repr=False)
    otherwise: Graph = field(repr=False)
    types: tuple[Type, ...] = field(repr=False)
    is_pure = False

    @property
    def regions(self) -> tuple[Graph, Graph]:
        return self.then, self.otherwise

    def infer(self, condition: Value, *_: Value) -> list[Type]:
        require(condition.type == Type(BOOL, ()), f"the condition is {condition.type}")
        return list(self.types)


class While(Op):
    """Both regions get every operand. The body updates the first few, which become the results.

    `types` has a symbol of its own wherever a size changes from one iteration to the next.
    """

    condition: Graph = field(repr=False)
    body: Graph = field(repr=False)
    types: tuple[Type, ...] = field(repr=False)
    is_chunk: bool = False  # runs a few iterations of a longer loop
    is_pure = False

    @property
    def regions(self) -> tuple[Graph, Graph]:
        return self.condition, self.body

    def infer(self, *operands: Value) -> list[Type]:
        return [
            result.with_shape(
                initial if final == inside else final
                for initial, inside, final in zip(
                    x.shape, argument.shape, result.shape, strict=True
                )
            )
            for x, argument, result in zip(operands, self.body.inputs, self.types, strict=False)
        ]
