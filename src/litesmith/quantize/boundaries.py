"""Gives integer types to inputs, outputs, variables, and the values of loops and branches.

Each gets a Quantize on one side and a Dequantize on the other, which rules later remove.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.locations import Named
from litesmith.ir import Builder, Constant, DType, Graph, Op, Operation, Type, Value
from litesmith.ir.types import FLOAT32
from litesmith.quantize.plan import Plan
from litesmith.quantize.ranges import Encoding, spanning
from litesmith.quantize.rewriting import dequantized, quantized
from litesmith.quantize.scales import constant_range

HINT = "keep float inputs and outputs, or give --quantize int8 and --calibration"


def retype_interface(graph: Graph, plan: Plan) -> None:
    """Apply --io-type to a signature's float inputs and outputs."""
    recipe = plan.recipe
    with Builder(graph) as builder:
        for position, (name, y) in enumerate(zip(graph.output_names, graph.outputs, strict=True)):
            if recipe.output_type != "float32" and y.dtype == FLOAT32:
                builder.location = Named(name)
                encoding = _encoding(y, np.dtype(recipe.output_type), plan, f"output '{name}'")
                graph.exit.set_operand(position, quantized(y, encoding))
        for position, (name, x) in enumerate(zip(graph.input_names, graph.inputs, strict=True)):
            if recipe.input_type != "float32" and x.dtype == FLOAT32:
                builder.location = Named(name)
                encoding = _encoding(x, np.dtype(recipe.input_type), plan, f"input '{name}'")
                _retype_input(graph, position, encoding)


def _encoding(x: Value, dtype: DType, plan: Plan, what: str) -> Encoding:
    if encoding := plan.encoding(x, dtype):
        return encoding
    if isinstance(x, Constant):
        return spanning(constant_range(x), dtype)
    for user in x.users:  # some readers of an input may take it unrounded
        if isinstance(op := user.op, ops.Quantize) and op.dtype.itemsize == dtype.itemsize:
            return Encoding(op.dtype, op.quantization).as_type(dtype)
    raise Refusal(f"the {what} cannot be {dtype}: it has no range", HINT)


def retype_links(plan: Plan) -> None:
    """Apply the plan to variables, loops and branches."""
    reads = [
        each
        for graph in plan.graphs
        for each in graph.operations()
        if isinstance(each.op, ops.ReadVariable) and each.result in plan.made
    ]
    variables = {
        op.variable: plan.made[x.result] for x in reads if isinstance(op := x.op, ops.ReadVariable)
    }
    for graph in plan.graphs:
        with Builder(graph) as builder:
            for operation in graph.operations():
                builder.location = operation.location
                op = operation.op
                if isinstance(op, ops.ReadVariable) and op.variable in variables:
                    read = replace(op, type=_typed(op.type, variables[op.variable]))
                    _replace(operation, read.results())
                elif isinstance(op, ops.While | ops.If):
                    _retype_regions(operation, op, plan)
            for position, name in enumerate(graph.updated, len(graph.output_names)):
                if name in variables:
                    builder.location = Named(name)
                    _retype_output(graph, position, variables[name])
    with Builder(Graph()):
        for name, encoding in variables.items():
            initial = quantized(plan.model.variables[name], encoding)
            assert isinstance(initial, Constant)
            plan.model.variables[name] = initial


def _retype_regions(owner: Operation[Op], op: ops.While | ops.If, plan: Plan) -> None:
    arguments = [plan.made.get(x) for x in op.regions[0].inputs]
    results = [plan.made.get(y) for y in owner.outputs]
    if not any((*arguments, *results)):
        return
    for region in op.regions:
        gives_results = not (isinstance(op, ops.While) and region is op.condition)
        with Builder(region, owner.location):
            for position, encoding in enumerate(results):
                if encoding and gives_results:
                    _retype_output(region, position, encoding)
            for position, encoding in enumerate(arguments):
                if encoding:
                    _retype_input(region, position, encoding)
    operands = list(owner.inputs)
    for position, encoding in enumerate(arguments, len(operands) - len(arguments)):
        if encoding:
            operands[position] = quantized(operands[position], encoding)
    types = tuple(_typed(t, e) if e else t for t, e in zip(op.types, results, strict=True))
    _replace(owner, replace(op, types=types).results(*operands))


def _retype_input(graph: Graph, position: int, encoding: Encoding) -> None:
    old = graph.inputs[position]
    new = graph.inputs[position] = Value(_typed(old.type, encoding))
    if old in graph.invariants:
        graph.invariants.add(new)
    graph.replace(old, dequantized(new))


def _retype_output(graph: Graph, position: int, encoding: Encoding) -> None:
    graph.exit.set_operand(position, quantized(graph.exit.inputs[position], encoding))


def _replace(operation: Operation[Op], results: list[Value]) -> None:
    graph = Builder.current().graph
    for old, new in zip(operation.outputs, results, strict=True):
        graph.replace(old, new if new.dtype == old.dtype else dequantized(new))
    graph.erase_unused([operation])


def _typed(type: Type, encoding: Encoding) -> Type:
    return Type(encoding.dtype, type.shape, encoding.quantization)


def add_outputs(graph: Graph, names: Mapping[Value, str]) -> None:
    """Add those of the values that this graph computes to its outputs."""
    own = {name: x for x, name in names.items() if x.producer and x.producer.graph is graph}
    if own:
        graph.set_outputs(
            [*graph.output_names, *own], [*graph.outputs, *own.values()], graph.updates
        )
