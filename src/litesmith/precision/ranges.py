"""Gives tensors the ranges and the signedness that integer kernels need."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.diagnostics.locations import Named, name_of
from litesmith.ir import Builder, Constant, DType, Graph, Quantization, Value, constant
from litesmith.ir.types import FLOAT32, INT8
from litesmith.options.recipe import Recipe
from litesmith.precision import weights
from litesmith.precision.integer_kernels import UINT8, needs_range, own_range, spanning
from litesmith.targets.target import Target


def has_trained_ranges(graph: Graph) -> bool:
    return any(isinstance(each.op, ops.Quantize) for each in graph.operations())


def rewrap(graph: Graph, x: Value, build: Callable[[Value], Value]) -> None:
    """Let all that reads `x` read what `build` makes of it."""
    stand_in = Value(x.type)
    for user in x.users:
        graph.computed.pop(user.key, None)  # or `build` might be given one of these back
    graph.replace(x, stand_in)
    graph.replace(stand_in, build(x))


def _rounded(graph: Graph, x: Value, dtype: DType, steps: Quantization) -> None:
    rewrap(graph, x, lambda y: ops.Dequantize(steps)(ops.Quantize(dtype, steps)(y)))


def _is_float_for_some(x: Value) -> bool:
    return x.dtype == FLOAT32 and any(not isinstance(user.op, ops.Quantize) for user in x.users)


def assume_input_ranges(graph: Graph, recipe: Recipe) -> None:
    inputs = dict(zip(graph.input_names, graph.inputs, strict=True))
    with Builder(graph):
        for name, (mean, deviation) in recipe.input_statistics.items():
            x = inputs.get(name)
            require(x is not None and x.dtype == FLOAT32, f"there is no float32 input '{name}'")
            zero_point = round(mean) - 128 * (recipe.input_type == "uint8")
            require(-128 <= zero_point < 128, f"the mean of '{name}' is no {recipe.input_type}")
            _rounded(graph, inputs[name], INT8, Quantization((1 / deviation,), (zero_point,)))


def assume_default_ranges(graph: Graph, low: float, high: float, target: Target) -> None:
    """Weights without a trained range get their own."""
    with Builder(graph) as builder:
        for operation in graph.operations():
            builder.location, op = operation.location, weights.kernel_of(operation.op)
            if not (needs_range(op, target) and operation.result.dtype == FLOAT32):
                continue
            if isinstance(op, ops.Weighted) and isinstance(w := operation.inputs[1], Constant):
                levels = weights.quantized(w, op.weights_output_axis % w.rank)
                if levels is not None and levels.type.quantization:
                    operation.set_operand(1, ops.Dequantize(levels.type.quantization)(levels))
            if _is_float_for_some(operation.result):
                _rounded(graph, operation.result, INT8, spanning(low, high, INT8))


def assume_measured_ranges(
    graph: Graph, measured: Mapping[str, tuple[float, float]], target: Target
) -> None:
    """Around what is still float but has an integer kernel. Tensors go by their names."""
    names = dict(zip(graph.inputs, graph.input_names, strict=True))
    names |= {x: name_of(each.location) for each in graph.operations() for x in each.outputs[:1]}
    with Builder(graph) as builder:
        for x, name in names.items():
            is_open = x.producer is None or needs_range(x.producer.op, target)
            is_read_as_float = _is_float_for_some(x) or (
                x.dtype == FLOAT32 and graph.exit in x.users
            )
            if is_open and is_read_as_float and name in measured:
                builder.location = Named(name)
                _rounded(graph, x, INT8, spanning(*measured[name], INT8))


def assume_kernel_ranges(graph: Graph) -> bool:
    """Such as a final softmax's, which training leaves out. True if any was added."""
    with Builder(graph) as builder:
        for operation in graph.operations():
            own = operation.inputs and own_range(operation.op, operation.inputs[0])
            if own and not operation.op.is_opaque and _is_float_for_some(operation.result):
                builder.location = operation.location
                _rounded(graph, operation.result, *own)
        return bool(builder.created)


def prefer_unsigned(graph: Graph) -> None:
    """Only the older, unsigned kernels take weights whose zero is not in the middle."""
    operations = graph.operations()
    layers = [each for each in operations if isinstance(weights.kernel_of(each.op), ops.Weighted)]
    steps = [
        op.quantization for each in layers if isinstance(op := each.inputs[1].op, ops.Dequantize)
    ]
    if not any(any(each.zero_points) for each in steps) or any(each.scales[1:] for each in steps):
        return
    with Builder(graph) as builder:
        for operation in operations:
            builder.location = operation.location
            if isinstance(op := operation.op, ops.Dequantize) and not op.quantization.scales[1:]:
                x, new = operation.inputs[0], shifted(op.quantization, 128)
                if x.dtype == INT8 and isinstance(x, Constant):
                    levels: Value = constant(x.array.astype(int) + 128, UINT8, new)
                elif x.dtype == INT8 and isinstance(x.op, ops.Quantize):
                    levels = ops.Quantize(UINT8, new)(*x.inputs)
                else:
                    continue
                graph.replace(operation.result, ops.Dequantize(new)(levels))
                graph.erase_unused([operation])


def shifted(quantization: Quantization, offset: int) -> Quantization:
    return quantization._replace(zero_points=tuple(z + offset for z in quantization.zero_points))
