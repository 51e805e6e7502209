"""Passes that change the names or the order of nodes."""

from __future__ import annotations

import itertools
import re
import string
from collections.abc import Iterator

from litesmith.diagnostics.errors import Refusal
from litesmith.formats.tensorflow.graph.boundaries import PLACEHOLDERS
from litesmith.formats.tensorflow.graph.node_graph import split_tensor_name
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.graph.op_defs import op_def_of
from litesmith.formats.tensorflow.storage.schema import NodeDef
from litesmith.formats.tensorflow.storage.tensors import dtype_number
from litesmith.formats.tensorflow.transforms import edges
from litesmith.formats.tensorflow.transforms.editor import GraphEditor
from litesmith.formats.tensorflow.transforms.node_defs import change_operator

_NODE_NAME = re.compile(r"[A-Za-z0-9.][\w./>-]*", re.ASCII)


def sort_nodes(editor: GraphEditor) -> None:
    """Put each top-level node after its inputs."""
    editor.nodes = {node.name: node.proto for node in editor.ordered()}


def compress_names(editor: GraphEditor) -> None:
    """Give short names to the top-level nodes, except inputs, outputs and stateful ones."""
    kept = editor.protected() | {
        name for name, node in editor.nodes.items() if _is_found_by_name(node.op)
    }
    short = (name for name in _short_names() if name not in kept)
    _rename(editor, {name: next(short) for name in editor.nodes if name not in kept})


def _is_found_by_name(op: str) -> bool:
    """A placeholder is fed by its name, and a variable or a table is found by it."""
    op_def = op_def_of(op)
    return op_def is None or op_def.is_stateful or "Placeholder" in op


def _short_names() -> Iterator[str]:
    for length in itertools.count(1):
        for letters in itertools.product(string.ascii_letters + string.digits, repeat=length):
            yield "".join(letters)


def _rename(editor: GraphEditor, names: dict[str, str]) -> None:
    editor.rename(names)
    for name, node in editor.nodes.items():
        node.name = names.get(name, name)
    editor.nodes = {node.name: node for node in editor.nodes.values()}


def name_signature(editor: GraphEditor) -> None:
    """Add nodes named after a signature's inputs and outputs. The old names work too."""
    protected = editor.protected()
    for tensors, are_inputs in ((editor.inputs, True), (editor.outputs, False)):
        for key, tensor in tensors.items():
            if key not in protected and _add_alias(editor, key, tensor, is_input=are_inputs):
                tensors[key] = key
                protected.add(key)


def _add_alias(editor: GraphEditor, key: str, tensor: str, is_input: bool) -> bool:
    """Add a node named `key` that feeds or reads the tensor. Return whether that was possible."""
    name, index = split_tensor_name(tensor)
    if key == name or name not in editor.nodes:
        return False
    if not (_NODE_NAME.fullmatch(key) and _is_signature_key(editor, key)):
        return False
    node = editor.nodes[name]
    if is_input and node.op not in PLACEHOLDERS:
        return False
    try:
        dtype = dtype_number(Node(node, editor.original.context).output_dtype(index))
    except Refusal:
        return False
    if key in editor.nodes:
        if _is_found_by_name(editor.nodes[key].op):
            return False
        _rename(editor, {key: editor.free_name(key)})
    alias = NodeDef()
    if is_input:
        alias.CopyFrom(node)
        change_operator(node, "Identity", [key], T=dtype)
        editor.nodes = {key: alias, **editor.nodes}
    else:
        change_operator(alias, "Identity", [edges.canonical(tensor)], T=dtype)
        editor.nodes[key] = alias
    alias.name = key
    return True


def _is_signature_key(editor: GraphEditor, key: str) -> bool:
    declared = editor.source.meta_graph.signature_def.values() if editor.source.meta_graph else ()
    return any(key in signature.inputs or key in signature.outputs for signature in declared)
