"""Copies of the operands that LiteRT would change while another operator still needs them."""

from __future__ import annotations

from collections.abc import Iterator

from litesmith import ops
from litesmith.ir import Builder, Graph, Op, Operation, Use, Value
from litesmith.kernels import running_kernel, unwrapped
from litesmith.kernels.passthrough import Passthrough
from litesmith.ops.operands import has_other_readers
from litesmith.rewrite import RuleSet
from litesmith.targets.target import Target

rules = RuleSet()


@rules.add_for_graph
def add_copies(graph: Graph, *, target: Target) -> Iterator[dict[Use, Value]]:
    """An operator gets a copy of an operand that LiteRT would overwrite while it is needed."""
    if not target.reuses_operands:
        return
    outputs = set(graph.outputs)
    for operation in graph.operations():
        for position in _positions_to_copy(operation, outputs):
            Builder.current().location = operation.location
            graph.computed.clear()  # a copy serves one reader, so the builder must not share it
            yield {Use(operation, position): ops.Copy()(operation.inputs[position])}


def _positions_to_copy(operation: Operation[Op], outputs: set[Value]) -> Iterator[int]:
    op = unwrapped(operation.op)
    inputs = operation.inputs
    if isinstance(op, ops.MatMul) and not (op.transpose_x or op.transpose_y):
        # XNNPACK changes a transpose to suit the right operand, though it is the left one too.
        if (x := inputs[0]) is inputs[1] and x.producer:
            if isinstance(unwrapped(x.producer.op), ops.Transpose):
                yield 1
    if not any(_is_view(x, outputs) for x in inputs):
        return
    for position in _overwritable_positions(operation, outputs):
        if _is_view_of_live_tensor(inputs[position], outputs):
            yield position


def _is_view_of_live_tensor(x: Value, outputs: set[Value]) -> bool:
    """Whether x shares its memory with a tensor whose other readers LiteRT overlooks.

    Before it overwrites, LiteRT counts the readers of the operand and of the tensor that first held
    its memory, but not those of the views between the two.
    """
    while _is_view(x, outputs):
        assert x.producer
        x = x.inputs[_first_operand(x.producer)]
        if has_other_readers(x):
            reused_operands = x.producer and list(_overwritable_positions(x.producer, outputs))
            return bool(reused_operands or _is_view(x, outputs))
    return False


def _is_view(x: Value, outputs: set[Value]) -> bool:
    if x.producer is None or x in outputs:
        return False
    kernel = running_kernel(x.producer.op)
    if kernel is None or not kernel.is_view:
        return False
    return x.inputs[_first_operand(x.producer)].producer is not None


def _overwritable_positions(operation: Operation[Op], outputs: set[Value]) -> Iterator[int]:
    kernel = running_kernel(operation.op)
    count = kernel.overwrites if kernel else 0
    if count and operation.result not in outputs:
        first = _first_operand(operation)
        for position, x in enumerate(operation.inputs[first : first + count], first):
            is_last_use = len(x.users) == 1 and len(x.users[operation]) == 1
            if x.producer and is_last_use and _may_be_equally_large(x, operation.result):
                yield position


def _may_be_equally_large(a: Value, b: Value) -> bool:
    return not (a.type.is_static and b.type.is_static) or a.type.size == b.type.size


def _first_operand(operation: Operation[Op]) -> int:
    """The position of the kernel's first operand. A passthrough has a token before it."""
    return 1 if isinstance(operation.op, Passthrough) else 0
