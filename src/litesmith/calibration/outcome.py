"""Checks a quantized program against what was asked for."""

from __future__ import annotations

from litesmith.compile import stages
from litesmith.diagnostics.errors import ConversionError, require
from litesmith.diagnostics.notices import warn
from litesmith.diagnostics.problems import Problem
from litesmith.ir.types import FLOAT32
from litesmith.options import Options
from litesmith.options.recipe import CALIBRATED, Recipe
from litesmith.program import Operator, Program


def check_outcome(program: Program, options: Options, recipe: Recipe) -> None:
    """`recipe` is the options' own, with the modes that single layers were given."""
    operators = program.operators
    types = [type for each in operators for type in each.operand_types]
    if recipe.mode in CALIBRATED and options.calibration is None:
        hint = "give samples with --calibration FILE.npz"
        if options.target.has_hybrid_kernels:
            hint += ", or use --quantize dynamic"
        has_ranges = any(type.quantization for each in operators for type in each.result_types)
        require(has_ranges and recipe.mode == "int8", f"--quantize {recipe.mode} needs data", hint)
    elif not (recipe.layer_modes or any(t.quantization or t.dtype.itemsize < 4 for t in types)):
        reason = "the model has no float weights that are large enough"
        if recipe.is_calibrated and (reasons := program.model.float_reasons):
            reason += f", and an operator stayed float since {next(iter(reasons.values()))}"
        warn(f"nothing was quantized: {reason}")
    for mode in sorted(recipe.modes):
        if cause := options.target.slow_modes.get(mode):
            warn(f"{mode} will be slower than float: {cause}")
    if recipe.is_integer_only:
        if not recipe.quantizes_variables:
            operators = [each for each in operators if each.call.name != "READ_VARIABLE"]
        if problems := [_problem(each, program) for each in operators if _uses_floats(each)]:
            raise ConversionError(stages.distinct(problems))


def _uses_floats(operator: Operator) -> bool:
    """Converting a float input or output does not count."""
    if operator.call.name in ("QUANTIZE", "DEQUANTIZE", "SHAPE") or operator.source is None:
        return False
    return any(type.dtype == FLOAT32 for type in (*operator.operand_types, *operator.result_types))


def _problem(operator: Operator, program: Program) -> Problem:
    reason = operator.source and program.model.float_reasons.get(operator.source)
    message = f"{operator.name} has no integer form here, but only integers were asked for"
    return Problem(
        f"{message}: {reason}" if reason else message,
        "allow float operators too, or replace it in the model",
        operator.location,
        tuple(map(str, operator.operand_types)),
    )
