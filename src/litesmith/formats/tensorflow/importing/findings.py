"""What the importer notes as it goes: an outline of the nodes, and why some of them failed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from litesmith.diagnostics.errors import Problem, Refusal
from litesmith.formats.tensorflow.graph.boundaries import PLACEHOLDERS
from litesmith.formats.tensorflow.graph.node_graph import ARGUMENT, NodeGraph
from litesmith.formats.tensorflow.graph.nodes import Node, Output
from litesmith.formats.tensorflow.graph.reachability import is_forced_dynamic
from litesmith.formats.tensorflow.graph.variables import VARIABLES
from litesmith.formats.tensorflow.importing import hints
from litesmith.ir import Type, Value, dims
from litesmith.ir.outline import MAIN, SourceNode

_ROLES: dict[str, Any] = {
    **dict.fromkeys(("Const", *VARIABLES), "parameter"),
    **dict.fromkeys(("Identity", "IdentityN", "ReadVariableOp", "NoOp", ARGUMENT), "plumbing"),
}


class Findings:
    """A loop's nodes are lowered several times. Only the last time counts."""

    def __init__(self, nodes: NodeGraph) -> None:
        self._nodes = nodes
        self.outlined: dict[Node, SourceNode] = {}
        self.failures: dict[Node, Refusal] = {}

    def outline(self, node: Node, outputs: dict[int, Value | None]) -> SourceNode:
        entry = self.outlined.get(node)
        if entry is None:
            entry = self.outlined[node] = SourceNode(
                node.name,
                node.proto.op,
                _ROLES.get(node.op, "operator"),
                node.caller.function if node.caller else MAIN,
                node.location,
                [(self.outlined[n], i) for n, i in node.inputs if n in self.outlined],
                owned_graphs=self._nodes.functions_used_by(node.proto),
                is_forced_dynamic=is_forced_dynamic(node),
            )
        entry.outputs |= outputs
        return entry

    def problems(self, inputs: set[Output], values: Mapping[Output, Value]) -> list[Problem]:
        def type_text(output: Output) -> str:
            if output in values:
                return str(values[output].type)
            types = recorded_types(output[0])
            return str(types[output[1]] or "unknown") if output[1] < len(types) else "unknown"

        cuts = hints.Cuts(self.outlined, inputs, values)
        problems = []
        for node, refusal in self.failures.items():
            problem = refusal.at(
                node.location, [] if node.op in PLACEHOLDERS else map(type_text, node.inputs)
            )
            problems.append(replace(problem, hint=problem.hint or cuts.around(node), stage="read"))
        return problems


def recorded_types(node: Node) -> list[Type | None]:
    def recorded(index: int, shape: list[int | None] | None) -> Type | None:
        try:
            dtype = node.output_dtype(index)
        except Refusal:
            return None
        sizes = None if shape is None else [dims.fresh() if s is None else s for s in shape]
        return None if sizes is None else Type(dtype, tuple(sizes))

    try:
        return [recorded(index, shape) for index, shape in enumerate(node.recorded_shapes())]
    except Refusal:
        return []
