"""Integer inputs and outputs, with the scales of the tensors next to them."""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.locations import Named
from litesmith.ir import Builder, DType, Graph, Quantization, Type, Value
from litesmith.ir.types import FLOAT32
from litesmith.options.recipe import Recipe
from litesmith.precision.integer_kernels import UINT8, stored
from litesmith.precision.ranges import shifted

HINT = "keep float inputs and outputs, or calibrate with --quantize int8 and no --keep-float there"


def retype_ends(graph: Graph, recipe: Recipe) -> None:
    """Rules then remove the steps through float32 that this leaves."""
    with Builder(graph) as builder:
        for place, (name, x) in enumerate(zip(graph.input_names, graph.inputs, strict=True)):
            if recipe.input_type != "float32" and x.dtype == FLOAT32:
                builder.location, dtype = Named(name), np.dtype(recipe.input_type)
                levels = [user.result for user in x.users if isinstance(user.op, ops.Quantize)]
                steps = _steps(levels[0] if levels else None, dtype, f"input '{name}'")
                graph.inputs[place] = Value(Type(dtype, x.shape, steps))
                graph.replace(x, ops.Dequantize(steps)(graph.inputs[place]))
        outputs = graph.outputs
        for place, (name, y) in enumerate(zip(graph.output_names, graph.outputs, strict=True)):
            if recipe.output_type != "float32" and y.dtype == FLOAT32:
                builder.location, dtype = Named(name), np.dtype(recipe.output_type)
                outputs[place] = ops.Quantize(dtype, _steps(stored(y), dtype, f"output '{name}'"))(
                    y
                )
        graph.set_outputs(graph.output_names, outputs, graph.updates)


def _steps(levels: Value | None, dtype: DType, what: str) -> Quantization:
    if levels is None or not levels.type.quantization or levels.dtype.itemsize != dtype.itemsize:
        raise Refusal(
            f"the {what} cannot be {dtype}: the operator beside it is not quantized", HINT
        )
    return shifted(levels.type.quantization, 128 * ((dtype == UINT8) - (levels.dtype == UINT8)))
