"""One conversion with --quantize: calibrate, compile, measure, and step back if need be."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from litesmith import samples
from litesmith.calibration import cost
from litesmith.calibration.copying import copy_model
from litesmith.calibration.observing import ObservedModel, write_probe
from litesmith.calibration.outcome import check_outcome
from litesmith.calibration.patterns import modes_by_layer
from litesmith.calibration.stepping_back import steps_back
from litesmith.compile import passes, stages
from litesmith.compile.compilation import Compilation
from litesmith.compile.quantizing import integer_rules
from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.notices import collecting_warnings, warn
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Constant, Model, Op, Operation, Value
from litesmith.options import Options
from litesmith.options.recipe import CALIBRATED, Recipe
from litesmith.program import Program
from litesmith.quantize.calibration import Calibration
from litesmith.quantize.integer_kernels import is_layer
from litesmith.quantize.names import layer_name, mode_of
from litesmith.quantize.plan import computes_floats, is_dense
from litesmith.quantize.planning import make_plan
from litesmith.quantize.ranges import Range
from litesmith.quantize.saturation import WHOLE, needed_range
from litesmith.quantize.statistics import Statistics
from litesmith.quantize.unmeasured import unseen_values
from litesmith.runtimes import RunFailure, run
from litesmith.runtimes.measuring import Deviation, Tensor
from litesmith.samples import Samples

SAMPLES_FOR_OUTPUTS = 200  # of each signature
SAMPLES_FOR_LAYERS = 4
HELD_OUT_SHARE = 8  # one sample in this many is not calibrated on,
FEWEST_TO_HOLD_OUT = 16  # if there are this many,
MOST_HELD_OUT = 64  # up to this many
NOTEWORTHY_ERROR = 0.25


class Quantizer:
    def __init__(self, source: Path, compilation: Compilation, scratch: Path) -> None:
        self._compilation = compilation
        self._options = compilation.options
        self._scratch = scratch
        self._quantized_path = scratch / "quantized.tflite"
        self._model = stages.compile_in_float(source, compilation)
        self._four_bit_weights: dict[Constant, Constant | None] = {}
        patterns = [*self._options.layer_modes, *((x, "float") for x in self._options.keep_float)]
        chosen = modes_by_layer(self._model, patterns) if patterns else {}
        self._recipe = replace(self._options.recipe, layer_modes=chosen)

    def run(self) -> tuple[Program, cost.QuantizationCost | None]:
        if self._model.is_quantized and self._recipe.mode in (*CALIBRATED, "int4"):
            has_floats = any(map(_is_open, self._operations))
            require(has_floats, "the model is quantized already", "leave out --quantize")
        if self._options.calibration is not None:
            _ = self._calibration_samples  # bad samples are named first, whatever the mode
        recipe = self._recipe
        bound = self._options.max_error
        if bound is not None:
            recipe = self._within(bound)
        program = self._compiled(recipe, self._compilation)
        check_outcome(program, self._options, recipe)
        if self._options.calibration is None and self._options.data is None:
            return program, None
        found = self._cost(program, recipe)
        if bound is None and found.error > NOTEWORTHY_ERROR:
            hint = "--max-error steps the worst layers back to more accurate modes"
            warn(f"an output is up to {found.error:.0%} off; {hint}")
        return program, found

    def samples_to_verify(self, limit: int) -> Samples:
        return samples.some(self._calibration_samples, limit, self._model)

    @cached_property
    def _operations(self) -> list[Operation[Op]]:
        graphs = (part for each in self._model.graphs.values() for part in each.with_regions())
        return [each for graph in graphs for each in graph.operations()]

    # The samples.

    @cached_property
    def _calibration_samples(self) -> Samples:
        found = samples.read(self._options.calibration, self._model, self._scratch)
        if self._recipe.is_calibrated:
            samples.require_finite(found, "which no range of integers can hold")
        for key in sorted(self._model.graphs.keys() - set(found.signatures)):
            warn(f"there are no samples for the signature '{key}', so it is not calibrated")
        return found

    @cached_property
    def _held_out(self) -> Sequence[int]:
        """The indices of the samples that only measure. A stream cannot have gaps."""
        is_fitted = self._recipe.is_calibrated or "int4" in self._recipe.modes
        if not is_fitted or self._options.data is not None or samples.keeps_state(self._model):
            return []
        by_signature: dict[str, list[int]] = {}
        for index, key in enumerate(self._calibration_samples.signatures):
            by_signature.setdefault(key, []).append(index)
        if min(map(len, by_signature.values())) < FEWEST_TO_HOLD_OUT:
            return []
        chosen = []
        for indices in by_signature.values():
            stride = max(HELD_OUT_SHARE, len(indices) // MOST_HELD_OUT)
            chosen += indices[stride // 2 :: stride]
        return chosen

    @cached_property
    def _test_samples(self) -> tuple[str, Samples]:
        """The samples on which errors are reported, with the word for where they come from."""
        if self._options.data is not None:
            kind = "data"
            found = samples.read(self._options.data, self._model, self._scratch)
            # A generator can be read only once, and --verify wants the data too.
            self._compilation.options = replace(self._compilation.options, data=found)
        elif self._held_out:
            kind = "held out"
            found = self._calibration_samples.take(self._held_out)
        else:
            kind = "calibration"
            found = self._calibration_samples
        return kind, samples.some(found, SAMPLES_FOR_OUTPUTS, self._model)

    # Calibrating and compiling.

    @cached_property
    def _observed(self) -> ObservedModel:
        return ObservedModel(self._model, self._options, self._scratch / "observed.tflite")

    @cached_property
    def _statistics(self) -> dict[Value, Statistics]:
        recipe = self._recipe
        is_needed = (
            recipe.is_calibrated or "int4" in recipe.modes or self._options.max_error is not None
        )
        if self._options.calibration is None or not is_needed:
            return {}
        every = self._calibration_samples
        fitted = every.take(sorted(set(range(len(every))).difference(self._held_out)))
        dense = filter(is_dense, self._operations)
        in_four_bits = {x.inputs[0] for x in dense if mode_of(x, self._model, recipe) == "int4"}
        with self._compilation.stage("calibrate"):
            found = self._observed.statistics(fitted, with_grams=in_four_bits)
        for owner in self._operations:
            if recipe.is_calibrated and any(unseen_values(x, found) for x in owner.op.regions):
                name = layer_name(owner, self._model)
                warn(
                    f"no sample runs a part of '{name}', so it is not calibrated; add one that does"
                )
        return found

    def _quantized(
        self, recipe: Recipe, compilation: Compilation, probes: Sequence[Value] = ()
    ) -> Model:
        model, values = copy_model(self._model)
        statistics = self._statistics
        grams = {
            values[layer.result]: gram
            for layer in self._operations
            if is_dense(layer) and layer.inputs[0] in statistics
            if (gram := statistics[layer.inputs[0]].gram) is not None
        }
        model.calibration = Calibration(
            statistics={values[x]: each for x, each in statistics.items() if recipe.is_calibrated},
            grams=grams,
            probes={values[x]: self._observed.names[x] for x in probes},
            four_bit_weights=self._four_bit_weights,
        )
        if recipe.is_calibrated:
            model.is_quantized = False  # the rounding of what is still float is ours to choose
        compilation.options = _with_recipe(compilation.options, recipe)
        compilation.run(model, passes.FINISHING)
        return model

    def _compiled(self, recipe: Recipe, compilation: Compilation) -> Program:
        model = self._quantized(recipe, compilation)
        model.optional = self._model.optional
        return stages.finish(model, compilation)

    def _trial(self) -> Compilation:
        """Return a compilation that leaves no dumps and no counts."""
        return Compilation(replace(self._options, dump_folder=None))

    def _within(self, bound: float) -> Recipe:
        """Bisect for the fewest steps back with which no output's error exceeds the bound."""
        kind, tested = self._test_samples
        groups = [tested]
        if kind == "held out":  # they are too few to trust alone
            groups.append(samples.some(self._calibration_samples, SAMPLES_FOR_OUTPUTS, self._model))

        def holds(recipe: Recipe) -> bool:
            program = self._compiled(recipe, self._trial())
            measured = (self._output_deviations(program, group) for group in groups)
            return all(each.error <= bound for found in measured for each in found.values())

        if holds(self._recipe):
            return self._recipe
        model = replace(self._model, calibration=Calibration(self._statistics))
        steps = steps_back(make_plan(model, _with_recipe(self._options, self._recipe)))

        def after(count: int) -> Recipe:
            modes = {step.layer: step.mode for step in steps[:count]}
            return replace(self._recipe, layer_modes={**self._recipe.layer_modes, **modes})

        count = bisect_left(range(len(steps) + 1), True, 1, key=lambda n: holds(after(n)))
        hint = "raise it"
        if self._recipe.wants_integers:
            hint += (
                f", or leave out {'--io-type' if self._recipe.has_integer_io else '--integer-only'}"
            )
        require(count <= len(steps), f"no choice of modes keeps the error below {bound}", hint)
        return after(count)

    # Measuring.

    def _deviations(
        self, names: Mapping[str, Sequence[str]], chosen: Samples, bounds: Mapping[str, Range] = {}
    ) -> dict[Tensor, Deviation]:
        paths = (str(self._observed.path), str(self._quantized_path))
        try:
            found: dict[Tensor, Deviation] = run(
                "measuring.deviations",
                *paths,
                names,
                chosen,
                bounds,
                steps=len(chosen),
                activity="measuring",
            )
        except RunFailure as failure:
            hint = "leave the failing layer out with --keep-float, or choose another mode"
            raise Refusal(f"the quantized model fails in LiteRT: {failure}", hint) from None
        return found

    def _output_deviations(self, program: Program, chosen: Samples) -> dict[Tensor, Deviation]:
        with collecting_warnings(), self._quantized_path.open("w+b") as file:
            write(program, file)
        names = {key: graph.output_names for key, graph in program.model.graphs.items()}
        return self._deviations(names, chosen)

    def _layer_errors(self, recipe: Recipe, chosen: Samples) -> list[cost.LayerError]:
        """Errors are measured outside loops and branches."""
        outer = [each for graph in self._model.graphs.values() for each in graph.operations()]
        names = self._observed.names
        measured = [
            x for x in outer if is_layer(x) or (recipe.is_calibrated and computes_floats(x))
        ]
        inputs = [x.inputs[0] for x in measured if is_layer(x) and x.inputs[0].producer]
        probes = [y for y in (*inputs, *(y for x in measured for y in x.outputs)) if y in names]
        if not probes:
            return []
        model = self._quantized(recipe, self._trial(), probes)
        write_probe(model, self._quantized_path)
        outputs = {key: graph.output_names for key, graph in model.graphs.items()}
        bounds = {names[y]: needed_range(y, WHOLE, self._statistics) for y in probes}
        few = samples.some(chosen, SAMPLES_FOR_LAYERS, self._model)
        found = self._deviations(outputs, few, {k: x for k, x in bounds.items() if x != WHOLE})
        by_name = {name: each.relative_rms for (_, name), each in found.items()}
        errors = {y: by_name[names[y]] for y in probes if names[y] in by_name}
        # An operation that stayed float may magnify an error, but adds none.
        exact = {layer_name(each, model) for each in model.float_reasons}
        reported = {
            each
            for each in measured
            if mode_of(each, self._model, recipe) != "float"
            if is_layer(each) or layer_name(each, self._model) not in exact
        }
        return cost.layer_errors(self._model, errors, reported)

    def _cost(self, program: Program, recipe: Recipe) -> cost.QuantizationCost:
        kind, chosen = self._test_samples
        figures = cost.output_figures(self._model, self._output_deviations(program, chosen))
        modes = {name: mode for name, mode in recipe.layer_modes.items() if mode != recipe.mode}
        reasons = program.model.float_reasons if recipe.is_calibrated else {}
        return cost.QuantizationCost(
            samples=len(chosen),
            error=max(figures.errors.values()),
            outputs=figures.errors,
            layers=self._layer_errors(recipe, chosen),
            kept_float=sorted(name for name, mode in modes.items() if mode in ("float", "fp16")),
            measured_on=kind,
            cosines=figures.cosines,
            decibels=figures.decibels,
            top_class=figures.top_class,
            modes=modes,
            float_reasons={layer_name(each, self._model): why for each, why in reasons.items()},
        )


def _with_recipe(options: Options, recipe: Recipe) -> Options:
    """The pass that makes integer kernels must run, though its rules need not without samples."""
    disabled = set(options.disabled)
    if "integer-kernels" in disabled:
        disabled.remove("integer-kernels")
        if options.calibration is None or not recipe.is_calibrated:
            disabled.update(rule.name for rule in integer_rules(options))
    return replace(options, recipe=recipe, disabled=disabled)


def _is_open(operation: Operation[Op]) -> bool:
    """Return whether it computes in float, in an operator that we can quantize."""
    return computes_floats(operation) and not operation.op.is_opaque
