"""What a tensor is computed from, as a tree that Python's `match` can take apart."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from litesmith.formats.jax.nodes import Node, Region
from litesmith.ir import Constant, DType

_KEEP_NUMBERS = ("broadcast_in_dim", "dynamic_broadcast_in_dim", "reshape", "convert")


@dataclass(frozen=True, eq=False)
class Expression:
    """`case Expression("add", [x, y])` matches a sum. A comparison's kind is such as "LT"."""

    __match_args__ = ("kind", "operands")

    name: str
    producers: Mapping[str, Node]

    @property
    def node(self) -> Node | None:
        return self.producers.get(self.name)

    @property
    def kind(self) -> str:
        if self.node is None:
            return "argument"
        if not self.node.op.startswith("stablehlo."):
            return "other"  # a custom call may have any name, such as "add"
        direction: str = self.node.attributes.get("comparison_direction", "")
        return direction or self.node.op.removeprefix("stablehlo.")

    @property
    def operands(self) -> list[Expression]:
        return [
            Expression(name, self.producers) for name in (self.node.inputs if self.node else ())
        ]

    @property
    def dtype(self) -> DType | None:
        """None for an argument, and for a type that is no tensor's."""
        type = self.node.types[self.node.outputs.index(self.name)] if self.node else ""
        return None if isinstance(type, str) else type.dtype

    @property
    def number(self) -> float | None:
        """The number that it holds in every element, if it is such a constant."""
        x = self
        dtypes = []
        while x.node and x.kind in _KEEP_NUMBERS:
            dtypes += [type.dtype for type in x.node.types if not isinstance(type, str)]
            x = x.operands[0]
        value = x.node.attributes["value"] if x.node and x.kind == "constant" else None
        if not isinstance(value, Constant) or value.size != 1 or value.dtype.kind == "c":
            return None
        number = value.array.reshape(())
        with np.errstate(all="ignore"):
            is_kept = all(
                dtype == value.dtype or number.astype(dtype) == number for dtype in dtypes
            )
        return float(number) if is_kept else None

    def __eq__(self, other: object) -> bool:
        """Whether both are the same tensor, or hold the same one number."""
        if not isinstance(other, Expression):
            return isinstance(other, int | float) and self.number == other
        return self.name == other.name or (self.number is not None and self.number == other.number)

    def __hash__(self) -> int:
        return hash(self.name if self.number is None else self.number)


def producers_in(nodes: Iterable[Node]) -> dict[str, Node]:
    return {name: node for node in nodes for name in node.outputs}


def arguments_and_results(
    region: Region, outer: Mapping[str, Node] = {}
) -> tuple[list[Expression], list[Expression]]:
    """`outer` has the nodes around the region, where its constants may have been moved."""
    producers = {name: outer[name] for name in region.outer_names if name in outer}
    producers |= producers_in(region.nodes)
    arguments = [Expression(name, producers) for name in region.arguments]
    return arguments, [Expression(name, producers) for name in region.results]
