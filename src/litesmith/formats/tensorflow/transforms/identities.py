"""Removes nodes that only pass on their input, or only check it."""

from __future__ import annotations

from typing import Any

from litesmith.formats.tensorflow.graph.node_graph import split_tensor_name
from litesmith.formats.tensorflow.transforms import edges
from litesmith.formats.tensorflow.transforms.branches import resolve_branches
from litesmith.formats.tensorflow.transforms.editor import GraphEditor

_PASS_THROUGH = (
    *("Identity", "IdentityN", "StopGradient", "PreventGradient", "Snapshot"),
    *("CheckNumerics", "CheckNumericsV2"),
)
MAX_INHERITED_CONTROLS = 32  # a node with more stays, or they would pile up along a chain
_REFERENCES = ("Variable", "VariableV2", "TemporaryVariable", "Assign", "AssignAdd", "AssignSub")


def strip_identity(editor: GraphEditor) -> None:
    """Remove Identity, StopGradient, CheckNumerics, Assert, and branches that are never taken."""
    protected = editor.protected()
    resolve_branches(editor)
    in_control_flow = editor.in_control_flow()
    # For each removed node: what stands for its outputs, and what else it had waited for.
    removed: dict[str, tuple[list[str], list[str]]] = {}
    maybe_unused: list[str] = []
    readers = editor.readers()
    for node in editor.ordered():
        proto = node.proto
        _bypass(proto, removed)
        if node.name not in in_control_flow:
            maybe_unused += _stop_waiting_for_constants(editor, proto)
        data = edges.data_inputs(proto)
        controls = edges.control_inputs(proto)
        if node.name in protected or node.name in in_control_flow:
            continue
        feeds_control_flow = any(reader.name in in_control_flow for reader in readers[node.name])
        if len(controls) > MAX_INHERITED_CONTROLS:
            if node.op == "Assert":
                proto.op = "NoOp"
                proto.input[:] = controls
                proto.attr.clear()
                maybe_unused += map(edges.node_name, data)
        elif node.op == "Assert":
            removed[node.name] = [], controls
            maybe_unused += map(edges.node_name, data)
        elif node.op == "NoOp" and not controls and readers[node.name]:
            removed[node.name] = [], []
        elif node.op in _PASS_THROUGH and data and not (controls and feeds_control_flow):
            if all(_may_be_bypassed(proto, editor.nodes[edges.node_name(edge)]) for edge in data):
                removed[node.name] = data, controls
                maybe_unused += map(edges.node_name, data)
    for name in removed:
        del editor.nodes[name]
    editor.remove_unused(maybe_unused)


def _stop_waiting_for_constants(editor: GraphEditor, node: Any) -> list[str]:
    """Drop control edges from constants, which freezing leaves, and return those constants."""
    controls = edges.control_inputs(node)
    sources = [editor.nodes[edge[1:]] for edge in controls]
    idle = {source.name for source in sources if source.op == "Const" and not source.input}
    if idle:
        edges.set_inputs(node, edges.data_inputs(node), (e for e in controls if e[1:] not in idle))
    return list(idle)


def _may_be_bypassed(node: Any, source: Any) -> bool:
    """An identity must stay if it copies between devices, or takes a snapshot of a variable."""
    is_transfer = node.device and source.device and node.device != source.device
    return not is_transfer and source.op not in _REFERENCES


def _bypass(node: Any, removed: dict[str, tuple[list[str], list[str]]]) -> None:
    if not any(edges.node_name(edge) in removed for edge in node.input):
        return
    data = []
    controls = []
    for edge in edges.data_inputs(node):
        name, index = split_tensor_name(edge)
        sources, inherited = removed.get(name, ([], []))
        data.append(sources[index] if index < len(sources) else edge)
        controls += inherited
    for edge in edges.control_inputs(node):
        sources, inherited = removed.get(edge[1:], ([], [edge]))
        controls += [*(f"^{edges.node_name(source)}" for source in sources), *inherited]
    read = set(map(edges.node_name, data)) if node.op != "Merge" else set()
    edges.set_inputs(node, data, (edge for edge in controls if edge[1:] not in read))
