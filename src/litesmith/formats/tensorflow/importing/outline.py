"""What a node says of itself: its entry in the outline, and the types that TensorFlow recorded."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from litesmith.diagnostics.errors import Refusal
from litesmith.formats.tensorflow.graph.node_graph import ARGUMENT, NodeGraph
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.graph.reachability import is_forced_dynamic
from litesmith.formats.tensorflow.graph.variables import VARIABLES
from litesmith.ir import Type, dims
from litesmith.ir.outline import MAIN, SourceNode

_ROLES: dict[str, Any] = {
    **dict.fromkeys(("Const", *VARIABLES), "parameter"),
    **dict.fromkeys(("Identity", "IdentityN", "ReadVariableOp", "NoOp", ARGUMENT), "plumbing"),
}


def outline_entry(
    node: Node, graph: NodeGraph, outlined: Mapping[Hashable, SourceNode]
) -> SourceNode:
    """`outlined` holds the entries of the nodes before this one."""
    operator = node.proto.op
    return SourceNode(
        node.name,
        operator,
        _ROLES.get(node.op, "operator"),
        node.caller.function if node.caller else MAIN,
        node.location,
        [(outlined[source], index) for source, index in node.inputs if source in outlined],
        {},
        graph.functions_used_by(node.proto) if operator in graph.calling_operators else [],
        is_forced_dynamic(node),
    )


def recorded_types(node: Node) -> list[Type | None]:
    """Return the type of each output as the model records it, or None where it does not."""
    try:
        shapes = node.recorded_shapes()
    except Refusal:
        return []
    return [_recorded_type(node, index, shape) for index, shape in enumerate(shapes)]


def _recorded_type(node: Node, index: int, shape: list[int | None] | None) -> Type | None:
    if shape is None:
        return None
    try:
        dtype = node.output_dtype(index)
    except Refusal:
        return None
    return Type(dtype, tuple(dims.fresh() if size is None else size for size in shape))
