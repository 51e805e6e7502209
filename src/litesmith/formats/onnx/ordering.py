"""Which nodes some results need, and in what order."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import AGAIN

MAX_NODES = 1_000_000
MAX_NESTING = 50
GRAPH = 5  # as the type of an attribute

FunctionKey = tuple[str, ...]
_MAIN: FunctionKey = ()


def function_key(proto: Any) -> FunctionKey:
    """Of a function, or of a node that may call one."""
    return proto.domain, getattr(proto, "op_type", None) or proto.name, proto.overload


def names_read(node: Any) -> Iterator[str]:
    """With those that its graphs take from outside."""
    yield from node.input
    for graph in (each.g for each in node.attribute if each.type == GRAPH):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in names_read(inner)]
        yield from (n for n in (*read, *(each.name for each in graph.output)) if n not in own)


def needed_nodes(nodes: Sequence[Any], wanted: Iterable[str], given: Container[str]) -> list[Any]:
    listed = list(nodes)
    makers = {name: index for index, node in enumerate(listed) for name in node.output if name}
    order: list[int] = []
    is_open: dict[int, bool] = {}
    stack: list[tuple[int, Iterator[str]]] = [(-1, iter(wanted))]
    while stack:
        for name in stack[-1][1]:
            if name in makers and name not in given:
                index = makers[name]
                require(not is_open.get(index), f"'{name}' is computed from itself", AGAIN)
                if index not in is_open:
                    is_open[index] = True
                    stack.append((index, names_read(listed[index])))
                    break
        else:
            order.append(stack.pop()[0])
            is_open[order[-1]] = False
    return [listed[index] for index in order[:-1]]


class _Extent(NamedTuple):
    count_of_nodes: int
    nesting: int  # of graphs in graphs
    calls: list[tuple[FunctionKey, int]]  # each with the nesting that it lies in


def check_size(nodes: Sequence[Any], functions: Mapping[FunctionKey, Any]) -> None:
    """Before any work, since a few functions can stand for billions of nodes."""
    extents = {_MAIN: _own_extent(nodes, functions)}
    reached = list(extents.values())
    for extent in reached:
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
        count += sum(extents[callee].count_of_nodes for callee, _ in calls)
        nesting = max([nesting, *(depth + extents[callee].nesting for callee, depth in calls)])
        require(count <= MAX_NODES, f"the model has over {MAX_NODES:,} nodes")
        require(nesting <= MAX_NESTING, f"loops and conditionals nest over {MAX_NESTING} deep")
        extents[key] = _Extent(count, nesting, [])


def _own_extent(nodes: Sequence[Any], functions: Container[FunctionKey]) -> _Extent:
    count = 0
    calls = []
    graphs = [(nodes, 0)]
    for listed, depth in graphs:
        count += len(listed)
        for node in listed:
            graphs += [(each.g.node, depth + 1) for each in node.attribute if each.type == GRAPH]
            if functions and (key := function_key(node)) in functions:
                calls.append((key, depth))
    return _Extent(count, graphs[-1][1], calls)
