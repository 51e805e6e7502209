"""Weights that the source holds in float16 or in four bits stay that narrow in the file."""

from __future__ import annotations

from collections.abc import Collection, Container
from functools import partial

import numpy as np

from litesmith import ops
from litesmith.analysis.weights import fits_float16, weight_reads
from litesmith.diagnostics.locations import Named, name_of
from litesmith.ir import Array, Builder, Constant, Graph, Op, Operation, Type
from litesmith.ir.types import FLOAT16, FLOAT32, INT4, INT8
from litesmith.precision.ranges import shifted


def store_narrowly(graphs: Collection[Graph], types: Container[str]) -> None:
    """`types` are those that the target reads weights in."""
    for x, reads in weight_reads(graphs).items():
        if "float16" in types and x.dtype == FLOAT32 and x.is_from("float16") and fits_float16(x):
            _store_as_float16(x, reads)
        if "int4" in types and x.dtype == INT8 and x.is_from("int4"):
            _store_as_int4(x, reads)


def _store_as_float16(x: Constant, reads: list[tuple[Operation[Op], int]]) -> None:
    narrow = Constant(Type(FLOAT16, x.shape), lambda: x.array.astype(FLOAT16))
    for operation, position in reads:
        assert operation.graph
        if not (operation.op.is_opaque or isinstance(operation.op, ops.SequenceLstm)):
            with Builder(operation.graph, Named(f"{name_of(operation.location)}/weights")):
                operation.set_operand(position, ops.Widen()(narrow))


def _store_as_int4(x: Constant, reads: list[tuple[Operation[Op], int]]) -> None:
    """Four-bit levels may lie anywhere among those of int8, and move with their zero point."""
    quantization = x.type.quantization
    if quantization is None or not all(isinstance(each.op, ops.Dequantize) for each, _ in reads):
        return
    array = x.array
    low, high = int(array.min()), int(array.max())
    zero_point = quantization.zero_points[0]
    offsets = [each for each in (-zero_point, -8 - low) if -8 <= low + each <= high + each < 8]
    if not offsets or (offsets[0] and len(quantization.scales) > 1):
        return
    quantization = shifted(quantization, offsets[0])
    narrow = Constant(Type(INT4, x.shape, quantization), partial(_moved, x, offsets[0]))
    for operation, position in reads:
        operation.op = ops.Dequantize(quantization)
        operation.set_operand(position, narrow)


def _moved(x: Constant, offset: int) -> Array:
    return (x.array.astype(np.int16) + offset).astype(INT8)
