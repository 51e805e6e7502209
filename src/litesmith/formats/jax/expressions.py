"""What a tensor is computed from, as a tree that Python's `match` can take apart."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from litesmith.formats.jax.nodes import Node, Region
from litesmith.ir import Constant

_BROADCASTS = ("stablehlo.broadcast_in_dim", "stablehlo.dynamic_broadcast_in_dim")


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
        direction: str = self.node.attributes.get("comparison_direction", "")
        return direction or self.node.op.removeprefix("stablehlo.")

    @property
    def operands(self) -> list[Expression]:
        return [
            Expression(name, self.producers) for name in (self.node.inputs if self.node else ())
        ]

    @property
    def number(self) -> float | None:
        """The number that it holds in every element, if it is such a constant."""
        x = self
        while x.node and (x.node.op in _BROADCASTS or x.kind == "reshape" or x._changes_no_type):
            x = x.operands[0]
        value = x.node.attributes["value"] if x.node and x.kind == "constant" else None
        is_number = isinstance(value, Constant) and value.size == 1 and value.dtype.kind != "c"
        return float(value.array.flat[0]) if isinstance(value, Constant) and is_number else None

    @property
    def _changes_no_type(self) -> bool:
        """JAX converts a Python number to the type that it has already."""
        source = self.operands[0].node if self.kind == "convert" else None
        return bool(source and self.node and source.types[:1] == self.node.types)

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
