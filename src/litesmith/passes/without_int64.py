"""Uses int32 throughout, for a target that has no int64.

Nothing proves that the results fit, since the inputs are unknown. So a warning says what is
assumed, and arithmetic that overflows even for small inputs, such as a hash, stays int64.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from litesmith import ops
from litesmith.diagnostics.locations import Named
from litesmith.diagnostics.notices import warn
from litesmith.ir import Builder, Constant, Graph, Op, Operation, Type, Value, constant
from litesmith.ir.types import INT32, INT32_MAX, INT64
from litesmith.passes.integer_bounds import IntegerBounds, Interval
from litesmith.rewrite import RuleSet

rules = RuleSet()

SMALL_INPUTS = Interval(-1024, 1024)
# Their int64 is no choice of ours: it is a layout of bits, or the kernel's only result type.
_NEEDS_INT64 = (ops.Bitcast, ops.NonZero, ops.Multinomial, ops.ReadVariable)


def narrow_interface(graph: Graph) -> None:
    """Make a signature's int64 inputs and outputs int32, with a cast after or before each."""
    bounds = IntegerBounds(graph, SMALL_INPUTS)
    names = []
    with Builder(graph) as builder:
        narrowed = [y.dtype == INT64 and bounds[y].fits_int32 for y in graph.outputs]
        for position, (name, x) in enumerate(zip(graph.input_names, graph.inputs, strict=True)):
            if x.dtype == INT64:
                builder.location = Named(name)
                graph.inputs[position] = Value(Type(INT32, x.shape))
                graph.replace(x, ops.cast(graph.inputs[position], INT64))
                names.append(name)
        for position, (name, y) in enumerate(zip(graph.output_names, graph.outputs, strict=True)):
            if narrowed[position]:
                builder.location = Named(name)
                graph.exit.set_operand(position, _as_int32(y))
                graph.erase_unused([y.producer] if y.producer else [])
                names.append(name)
    if names:
        listed = ", ".join(f"'{name}'" for name in dict.fromkeys(names))
        warn(f"the target has no int64, so these are int32 and must fit in it: {listed}")


@rules.add_for_graph
def int64_as_int32(graph: Graph) -> Iterator[dict[Value, Value]]:
    """An operator on int64 runs in int32, unless it overflows there even for small inputs."""
    operations = [each for each in graph.operations() if _has_int64(each)]
    if not operations:
        return
    bounds = IntegerBounds(graph, SMALL_INPUTS)
    proven = IntegerBounds(graph)
    fitting = [each for each in operations if all(bounds[x].fits_int32 for x in _wide(each))]
    if not all(proven[x].fits_int32 for each in fitting for x in _wide(each)):
        warn("the target has no int64, so the model computes in int32: its integers must fit")
    for operation in fitting:
        if operation.is_erased:
            continue
        Builder.current().location = operation.location
        results = _in_int32(operation)
        pairs = zip(operation.outputs, results, strict=True)
        yield {old: ops.cast(new, old.dtype) for old, new in pairs}


def _has_int64(operation: Operation[Op]) -> bool:
    op = operation.op
    if op.is_opaque or op.regions or isinstance(op, _NEEDS_INT64):
        return False
    return any(x.dtype == INT64 for x in (*operation.inputs, *operation.outputs))


def _wide(operation: Operation[Op]) -> list[Value]:
    """The values that must fit. A constant limit of a minimum or a maximum is clipped instead."""
    values = [x for x in (*operation.inputs, *operation.outputs) if x.dtype == INT64]
    if operation.op in (ops.minimum, ops.maximum):
        return [x for x in values if not isinstance(x, Constant)]
    return values


def _in_int32(operation: Operation[Op]) -> list[Value]:
    op = operation.op
    operands = [_as_int32(x) if x.dtype == INT64 else x for x in operation.inputs]
    if isinstance(op, ops.Cast):
        return [ops.cast(operands[0], INT32 if op.dtype == INT64 else op.dtype)]
    if isinstance(op, ops.ArgReduce):
        op = replace(op, dtype=INT32)
    results = op.results(*operands)
    for old, new in zip(operation.outputs, results, strict=True):
        if new.producer in Builder.current().created:  # later operations have the old symbols
            new.refine_shape(old.shape)
    return results


def _as_int32(x: Value) -> Value:
    if isinstance(x, Constant):
        return constant(np.clip(x.array, -INT32_MAX - 1, INT32_MAX), INT32)
    is_widened = isinstance(x.op, ops.Cast) and x.inputs[0].dtype == INT32
    return x.inputs[0] if is_widened else ops.cast(x, INT32)
