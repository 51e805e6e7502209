"""One conversion of a language model with --quantize."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from litesmith.calibration.outcome import check_outcome
from litesmith.compile import passes, stages
from litesmith.compile.compilation import Compilation
from litesmith.diagnostics.errors import require
from litesmith.diagnostics.notices import warn
from litesmith.ir import Array, Model
from litesmith.options import Options
from litesmith.options.recipe import Recipe
from litesmith.program import Program
from litesmith.quantize.calibration import Calibration
from litesmith.quantize.shrinking import Shrinker

if TYPE_CHECKING:
    from litesmith.calibration.cost import QuantizationCost

MOST_FITTED = 1 << 15  # tokens
MOST_TESTED = 1 << 11
HELD_OUT_SHARE = 8  # one text in this many is not calibrated on
NOTEWORTHY_DIVERGENCE = 0.5
HOW_TO_MEASURE = "give a text file or an .npz of tokens with --data to measure what quantizing cost"


class _Texts(NamedTuple):
    fitted: list[Array]
    tested: list[Array]
    measured_on: str


def quantize_language_model(
    model: Model, recipe: Recipe, compilation: Compilation, scratch: Path
) -> tuple[Program, QuantizationCost | None]:
    """`model` has been through the passes before quantizing."""
    given = compilation.options
    _check_request(given, recipe)
    disabled = {*given.disabled, "integer-kernels"}  # no activation has a range
    options = compilation.options = replace(given, recipe=recipe, disabled=disabled)
    matrices = Shrinker(model, options).four_bit_matrices() if "int4" in recipe.modes else []
    texts = _texts(model, options, is_fitted=bool(matrices))
    if matrices:
        from litesmith.calibration.language.rounding import rounded

        with compilation.stage("calibrate"):
            found = rounded(model.language_model, matrices, texts.fitted, scratch)
        model.calibration = Calibration(four_bit_weights=found)
    compilation.run(model, passes.FINISHING)
    program = stages.finish(model, compilation)
    check_outcome(program, options, recipe)
    if not texts.tested:
        compilation.advice.append(HOW_TO_MEASURE)
        compilation.options = given
        return program, None
    from litesmith.calibration.language.divergence import cost_of

    with compilation.stage("measure"):
        cost = cost_of(model, options, texts.tested, texts.measured_on, scratch)
    if not (cost.divergence or 0) <= NOTEWORTHY_DIVERGENCE:
        hint = "try more bits, or int4 with --calibration on more text"
        warn(f"the predictions are far from the float model's: {hint}")
    # A generator can be read only once, so --verify gets what has been read of it.
    compilation.options = replace(given, data=texts.tested)
    return program, cost


def _check_request(options: Options, recipe: Recipe) -> None:
    require(
        not (recipe.is_calibrated or recipe.wants_integers),
        "a language model's activations, inputs and outputs stay float, as LiteRT-LM needs them",
        "quantize only its weights: --quantize dynamic, int4 or fp16, without --io-type",
    )
    require(
        options.max_error is None,
        "--max-error does not apply to a language model",
        "leave it out, and give layers more bits with --layer-mode, such as down_proj=dynamic",
    )


def _texts(model: Model, options: Options, is_fitted: bool) -> _Texts:
    if options.calibration is None and options.data is None:
        return _Texts([], [], "")
    from litesmith.samples.tokens import read_texts, spread

    source = model.language_model
    fitted = [] if options.calibration is None else read_texts(options.calibration, source)
    if options.data is not None:
        tested = spread(read_texts(options.data, source), MOST_TESTED)
        measured_on = "data"
    elif is_fitted and len(fitted) > 1:
        tested = spread(fitted[1::HELD_OUT_SHARE], MOST_TESTED)
        held_out = set(map(id, tested))
        fitted = [text for text in fitted if id(text) not in held_out]
        measured_on = "held out"
    else:
        tested = spread(fitted, MOST_TESTED)
        measured_on = "calibration"
    return _Texts(fitted and spread(fitted, MOST_FITTED), tested, measured_on)
