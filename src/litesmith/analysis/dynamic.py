"""Which nodes and graphs have sizes that only a run reveals, and why."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from litesmith import ops
from litesmith.ir import Value, dims
from litesmith.ir.outline import MAIN, SourceNode


class Cause(NamedTuple):
    """The node, and the axis of its result, at which an unknown size first appears."""

    kind: str  # "input", "data", "unknown" or "forced"
    node: SourceNode
    axis: int | None = None

    def __str__(self) -> str:
        node = f"{self.node.operator} '{self.node.name}'"
        if self.kind == "input":
            what = "the rank" if self.axis is None else f"axis {self.axis}"
            return f"{what} of input '{self.node.name}' is not fixed"
        if self.kind == "data":
            return f"the size of axis {self.axis} of {node} depends on the data"
        if self.kind == "forced":
            return f"{node} is marked _force_unknown_shape"
        return f"the shape of {node} is unknown, since it does not convert"


class Region(NamedTuple):
    """Connected operators of one graph that are all static, or all dynamic."""

    is_dynamic: bool
    nodes: list[SourceNode]


class Dynamism:
    """`nodes` holds the dynamic nodes, and `graphs` says of each graph whether it has any."""

    def __init__(self, outline: Sequence[SourceNode]) -> None:
        self.outline = outline
        names = [MAIN, *(name for node in outline for name in (node.graph, *node.owned_graphs))]
        self.graphs = dict.fromkeys(names, False)
        self.nodes: set[SourceNode] = set()
        owners: dict[str, list[SourceNode]] = {}
        for node in outline:
            for name in node.owned_graphs:
                owners.setdefault(name, []).append(node)
        pending = [node for node in outline if _is_dynamic_itself(node)]
        while pending:
            node = pending.pop()
            self.nodes.add(node)
            self.graphs[node.graph] = True
            pending += owners.pop(node.graph, [])

    def causes(self) -> list[Cause]:
        """Where each unknown size first appears. All others are functions of these."""
        causes: list[Cause] = []
        seen: set[dims.Symbol] = set()
        for node in self.outline:
            if node.is_forced_dynamic:
                causes.append(Cause("forced", node))
            has_unknown_input = None in node.inputs
            for value in node.outputs.values():
                if value is None:
                    if not has_unknown_input:
                        causes.append(Cause("input" if node.role == "input" else "unknown", node))
                    continue
                for axis, size in enumerate(value.shape):
                    if _has_new_symbol(size, seen) and not has_unknown_input:
                        causes.append(Cause(_cause_kind(node, value), node, axis))
        return list(
            dict.fromkeys(c._replace(axis=None) if c.kind == "unknown" else c for c in causes)
        )

    def regions(self) -> list[Region]:
        """Partition the operators into regions, by union-find."""
        parents = {node: node for node in self.outline}

        def root_of(node: SourceNode) -> SourceNode:
            while parents[node] is not node:
                parents[node] = parents[parents[node]]
                node = parents[node]
            return node

        weights: set[SourceNode] = set()  # shared weights do not join their readers
        for node in self.outline:
            sources = [source for source, _ in node.sources if source not in weights]
            if node.role == "parameter" or (node.sources and not sources):
                weights.add(node)
            for source in sources:
                if source.graph == node.graph and (source in self.nodes) == (node in self.nodes):
                    parents[root_of(node)] = root_of(source)
        members: dict[SourceNode, list[SourceNode]] = {}
        for node in self.outline:
            if node.role == "operator" and node not in weights:
                members.setdefault(root_of(node), []).append(node)
        return [Region(nodes[0] in self.nodes, nodes) for nodes in members.values()]


def _is_dynamic_itself(node: SourceNode) -> bool:
    values: Iterable[Value | None] = (*node.inputs, *node.outputs.values())
    return node.is_forced_dynamic or any(x is None or not x.type.is_static for x in values)


def _cause_kind(node: SourceNode, value: Value) -> str:
    if node.role == "input":
        return "input"
    op = value.op
    return "unknown" if isinstance(op, ops.Opaque) and op.custom_options is None else "data"


def _has_new_symbol(size: dims.Dim, seen: set[dims.Symbol]) -> bool:
    """Whether the size depends on an independent symbol that is not in `seen`. Updates `seen`."""
    pending = dims.symbols(size)
    found = False
    while pending:
        symbol = pending.pop()
        if symbol not in seen:
            seen.add(symbol)
            found = found or not symbol.operands
            pending += [inner for operand in symbol.operands for inner in dims.symbols(operand)]
    return found
