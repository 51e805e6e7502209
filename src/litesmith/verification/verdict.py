"""Tries each signature of a converted file against its source."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from litesmith import compiler, ops, samples
from litesmith.diagnostics.errors import MismatchError, Refusal, require
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.formats.registry import TFLITE, format_of
from litesmith.formats.selection import Selection
from litesmith.ir import Constant, Graph, Model
from litesmith.pipeline import Compilation, Settings
from litesmith.running import RunFailure
from litesmith.samples import Feed
from litesmith.scratch import scratch_folder
from litesmith.verification.blame import Inquiry
from litesmith.verification.comparison import differences
from litesmith.verification.trial import Trial

TOLERANCE, QUANTIZED_TOLERANCE = 1e-3, 0.1
SAME_FLAGS = "give the --signature, --inputs, --outputs and --shape that it was converted with"


@dataclass(frozen=True)
class Verification:
    """`error` is the largest found, as a share of its output's largest value."""

    reference: str
    runs: int
    error: float
    caveats: list[str]


def verify(
    source: Path,
    converted: Path,
    selection: Selection,
    settings: Settings,
    data: samples.Data | None,
    tolerance: float | None,
) -> Verification:
    """Raises MismatchError if an answer is wrong."""
    with collecting_warnings():
        is_tflite = not converted.is_dir() and format_of(converted) is TFLITE
        hint = "give the source first, and then the converted model"
        require(is_tflite, f"{converted} is no .tflite file", hint)
        result = compiler.read(converted, Selection(verbatim=True), Compilation())
        model = compiler.read(source, selection, Compilation())
    pairs = _paired(model, result)
    is_coarser = bool(_compact_kinds(result) - _compact_kinds(model))
    if tolerance is None:
        tolerance = QUANTIZED_TOLERANCE if is_coarser else TOLERANCE
    references, runs, error, caveats = set(), 0, 0.0, []
    with scratch_folder() as scratch:
        for key, written in pairs.items():
            graph = model.graphs[key]
            feeds = _feeds(graph, written, data)
            trial = Trial(source, selection, settings, key, feeds, Path(scratch))
            # XNNPACK rounds quantized results in its own way, and takes only some operators.
            trial.options = {"plain": model.is_quantized, "real": not model.is_quantized}
            limit = np.inf if _is_random(graph) else tolerance
            reference, worst = _try(trial, converted, model, limit)
            references.add(reference)
            runs, error = runs + len(feeds), max(error, worst)
            caveats += trial.caveats
            caveats += ["the model draws random numbers, so only that it runs"] * (limit == np.inf)
    caveats += [f"it is quantized, so errors up to {tolerance:g} passed"] * is_coarser
    caveats.append("other inputs, other runtimes and delegates may still give other answers")
    return Verification(", ".join(sorted(references)), runs, error, list(dict.fromkeys(caveats)))


def _try(trial: Trial, converted: Path, model: Model, tolerance: float) -> tuple[str, float]:
    try:
        reference, expected = trial.reference()
    except RunFailure as failure:
        hint = "give inputs that the model accepts with --data; custom operators cannot be run"
        raise Refusal(f"there are no answers to compare with: {failure}", hint) from None
    try:
        found = differences(trial.answers_of(converted), expected)
        require(found, "no output has the same name in both models", SAME_FLAGS)
        worst = max(found, key=lambda each: each.error)
        if worst.error <= tolerance:
            return reference, worst.error if tolerance < np.inf else 0.0
        symptom = f"beside {reference}, the output '{worst.name}' {worst.words}"
    except RunFailure as failure:
        symptom = f"the converted model fails in LiteRT: {failure}"
    inquiry = Inquiry(trial, expected, tolerance)
    problem = inquiry.cause(converted, symptom, model.outlines[trial.key])
    raise MismatchError([replace(problem, stage="verify")])


def _paired(model: Model, result: Model) -> dict[str, Graph]:
    """Each graph of the converted file, under the source's key for it."""
    if len(model.graphs) == len(result.graphs) == 1:
        return dict(zip(model.graphs, result.graphs.values(), strict=True))
    for key in result.graphs:
        require(key in model.graphs, f"the source has no signature '{key}'", SAME_FLAGS)
    return result.graphs


def _feeds(graph: Graph, written: Graph, data: samples.Data | None) -> list[Feed]:
    for what, ours, theirs in (
        ("inputs", graph.input_names, written.input_names),
        ("outputs", graph.output_names, written.output_names),
    ):
        names = f"{', '.join(theirs)}, but the source's are {', '.join(ours)}"
        require(set(ours) == set(theirs), f"the converted model's {what} are {names}", SAME_FLAGS)
    if data is not None:
        types = samples.input_types(graph)
        feeds = list(samples.given(data, types))
        require(feeds, "the data holds no samples")
        return [{name: feed[name] for name in written.input_names} for feed in feeds]
    feeds = samples.seeded(graph)
    types = samples.input_types(written)
    fitting = [
        {name: feed[name] for name in types}
        for feed in feeds
        if all(type.admits(type.with_shape(feed[name].shape)) for name, type in types.items())
    ]
    return fitting or samples.seeded(written)


def _compact_kinds(model: Model) -> set[tuple[bool, str]]:
    """The narrow types in a .tflite file, each with whether weights or activations have it."""
    nodes = [node for outline in model.outlines.values() for node in outline if model.envelope]
    return {
        (isinstance(x, Constant), str(x.dtype))
        for node in nodes
        for x in node.outputs.values()
        if x is not None and (x.type.quantization or x.dtype == np.float16)
    }


def _is_random(graph: Graph) -> bool:
    operations = [each for part in graph.with_regions() for each in part.operations()]
    return any(isinstance(each.op, ops.Random | ops.Multinomial) for each in operations)
