"""Copies of the operands that LiteRT would change while another operator still needs them."""

from __future__ import annotations

from collections.abc import Iterator

from litesmith import ops
from litesmith.ir import Builder, Graph, Op, Operation, Value
from litesmith.ops.operands import has_other_readers
from litesmith.targets.target import current

# Kernels whose result is their operand's memory, and kernels that may write over an operand.
_VIEWS = {"reshape", "squeeze", "expand_dims", "bitcast"}
_OVERWRITERS = {"add": 2, "sub": 2, "mul": 2, "div": 2, "softmax": 1}
_OVERWRITERS |= {"update_slice": 1, "dynamic_update_slice": 1}


def add_copies(graph: Graph) -> None:
    if current().name == "micro":  # it has its own planner, and no XNNPACK
        return
    outputs = set(graph.outputs)
    with Builder(graph) as builder:
        for operation in graph.operations():
            for place in _endangered_places(operation, outputs):
                builder.location = operation.location
                x = operation.inputs[place]
                graph.computed.clear()  # a copy serves one reader
                operation.set_operand(place, ops.Copy()(x))


def _endangered_places(operation: Operation[Op], outputs: set[Value]) -> Iterator[int]:
    op = _kernel(operation)
    inputs = operation.inputs
    if isinstance(op, ops.MatMul) and not (op.transpose_x or op.transpose_y):
        # XNNPACK changes a transpose to suit the right operand, though it is the left one too.
        if (x := inputs[0]) is inputs[1] and x.producer:
            if isinstance(_kernel(x.producer), ops.Transpose):
                yield 1
    for place in _overwritable_places(operation, outputs):
        if _is_view_of_needed(inputs[place], outputs):
            yield place


def _is_view_of_needed(x: Value, outputs: set[Value]) -> bool:
    """Before it overwrites, LiteRT counts the readers of the operand and of its memory's first
    holder, but not those of the tensors between the two."""
    while _is_view(x, outputs):
        assert x.producer
        x = x.inputs[_first_operand(x.producer)]
        if has_other_readers(x):
            taken_over = x.producer and list(_overwritable_places(x.producer, outputs))
            return bool(taken_over or _is_view(x, outputs))
    return False


def _is_view(x: Value, outputs: set[Value]) -> bool:
    if x.producer is None or x in outputs or _kernel(x.producer).name.lower() not in _VIEWS:
        return False
    return x.inputs[_first_operand(x.producer)].producer is not None


def _overwritable_places(operation: Operation[Op], outputs: set[Value]) -> Iterator[int]:
    count = _OVERWRITERS.get(_kernel(operation).name.lower(), 0)
    if count and operation.result not in outputs:
        first = _first_operand(operation)
        for place, x in enumerate(operation.inputs[first : first + count], first):
            is_last_use = len(x.users) == 1 and len(x.users[operation]) == 1
            if x.producer and is_last_use and _may_be_equally_large(x, operation.result):
                yield place


def _may_be_equally_large(a: Value, b: Value) -> bool:
    return not (a.type.is_static and b.type.is_static) or a.type.size == b.type.size


def _first_operand(operation: Operation[Op]) -> int:
    """An operator that is carried over from a .tflite file takes a token first."""
    return int(operation.op.is_opaque and operation.outputs[-1].dtype.names == ("token",))


def _kernel(operation: Operation[Op]) -> Op:
    op = operation.op
    while isinstance(op, ops.Activated | ops.Quantized):
        op = op.op
    return op
