"""Measures the errors of a quantized model's outputs and layers, beside the float model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from litesmith.calibration import cost
from litesmith.calibration.attempts import Attempts
from litesmith.calibration.observing import write_probe
from litesmith.calibration.sample_sets import SampleSets
from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.formats.tflite.writing.writer import write
from litesmith.options.recipe import Recipe
from litesmith.program import Program
from litesmith.quantize.integer_kernels import is_layer
from litesmith.quantize.names import layer_name, mode_of
from litesmith.quantize.plan import computes_floats
from litesmith.quantize.ranges import Range
from litesmith.quantize.saturation import WHOLE, needed_range
from litesmith.runtimes import RunFailure, run
from litesmith.runtimes.measuring import Deviation, Tensor
from litesmith.samples import Samples

SAMPLES_FOR_LAYERS = 4


class Meter:
    def __init__(self, attempts: Attempts, sample_sets: SampleSets, scratch: Path) -> None:
        self._attempts = attempts
        self._model = attempts.model
        self._sample_sets = sample_sets
        self._quantized_path = scratch / "quantized.tflite"

    def _deviations(
        self, names: Mapping[str, Sequence[str]], chosen: Samples, bounds: Mapping[str, Range] = {}
    ) -> dict[Tensor, Deviation]:
        paths = (str(self._attempts.observed.path), str(self._quantized_path))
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

    def output_deviations(self, program: Program, chosen: Samples) -> dict[Tensor, Deviation]:
        with collecting_warnings(), self._quantized_path.open("w+b") as file:
            write(program, file)
        names = {key: graph.output_names for key, graph in program.model.graphs.items()}
        return self._deviations(names, chosen)

    def _layer_errors(self, recipe: Recipe) -> list[cost.LayerError]:
        """Errors are measured outside loops and branches."""
        outer = [each for graph in self._model.graphs.values() for each in graph.operations()]
        names = self._attempts.observed.names
        measured = [
            x for x in outer if is_layer(x) or (recipe.is_calibrated and computes_floats(x))
        ]
        inputs = [x.inputs[0] for x in measured if is_layer(x) and x.inputs[0].producer]
        probes = [y for y in (*inputs, *(y for x in measured for y in x.outputs)) if y in names]
        if not probes:
            return []
        model = self._attempts.quantized(recipe, self._attempts.trial(), probes)
        write_probe(model, self._quantized_path)
        outputs = {key: graph.output_names for key, graph in model.graphs.items()}
        bounds = {names[y]: needed_range(y, WHOLE, self._attempts.statistics) for y in probes}
        few = self._sample_sets.tested(SAMPLES_FOR_LAYERS)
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

    def cost_of(self, program: Program, recipe: Recipe) -> cost.QuantizationCost:
        chosen = self._sample_sets.tested()
        figures = cost.output_figures(self._model, self.output_deviations(program, chosen))
        modes = {name: mode for name, mode in recipe.layer_modes.items() if mode != recipe.mode}
        reasons = program.model.float_reasons if recipe.is_calibrated else {}
        return cost.QuantizationCost(
            samples=len(chosen),
            error=max(figures.errors.values()),
            outputs=figures.errors,
            layers=self._layer_errors(recipe),
            kept_float=sorted(name for name, mode in modes.items() if mode in ("float", "fp16")),
            measured_on=self._sample_sets.measured_on,
            cosines=figures.cosines,
            decibels=figures.decibels,
            top_class=figures.top_class,
            modes=modes,
            float_reasons={layer_name(each, self._model): why for each, why in reasons.items()},
        )
