"""Compiles one float model in any choice of modes. It is calibrated only once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from litesmith.calibration.copying import copy_model
from litesmith.calibration.observing import ObservedModel
from litesmith.calibration.sample_sets import SampleSets
from litesmith.compile import passes, stages
from litesmith.compile.compilation import Compilation
from litesmith.compile.quantizing import integer_rules
from litesmith.diagnostics.notices import warn
from litesmith.ir import Constant, Model, Value
from litesmith.options import Options
from litesmith.options.recipe import Recipe
from litesmith.program import Program
from litesmith.quantize.calibration import Calibration
from litesmith.quantize.names import layer_name, mode_of
from litesmith.quantize.plan import Plan, is_dense
from litesmith.quantize.planning import make_plan
from litesmith.quantize.statistics import Statistics
from litesmith.quantize.unmeasured import unseen_values


class Attempts:
    def __init__(
        self,
        model: Model,
        compilation: Compilation,
        recipe: Recipe,
        sample_sets: SampleSets,
        scratch: Path,
    ) -> None:
        """`model` has been through the passes before quantizing. `recipe` is the first choice."""
        self.model = model
        self._compilation = compilation
        self._options = compilation.options
        self._recipe = recipe
        self._sample_sets = sample_sets
        self._scratch = scratch
        self._four_bit_weights: dict[Constant, Constant | None] = {}
        graphs = (part for each in model.graphs.values() for part in each.with_regions())
        self.operations = [each for graph in graphs for each in graph.operations()]

    @cached_property
    def observed(self) -> ObservedModel:
        return ObservedModel(self.model, self._options, self._scratch / "observed.tflite")

    @cached_property
    def statistics(self) -> dict[Value, Statistics]:
        recipe = self._recipe
        is_needed = (
            recipe.is_calibrated or "int4" in recipe.modes or self._options.max_error is not None
        )
        if self._options.calibration is None or not is_needed:
            return {}
        fitted = self._sample_sets.fitted()
        dense = filter(is_dense, self.operations)
        in_four_bits = {x.inputs[0] for x in dense if mode_of(x, self.model, recipe) == "int4"}
        with self._compilation.stage("calibrate"):
            found = self.observed.statistics(fitted, with_grams=in_four_bits)
        for owner in self.operations:
            if recipe.is_calibrated and any(unseen_values(x, found) for x in owner.op.regions):
                name = layer_name(owner, self.model)
                warn(
                    f"no sample runs a part of '{name}', so it is not calibrated; add one that does"
                )
        return found

    def quantized(
        self, recipe: Recipe, compilation: Compilation, probes: Sequence[Value] = ()
    ) -> Model:
        """Return a copy that has been through all passes. The probes become further outputs."""
        model, values = copy_model(self.model)
        statistics = self.statistics
        grams = {
            values[layer.result]: gram
            for layer in self.operations
            if is_dense(layer) and layer.inputs[0] in statistics
            if (gram := statistics[layer.inputs[0]].gram) is not None
        }
        model.calibration = Calibration(
            statistics={values[x]: each for x, each in statistics.items() if recipe.is_calibrated},
            grams=grams,
            probes={values[x]: self.observed.names[x] for x in probes},
            four_bit_weights=self._four_bit_weights,
        )
        if recipe.is_calibrated:
            model.is_quantized = False  # the rounding of what is still float is ours to choose
        compilation.options = _with_recipe(compilation.options, recipe)
        compilation.run(model, passes.FINISHING)
        return model

    def compiled(self, recipe: Recipe, compilation: Compilation) -> Program:
        model = self.quantized(recipe, compilation)
        model.optional = self.model.optional
        return stages.finish(model, compilation)

    def trial(self) -> Compilation:
        """Return a compilation that leaves no dumps and no counts."""
        return Compilation(replace(self._options, dump_folder=None))

    def first_plan(self) -> Plan:
        model = replace(self.model, calibration=Calibration(self.statistics))
        return make_plan(model, _with_recipe(self._options, self._recipe))


def _with_recipe(options: Options, recipe: Recipe) -> Options:
    """The pass that makes integer kernels must run, though its rules need not without samples."""
    disabled = set(options.disabled)
    if "integer-kernels" in disabled:
        disabled.remove("integer-kernels")
        if options.calibration is None or not recipe.is_calibrated:
            disabled.update(rule.name for rule in integer_rules(options))
    return replace(options, recipe=recipe, disabled=disabled)
