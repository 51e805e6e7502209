"""Keeps only what the outputs need."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from litesmith.diagnostics.errors import ConversionError, Refusal, require
from litesmith.formats.tensorflow.graph.boundaries import PLACEHOLDERS
from litesmith.formats.tensorflow.graph.node_graph import split_tensor_name
from litesmith.formats.tensorflow.storage.schema import NodeDef
from litesmith.formats.tensorflow.storage.tensors import dtype_number, write_shape
from litesmith.formats.tensorflow.transforms import edges
from litesmith.formats.tensorflow.transforms.editor import GraphEditor
from litesmith.formats.tensorflow.transforms.node_defs import change_operator
from litesmith.formats.tensorflow.transforms.static_analysis import StaticAnalysis


def prune(editor: GraphEditor) -> None:
    """Cut the graph at its inputs, and drop the nodes and functions that no output needs."""
    for tensor in (*editor.inputs.values(), *editor.outputs.values()):
        hint = "run the inline pass first"
        require(edges.node_name(tensor) in editor.nodes, f"'{tensor}' is inside a function", hint)
    _cut(editor)
    kept = needed_names(editor) | _ancestors(editor, editor.fed, set())
    pending = list(kept)
    while pending:
        for target in edges.colocation_targets(editor.nodes[pending.pop()]):
            if target in editor.nodes and target not in kept:
                extra = _ancestors(editor, [target], kept)
                if not any(editor.nodes[name].op in PLACEHOLDERS for name in extra):
                    kept |= extra
                    pending += extra
    editor.nodes = {name: node for name, node in editor.nodes.items() if name in kept}
    for node in editor.nodes.values():
        edges.retarget_colocation(node, lambda name: name if name in kept else None)
    _drop_unused_functions(editor)


def needed_names(editor: GraphEditor) -> set[str]:
    roots = [_top_level(editor, tensor) for tensor in editor.outputs.values()]
    return _ancestors(editor, roots, set())


def _top_level(editor: GraphEditor, tensor: str) -> str:
    """Return a tensor's node or, until that is inlined, the call that it lies in."""
    name = edges.node_name(tensor)
    while name not in editor.nodes and "/" in name:
        name = name.rpartition("/")[0]
    return name


def _ancestors(editor: GraphEditor, roots: Iterable[str], known: set[str]) -> set[str]:
    """Return the roots and what they depend on, stopping at fed tensors and before `known`."""
    defaults = {name for name, node in editor.nodes.items() if node.op == "PlaceholderWithDefault"}
    cuts = set(editor.inputs.values()) - defaults
    found = set()
    pending = [(name, name) for name in roots]
    expanded = set()
    while pending:
        name, edge = pending.pop()
        if name not in known:
            found.add(name)
            if edges.canonical(edge.removeprefix("^")) not in cuts and name not in expanded:
                expanded.add(name)
                pending += [(edges.node_name(each), each) for each in editor.nodes[name].input]
    return found


def _cut(editor: GraphEditor) -> None:
    """Make a placeholder of each input that is an inner tensor."""
    inner = {
        key: tensor
        for key, tensor in editor.inputs.items()
        if not editor.nodes[edges.node_name(tensor)].op.startswith("Placeholder")
    }
    if not inner:
        return
    analysis = StaticAnalysis.of(editor)
    read = {edge for node in editor.nodes.values() for edge in edges.data_inputs(node)}
    read.update(editor.outputs.values())
    with_more_outputs = {name for name, index in map(split_tensor_name, read) if index}
    for key, tensor in inner.items():
        name, index = split_tensor_name(tensor)
        value = analysis.value(tensor)
        source = analysis.nodes.nodes[name]
        try:
            dtype = dtype_number(source.output_dtype(index) if value is None else value.dtype)
        except Refusal as refusal:
            raise ConversionError([refusal.at(source.location)]) from None
        node = editor.nodes[name]
        if index or name in with_more_outputs:  # a placeholder has one output only
            node = NodeDef(name=f"{name}_{index}", device=node.device)
            editor.inputs[key] = editor.add(node)
            editor.rewire({tensor: node.name})
            editor.outputs.update({k: node.name for k, t in editor.outputs.items() if t == tensor})
        del node.input[:]
        change_operator(node, "Placeholder", [], dtype=dtype)
        edges.retarget_colocation(node, lambda _: None)
        write_shape(node.attr["shape"].shape, None if value is None else value.shape)


def _drop_unused_functions(editor: GraphEditor) -> None:
    library = editor.graph_def.library
    functions = {function.signature.name: function for function in library.function}
    gradients = {entry.function_name: entry.gradient_func for entry in library.gradient}
    used = set()
    pending = list(_function_names(editor.nodes.values()))
    pending += [entry.gradient_func for entry in library.registered_gradients]
    while pending:
        name = pending.pop()
        if name in functions and name not in used:
            used.add(name)
            pending += [*_function_names(functions[name].node_def), gradients.get(name, "")]
    for index in reversed(range(len(library.function))):
        if library.function[index].signature.name not in used:
            del library.function[index]
    for index in reversed(range(len(library.gradient))):
        if library.gradient[index].function_name not in used:
            del library.gradient[index]


def _function_names(nodes: Iterable[Any]) -> Iterator[str]:
    for node in nodes:
        yield node.op
        pending = [] if node.op == "Const" else list(node.attr.values())
        while pending:
            value = pending.pop()
            for call in (value.func, *value.list.func):
                if call.name:
                    yield call.name
                    pending += call.attr.values()
