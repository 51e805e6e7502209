"""Finds each variable's value by following the model's own restore graph or object graph.

Checkpoint keys cannot be guessed from names: every Keras and Saver forms them differently.
"""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any

from litesmith.diagnostics.errors import ConversionError, Refusal, require
from litesmith.formats.tensorflow.graph.node_graph import CALLS, NodeGraph, split_tensor_name
from litesmith.formats.tensorflow.graph.nodes import Node, Output
from litesmith.formats.tensorflow.graph.table_contents import Tables
from litesmith.formats.tensorflow.storage.checkpoint import Checkpoint
from litesmith.formats.tensorflow.storage.tensors import read_shape
from litesmith.ir import Array, Constant, Type, dims
from litesmith.ir.types import STRING
from litesmith.ops.operands import array_of

VARIABLES = ("VarHandleOp", "VariableV2", "Variable")


class Variables:
    def __init__(
        self, graph: NodeGraph, meta_graph: Any = None, prefix: Path | None = None
    ) -> None:
        self._graph = graph
        self._meta_graph = meta_graph
        self._prefix = prefix
        self._values: dict[str, Constant] = {}
        self._string_lists: dict[Node, Array] = {}

    def value(self, variable: Node) -> Constant:
        name = variable_name(variable)
        if name not in self._values:
            hint = "convert the SavedModel, or freeze the graph first"
            require(self._prefix, "a GraphDef holds no value for this variable", hint)
            try:
                value = self._stored(name)
            except Refusal as refusal:  # the fault is the file's, so say it once
                raise ConversionError(refusal.errors) from None
            if value is None:
                raise Refusal("the checkpoint holds no value for this variable")
            _check_type(variable, value.type)
            self._values[name] = value
        return self._values[name]

    def _stored(self, name: str) -> Constant | None:
        if name in self._restores:
            restore, index = self._restores[name]
            key = self._string(restore, 1, index)
            part = self._string(restore, 2, index)
            return self._checkpoint.tensor(key, part.decode(errors="replace"))
        return self._checkpoint.tensor(self._captures[name]) if name in self._captures else None

    @cached_property
    def tables(self) -> Tables:
        assets = self._meta_graph.asset_file_def if self._meta_graph else ()
        names = {split_tensor_name(each.tensor_info.name)[0]: each.filename for each in assets}
        return Tables(self._graph, self._prefix and self._prefix.parent.parent / "assets", names)

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        assert self._prefix is not None
        return Checkpoint(self._prefix)

    @cached_property
    def _restores(self) -> dict[str, Output]:
        """For each variable, the output of a RestoreV2 that is assigned to it."""
        restore_op = self._meta_graph.saver_def.restore_op_name
        roots = [self._graph.find(restore_op)[0]] if restore_op else []
        restores = {}
        for node in self._graph.sorted_from(roots):
            if node.op in ("Assign", "AssignVariableOp") and len(node.inputs) == 2:
                (variable, _), source = map(skip_identities, node.inputs)
                if variable.op in VARIABLES and source[0].op == "RestoreV2":
                    restores[variable_name(variable)] = source
        return restores

    @cached_property
    def _captures(self) -> dict[str, bytes]:
        """For each variable that a function captures, its key by way of the object graph.

        A Keras 3 model under `tf.saved_model.save` needs this: its restore graph fills copies.
        """
        functions = self._meta_graph.object_graph_def.concrete_functions
        numbers = {}
        for node in self._graph.nodes.values():
            if node.proto.op in CALLS and (call := node.raw("f")) and call.func.name in functions:
                operands = [text for text in node.proto.input if not text.startswith("^")]
                captured = list(functions[call.func.name].bound_inputs)
                for text, number in zip(operands[::-1], captured[::-1], strict=False):
                    if (source := self._graph.find(text)[0]).op in VARIABLES:
                        numbers[variable_name(source)] = number
        keys = self._checkpoint.object_keys() if numbers else {}
        return {name: keys[number] for name, number in numbers.items() if number in keys}

    def _string(self, restore: Node, operand: int, index: int) -> bytes:
        require(len(restore.inputs) == 3, "the restore graph is damaged")
        node, _ = skip_identities(restore.inputs[operand])
        if node not in self._string_lists:
            require(node.op == "Const", "the checkpoint's keys are not constants")
            self._string_lists[node] = array_of(node.tensor("value"), "the list of keys").ravel()
        strings = self._string_lists[node]
        require(strings.dtype == STRING and index < len(strings), "the restore graph is damaged")
        return bytes(strings[index])


def variable_name(variable: Node) -> str:
    """Return the name of a node's variable. Nodes with one shared name are one variable."""
    if variable.variable is None:
        variable.variable = f"{variable['container']}/{variable['shared_name'] or variable.name}"
    return variable.variable


def skip_identities(output: Output) -> Output:
    node, index = output
    while node.op in ("Identity", "IdentityN") and index < len(node.inputs):
        node, index = node.inputs[index]
    return node, index


def _check_type(variable: Node, stored: Type) -> None:
    # Old graphs write an unknown shape as an empty one.
    shape = read_shape(variable["shape"]) or stored.shape
    sizes = [dims.fresh() if size is None else size for size in shape]
    declared = Type(variable.dtype("dtype"), tuple(sizes))
    if not declared.admits(stored):
        raise Refusal(f"it is declared {declared}, but the checkpoint has {stored}")
