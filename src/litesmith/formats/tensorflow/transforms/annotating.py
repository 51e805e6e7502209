"""Passes that change attributes and devices, and no edge."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from litesmith.analysis.dynamic import Dynamism
from litesmith.diagnostics.errors import Refusal
from litesmith.formats.tensorflow.graph.node_graph import NodeGraph
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.graph.op_defs import op_def_of
from litesmith.formats.tensorflow.graph.reachability import FORCE_DYNAMIC
from litesmith.formats.tensorflow.lowerings import LOWERINGS
from litesmith.formats.tensorflow.storage.schema import GraphDef, NodeDef
from litesmith.formats.tensorflow.storage.tensors import write_shape
from litesmith.formats.tensorflow.transforms.edges import tensor_name
from litesmith.formats.tensorflow.transforms.editor import GraphEditor
from litesmith.formats.tensorflow.transforms.static_analysis import StaticAnalysis
from litesmith.ir.outline import MAIN
from litesmith.options import Options

OUTPUT_SHAPES = "_output_shapes"
IS_DYNAMIC = "_OwnerGraphIsUnknown"


def drop_output_shapes(editor: GraphEditor, skip: str = "") -> None:
    """Remove _output_shapes from every node, except from those of the listed operators."""
    kept = {op.strip() for op in skip.split(",")}
    for node in editor.all_nodes():
        if node.op not in kept:
            node.attr.pop(OUTPUT_SHAPES, None)


def infer_shapes(editor: GraphEditor) -> None:
    """Write fresh _output_shapes on the top-level nodes."""
    for proto in editor.nodes.values():
        if proto.op in LOWERINGS:
            proto.attr.pop(OUTPUT_SHAPES, None)
    analysis = StaticAnalysis.of(editor)
    for name, node in analysis.nodes.nodes.items():
        with suppress(Refusal):  # such as a resource, whose shape is not its value's
            if node.op == "IdentityN" and op_def_of(node.proto.op) is None:
                count = node.output_count
            else:
                original = Node(node.proto, node.context)
                count = node.output_count
                for index in range(count):
                    original.output_dtype(index)  # refuses an output that is no tensor
            values = [analysis.value(tensor_name(name, index)) for index in range(count)]
            if any(value is not None for value in values) or node.op in LOWERINGS:
                shapes = node.proto.attr[OUTPUT_SHAPES].list.shape
                del shapes[:]
                for value in values:
                    write_shape(shapes.add(), None if value is None else value.shape)


def mark_dynamic(editor: GraphEditor) -> None:
    """Set _OwnerGraphIsUnknown on every node and function to whether its graph is dynamic."""
    status = Dynamism(StaticAnalysis.of(editor).outline()).graphs
    for node in editor.nodes.values():
        node.attr[IS_DYNAMIC].b = status[MAIN]
    for function in editor.graph_def.library.function:
        name = function.signature.name
        if name not in status:
            status[name] = _is_dynamic_alone(editor, function)
        for owner in (function, *function.node_def):
            owner.attr[IS_DYNAMIC].b = status[name]


def _is_dynamic_alone(editor: GraphEditor, function: Any) -> bool:
    """Judge a function that nothing calls, by the shapes that it records for its arguments."""
    recorded = function.attr["_input_shapes"].list.shape if "_input_shapes" in function.attr else []
    arguments = []
    for index, argument in enumerate(function.signature.input_arg):
        node = NodeDef(name=f"argument_{index}", op="Placeholder")
        node.attr["dtype"].type = argument.type
        own = function.arg_attr[index].attr if index in function.arg_attr else {}
        shapes = own[OUTPUT_SHAPES].list.shape if OUTPUT_SHAPES in own else recorded[index:]
        if shapes:
            node.attr["shape"].shape.CopyFrom(shapes[0])
        arguments.append(node)
    call = NodeDef(name="call", op=function.signature.name, input=[node.name for node in arguments])
    caller = GraphDef(library=editor.graph_def.library, versions={"producer": 22})
    nodes = NodeGraph(caller, protos=[*arguments, call], file=editor.file)
    outline = StaticAnalysis(nodes, {}, Options()).outline()
    is_forced = any(FORCE_DYNAMIC in n.attr and n.attr[FORCE_DYNAMIC].b for n in function.node_def)
    return is_forced or Dynamism(outline).graphs.get(function.signature.name, False)


def strip_default_attributes(editor: GraphEditor) -> None:
    """Remove attributes that equal their default."""
    for node in editor.all_nodes():
        for name, default in _defaults(node).items():
            if name in node.attr and node.attr[name] == default:
                del node.attr[name]


def add_default_attributes(editor: GraphEditor) -> None:
    """Write out attributes that were left to their default."""
    for node in editor.all_nodes():
        for name, default in _defaults(node).items():
            if name not in node.attr:
                node.attr[name].CopyFrom(default)


def _defaults(node: Any) -> dict[str, Any]:
    op_def = op_def_of(node.op)
    return op_def.defaults if op_def else {}


def strip_devices(editor: GraphEditor) -> None:
    """Remove every node's device."""
    for node in editor.all_nodes():
        node.device = ""
