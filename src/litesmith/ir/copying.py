"""A graph that can be rewritten without changing the one that it was copied from."""

from __future__ import annotations

from dataclasses import fields, replace

from litesmith.ir.builder import computation_key
from litesmith.ir.graph import Graph, Op, Operation, Value


def copy_of(graph: Graph, values: dict[Value, Value] | None = None) -> Graph:
    """`values` gets the copy of each value. Constants belong to no graph, and so are shared."""
    copy = Graph()
    copy.is_region = graph.is_region
    copy.usual_sizes = graph.usual_sizes
    values = {} if values is None else values
    for name, x in zip(graph.input_names, graph.inputs, strict=True):
        values[x] = copy.add_input(name, x.type)
    for operation in graph.operations():
        op = _with_own_regions(operation.op, values)
        operands = [values.get(x, x) for x in operation.inputs]
        new = Operation(op, operands, [x.type for x in operation.outputs], operation.location)
        new.graph = copy
        new.key = computation_key(op, operands)
        if op.is_pure:
            copy.computed[new.key] = new.outputs
        values.update(zip(operation.outputs, new.outputs, strict=True))
    for old in (*graph.inputs, *(y for each in graph.operations() for y in each.outputs)):
        values[old].known = old.known
    copy.invariants = {values[x] for x in graph.invariants}
    updates = {name: values.get(x, x) for name, x in graph.updates.items()}
    copy.set_outputs(graph.output_names, [values.get(x, x) for x in graph.outputs], updates)
    return copy


def _with_own_regions(op: Op, values: dict[Value, Value]) -> Op:
    if not op.regions:
        return op
    attributes = {field.name: getattr(op, field.name) for field in fields(op)}
    regions = {name: x for name, x in attributes.items() if isinstance(x, Graph)}
    return replace(op, **{name: copy_of(region, values) for name, region in regions.items()})
