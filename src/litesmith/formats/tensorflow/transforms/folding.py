"""Computes constants ahead of time, and computes nothing twice."""

from __future__ import annotations

import hashlib
from typing import Any

from litesmith.formats.tensorflow.graph.node_graph import split_tensor_name
from litesmith.formats.tensorflow.storage.schema import NodeDef
from litesmith.formats.tensorflow.transforms import edges
from litesmith.formats.tensorflow.transforms.branches import warn_of_defaults
from litesmith.formats.tensorflow.transforms.editor import GraphEditor, is_pure
from litesmith.formats.tensorflow.transforms.node_defs import change_to_weights, new_weights
from litesmith.formats.tensorflow.transforms.static_analysis import StaticAnalysis
from litesmith.formats.wire import TensorFile
from litesmith.ir import Constant


def fold_constants(editor: GraphEditor) -> None:
    """Replace what depends only on constants and known shapes with its value."""
    fed = editor.fed
    in_control_flow = editor.in_control_flow()
    analysis = StaticAnalysis.of(editor)
    readers = editor.readers()
    warn_of_defaults(editor)
    read: dict[str, set[int]] = {name: set() for name in editor.nodes}
    data_edges = [edge for node in editor.nodes.values() for edge in edges.data_inputs(node)]
    for name, index in map(split_tensor_name, (*data_edges, *editor.outputs.values())):
        read.setdefault(name, set()).add(index)
    constant_nodes: dict[str, list[str]] = {}  # each with the control edges that it inherits
    for node in editor.ordered():
        may_fold = is_pure(node.proto) or node.op == "PlaceholderWithDefault"
        tensors = [edges.tensor_name(node.name, index) for index in read[node.name] or {0}]
        if may_fold and node.name not in fed and node.name not in in_control_flow:
            if all(isinstance(analysis.value(tensor), Constant) for tensor in tensors):
                inherited = [
                    edge
                    for source, _ in node.inputs
                    for edge in constant_nodes.get(source.name, ())
                ]
                constant_nodes[node.name] = list(
                    dict.fromkeys(edges.control_inputs(node.proto) + inherited)
                )
    protected = editor.protected()
    moved = {}
    maybe_unused = []
    for name, controls in constant_nodes.items():
        proto = editor.nodes[name]
        is_inner = readers[name] and all(reader.name in constant_nodes for reader in readers[name])
        if proto.op == "Const" or (is_inner and name not in protected):
            continue
        maybe_unused += [name, *map(edges.node_name, proto.input)]
        for index in sorted(read[name] or {0}):
            tensor = edges.tensor_name(name, index)
            value = analysis.value(tensor)
            assert isinstance(value, Constant)
            if read[name] <= {0}:
                folded = change_to_weights(proto, value, editor.file)
                edges.retarget_colocation(folded, lambda _: None)
            else:
                folded = new_weights(f"{name}/folded_{index}", value, proto, editor.file)
                moved[tensor] = editor.add(folded)
            edges.set_inputs(folded, [], controls)
    editor.rewire(moved)
    # A node that nothing read before folding is a result of the graph, and stays.
    unread = {name for name, nodes in readers.items() if not nodes}
    editor.remove_unused(name for name in [*maybe_unused, *moved.values()] if name not in unread)


def share_equal_nodes(editor: GraphEditor) -> None:
    """Keep one of several nodes that do the same to the same inputs, and one of equal constants."""
    protected = editor.protected()
    fed = editor.fed
    in_control_flow = editor.in_control_flow()
    originals: dict[bytes, str] = {}
    duplicates: dict[str, str] = {}
    for node in editor.ordered():
        if is_pure(node.proto) and node.name not in fed and node.name not in in_control_flow:
            first = originals.setdefault(
                _fingerprint(node.proto, duplicates, editor.file), node.name
            )
            if first != node.name and node.name not in protected:
                duplicates[node.name] = first
    for name in duplicates:
        del editor.nodes[name]
    editor.rename(duplicates)


def _fingerprint(node: Any, duplicates: dict[str, str], file: TensorFile) -> bytes:
    copy = NodeDef()
    copy.CopyFrom(node)
    copy.ClearField("name")
    copy.ClearField("experimental_debug_info")
    copy.attr.pop("_output_shapes", None)
    for attribute in copy.attr.values():
        if attribute.HasField("tensor"):
            _digest_content(attribute.tensor, file)
    data = (split_tensor_name(edge) for edge in edges.data_inputs(node))
    controls = {f"^{duplicates.get(edge[1:], edge[1:])}" for edge in edges.control_inputs(node)}
    edges.set_inputs(
        copy, (f"{duplicates.get(name, name)}:{i}" for name, i in data), sorted(controls)
    )
    return hashlib.sha256(copy.SerializeToString(deterministic=True)).digest()


def _digest_content(tensor: Any, file: TensorFile) -> None:
    """Replace a tensor's bytes with their digest, whether or not the message holds them."""
    if tensor.file_range:
        tensor.tensor_content = hashlib.sha256(
            file.bytes_at(tensor.file_range).load().data
        ).digest()
        tensor.ClearField("file_range")
    elif content := tensor.tensor_content:
        tensor.tensor_content = hashlib.sha256(content).digest()
