"""An ONNX file to a model with one signature."""

from __future__ import annotations

from collections import ChainMap
from contextlib import suppress
from pathlib import Path
from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import require, unknown_name
from litesmith.diagnostics.locations import Named
from litesmith.formats.interface import DEFAULT_SIGNATURE, check_shape_names, input_shape
from litesmith.formats.onnx.file import parse
from litesmith.formats.onnx.importer import Failed, Importer, Scope, opset_of
from litesmith.formats.onnx.ordering import check_size, names_read, needed_nodes
from litesmith.formats.onnx.tensors import declared_shape, dtype_of
from litesmith.ir import Builder, Graph, Model, Type, Value
from litesmith.ir.outline import MAIN, SourceNode
from litesmith.options import Options

TO_FIRST = (0, 3, 1, 2)
TO_LAST = (0, 2, 3, 1)


def read(path: Path, options: Options) -> Model:
    source = parse(path)
    importer = Importer(path, source, options)
    graph = Graph()
    check_size(source.graph.node, importer.functions)
    scope = Scope(ChainMap(), ChainMap(), opset_of(source, 1))
    importer.declare(source.graph, scope)
    inputs, outputs = _ends(source.graph, options, set(scope.items))
    check_shape_names(options, inputs)
    with Builder(graph) as builder:
        for name in inputs:
            builder.location, type = Named(name), _input_type(name, importer, options)
            is_turned = options.channels_last and len(type.shape) == 4
            x = graph.add_input(
                name, type.with_shape(type.shape[a] for a in TO_LAST) if is_turned else type
            )
            scope.items[name] = x
            importer.note(SourceNode(name, "Input", "input", MAIN, builder.location), [name], scope)
            scope.items[name] = ops.transpose(x, TO_FIRST) if is_turned else x
        importer.run(source.graph.node, outputs, scope)
        results = {}
        for name in outputs:
            builder.location = Named(name)
            with suppress(Failed):
                y = importer.item(name, scope)
                require(
                    isinstance(y, Value), f"the output '{name}' is no tensor", "join it into one"
                )
                assert isinstance(y, Value)
                results[name] = (
                    ops.transpose(y, TO_LAST) if options.channels_last and y.rank == 4 else y
                )
        graph.set_outputs(results, results.values())
    key = DEFAULT_SIGNATURE
    outline = list(importer.outline.values())
    problems = list(importer.problems.values())
    return Model({key: graph}, {key: outline}, {key: problems})


def _ends(graph: Any, options: Options, weights: set[str]) -> tuple[list[str], list[str]]:
    """Older files list their weights among the inputs."""
    inputs = [each.name for each in graph.input if each.name not in weights]
    outputs = list(dict.fromkeys(options.outputs or [each.name for each in graph.output]))
    if not (options.inputs or options.outputs):
        return list(dict.fromkeys(inputs)), outputs
    known = {*inputs, *weights, *(name for node in graph.node for name in node.output if name)}
    for name in (*options.inputs, *options.outputs):
        if name not in known:
            raise unknown_name("tensor", name, known)
    nodes = needed_nodes(graph.node, outputs, options.inputs)
    read = {*outputs, *(name for node in nodes for name in names_read(node))}
    return list(dict.fromkeys([*options.inputs, *(n for n in inputs if n in read)])), outputs


def _input_type(name: str, importer: Importer, options: Options) -> Type:
    declaration = importer.declarations.get(name)
    if declaration is None:
        return _inferred_type(name, importer.path, options)
    is_tensor = declaration.type.HasField("tensor_type")
    require(is_tensor, f"the input '{name}' is no tensor", "export it with tensors as inputs")
    shape = input_shape(options, name, declared_shape(declaration))
    require(shape is not None, f"the rank of '{name}' is not known", f"give it: --shape {name}=...")
    return Type(dtype_of(declaration.type.tensor_type.elem_type), shape or ())


def _inferred_type(name: str, path: Path, options: Options) -> Type:
    """Of an inner tensor at which the model is cut."""
    before = read(path, Options(outputs=[name])).graphs[DEFAULT_SIGNATURE].outputs
    require(before, f"the type of '{name}' is not known", "declare it in the model's value_info")
    known = [size if isinstance(size, int) else None for size in before[0].shape]
    return before[0].type.with_shape(input_shape(options, name, known) or ())
