"""One conversion with --quantize. Each kind of model imports only what it needs."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from litesmith.calibration.patterns import modes_by_layer
from litesmith.compile import stages
from litesmith.compile.compilation import Compilation
from litesmith.formats.bundle import Source
from litesmith.program import Program

if TYPE_CHECKING:
    from litesmith.calibration.cost import QuantizationCost


def quantize(
    source: Source, compilation: Compilation, scratch: Path
) -> tuple[Program, QuantizationCost | None]:
    """Afterwards, the compilation's options hold the samples for --verify as their `data`."""
    options = compilation.options
    model = stages.compile_in_float(source, compilation)
    patterns = [*options.layer_modes, *((each, "float") for each in options.keep_float)]
    recipe = replace(
        options.recipe, layer_modes=modes_by_layer(model, patterns) if patterns else {}
    )
    if model.language_model:
        from litesmith.calibration.language.quantizer import quantize_language_model

        return quantize_language_model(model, recipe, compilation, scratch)
    from litesmith.calibration.by_samples import quantize_by_samples

    return quantize_by_samples(model, recipe, compilation, scratch)
