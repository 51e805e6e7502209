"""Operators that we do not know, written as custom ones for a kernel of the user's own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.graph.op_defs import op_def_of
from litesmith.formats.tensorflow.graph.scopes import control_op
from litesmith.formats.tensorflow.storage.schema import DATA_TYPES, REFERENCE_OFFSET
from litesmith.formats.tensorflow.storage.tensors import read_dtype, read_shape, read_tensor
from litesmith.ir import DType, Type, Value, dims
from litesmith.ir.types import FLOAT32
from litesmith.ops.operands import array_of
from litesmith.options import Options

DETECTION = "TFLite_Detection_PostProcess"  # every LiteRT has its kernel
UNRANKED = (dims.named("unknown_rank"),)  # stands for the shape of a result of unknown rank


def is_allowed(node: Node, options: Options) -> bool:
    op_def = op_def_of(node.op)
    is_plain = not control_op(node) and not (op_def and op_def.takes_state)
    return node.op == DETECTION or (options.allow_custom_ops and is_plain)


def result_types(node: Node, operands: list[Value], read: set[int]) -> list[Type]:
    if node.op == DETECTION:
        return _detection_types(plain_attributes(node))
    return _types(node, operands, read)


def plain_attributes(node: Node) -> dict[str, Any]:
    """Return a node's attributes as numbers, strings and lists."""
    op_def = op_def_of(node.op)
    names = sorted({*node.proto.attr, *(op_def.defaults if op_def else ())})
    return {name: _plain(node, name) for name in names if not name.startswith("_")}


def require_known_ranks(operands: Iterable[object]) -> None:
    for operand in operands:
        if isinstance(operand, Value) and operand.shape == UNRANKED:
            hint = "give that node the attribute _output_shapes, or lower it with a --plugin"
            raise Refusal("it reads a custom operator's result, whose rank is unknown", hint)


def _types(node: Node, operands: list[Value], read: set[int]) -> list[Type]:
    shapes = node.recorded_shapes()
    listed = node.raw("_output_types")
    count = max(len(shapes), node.output_count, max(read, default=0) + 1)
    require(
        count == 1 or op_def_of(node.op) or not node.caller,
        "in a function, its outputs cannot be told apart",
    )

    def dtype(index: int) -> DType:
        if listed is not None and index < len(listed.list.type):
            return read_dtype(listed.list.type[index])
        if op_def_of(node.op) or node.raw("T") or node.raw("dtype") or not operands:
            return node.output_dtype(index)
        return operands[0].dtype

    def shape(index: int) -> tuple[dims.Dim, ...]:
        sizes = shapes[index] if index < len(shapes) else None
        return UNRANKED if sizes is None else tuple(dims.fresh() if s is None else s for s in sizes)

    return [Type(dtype(index), shape(index)) for index in range(count)]


def _detection_types(attributes: dict[str, Any]) -> list[Type]:
    detections = attributes.get("max_detections")
    classes = attributes.get("max_classes_per_detection")
    require(
        isinstance(detections, int) and isinstance(classes, int),
        "it lacks its limits on detections",
    )
    count = int(attributes["max_detections"] * attributes["max_classes_per_detection"])
    return [Type(FLOAT32, shape) for shape in ((1, count, 4), (1, count), (1, count), (1,))]


def _plain(node: Node, name: str) -> Any:
    value = node.raw(name)
    kind = value.WhichOneof("value") if value is not None else None
    if kind == "list":
        return [
            _element(node, name, field.name, x)
            for field, items in value.list.ListFields()
            for x in items
        ]
    return [] if kind is None else _element(node, name, kind, getattr(value, kind))


def _element(node: Node, name: str, kind: str, value: Any) -> Any:
    if kind == "s":
        text = value.decode(errors="replace")
        return text if text.encode() == value else value
    if kind == "type":
        index = value % REFERENCE_OFFSET
        return DATA_TYPES[index].lower() if index < len(DATA_TYPES) else value
    if kind == "shape":
        sizes = read_shape(value)
        return None if sizes is None else [-1 if size is None else size for size in sizes]
    if kind == "tensor":
        return array_of(read_tensor(value, node.context.file), f"the attribute '{name}'").tolist()
    require(
        kind in ("i", "f", "b"), f"its attribute '{name}' cannot be stored in a custom operator"
    )
    return value
