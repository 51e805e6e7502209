"""Graphs inside nodes, and functions that nodes call: what they read, and how large they are."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from litesmith.diagnostics.errors import Refusal, require

MAX_NODES = 1_000_000
MAX_NESTING = 50
GRAPH = 5  # as the type of an attribute

FunctionKey = tuple[str, ...]
_MAIN: FunctionKey = ()


def function_key(proto: Any) -> FunctionKey:
    """Return what identifies a function, or the function that a node may call."""
    return proto.domain, getattr(proto, "op_type", None) or proto.name, proto.overload


def names_read(node: Any) -> Iterator[str]:
    """Yield a node's inputs, and the names that its graphs read from outside."""
    yield from node.input
    for graph in (each.g for each in node.attribute if each.type == GRAPH):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in names_read(inner)]
        yield from (n for n in (*read, *(each.name for each in graph.output)) if n not in own)


class _Extent(NamedTuple):
    """The size of the main graph or of a function."""

    node_count: int
    nesting: int  # of graphs in graphs
    calls: list[tuple[FunctionKey, int]]  # each with the nesting that it lies in


def check_size(nodes: Sequence[Any], functions: Mapping[FunctionKey, Any]) -> None:
    """Refuse a model that is too large once inlined: a few functions can make billions of nodes."""
    extents = {_MAIN: _own_extent(nodes, functions)}
    reached = list(extents.values())
    for extent in reached:  # the list grows as functions are found
        for key, _ in extent.calls:
            if key not in extents:
                extents[key] = _own_extent(functions[key].node, functions)
                reached.append(extents[key])
    callees = {key: [callee for callee, _ in extent.calls] for key, extent in extents.items()}
    try:
        order = list(TopologicalSorter(callees).static_order())
    except CycleError as error:
        message = f"the function '{error.args[1][0][1]}' is recursive"
        raise Refusal(message, "write the recursion as a loop") from None
    for key in order:
        count, nesting, calls = extents[key]
        count += sum(extents[callee].node_count for callee, _ in calls)
        nesting = max([nesting, *(depth + extents[callee].nesting for callee, depth in calls)])
        require(count <= MAX_NODES, f"the model has over {MAX_NODES:,} nodes")
        require(nesting <= MAX_NESTING, f"loops and conditionals nest over {MAX_NESTING} deep")
        extents[key] = _Extent(count, nesting, [])


def _own_extent(nodes: Sequence[Any], functions: Container[FunctionKey]) -> _Extent:
    count = 0
    calls = []
    graphs = [(nodes, 0)]
    for listed, depth in graphs:  # breadth first: the list grows, and ends with the deepest
        count += len(listed)
        for node in listed:
            graphs += [(each.g.node, depth + 1) for each in node.attribute if each.type == GRAPH]
            if functions and (key := function_key(node)) in functions:
                calls.append((key, depth))
    return _Extent(count, graphs[-1][1], calls)
