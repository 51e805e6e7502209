"""One conversion with --quantize, or with ranges from elsewhere."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import NamedTuple

from litesmith import samples
from litesmith.compile import stages
from litesmith.compile.compilation import Compilation
from litesmith.diagnostics.errors import ConversionError, Refusal, require
from litesmith.diagnostics.locations import name_of
from litesmith.diagnostics.notices import warn
from litesmith.diagnostics.problems import Problem
from litesmith.formats.tflite.reading.file import File
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Model
from litesmith.ir.types import FLOAT32
from litesmith.options.recipe import CALIBRATED, Recipe
from litesmith.precision.ranges import assume_measured_ranges
from litesmith.program import Program, build_program
from litesmith.quantizing import external
from litesmith.quantizing.layers import Layer, layers_of, matching
from litesmith.runtimes import RunFailure, run
from litesmith.samples import Samples

FOR_OUTPUTS, FOR_LAYERS = 200, 8  # samples of each signature on which errors are measured
NOTEWORTHY_ERROR = 0.25


class LayerError(NamedTuple):
    """Root mean square errors, over the same of the float values."""

    name: str
    operator: str
    added: float  # beyond that of its inputs
    total: float


@dataclass(frozen=True)
class QuantizationCost:
    """`error` is the worst of `outputs`. `layers` come worst first."""

    samples: int
    error: float
    outputs: dict[str, float]
    layers: list[LayerError]
    kept_float: list[str]


class Quantizer:
    def __init__(
        self,
        source: Path,
        compilation: Compilation,
        scratch: Path,
    ) -> None:
        self._source, self._compilation = source, compilation
        self._recipe, self._data = compilation.options.recipe, compilation.options.calibration
        self._scratch = scratch
        self._paths = (scratch / f"{number}.tflite" for number in count())
        self._is_external = self._recipe.mode == "int4" or (
            self._recipe.mode in CALIBRATED and self._data is not None
        )

    def run(
        self, patterns: Sequence[str], bound: float | None
    ) -> tuple[Program, QuantizationCost | None]:
        if self._is_external:
            external.require_quantizer(self._recipe.mode)
            external.require_small(self._recipe.mode, self._exact[1])
            is_open = not all(layer.is_integer for layer in self._layers)
            require(is_open, "the model is quantized already", "leave out --quantize")
        kept = matching(self._layers, patterns) if patterns else frozenset()
        program, cost = self._attempt(kept), None
        if self._data is not None:
            cost = self._cost(program, kept)
            if bound is not None and cost.error > bound:
                kept = self._enough_to_keep(kept, cost, bound)
                cost = self._cost(program := self._attempt(kept), kept)
            if bound is None and cost.error > NOTEWORTHY_ERROR:
                hint = "--max-error keeps the worst layers float"
                warn(f"an output is {cost.error:.0%} off on the calibration data; {hint}")
        if self._is_external:
            program = self._restore_origins(program.model)
        self._check_outcome(program, is_all_kept=bool(kept))
        return program, cost

    @cached_property
    def _samples(self) -> Samples:
        assert self._data is not None
        found = samples.read(self._data, self._exact[0].model, self._scratch)
        if self._recipe.mode in CALIBRATED:
            samples.require_finite(found, "which no range of integers can hold")
        for key in sorted(self._exact[0].model.graphs.keys() - set(found.signatures)):
            warn(f"there are no samples for the signature '{key}', so it is not calibrated")
        return found

    @cached_property
    def _exact(self) -> tuple[Program, File]:
        """The float model. Its recipe only has a source's float16 weights read as numbers."""
        program = self._compile(Recipe(kept=frozenset([""])))
        return program, File(self._written(program))

    @cached_property
    def _layers(self) -> list[Layer]:
        return layers_of(*self._exact)

    @cached_property
    def _ranges(self) -> external.Ranges:
        if self._recipe.mode not in CALIBRATED:
            return {}
        if any(layer.operator == "WHILE" for layer in self._layers):
            warn("loops compute in float32; --rnn unroll gives integer kernels throughout")
        return external.calibrate(*self._exact, self._samples)

    def _compile(self, recipe: Recipe) -> Program:
        return stages.compile_model(self._source, self._with(recipe))

    def _with(self, recipe: Recipe) -> Compilation:
        compilation = Compilation(replace(self._compilation.options, recipe=recipe))
        compilation.seconds = self._compilation.seconds
        if recipe.mode:
            self._compilation.rule_counts = compilation.rule_counts
            self._compilation.near_misses = compilation.near_misses
        return compilation

    def _written(self, program: Program) -> Path:
        path = next(self._paths)
        with path.open("w+b") as file:
            write(program, file)
        return path

    def _attempt(self, kept: frozenset[str]) -> Program:
        recipe = replace(self._recipe, kept=kept)
        if not self._is_external:
            return self._compile(recipe)
        partly = self._compile(Recipe(recipe.mode, kept))
        file = File(self._written(partly))
        target = self._compilation.options.target
        layers = layers_of(partly, file)
        tied = [layer for layer in layers if layer.is_tied]
        left = [
            layer
            for layer in layers
            if layer.name in kept
            or layer.is_integer
            or target.lacks_integer_kernel(layer.operator, recipe.mode)
        ]
        model = external.quantize(file, next(self._paths), recipe.mode, self._ranges, left, tied)
        if recipe.mode == "int8" and (recipe.has_integer_io or recipe.is_integer_only):
            self._use_remaining_ranges(model, {layer.tensor for layer in left})
        ends = replace(
            recipe, mode=recipe.mode if recipe.has_integer_io else "", input_statistics={}
        )
        model.source_file.attachments = partly.file.attachments
        compilation = Compilation(replace(self._compilation.options, recipe=ends))
        compilation.run(
            model, only=("integer-kernels", "separate-outputs", "add-copies", "check-ir")
        )
        return stages.finish(model, Compilation(replace(self._compilation.options, recipe=recipe)))

    def _use_remaining_ranges(self, model: Model, left: Collection[str]) -> None:
        """We know integer kernels that litert-quantizer does not."""
        target = self._compilation.options.target
        for number, graph in enumerate(model.source_file.interfaces):
            known = {n: r for n, r in self._ranges.get(number, {}).items() if n not in left}
            assume_measured_ranges(graph, known, target)

    def some_samples(self, limit: int) -> Samples:
        return samples.some(self._samples, limit, self._exact[0].model)

    def _measure(self, function: str, program: Program, limit: int) -> dict[tuple[str, str], float]:
        chosen = self.some_samples(limit)
        paths = (str(self._exact[1].path), str(self._written(program)))
        steps = len(chosen) * (function == "output_errors")
        try:
            return dict(
                run(f"measuring.{function}", *paths, chosen, steps=steps, activity="measuring")
            )
        except RunFailure as failure:
            hint = "leave the failing layer out with --keep-float, or choose another mode"
            raise Refusal(f"the quantized model fails in LiteRT: {failure}", hint) from None

    def _cost(self, program: Program, kept: frozenset[str]) -> QuantizationCost:
        found = self._measure("output_errors", program, FOR_OUTPUTS)
        has_several = len(set(self._samples.signatures)) > 1
        outputs = {f"{key}/{name}" if has_several else name: e for (key, name), e in found.items()}
        errors = self._measure("tensor_errors", program, FOR_LAYERS)
        worst: dict[str, LayerError] = {}
        for layer in self._layers:
            inherited = max((errors.get((layer.key, x), 0) for x in layer.inputs), default=0)
            total = errors.setdefault((layer.key, layer.tensor), inherited)
            added = math.sqrt(max(total**2 - inherited**2, 0))
            is_quantized = layer.has_weights or self._recipe.mode in CALIBRATED
            if layer.key and is_quantized and layer.name not in kept:
                entry = LayerError(layer.name, layer.operator, added, total)
                worst[layer.name] = max(worst.get(layer.name, entry), entry, key=lambda e: e.added)
        ranked = sorted(worst.values(), key=lambda entry: -entry.added)
        number = len(self.some_samples(FOR_OUTPUTS))
        return QuantizationCost(number, max(outputs.values()), outputs, ranked, sorted(kept))

    def _enough_to_keep(
        self, kept: frozenset[str], cost: QuantizationCost, bound: float
    ) -> frozenset[str]:
        """Bisects for the fewest of the worst layers."""
        ranked = [entry.name for entry in cost.layers]
        names = list(dict.fromkeys([*ranked, *(layer.name for layer in self._layers)]))

        impossible = {len(names) + 1}

        def holds(number: int) -> bool:
            try:
                program = self._attempt(kept.union(names[:number]))
            except ConversionError:  # an integer input or output needs one of these layers
                impossible.add(number)
                return True
            return max(self._measure("output_errors", program, FOR_OUTPUTS).values()) <= bound

        number = bisect_left(range(len(names) + 1), True, 1, key=holds)
        hint = "raise it, or leave out --io-type" if self._recipe.has_integer_io else "raise it"
        message = f"no choice of layers keeps the error below {bound}"
        require(number not in impossible, message, hint)
        return kept.union(names[:number])

    def _restore_origins(self, model: Model) -> Program:
        """What was read back knows only its tensors' names."""
        exact = self._exact[0].model
        places = {(layer.place[0], layer.tensor): layer.location for layer in self._layers}
        for number, graph in enumerate(model.source_file.interfaces):
            for each in graph.operations():
                tensor = name_of(each.location).removesuffix("/quantized")
                each.location = places.get((number, tensor), each.location)
        model.outlines = dict(zip(model.graphs, exact.outlines.values(), strict=False))
        return build_program(model)  # anew, since tensors are named after locations

    def _check_outcome(self, program: Program, is_all_kept: bool) -> None:
        recipe, steps = self._recipe, program.operators
        types = [step.operand_types for step in steps]
        is_smaller = any(t.quantization or t.dtype.itemsize < 4 for each in types for t in each)
        if recipe.mode in CALIBRATED and not self._is_external:
            hint = "give samples with --calibration FILE.npz, or use --quantize dynamic"
            has_ranges = any(x.type.quantization for step in steps for x in step.results)
            require(
                has_ranges and recipe.mode == "int8", f"--quantize {recipe.mode} needs data", hint
            )
        elif not (is_smaller or is_all_kept):
            warn("nothing was quantized: the model has no float weights that are large enough")
        problems = [
            Problem(
                f"{step.call.name} has no integer form here, but only integers were asked for",
                "allow float operators too, or replace it in the model",
                step.source.location,
                tuple(map(str, operands)),
            )
            for step, operands in zip(steps, types, strict=True)
            if recipe.is_integer_only
            and step.source
            and step.call.name not in ("QUANTIZE", "SHAPE")
            if any(t.dtype == FLOAT32 for t in operands)
        ]
        if problems:
            raise ConversionError(stages.distinct(problems))
