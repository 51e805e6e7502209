"""Quantizes by samples of the inputs: calibrate, compile, measure, and step back if need be."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import replace
from pathlib import Path

from litesmith.calibration import cost
from litesmith.calibration.attempts import Attempts
from litesmith.calibration.measuring import Meter
from litesmith.calibration.outcome import check_outcome
from litesmith.calibration.sample_sets import SampleSets
from litesmith.calibration.stepping_back import steps_back
from litesmith.compile.compilation import Compilation
from litesmith.diagnostics.errors import require
from litesmith.diagnostics.notices import warn
from litesmith.ir import Model, Op, Operation
from litesmith.options.recipe import CALIBRATED, Recipe
from litesmith.program import Program
from litesmith.quantize.plan import computes_floats

NOTEWORTHY_ERROR = 0.25
SAMPLES_TO_VERIFY = 8  # of the calibration data, which is all that a quantized model is true to


def quantize_by_samples(
    model: Model, recipe: Recipe, compilation: Compilation, scratch: Path
) -> tuple[Program, cost.QuantizationCost | None]:
    """`model` has been through the passes before quantizing."""
    options = compilation.options
    sample_sets = SampleSets(model, options, recipe, scratch)
    attempts = Attempts(model, compilation, recipe, sample_sets, scratch)
    if model.is_quantized and recipe.mode in (*CALIBRATED, "int4"):
        has_floats = any(map(_is_open, attempts.operations))
        require(has_floats, "the model is quantized already", "leave out --quantize")
    meter = Meter(attempts, sample_sets, scratch)
    if options.max_error is not None:
        recipe = _within(options.max_error, recipe, attempts, meter, sample_sets)
    program = attempts.compiled(recipe, compilation)
    check_outcome(program, options, recipe)
    if options.calibration is None and options.data is None:
        return program, None
    found = meter.cost_of(program, recipe)
    if options.max_error is None and found.error > NOTEWORTHY_ERROR:
        hint = "--max-error steps the worst layers back to more accurate modes"
        warn(f"an output is up to {found.error:.0%} off; {hint}")
    # A generator can be read only once, so --verify gets what has been read of it.
    data = sample_sets.data or sample_sets.some_of_calibration(SAMPLES_TO_VERIFY)
    compilation.options = replace(compilation.options, data=data)
    return program, found


def _within(
    bound: float, first: Recipe, attempts: Attempts, meter: Meter, sample_sets: SampleSets
) -> Recipe:
    """Bisect for the fewest steps back with which no output's error exceeds the bound."""
    groups = [sample_sets.tested()]
    if sample_sets.measured_on == "held out":  # they are too few to trust alone
        groups.append(sample_sets.some_of_calibration())

    def holds(recipe: Recipe) -> bool:
        program = attempts.compiled(recipe, attempts.trial())
        measured = (meter.output_deviations(program, group) for group in groups)
        return all(each.error <= bound for found in measured for each in found.values())

    if holds(first):
        return first
    steps = steps_back(attempts.first_plan())

    def after(count: int) -> Recipe:
        modes = {step.layer: step.mode for step in steps[:count]}
        return replace(first, layer_modes={**first.layer_modes, **modes})

    count = bisect_left(range(len(steps) + 1), True, 1, key=lambda n: holds(after(n)))
    flag = "--io-type" if first.has_integer_io else "--integer-only"
    hint = f"raise it, or leave out {flag}" if first.wants_integers else "raise it"
    require(count <= len(steps), f"no choice of modes keeps the error below {bound}", hint)
    return after(count)


def _is_open(operation: Operation[Op]) -> bool:
    """Return whether it computes in float, in an operator that we can quantize."""
    return computes_floats(operation) and not operation.op.is_opaque
