"""How far a quantized language model's predictions in LiteRT are from the float model's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from litesmith.calibration.cost import QuantizationCost, decibels
from litesmith.compile import stages
from litesmith.compile.compilation import Compilation
from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.diagnostics.problems import Problem
from litesmith.diagnostics.progress import tracked
from litesmith.formats.huggingface.pieces import pieces_of
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Array, Model
from litesmith.options import Options
from litesmith.runtimes import RunFailure, run
from litesmith.runtimes.evaluating import float_logits
from litesmith.runtimes.measuring import Deviation

COMPARED = 16  # tokens at a time, since each has a logit for the whole vocabulary


def cost_of(
    model: Model, options: Options, texts: Sequence[Array], measured_on: str, scratch: Path
) -> QuantizationCost:
    """`model` has been quantized with these options."""
    deviation = Deviation()
    total = 0.0
    quantized = _quantized_logits(model, options, texts, scratch)
    for actual, expected in zip(quantized, float_logits(model.language_model, texts), strict=True):
        for start in range(0, len(expected), COMPARED):
            part = slice(start, min(start + COMPARED, len(expected)))
            deviation.add(actual[part], expected[part])
            total += float(divergences(expected[part], actual[part]).sum())
    tokens = sum(map(len, texts))
    recipe = options.recipe
    modes = {name: mode for name, mode in recipe.layer_modes.items() if mode != recipe.mode}
    return QuantizationCost(
        samples=len(texts),
        error=deviation.error,
        outputs={"logits": deviation.error},
        layers=[],
        kept_float=sorted(name for name, mode in modes.items() if mode in ("float", "fp16")),
        measured_on=measured_on,
        cosines={"logits": deviation.cosine},
        decibels={"logits": decibels(deviation.relative_rms)},
        top_class={"logits": deviation.agreement},
        modes=modes,
        tokens=tokens,
        divergence=max(total / tokens, 0.0),
    )


def divergences(expected: Array, actual: Array) -> Array:
    """For each row of logits, the Kullback-Leibler divergence KL(expected || actual) in nats."""
    p = _log_softmax(expected)
    return np.asarray((np.exp(p) * (p - _log_softmax(actual))).sum(-1))


def _log_softmax(logits: Array) -> Array:
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def _quantized_logits(
    model: Model, options: Options, texts: Sequence[Array], scratch: Path
) -> Iterator[Array]:
    """The pieces are compiled together, so that tied weights are treated as in the model."""
    pieces = pieces_of(model.language_model, texts)
    problems: dict[str, list[Problem]] = {key: [] for key in pieces.graphs}
    chain = replace(model, graphs=pieces.graphs, problems=problems, is_optimized=False)
    compilation = Compilation(replace(options, dump_folder=None, metadata=None))
    paths = [scratch / f"{key}.tflite" for key in pieces.graphs]
    with collecting_warnings():
        compilation.run(chain)
        for path in tracked(paths, "preparing to measure"):
            piece = replace(chain, graphs={path.stem: chain.graphs[path.stem]})
            with path.open("w+b") as file:
                write(stages.finish(piece, compilation), file)
    results = [scratch / f"logits-{index}.npy" for index in range(len(texts))]
    arguments = (paths, pieces.first_inputs(texts), pieces.fixed_inputs, results)
    try:
        run("language_models.save_logits", *arguments, steps=len(paths), activity="measuring")
    except RunFailure as failure:
        hint = "leave the failing layer out with --keep-float, or choose another mode"
        raise Refusal(f"the quantized model fails in LiteRT: {failure}", hint) from None
    return map(np.load, results)
