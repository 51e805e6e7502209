"""Which nodes a signature needs."""

from __future__ import annotations

from collections.abc import Container, Iterable

from litesmith.formats.tensorflow.graph.node_graph import NodeGraph
from litesmith.formats.tensorflow.graph.nodes import OWNERS, Node, Output
from litesmith.formats.tensorflow.graph.op_defs import changes_state

FORCE_DYNAMIC = "_force_unknown_shape"


def needed_nodes(
    graph: NodeGraph,
    outputs: Iterable[Output],
    cuts: Container[Output],
    effects: Iterable[Node] = (),
) -> dict[Node, set[int]]:
    """Return, in order, the nodes whose data reaches the outputs, or whose effect might.

    Each comes with the indices of those of its outputs that are read.
    """
    computed = [output for output in outputs if output not in cuts]
    order = graph.sorted_from([*(node for node, _ in computed), *effects], cuts)
    wanted: dict[Node, set[int]] = {node: set() for node in order if writes_state(graph, node)}
    for node, index in computed:
        wanted.setdefault(node, set()).add(index)
    for node in reversed(order):
        if node in wanted:
            for position, source in enumerate(node.inputs):
                if source not in cuts and (node.op != "IdentityN" or position in wanted[node]):
                    wanted.setdefault(source[0], set()).add(source[1])
    return {node: wanted[node] for node in order if node in wanted}


def writes_state(graph: NodeGraph, node: Node) -> bool:
    if node.op not in OWNERS:
        return changes_state(node.op)
    if not node.proto.attr:  # recovered from TensorFlow 1, which lists its writers as effects
        return any(region.effects for region in node.regions)
    pending = [node.proto]
    seen: set[str] = set()
    while pending:
        proto = pending.pop()
        if changes_state(proto.op):
            return True
        for name in set(graph.functions_used_by(proto)) - seen:
            seen.add(name)
            pending += graph.functions[name].node_def
    return False


def is_forced_dynamic(node: Node) -> bool:
    """Return whether the node has `_force_unknown_shape`, with any value but false."""
    value = node.raw(FORCE_DYNAMIC) if FORCE_DYNAMIC in node.proto.attr else None
    return value is not None and (value.b or not value.HasField("b"))
