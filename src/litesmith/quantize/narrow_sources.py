"""Weights that the source holds in float16 or in four bits stay that narrow in the file."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from litesmith import ops
from litesmith.analysis.weights import fits_float16
from litesmith.diagnostics.locations import Named, name_of
from litesmith.ir import Array, Builder, Constant, Graph, Type, Use, Value
from litesmith.ir.types import FLOAT16, FLOAT32, INT4, INT8
from litesmith.options import Options
from litesmith.rewrite import RuleSet, computed_once

rules = RuleSet()


@rules.add_for_graph
def keep_float16(graph: Graph, *, options: Options) -> Iterator[dict[Use, Value]]:
    """Weights that came in float16 are stored so, and widened by the runtime."""
    if "float16" not in options.narrow_weights:
        return
    for operation in graph.operations():
        if operation.op.is_opaque or isinstance(operation.op, ops.SequenceLstm):
            continue
        for position, x in enumerate(operation.inputs):
            if isinstance(x, Constant) and x.dtype == FLOAT32 and x.is_from("float16"):
                if (narrow := _as_float16(x)) is not None:
                    Builder.current().location = Named(f"{name_of(operation.location)}/weights")
                    yield {Use(operation, position): ops.Widen()(narrow)}


@rules.add_for_graph
def keep_four_bits(graph: Graph, *, options: Options) -> Iterator[dict[Value, Value]]:
    """Integer weights that came in four bits are stored two to a byte."""
    if "int4" not in options.narrow_weights:
        return
    for operation in graph.operations():
        match operation.result if operation.outputs else None:
            case Value(ops.Dequantize(), [Constant() as x]) if x.dtype == INT8 and x.is_from(
                "int4"
            ):
                if (narrow := _as_int4(x)) is not None and narrow.type.quantization:
                    Builder.current().location = operation.location
                    yield {operation.result: ops.Dequantize(narrow.type.quantization)(narrow)}


@computed_once
def _as_float16(x: Constant) -> Constant | None:
    if not fits_float16(x):
        return None
    return Constant(Type(FLOAT16, x.shape), lambda: x.array.astype(FLOAT16))


def _as_int4(x: Constant) -> Constant | None:
    """Four-bit levels may lie anywhere among those of int8, and move with their zero point."""
    quantization = x.type.quantization
    if quantization is None:
        return None
    array = x.array
    low = int(array.min())
    high = int(array.max())
    candidates = (-quantization.zero_points[0], -8 - low)
    offset = next((each for each in candidates if -8 <= low + each <= high + each < 8), None)
    if offset is None or (offset and len(quantization.scales) > 1):
        return None
    from litesmith.quantize.ranges import shifted

    return Constant(Type(INT4, x.shape, shifted(quantization, offset)), partial(_moved, x, offset))


def _moved(x: Constant, offset: int) -> Array:
    return (x.array.astype(np.int16) + offset).astype(INT8)
