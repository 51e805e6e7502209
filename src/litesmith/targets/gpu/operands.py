"""The last changes for the accelerator. They add copies, so nothing may be folded afterwards."""

from __future__ import annotations

from collections.abc import Iterator

from litesmith import ops
from litesmith.ir import Builder, Graph, Use, Value, constant
from litesmith.ir.types import BOOL
from litesmith.kernels import running_kernel
from litesmith.rewrite import RuleSet
from litesmith.targets.check import is_computed
from litesmith.targets.gpu import limits

rules = RuleSet()


@rules.add_for_graph
def copy_by_casting(graph: Graph) -> Iterator[dict[Value, Value]]:
    """A copy becomes a cast to its own type, since the GPU does not take max(x, x)."""
    for operation in graph.operations():
        if isinstance(operation.op, ops.Copy):
            Builder.current().location = operation.location
            yield {operation.result: _copy(operation.inputs[0])}


@rules.add_for_graph
def scalar_by_reducing(graph: Graph) -> Iterator[dict[Value, Value]]:
    """A reshape to a scalar, which the GPU cannot load, becomes a reduction of the one element."""
    for operation in graph.operations():
        if isinstance(operation.op, ops.Reshape) and not operation.result.rank:
            x = operation.inputs[0]
            if x.dtype.name in ("float32", "int32", "bool") and not x.type.quantization:
                Builder.current().location = operation.location
                image = ops.reshape(x, [1] * limits.MAX_RANK)
                kind: ops.Reduction = "any" if x.dtype == BOOL else "max"
                yield {operation.result: ops.reduce_axes(kind, image, range(image.rank))}


@rules.add_for_graph
def compute_operands(graph: Graph) -> Iterator[dict[Use, Value]]:
    """An operand that the GPU would misread, as a constant or a repeat, gets its own tensor."""
    for operation in graph.operations():
        kernel = running_kernel(operation.op)
        if kernel is None or kernel.name not in limits.DTYPES or operation.op.is_opaque:
            continue
        Builder.current().location = operation.location
        operands = list(operation.inputs)
        positions = limits.constants_to_compute(kernel.name, operands, operation.result.shape)
        if kernel.name not in limits.TAKES_EQUAL_OPERANDS:
            positions += [p for p, x in enumerate(operands) if x in operands[:p] and is_computed(x)]
        for position in positions:
            yield {Use(operation, position): _copy(operands[position])}


def _copy(x: Value) -> Value:
    """x in a computed tensor of its own. Few kernels take a constant, and fewer integer levels."""
    Builder.current().graph.computed.clear()  # or the builder would share the copies again
    if quantization := x.type.quantization:
        reals = ops.Dequantize(quantization)(x)
        return ops.Quantize(x.dtype, quantization)(reals if is_computed(x) else _copy(reals))
    if is_computed(x):
        return ops.Cast(x.dtype)(x)
    image = ops.expand_dims(x, *range(limits.MAX_RANK - x.rank))
    return ops.reshape(ops.LateSelect()(True, image, constant(0, x.dtype)), ops.sizes_of(x))
