"""The last changes for the accelerator. They add copies, so nothing may be folded afterwards."""

from __future__ import annotations

from collections.abc import Iterator

from litesmith import ops
from litesmith.diagnostics.locations import name_of
from litesmith.diagnostics.notices import warn
from litesmith.ir import Builder, Constant, Graph, Use, Value, constant
from litesmith.ir.types import FLOAT32, INT32, dtype_name, is_float, static
from litesmith.kernels import running_kernel, unwrapped
from litesmith.kernels.passthrough import real_type
from litesmith.rewrite import RuleSet
from litesmith.targets.check import is_computed, operands_of
from litesmith.targets.gpu import faults, limits, merging
from litesmith.targets.gpu.integer_weights import reals_of

rules = RuleSet()

_LAYERS = (ops.Weighted, ops.MatMul)


@rules.add_for_graph
def widen_for_reader(graph: Graph) -> Iterator[dict[Use, Value] | dict[Value, Value]]:
    """Only layers widen float16 weights. A table's rows are cast, and the rest stay float32."""
    for operation in graph.operations():
        op = unwrapped(operation.op)
        Builder.current().location = operation.location
        for position, x in enumerate(operation.inputs):
            if not isinstance(x.op, ops.Widen) or (position and isinstance(op, _LAYERS)):
                continue
            (narrow,) = x.inputs
            if isinstance(op, ops.Gather) and is_computed(indices := operation.inputs[1]):
                yield {operation.result: ops.cast(op(narrow, indices), FLOAT32)}
            else:
                yield {Use(operation, position): ops.cast(narrow, FLOAT32)}


@rules.add_for_graph
def flatten_for_dense_layer(graph: Graph) -> Iterator[dict[Value, Value]]:
    """A .tflite source's dense layer may flatten its input. For the GPU, a reshape does that."""
    for operation in graph.operations():
        kernel = running_kernel(operation.op)
        if kernel and kernel.name == "FULLY_CONNECTED":
            x, weights, *_ = operands_of(operation)
            depth = real_type(weights).shape[-1]
            if is_computed(x) and x.type.is_static and x.shape[-1:] != (depth,):
                Builder.current().location = operation.location
                rows = ops.reshape(x, [-1, static(depth)])
                operands = [rows if each is x else each for each in operation.inputs]
                yield dict(zip(operation.outputs, operation.op.results(*operands), strict=True))


@rules.add_for_graph
def copy_by_casting(graph: Graph) -> Iterator[dict[Value, Value]]:
    """A copy becomes a cast to its own type.

    The GPU does not take max(x, x), and it drops an idle reshape even if that is an output.
    """
    outputs = set(graph.outputs)
    for operation in graph.operations():
        is_idle = isinstance(operation.op, ops.Reshape) and merging.is_idle_reshape(operation)
        if isinstance(operation.op, ops.Copy) or (is_idle and operation.result in outputs):
            Builder.current().location = operation.location
            copy = copy_of(operation.inputs[0])
            if copy.shape != operation.result.shape:
                copy = operation.op(copy, operation.inputs[1])
            yield {operation.result: copy}


@rules.add_for_graph
def scalar_by_reducing(graph: Graph) -> Iterator[dict[Value, Value]]:
    """A reshape to a scalar, which the GPU cannot load, becomes a reduction of the one element."""
    for operation in graph.operations():
        if isinstance(operation.op, ops.Reshape) and not operation.result.rank:
            x = operation.inputs[0]
            if dtype_name(x.dtype) in limits.HELD_DTYPES and not x.type.quantization:
                Builder.current().location = operation.location
                wide = ops.cast(x, FLOAT32 if is_float(x.dtype) else INT32)
                image = ops.reshape(wide, [1] * limits.MAX_RANK)
                element = ops.reduce_axes("max", image, range(image.rank))
                yield {operation.result: ops.cast(element, x.dtype)}


@rules.add_for_graph
def compute_operands(graph: Graph) -> Iterator[dict[Use, Value]]:
    """An operand that the GPU would misread, as a constant or a repeat, gets its own tensor."""
    for operation in graph.operations():
        kernel = running_kernel(operation.op)
        if kernel is None or kernel.name not in limits.DTYPES or operation.op.is_opaque:
            continue
        Builder.current().location = operation.location
        operands = list(operation.inputs)
        positions = faults.constants_to_compute(kernel.name, operands, operation.result.shape)
        if kernel.name not in faults.TAKES_EQUAL_OPERANDS:
            positions += [p for p, x in enumerate(operands) if x in operands[:p] and is_computed(x)]
        for position in positions:
            x = operands[position]
            if x.rank and dtype_name(x.dtype) in limits.HELD_DTYPES:  # or it is for the CPU
                yield {Use(operation, position): copy_of(x)}


@rules.add_for_graph
def keep_operators_apart(graph: Graph) -> Iterator[dict[Use, Value]]:
    """A copy goes between two operators that the GPU would merge wrongly."""
    for operation in graph.operations():
        if kernel := running_kernel(operation.op):
            Builder.current().location = operation.location
            operands = operands_of(operation)
            first = len(operation.inputs) - len(operands)
            for position in merging.wrongly_merged(kernel.name, operands):
                yield {Use(operation, first + position): copy_of(operands[position])}


@rules.add_for_graph
def copy_outputs_in_use(graph: Graph) -> Iterator[dict[Use, Value]]:
    """An output that an operator reads too is copied, or the GPU may merge it into that reader."""
    for position, y in enumerate(graph.outputs):
        if y.producer and y.is_shared and y.rank and not y.producer.op.is_opaque:
            if dtype_name(y.dtype) in limits.HELD_DTYPES:
                Builder.current().location = y.producer.location
                yield {Use(graph.exit, position): copy_of(y)}


@rules.add_for_graph
def warn_of_large_tensors(graph: Graph) -> Iterator[dict[Value, Value]]:
    """A tensor beyond the size of WebGPU's buffers gets a warning that names its node."""
    for operation in graph.operations():
        for x in (*operation.inputs, *operation.outputs):
            size = x.type.size * x.dtype.itemsize
            if isinstance(size, int) and size > limits.MAX_BUFFER_BYTES:
                warn(
                    f"{x.type} at '{name_of(operation.location)}' exceeds 128 MiB, the most that "
                    "WebGPU and some phones hold in a buffer: try --quantize or smaller inputs"
                )
    yield from ()


def copy_of(x: Value) -> Value:
    """x in a computed tensor of its own. Few kernels take a constant, and fewer integer levels."""
    Builder.current().graph.computed.clear()  # or the builder would share the copies again
    if quantization := x.type.quantization:
        if isinstance(x, Constant):
            return ops.Quantize(x.dtype, quantization)(copy_of(reals_of(x)))
        return ops.Quantize(x.dtype, quantization)(ops.Dequantize(quantization)(x))
    if is_computed(x):
        return ops.Cast(x.dtype)(x)
    image = ops.expand_dims(x, *range(limits.MAX_RANK - x.rank))
    return ops.reshape(ops.LateSelect()(True, image, constant(0, x.dtype)), ops.sizes_of(x))
