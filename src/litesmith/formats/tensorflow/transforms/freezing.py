"""Turns variables into constants."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.diagnostics.errors import ConversionError, Refusal, require
from litesmith.diagnostics.notices import warn
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.graph.op_defs import changes_state
from litesmith.formats.tensorflow.graph.variables import VARIABLES
from litesmith.formats.tensorflow.storage.files import MAX_MESSAGE_BYTES
from litesmith.formats.tensorflow.transforms import edges
from litesmith.formats.tensorflow.transforms.editor import GraphEditor
from litesmith.formats.tensorflow.transforms.handles import WRITTEN, WRITTEN_HINT, HandleRemover
from litesmith.formats.tensorflow.transforms.node_defs import change_to_constant, change_to_weights
from litesmith.formats.tensorflow.transforms.output import TOO_LARGE
from litesmith.formats.tensorflow.transforms.pruning import needed_names


def freeze(editor: GraphEditor) -> None:
    """Turn the variables that the outputs read into constants, and drop their savers."""
    needed = needed_names(editor)
    names = [name for name in editor.nodes if name in needed and editor.nodes[name].op in VARIABLES]
    if editor.source.checkpoint is None:
        if names:
            warn(f"a GraphDef holds no values for variables such as '{names[0]}': they stay")
        return
    fed = editor.fed
    variables = [
        Node(editor.nodes[name], editor.original.context) for name in names if name not in fed
    ]
    values = [_value(editor, variable) for variable in variables]
    require(sum(x.size * x.dtype.itemsize for x in values) <= MAX_MESSAGE_BYTES, *TOO_LARGE)
    _drop_other_users(editor, needed)
    readers = editor.readers()
    handles = {}
    for variable, value in zip(variables, values, strict=True):
        if variable.op == "VarHandleOp":
            handles[variable.name] = variable["dtype"]
        else:
            _read_by_value(editor, variable.name, readers)
        change_to_weights(variable.proto, value, editor.file)
    for node in HandleRemover(editor).rewrite(list(editor.nodes.values()), handles).added:
        editor.nodes[node.name] = node


def _value(editor: GraphEditor, variable: Node) -> Any:
    try:
        return editor.variables.value(variable)
    except Refusal as refusal:
        raise ConversionError([refusal.at(variable.location)]) from None


def _drop_other_users(editor: GraphEditor, needed: set[str]) -> None:
    """Remove initializers, savers and optimizers, which would be left assigning to constants."""
    readers = editor.readers()
    pending = [name for name, node in editor.nodes.items() if node.op in VARIABLES]
    for name in set(pending) - needed - editor.fed:
        del editor.nodes[name]
    sources: list[str] = []
    while pending:
        for node in readers[pending.pop()]:
            if node.name not in needed and editor.nodes.pop(node.name, None) is not None:
                pending.append(node.name)
                sources += map(edges.node_name, node.input)
    for node in editor.nodes.values():
        edges.retarget_colocation(node, lambda name: name if name in editor.nodes else None)
    editor.remove_unused(sources)


def _read_by_value(editor: GraphEditor, name: str, readers: dict[str, list[Any]]) -> None:
    """Make the readers of a reference variable take a plain tensor."""
    pending = [name]
    while pending:
        source = pending.pop()
        for node in readers[source]:
            if source not in map(edges.node_name, edges.data_inputs(node)[:1]):
                continue
            if node.op.startswith("Ref"):
                node.op = node.op.removeprefix("Ref")
                pending.append(node.name)
            elif node.op == "IsVariableInitialized":
                change_to_constant(node, np.array(True))
            elif changes_state(node.op):
                raise Node(node, editor.original.context).failure(WRITTEN, WRITTEN_HINT)
