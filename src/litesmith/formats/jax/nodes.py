"""A module's operations once its calls are inlined. They refer to tensors by name."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from litesmith.formats.jax.module import ValueType
from litesmith.formats.named_graph import NamedNode


@dataclass(eq=False, slots=True)
class Node(NamedNode):
    types: list[ValueType] = field(kw_only=True)  # of the results
    regions: list[Region] = field(kw_only=True)

    def names_read(self) -> Iterable[str]:
        return [*self.inputs, *(name for region in self.regions for name in region.outer_names)]


@dataclass(eq=False)
class Region:
    arguments: list[str]
    nodes: list[Node]
    results: list[str]
    outer_names: list[str] = field(init=False)  # which it reads from around it

    def __post_init__(self) -> None:
        own = {*self.arguments, *(name for node in self.nodes for name in node.outputs)}
        read = (*(name for node in self.nodes for name in node.names_read()), *self.results)
        self.outer_names = [name for name in dict.fromkeys(read) if name not in own]
