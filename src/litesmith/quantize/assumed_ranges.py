"""What TensorFlow 1's way of quantizing needs: ranges for the inputs, and unsigned kernels."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Builder, Constant, Graph, Quantization, Value, constant
from litesmith.ir.types import FLOAT32, INT8
from litesmith.kernels import unwrapped
from litesmith.options.recipe import Recipe
from litesmith.quantize.ranges import UINT8, shifted


def assume_input_ranges(graph: Graph, recipe: Recipe) -> None:
    """Round each input that has a mean and a deviation, as a FakeQuant node would."""
    inputs = dict(zip(graph.input_names, graph.inputs, strict=True))
    with Builder(graph):
        for name, (mean, deviation) in recipe.input_statistics.items():
            x = inputs.get(name)
            require(x is not None and x.dtype == FLOAT32, f"there is no float32 input '{name}'")
            zero_point = round(mean) - (128 if recipe.input_type == "uint8" else 0)
            require(-128 <= zero_point < 128, f"the mean of '{name}' is no {recipe.input_type}")
            _round_for_all_readers(
                graph, inputs[name], Quantization((1 / deviation,), (zero_point,))
            )


def _round_for_all_readers(graph: Graph, x: Value, quantization: Quantization) -> None:
    placeholder = Value(x.type)
    for user in x.users:
        graph.computed.pop(user.key, None)  # or the builder might give one of these back
    graph.replace(x, placeholder)
    graph.replace(placeholder, ops.Dequantize(quantization)(ops.Quantize(INT8, quantization)(x)))


def prefer_unsigned(graph: Graph) -> None:
    """Turn int8 into uint8, whose kernels alone take weights with a zero off the centre."""
    operations = graph.operations()
    weights = [
        each.inputs[1] for each in operations if isinstance(unwrapped(each.op), ops.Weighted)
    ]
    trained = [op.quantization for x in weights if isinstance(op := x.op, ops.Dequantize)]
    is_off_centre = any(any(each.zero_points) for each in trained)
    if not is_off_centre or any(len(each.scales) > 1 for each in trained):
        return
    with Builder(graph) as builder:
        for operation in operations:
            builder.location = operation.location
            if isinstance(op := operation.op, ops.Dequantize) and len(op.quantization.scales) == 1:
                x = operation.inputs[0]
                unsigned = shifted(op.quantization, 128)
                if x.dtype == INT8 and isinstance(x, Constant):
                    levels: Value = constant(x.array.astype(int) + 128, UINT8, unsigned)
                elif x.dtype == INT8 and isinstance(x.op, ops.Quantize):
                    levels = ops.Quantize(UINT8, unsigned)(*x.inputs)
                else:
                    continue
                graph.replace(operation.result, ops.Dequantize(unsigned)(levels))
                graph.erase_unused([operation])
