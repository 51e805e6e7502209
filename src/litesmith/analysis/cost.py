"""How large a model is, and how much arithmetic a run takes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from litesmith import ops
from litesmith.diagnostics.locations import CallSite
from litesmith.ir import Constant, Dim, Graph, Op, Operation, dims
from litesmith.ir.outline import SourceNode
from litesmith.ir.types import is_float


def operator_counts(nodes: Iterable[SourceNode]) -> Counter[str]:
    """How often each operator occurs, apart from inputs, constants, variables and identities."""
    return Counter(node.operator for node in nodes if node.role == "operator")


def parameter_count(nodes: Iterable[SourceNode]) -> int:
    """The number of elements in variables, and in float constants that are not scalars.

    Weights count once, however many tensors share them or calls reach them.
    """
    weights = {
        (node.graph, node.name, index) if isinstance(node.location, CallSite) else value: value
        for node in nodes
        for index, value in node.outputs.items()
        if node.role == "parameter" and isinstance(value, Constant)
        if node.operator != "Const" or (is_float(value.dtype) and value.rank)
    }
    sizes = {x.origins or x: x.size for x in sorted(weights.values(), key=lambda x: x.size)}
    return sum(sizes.values())


def multiply_adds(graph: Graph) -> Dim:
    """The multiply-adds of convolutions and matrix products, which outweigh all other work.

    A loop's body is counted once.
    """
    return sum(
        _multiply_adds(operation)
        for each in graph.with_regions()
        for operation in each.operations()
    )


def _multiply_adds(operation: Operation[Op]) -> Dim:
    op = operation.op
    result = operation.result.type
    if isinstance(op, ops.Opaque) and op.shape_graph:
        return multiply_adds(op.shape_graph)
    if isinstance(op, ops.Composite):
        return multiply_adds(op.as_graph([x.type for x in operation.inputs]))
    if isinstance(op, ops.MatMul):
        return result.size * operation.inputs[0].shape[-2 if op.transpose_x else -1]
    if isinstance(op, ops.Weighted):
        x, weights = operation.inputs[:2]
        visited_shape = x.shape if isinstance(op, ops.TransposedConv) else result.shape
        return dims.product(visited_shape[:-1]) * weights.type.size
    return 0
