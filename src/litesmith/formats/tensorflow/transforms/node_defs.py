"""Changes a NodeDef into another operator."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from litesmith.formats.tensorflow.graph.op_defs import op_def_of
from litesmith.formats.tensorflow.storage.schema import NodeDef
from litesmith.formats.tensorflow.storage.tensors import dtype_number, write_constant, write_tensor
from litesmith.formats.tensorflow.transforms.edges import control_inputs, set_inputs
from litesmith.formats.wire import TensorFile
from litesmith.ir import Array, Constant

# Annotations that describe the old operator's results, or what it called.
_OUTDATED = ("_output_shapes", "_handle_dtypes", "_handle_shapes", "_read_only_resource_inputs")


def change_operator(node: Any, op: str, inputs: Iterable[str], **types: int | list[int]) -> None:
    """Change a node in place. It keeps its name, device, control inputs and annotations."""
    op_def = op_def_of(op)
    kept = op_def.fields if op_def and op not in ("Const", "Placeholder") else {}
    for name in list(node.attr):
        if name in _OUTDATED or not (name.startswith("_") or name in kept):
            del node.attr[name]
    node.op = op
    node.ClearField("experimental_type")
    set_inputs(node, inputs, control_inputs(node))
    for name, type in types.items():
        node.attr[name].Clear()
        if isinstance(type, list):
            node.attr[name].list.type[:] = type
        else:
            node.attr[name].type = type


def change_to_constant(node: Any, array: Array) -> Any:
    change_operator(node, "Const", [], dtype=dtype_number(array.dtype))
    write_tensor(node.attr["value"].tensor, array)
    return node


def change_to_weights(node: Any, value: Constant, file: TensorFile) -> Any:
    """Make the node a constant that may be large. It is then read again when it is written."""
    change_operator(node, "Const", [], dtype=dtype_number(value.dtype))
    write_constant(node.attr["value"].tensor, value, file)
    return node


def new_weights(name: str, value: Constant, beside: Any, file: TensorFile) -> Any:
    return change_to_weights(NodeDef(name=name, device=beside.device), value, file)


def new_constant(name: str, array: Array, beside: Any) -> Any:
    return change_to_constant(NodeDef(name=name, device=beside.device), array)
