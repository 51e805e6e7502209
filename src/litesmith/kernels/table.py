"""All the records, by builtin name and by IR operator."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith import ops
from litesmith.ir import Op, Value
from litesmith.kernels import (
    binary,
    control,
    conversions,
    convolution,
    generators,
    indexing,
    joining,
    linear,
    others,
    reductions,
    shapes,
    slicing,
    spatial,
    unary,
)
from litesmith.kernels.kernel import Kernel
from litesmith.kernels.passthrough import Passthrough

KERNELS = {
    kernel.name: kernel
    for family in (
        binary.KERNELS,
        control.KERNELS,
        conversions.KERNELS,
        convolution.KERNELS,
        generators.KERNELS,
        indexing.KERNELS,
        joining.KERNELS,
        linear.KERNELS,
        others.KERNELS,
        reductions.KERNELS,
        shapes.KERNELS,
        slicing.KERNELS,
        spatial.KERNELS,
        unary.KERNELS,
    )
    for kernel in family
}


def _by_operator() -> dict[tuple[type[Op], str], list[Kernel]]:
    """The kernels for each class and kind of operator. The one without a condition comes last."""
    table: dict[tuple[type[Op], str], list[Kernel]] = {}
    for kernel in sorted(KERNELS.values(), key=lambda each: each.when is None):
        for operator in filter(None, (kernel.operator, *kernel.also)):
            cls = operator if isinstance(operator, type) else type(operator)
            kind = kernel.kind or getattr(operator, "kind", "")
            table.setdefault((cls, kind), []).append(kernel)
    return table


_BY_OPERATOR = _by_operator()


def kernel_named(name: str) -> Kernel:
    """A .tflite source may have a builtin without a record. It gets a blank one."""
    return KERNELS.get(name) or Kernel(name)


def kernel_for(op: Op, operands: Sequence[Value] = ()) -> Kernel | None:
    """The kernel that this operator is written as. Without `operands`, its most general one."""
    candidates = _BY_OPERATOR.get((type(op), getattr(op, "kind", "")))
    if candidates is None:
        return None
    if operands:
        for kernel in candidates[:-1]:
            if kernel.when and kernel.when(op, *operands):
                return kernel
    return candidates[-1]


def unwrapped(op: Op) -> Op:
    """The operator without its fused activation and its quantization."""
    while isinstance(op, ops.Activated | ops.Quantized):
        op = op.op
    return op


def running_kernel(op: Op) -> Kernel | None:
    """Like `kernel_for`, but also for an operator that is fused, quantized or passed through."""
    return kernel_named(op.builtin) if isinstance(op, Passthrough) else kernel_for(unwrapped(op))
