"""Stores weights as float16 or int8, while activations stay float32."""

from __future__ import annotations

from collections.abc import Collection, Container
from functools import partial

import numpy as np

from litesmith import ops
from litesmith.analysis.weights import weight_reads
from litesmith.diagnostics.locations import Named, name_of
from litesmith.diagnostics.progress import tracked
from litesmith.ir import (
    Array,
    Builder,
    Constant,
    Graph,
    Op,
    Operation,
    Quantization,
    Type,
    Value,
)
from litesmith.ir.constants import SMALL
from litesmith.ir.threads import in_slices
from litesmith.ir.types import FLOAT16, FLOAT32, INT8, UNIT_SCALE

BLOCK = 1 << 20  # elements that are worked on at a time, to keep temporaries small


def kernel_of(op: Op) -> Op:
    return op.op if isinstance(op, ops.Activated) else op


def to_float16(graphs: Collection[Graph], kept: Container[str]) -> None:
    def stays_float32(operation: Operation[Op]) -> bool:
        is_fixed = operation.op.is_opaque or isinstance(operation.op, ops.SequenceLstm)
        return is_fixed or name_of(operation.location) in kept

    reads = weight_reads(graphs)
    # Narrowing these for some of their readers would add a copy.
    excluded = {x for x in reads if any(stays_float32(operation) for operation, _ in reads[x])}
    for graph in (part for each in graphs for part in each.with_regions()):
        narrowed: dict[Value, Value | None] = {}
        with Builder(graph) as builder:
            for operation in tracked(graph.operations(), "quantizing"):
                for index, x in enumerate(() if stays_float32(operation) else operation.inputs):
                    if isinstance(x, Constant) and x.dtype == FLOAT32 and x.size > SMALL:
                        builder.location = Named(f"{name_of(operation.location)}/weights")
                        if x not in narrowed:
                            narrowed[x] = None if x in excluded else _as_float16(x)
                        if (wide := narrowed[x]) is not None:
                            operation.set_operand(index, wide)


def _as_float16(x: Constant) -> Value | None:
    """Zeros may yet be left out, and what is out of range must stay as it is."""
    largest = _largest(x.array, None)[0]
    if not 0 < largest <= np.finfo(FLOAT16).max:
        return None
    return ops.Widen()(Constant(Type(FLOAT16, x.shape), lambda: x.array.astype(FLOAT16)))


def to_int8(
    graphs: Collection[Graph], kept: Container[str], leaves_dense: bool, dense_by_row: bool
) -> None:
    """Depthwise and grouped convolutions stay float: XNNPACK would not take them otherwise."""
    reads = weight_reads(graphs)
    known: dict[tuple[Value, int | None], Constant | None] = {}

    def takes_int8(operation: Operation[Op], position: int) -> bool:
        op = kernel_of(operation.op)
        positions, _ = _weights_of(op, operation.inputs, dense_by_row)
        is_weights = position == 0 if isinstance(op, ops.Gather) else position in positions
        return is_weights and name_of(operation.location) not in kept

    def has_reader(x: Constant, kind: type[Op]) -> bool:
        return any(isinstance(kernel_of(each.op), kind) for each, _ in reads[x])

    # Weights with a reader that needs floats would be stored twice.
    wanted = {x for x in reads if all(takes_int8(*read) for read in reads[x])}
    tied = {x for x in wanted if has_reader(x, ops.Gather) and has_reader(x, ops.FullyConnected)}

    def stored(x: Value, axis: int | None) -> Constant | None:
        if not (isinstance(x, Constant) and x.dtype == FLOAT32):
            return None
        if (x, axis) not in known:
            known[x, axis] = quantized(x, axis)
        return known[x, axis]

    for graph in [part for each in graphs for part in each.with_regions()]:
        for operation in tracked(graph.operations(), "quantizing"):
            op, inputs = kernel_of(operation.op), operation.inputs
            if isinstance(op, ops.Gather) and inputs[0] in wanted:
                by_row = dense_by_row and inputs[0] in tied and op == ops.Gather()
                if (table := stored(inputs[0], 0 if by_row else None)) is not None:
                    _gather_stored(graph, operation, table)
                continue
            places, axis = _weights_of(op, inputs, dense_by_row)
            if not places or inputs[places[0]] not in wanted:
                continue
            if leaves_dense and isinstance(op, ops.FullyConnected) and inputs[1] not in tied:
                continue
            new = [x for place in places if (x := stored(inputs[place], axis)) is not None]
            if len(new) == len(places):
                for place, levels in zip(places, new, strict=True):
                    operation.set_operand(place, levels)
                operation.op = ops.Quantized(operation.op)


def store_tied_embeddings(graphs: Collection[Graph], kept: Container[str]) -> None:
    """With one scale, a table has the very bytes that calibration will give its dense layer."""
    for x, reads in weight_reads(graphs).items():
        readers = [operation for operation, _ in reads]
        gathers = [each for each in readers if isinstance(each.op, ops.Gather)]
        is_kept = any(name_of(each.location) in kept for each in readers)
        if x.dtype == FLOAT32 and 0 < len(gathers) < len(readers) and not is_kept:
            for gather in gathers if (table := quantized(x, None)) is not None else ():
                assert gather.graph and table is not None
                _gather_stored(gather.graph, gather, table.made_from(x))


def _weights_of(op: Op, inputs: list[Value], dense_by_row: bool) -> tuple[range, int | None]:
    """Which operands a kernel takes as int8, and the axis along which their scales may vary."""
    if isinstance(op, ops.FullyConnected):
        return range(1, 2), 0 if dense_by_row else None
    if isinstance(op, ops.SequenceLstm):
        return range(1, 9), None
    is_plain = isinstance(op, ops.Conv) and inputs[0].shape[-1] == inputs[1].shape[-1]
    return range(1, 2 if is_plain or (type(op) is ops.TransposedConv and dense_by_row) else 1), 0


def _gather_stored(graph: Graph, gather: Operation[Op], table: Constant) -> None:
    """With a scale for each row, the table is the very bytes that a tied dense layer reads."""
    quantization, indices = table.type.quantization, gather.inputs[1]
    assert quantization
    with Builder(graph, Named(f"{name_of(gather.location)}/quantized")) as builder:
        if len(quantization.scales) == 1:
            rows = ops.Quantized(gather.op, INT8, quantization)(table, indices)
            builder.location = gather.location
            reals = ops.Dequantize(quantization)(rows)
        else:
            levels = Constant(table.type._replace(quantization=UNIT_SCALE), lambda: table.array)
            rows = ops.Quantized(gather.op, INT8, UNIT_SCALE)(levels, indices)
            unscaled = ops.Dequantize(UNIT_SCALE)(rows)
            scales = gather.op(np.array(quantization.scales, FLOAT32)[:, None], indices)
            builder.location = gather.location
            reals = unscaled * scales
        graph.replace(gather.result, reals)
    graph.erase_unused([gather])


def quantized(x: Constant, axis: int | None) -> Constant | None:
    """Symmetric about zero, with one scale or one for each index along `axis`."""
    largest = _largest(x.array, axis)
    if not np.isfinite(largest).all():
        return None
    scales = np.where(largest > 1e-30, largest / 127, 1).astype(FLOAT32)
    quantization = Quantization(tuple(scales.tolist()), (0,) * len(scales), axis or 0)
    return Constant(Type(INT8, x.shape, quantization), partial(_levels, x, scales, axis or 0))


def _largest(array: Array, axis: int | None) -> Array:
    others = tuple(each for each in range(array.ndim) if each != axis)
    return np.array(np.maximum(array.max(others), -array.min(others)), ndmin=1)


def _levels(x: Constant, scales: Array, axis: int) -> Array:
    array = x.array
    steps = np.broadcast_to(scales.reshape(-1, *[1] * (array.ndim - 1 - axis)), array.shape)
    levels, rows = np.empty(array.shape, INT8), max(BLOCK * len(array) // array.size, 1)

    def fill(part: slice) -> None:
        levels[part] = np.rint(array[part] / steps[part])

    in_slices(fill, array, len(array), rows)
    return levels
