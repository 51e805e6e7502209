"""The source model's own nodes, with the values that reading gave them, for any format."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from litesmith.diagnostics.locations import Location
from litesmith.ir.graph import Value

MAIN = ""  # the name of the graph that is no function


@dataclass(slots=True, eq=False, repr=False)
class SourceNode:
    """One node, with the nodes that it reads."""

    name: str
    operator: str
    role: Literal["input", "parameter", "plumbing", "operator"]
    graph: str
    location: Location
    sources: list[tuple[SourceNode, int]] = field(default_factory=list)
    # By index. None stands for a result that is read, and of which not even the rank is known.
    outputs: dict[int, Value | None] = field(default_factory=dict)
    owned_graphs: list[str] = field(default_factory=list)
    is_forced_dynamic: bool = False

    @property
    def inputs(self) -> list[Value | None]:
        return [node.outputs[index] for node, index in self.sources if index in node.outputs]
