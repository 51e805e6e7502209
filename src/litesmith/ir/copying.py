"""A graph that can be rewritten without changing the one that it was copied from."""

from __future__ import annotations

from dataclasses import fields, replace

from litesmith.ir.builder import computation_key
from litesmith.ir.graph import Graph, Op, Operation, Value


def copy_of(graph: Graph) -> Graph:
    """Constants belong to no graph, and so are shared."""
    copy = Graph()
    copy.is_region = graph.is_region
    values: dict[Value, Value] = {}
    for name, x in zip(graph.input_names, graph.inputs, strict=True):
        values[x] = copy.add_input(name, x.type)
    for operation in graph.operations():
        op = _with_own_regions(operation.op)
        operands = [values.get(x, x) for x in operation.inputs]
        new = Operation(op, operands, [x.type for x in operation.outputs], operation.location)
        new.graph = copy
        new.key = computation_key(op, operands)
        if op.is_pure:
            copy.computed[new.key] = new.outputs
        values.update(zip(operation.outputs, new.outputs, strict=True))
    for old, new_value in values.items():
        new_value.known = old.known
    copy.invariants = {values[x] for x in graph.invariants}
    updates = {name: values.get(x, x) for name, x in graph.updates.items()}
    copy.set_outputs(graph.output_names, [values.get(x, x) for x in graph.outputs], updates)
    return copy


def _with_own_regions(op: Op) -> Op:
    if not op.regions:
        return op
    attributes = {field.name: getattr(op, field.name) for field in fields(op)}
    return replace(op, **{k: copy_of(v) for k, v in attributes.items() if isinstance(v, Graph)})
