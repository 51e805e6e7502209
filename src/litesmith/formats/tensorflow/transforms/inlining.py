"""Replaces function calls with the functions' nodes."""

from __future__ import annotations

from collections.abc import Container
from functools import cache

from litesmith.formats.tensorflow.graph.node_graph import CALLS, NodeGraph
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.graph.op_defs import op_def_of
from litesmith.formats.tensorflow.storage.schema import NodeDef
from litesmith.formats.tensorflow.transforms import edges
from litesmith.formats.tensorflow.transforms.editor import GraphEditor
from litesmith.formats.tensorflow.transforms.node_defs import change_operator


def inline(editor: GraphEditor, only: Container[str] | None = None) -> None:
    """Replace each function call with the function's nodes, named after the call."""
    graph = editor.linked()
    in_control_flow = editor.in_control_flow()
    can_be_inlined = cache(lambda name: _can_be_inlined(graph, name))

    def may_inline(call: Node, function: str) -> bool:
        is_chosen = call.name not in in_control_flow and (only is None or call.name in only)
        return (bool(call.caller) or is_chosen) and can_be_inlined(function)

    graph.may_inline = may_inline
    order = graph.sorted_from(graph.nodes.values())
    names: dict[Node, str] = {}
    inner_names: dict[object, dict[str, str]] = {}
    for node in order:
        if node.caller:
            node.proto = _bound_copy(node)
            inner_names.setdefault(node.caller, {})[node.name] = editor.add(node.proto)
        names[node] = node.proto.name
    for node in order:
        is_call = node.op != node.proto.op
        if node.caller or is_call:
            data = [edges.tensor_name(names[source], index) for source, index in node.inputs]
            edges.set_inputs(node.proto, data, (f"^{names[c]}" for c in node.controls))
            if is_call:
                _change_to_identity(graph, node, data)
        if node.caller:
            edges.retarget_colocation(node.proto, inner_names[node.caller].get)


def _can_be_inlined(graph: NodeGraph, name: str) -> bool:
    """A function's edges name outputs, whose indices are known only for known operators."""
    function = graph.functions.get(name)
    if function is None or ("_noinline" in function.attr and function.attr["_noinline"].b):
        return False
    signature = function.signature
    if any(
        a.number_attr or a.type_list_attr for a in (*signature.input_arg, *signature.output_arg)
    ):
        return False
    return all(op_def_of(node.op) or node.op in graph.functions for node in function.node_def)


def _bound_copy(node: Node) -> object:
    proto = NodeDef()
    proto.CopyFrom(node.proto)
    proto.name = node.path
    proto.device = node.device
    for name, value in node.proto.attr.items():
        if value.HasField("placeholder") and (bound := node.raw(name)) is not None:
            proto.attr[name].CopyFrom(bound)
    return proto


def _change_to_identity(graph: NodeGraph, call: Node, results: list[str]) -> None:
    proto = call.proto
    attributes = proto.attr["f"].func.attr if proto.op in CALLS else proto.attr
    function = graph.functions[proto.attr["f"].func.name if proto.op in CALLS else proto.op]
    types = [out.type or attributes[out.type_attr].type for out in function.signature.output_arg]
    proto.attr.pop("_XlaMustCompile", None)
    if len(types) == 1:
        change_operator(proto, "Identity", results, T=types[0])
    elif types:
        change_operator(proto, "IdentityN", results, T=types)
    else:
        change_operator(proto, "NoOp", [])
