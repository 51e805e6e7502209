"""Copies for the outputs that LiteRT cannot return as they are."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from litesmith import ops
from litesmith.diagnostics.locations import Named
from litesmith.ir import Builder, Constant, Graph, Use, Value, constant, dims
from litesmith.ir.types import INT32, STRING, dtype_name
from litesmith.kernels import kernel_for, unwrapped
from litesmith.rewrite import RuleSet
from litesmith.targets.target import Target

rules = RuleSet()


@rules.add_for_graph
def separate_outputs(graph: Graph, *, target: Target) -> Iterator[dict[Use, Value]]:
    """An output is copied if it would otherwise lack a name or memory of its own."""
    # Reversed, so that an input that is listed twice keeps its first name.
    names = dict(zip(graph.inputs[::-1], graph.input_names[::-1], strict=True))
    unallocated = set() if graph.is_region else _unallocated_when_empty(graph)
    for position, (name, old) in enumerate(zip(graph.output_names, graph.outputs, strict=True)):
        Builder.current().location = Named(name)
        value = _unpacked(old)
        if isinstance(value, Constant):
            if graph.is_region and value.dtype == STRING:  # returning it would crash LiteRT
                indices = np.arange(value.size, dtype=INT32).reshape(value.array.shape)
                value = ops.LateGather()(ops.reshape(value, [-1]), indices)
        elif value in unallocated:
            value = _allocated_copy(value, target)
        elif names.setdefault(value, name) != name:
            # A tensor has one name.
            value = _allocated_copy(value, target) if has_unsure_shape(value) else _copy(value)
        graph.computed.clear()  # or the builder would share the copies again
        if value is not old:
            yield {Use(graph.exit, position): value}


def has_unsure_shape(x: Value) -> bool:
    """Return whether only a file declares the shape, and the runtime may work out another."""
    return isinstance(x.op, ops.Opaque) and x.op.shape_graph is None


def _unpacked(x: Value) -> Value:
    """Fold a dequantized constant, which XNNPACK keeps to itself and writes to no output."""
    match x:
        case Value(ops.Dequantize() as op, [Constant() as stored]):
            return constant(op.evaluate(stored.array), x.dtype)
    return x


def _unallocated_when_empty(graph: Graph) -> set[Value]:
    """The outputs that may be empty and then have no memory, so that Python cannot fetch them.

    They are those that LiteRT does not plan ahead: a kernel sizes them as it runs, or they
    follow from shapes alone and are computed while the model is prepared.
    """
    may_be_empty = [x for x in graph.outputs if not dims.is_non_negative(x.type.size - 1)]
    if not may_be_empty:
        return set()
    from_shapes: set[Value] = set()
    for operation in graph.operations():
        is_prepared = all(x in from_shapes or isinstance(x, Constant) for x in operation.inputs)
        if operation.op == ops.shape_of or (operation.inputs and is_prepared):
            from_shapes.update(operation.outputs)
    return {x for x in may_be_empty if x in from_shapes or is_sized_while_running(x)}


def is_sized_while_running(x: Value) -> bool:
    if x.op is None:
        return False
    op = unwrapped(x.op)
    kernel = kernel_for(op)
    if kernel is None:
        return False
    if kernel.is_sized_by_data:
        return True
    if kernel.is_sized_late and not x.inputs[0].type.is_static:
        return True
    sizing = [each for position, each in enumerate(x.inputs) if position in kernel.sizing_operands]
    return not all(isinstance(operand, Constant) for operand in sizing)


def _allocated_copy(x: Value, target: Target) -> Value:
    """Copy x by a cast to its own type if there is such a kernel, or else by a reshape.

    Unlike a reshape, a cast never runs while the model is prepared, and needs no sizes.
    """
    cast = ops.Cast(x.dtype)
    has_kernel = dtype_name(x.dtype) in target.dtypes_of(cast) and not x.type.quantization
    return cast(x) if has_kernel else _copy(x)


def _copy(x: Value) -> Value:
    sizes = ops.constant_sizes(x.shape)
    return ops.Reshape()(x, ops.shape_of(x) if sizes is None else sizes)
