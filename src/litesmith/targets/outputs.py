"""Copies for the outputs that LiteRT cannot hand over as they are."""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.diagnostics.locations import Named
from litesmith.ir import Builder, Constant, Graph, Op, Value, constant, dims
from litesmith.ir.types import INT32, STRING, dtype_name
from litesmith.targets.kernels import kernel_dtypes

# The operands whose elements decide the size of an operator's result.
_SIZING_OPERANDS: dict[type[Op], slice] = {
    ops.Range: slice(0, 3),
    ops.Random: slice(0, 1),
    ops.StridedSlice: slice(1, 4),
    ops.Window: slice(1, 3),
    ops.ScatterNd: slice(2, 3),
    ops.SegmentReduce: slice(1, 3),
    **dict.fromkeys([ops.Reshape, ops.BroadcastTo, ops.Tile, ops.Pad, ops.MirrorPad], slice(1, 2)),
    **dict.fromkeys([ops.TopK, ops.OneHot, ops.Multinomial], slice(1, 2)),
    **dict.fromkeys([ops.SpaceToBatch, ops.BatchToSpace, ops.Resize], slice(1, 2)),
    **dict.fromkeys([ops.TransposedConv, ops.TransposedConv3D], slice(3, 4)),
}


def separate_outputs(graph: Graph) -> None:
    names = dict(zip(graph.inputs[::-1], graph.input_names[::-1], strict=True))
    unallocated = set() if graph.is_region else _unallocated_when_empty(graph)
    outputs = []
    with Builder(graph) as builder:
        for name, value in zip(graph.output_names, graph.outputs, strict=True):
            builder.location = Named(name)
            value = _unpacked(value)
            if isinstance(value, Constant):
                if graph.is_region and value.dtype == STRING:  # or the process ends
                    places = np.arange(value.size, dtype=INT32).reshape(value.array.shape)
                    value = ops.LateGather()(ops.reshape(value, [-1]), places)
            elif value in unallocated:
                value = _allocated_copy(value)
            elif names.setdefault(value, name) != name:
                value = _copy(value)  # a tensor has one name
            graph.computed.clear()  # or the builder would share the copies again
            outputs.append(value)
        before = [x.producer for x in graph.exit.inputs if x.producer]
        graph.set_outputs(graph.output_names, outputs, graph.updates)
        graph.erase_unused(before)


def _unpacked(x: Value) -> Value:
    """XNNPACK unpacks constants for its own use, and then fails to fill an output with one."""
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
    from_shapes: set[Value] = set()
    for operation in graph.operations() if may_be_empty else ():
        is_prepared = all(x in from_shapes or isinstance(x, Constant) for x in operation.inputs)
        if operation.op == ops.shape_of or (operation.inputs and is_prepared):
            from_shapes.update(operation.outputs)
    return {x for x in may_be_empty if x in from_shapes or _is_sized_while_running(x)}


def _is_sized_while_running(x: Value) -> bool:
    op = x.op
    while isinstance(op, ops.Quantized | ops.Activated):
        op = op.op
    if op is None:
        return False
    if isinstance(op, ops.NonZero | ops.Unique) or op.regions:
        return True
    if isinstance(op, ops.TopK) and not x.inputs[0].type.is_static:
        return True
    sizing = x.inputs[_SIZING_OPERANDS.get(type(op), slice(0))]
    return not all(isinstance(operand, Constant) for operand in sizing)


def _allocated_copy(x: Value) -> Value:
    """Unlike a reshape, a cast never runs while the model is prepared, and needs no sizes."""
    cast = ops.Cast(x.dtype)
    has_kernel = dtype_name(x.dtype) in kernel_dtypes(cast) and not x.type.quantization
    return cast(x) if has_kernel else _copy(x)


def _copy(x: Value) -> Value:
    sizes = [size if isinstance(size, int) else -1 for size in x.shape]
    is_spelled = sizes.count(-1) + (0 in sizes) <= 1
    return ops.Reshape()(x, sizes if is_spelled else ops.shape_of(x))
