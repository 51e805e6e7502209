"""Rewrites what reads a resource variable's handle to read its value, in functions too."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from litesmith.diagnostics.errors import require
from litesmith.formats.ordering import in_dependency_order
from litesmith.formats.tensorflow.graph.node_graph import CALLS, MAX_REGION_DEPTH
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.storage.tensors import dtype_number, write_shape
from litesmith.formats.tensorflow.transforms import edges
from litesmith.formats.tensorflow.transforms.editor import GraphEditor
from litesmith.formats.tensorflow.transforms.node_defs import (
    change_operator,
    change_to_constant,
    new_constant,
)
from litesmith.ir.types import INT32

WRITTEN = "it changes a variable, or uses one in a way that a constant cannot stand in for"
WRITTEN_HINT = "export a signature that only reads its variables, or cut it off with --outputs"
MAX_DEPTH = 4 * MAX_REGION_DEPTH

Types = Mapping[int, int]  # the value's DataType, for each position that holds a handle

# Operators that pass on their first operand, with the names of the outputs that carry it.
_PASSING = {"Identity": ["output"], "Enter": ["output"], "Switch": ["output_false", "output_true"]}
_READS = {"ReadVariableOp": "Identity", "ResourceGatherNd": "GatherNd", "VariableShape": "Shape"}


class Rewritten(NamedTuple):
    handles: dict[str, int]  # every tensor that was a handle
    renamed: dict[str, str]  # in a function, the names of outputs change with the operator
    added: list[Any]


class HandleRemover:
    def __init__(self, editor: GraphEditor) -> None:
        self._editor = editor
        self._functions = {f.signature.name: f for f in editor.graph_def.library.function}
        self._copies: dict[object, tuple[str, Types]] = {}

    def rewrite(
        self, nodes: Sequence[Any], handles: Mapping[str, int], depth: int = 0
    ) -> Rewritten:
        """Make these nodes read values where they read these handles.

        `depth` counts the functions around them. Only in a function do edges name the output.
        """
        require(depth < MAX_DEPTH, f"variables pass through more than {MAX_DEPTH} functions")
        result = Rewritten(dict(handles), {}, [])
        names = {node.name for node in nodes}

        def output(node: Any, argument: str, index: int, offset: int = 0) -> str:
            if depth:
                return f"{node.name}:{argument}:{index}"
            return edges.tensor_name(node.name, offset + index)

        for node in _after_their_inputs(nodes):
            data = [
                edge if depth else edges.canonical(edge) for edge in node.input if edge[:1] != "^"
            ]
            types = {
                i: result.handles[edge] for i, edge in enumerate(data) if edge in result.handles
            }
            if not types:
                continue
            if node.op in _PASSING:
                change_operator(node, node.op, data, T=types.get(0, 0))
                for offset, argument in enumerate(_PASSING[node.op]):
                    result.handles[output(node, argument, 0, offset)] = types.get(0, 0)
            elif node.op in _READS:
                old = output(node, "value", 0)
                change_operator(node, _READS[node.op], data, **{_type_attribute(node.op): types[0]})
                result.renamed[old] = output(node, "output", 0)
            elif node.op == "ResourceGather":
                batch_dims = Node(node, self._editor.original.context)["batch_dims"]
                int32 = dtype_number(INT32)
                axis = new_constant(f"{node.name}/axis", np.array(batch_dims, np.int32), node)
                while axis.name in names:
                    axis.name += "_"
                names.add(axis.name)
                result.added.append(axis)
                if not depth and self._editor.nodes[edges.node_name(data[1])].op != "Switch":
                    # This control edge keeps the constant in the frame of any loop around it.
                    axis.input.append(f"^{edges.node_name(data[1])}")
                change_operator(
                    node,
                    "GatherV2",
                    [*data, output(axis, "output", 0)],
                    Tparams=types[0],
                    Taxis=int32,
                )
            elif node.op == "VarIsInitializedOp":
                result.renamed[output(node, "is_initialized", 0)] = output(node, "output", 0)
                change_to_constant(node, np.array(True))
            else:
                for (argument, index, offset), type in self._pass_to_functions(node, types, depth):
                    result.handles[output(node, argument, index, offset)] = type
        if depth:
            for node in nodes:
                node.input[:] = [result.renamed.get(edge, edge) for edge in node.input]
        return result

    def _pass_to_functions(
        self, node: Any, types: Types, depth: int
    ) -> list[tuple[tuple[str, int, int], int]]:
        """Retype a call, loop or conditional, and return its outputs that were handles.

        Each is given by its argument's name, its index in that and the argument's offset, with
        the type of its value.
        """
        kind = node.op.removeprefix("Stateless")
        returned = types
        if node.op in self._functions:
            node.op, returned = self._copy(node.op, types, depth)
            results = self._functions[node.op].signature.output_arg
            return [((results[index].name, 0, index), type) for index, type in returned.items()]
        if kind not in (*CALLS, "If", "Case", "While", "IdentityN"):
            raise Node(node, self._editor.original.context).failure(WRITTEN, WRITTEN_HINT)
        first_argument = 1 if kind in ("If", "Case") else 0  # their first operand picks the branch
        arguments = {index - first_argument: type for index, type in types.items()}
        for name in ("f", "then_branch", "else_branch", "branches", "cond", "body"):
            if name in node.attr:
                value = node.attr[name]
                for call in value.list.func if name == "branches" else [value.func]:
                    call.name, returned = self._copy(call.name, arguments, depth)
        for name, changed in (("T", arguments), ("Tin", arguments), ("Tout", returned)):
            if name in node.attr:
                for index, type in changed.items():
                    node.attr[name].list.type[index] = type
        if "output_shapes" in node.attr:
            shapes = node.attr["output_shapes"].list.shape
            for index in returned:
                if index < len(shapes):
                    write_shape(shapes[index], None)
        change_operator(node, node.op, [edge for edge in node.input if not edge.startswith("^")])
        return [(("output", index, 0), type) for index, type in returned.items()]

    def _copy(self, name: str, types: Types, depth: int) -> tuple[str, Types]:
        """Copy a function so that it takes values for these handles.

        Return the name of the copy, and those of its results that were handles.
        """
        key = name, *sorted(types.items())
        if key not in self._copies:
            require(name in self._functions, f"the function '{name}' is missing")
            function = self._editor.graph_def.library.function.add()
            function.CopyFrom(self._functions[name])
            signature = function.signature
            while signature.name in self._functions:
                signature.name += "_frozen"
            self._functions[signature.name] = function
            function.attr.pop("_input_shapes", None)
            for index, type in types.items():
                _retype(signature.input_arg[index], type)
                function.arg_attr.pop(index, None)
                function.resource_arg_unique_id.pop(index, None)
            handles = {signature.input_arg[index].name: type for index, type in types.items()}
            body = self.rewrite(list(function.node_def), handles, depth + 1)
            function.node_def.extend(body.added)
            returned = {}
            for index, result in enumerate(signature.output_arg):
                edge = function.ret[result.name]
                function.ret[result.name] = body.renamed.get(edge, edge)
                if edge in body.handles:
                    returned[index] = body.handles[edge]
                    _retype(result, body.handles[edge])
            self._copies[key] = signature.name, returned
        return self._copies[key]


def _type_attribute(op: str) -> str:
    return "Tparams" if op == "ResourceGatherNd" else "T"


def _retype(argument: Any, type: int) -> None:
    argument.type = type
    argument.ClearField("handle_data")
    argument.ClearField("experimental_full_type")


def _after_their_inputs(nodes: Sequence[Any]) -> list[Any]:
    """Sort the nodes of a graph or of a function. A loop's back edges are ignored."""
    by_name = {node.name: node for node in nodes}

    def sources_of(name: str) -> list[str]:
        names = [edge.partition(":")[0] for edge in by_name[name].input]
        return [each for each in names if each in by_name and by_name[each].op != "NextIteration"]

    order = in_dependency_order(by_name, sources_of, on_cycle=lambda _node, _source: None)
    return [by_name[name] for name in order]
