"""Finds what a target cannot run: element types in a graph, and operators in a program."""

from __future__ import annotations

from litesmith.diagnostics.problems import ErrorCode, Problem
from litesmith.ir import Constant, Graph, Op, Operation, Value
from litesmith.ir.types import dtype_name
from litesmith.kernels import running_kernel
from litesmith.kernels.passthrough import Passthrough, plain_constant
from litesmith.program import Operator, Program
from litesmith.targets.outputs import is_sized_while_running
from litesmith.targets.target import Target

_NARROW_DTYPES = ("float16", "int4")
_REWRITE_HINT = (
    "write this step another way in the model, or leave it out with --inputs or --outputs"
)
_CUT_HINT = "fix the sizes with --shape, or end the model before this step with --outputs"
_QUANTIZE_HINT = (
    "choose another --quantize mode for this target, or use --keep-float for this layer"
)


def check_kernels(graph: Graph, target: Target) -> list[Problem]:
    """A problem for each operation, in regions too, whose kernel does not take its type."""
    return [
        Problem(
            f"{target.title}'s {each.op.name} kernel does not take {dtype_name(dtype)}",
            f"cast to a type that it takes: {', '.join(sorted(target.dtypes_of(each.op)))}",
            each.location,
            tuple(str(value.type) for value in each.inputs),
            ErrorCode.ERROR_NEEDS_FLEX_OPS,
        )
        for part in graph.with_regions()
        for each in part.operations()
        if (dtype := target.missing_dtype(each)) is not None
    ]


def check_program(
    program: Program, target: Target, is_quantized: bool, may_use_cpu: bool = False
) -> list[Problem]:
    """A problem for each operator that the target cannot run.

    `is_quantized` says whether this conversion quantized the model, so that another mode may help.
    With `may_use_cpu`, what an accelerator leaves to the CPU is no problem.
    """
    if target.unsupported_reason is None:
        return []
    problems = []
    for operator in program.operators:
        hint = _QUANTIZE_HINT if is_quantized and _has_narrow_types(operator) else _REWRITE_HINT
        if target.is_accelerator and not all(type.is_static for type in operator.operand_types):
            hint = _CUT_HINT  # most of its rules apply only at fixed sizes
        reason = target.unsupported_reason(operator)
        if reason and target.is_accelerator:
            if _has_dynamic_result(operator):
                reason += ", and it takes no part of a model with sizes that only a run reveals"
                hint = _CUT_HINT
            elif may_use_cpu:
                continue
            else:
                hint = f"give --allow-cpu-fallback, or {hint}"
        if not reason and target.fault_reason:
            reason = target.fault_reason(operator)
        if reason:
            message = f"{target.title} cannot run {operator.name}: {reason}"
            types = tuple(map(str, operator.operand_types))
            location = operator.location
            problems.append(
                Problem(message, hint, location, types, target.error_code, "check-target")
            )
    return problems


def _has_dynamic_result(operator: Operator) -> bool:
    if operator.source and operator.source.op.regions:
        return not all(type.is_static for type in operator.result_types)
    return any(map(is_sized_while_running, operator.results))


def is_computed(x: Value) -> bool:
    """Whether the value is computed at run time. Weights that are only unpacked are not."""
    while x.op and (kernel := running_kernel(x.op)) and kernel.name in ("DEQUANTIZE", "DENSIFY"):
        x = x.inputs[-1]
    return not isinstance(x, Constant)


def numbers_in(x: Value) -> list[float]:
    """The elements of a short constant, also one that a .tflite source stores. Otherwise none."""
    plain = plain_constant(x) if isinstance(x, Constant) else None
    return [] if plain is None else list(plain.array.flat)


def producing_builtin(x: Value) -> str:
    """The name of the builtin that computes x, or ""."""
    kernel = running_kernel(x.op) if x.op else None
    return kernel.name if kernel else ""


def operands_of(operation: Operation[Op]) -> list[Value]:
    """The operands, without the token that orders the operators of a .tflite source."""
    return operation.inputs[1:] if isinstance(operation.op, Passthrough) else operation.inputs


def _has_narrow_types(operator: Operator) -> bool:
    types = operator.operand_types + operator.result_types
    return any(type.quantization or dtype_name(type.dtype) in _NARROW_DTYPES for type in types)
