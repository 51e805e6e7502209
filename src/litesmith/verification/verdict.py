"""Tries each signature of a converted file against its source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from litesmith import ops, samples
from litesmith.compile import stages
from litesmith.diagnostics.errors import MismatchError, Refusal, require
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.filesystem.scratch import scratch_folder
from litesmith.formats.bundle import Source
from litesmith.formats.registry import format_of
from litesmith.ir import Graph, Model
from litesmith.ir.types import INT32, INT64
from litesmith.options import Options
from litesmith.options.recipe import Recipe
from litesmith.runtimes import SEQUENCE_OPERATORS, RunFailure
from litesmith.samples import Feed
from litesmith.verification.accelerator import AcceleratorCheck
from litesmith.verification.bounds import Bound, added_types, bound_for
from litesmith.verification.comparison import differences
from litesmith.verification.harness import UNOPTIMIZED, Harness
from litesmith.verification.localization import FaultLocator

ROUNDS_WITH_STATE = 3  # what a run leaves behind shows only in later ones
SAME_FLAGS = "give the --signature, --inputs, --outputs and --shape that it was converted with"
OTHER_FILE = (
    "a new conversion is right, so this file is damaged or from another model: convert again"
)
QUANTIZED_FILE = (
    "a new float conversion is right, so quantizing lost this, unless the file is from another "
    "model: give --data like the calibration samples, convert with --max-error, or accept it with "
    "--tolerance"
)


@dataclass(frozen=True)
class Verification:
    """`error` is the largest found, as a share of its output's largest value.

    If the file also ran on an `accelerator`, `error` covers that in float32. `float16_error` is its
    error in float16, if it has that precision.
    """

    reference: str
    runs: int
    error: float
    caveats: list[str]
    accelerator: str | None = None
    float16_error: float | None = None


def compare_with_source(source: Source, converted: Path, options: Options) -> Verification:
    """Raises MismatchError if an answer is wrong."""
    with collecting_warnings():
        is_tflite = not converted.is_dir() and format_of(converted).runs_in_litert
        hint = "give the source first, and then the converted model"
        require(is_tflite, f"{converted} is no .tflite file", hint)
        result = stages.read(converted, Options(verbatim=True))
        model = stages.read(source, replace(options.without_target(), recipe=Recipe()))
    pairs = _paired(model, result)
    added = added_types(model, result, options)
    is_coarser = bool(added)
    bound = bound_for(added, options.tolerance)
    for key, written in pairs.items():
        _require_same_interface(model.graphs[key], written)
    if model.language_model and any("logits" in each.output_names for each in pairs.values()):
        return _of_language_model(model, result, converted, options, bound, is_coarser)
    tried = replace(model, graphs={key: model.graphs[key] for key in pairs})
    references = set()
    runs = 0
    error = 0.0
    caveats = []
    with scratch_folder() as scratch:
        gpu = AcceleratorCheck(converted, result, options, Path(scratch))
        given = samples.read(options.data, tried, scratch) if options.data is not None else ()
        for key, written in pairs.items():
            graph = model.graphs[key]
            own = (sample.feed for sample in given if sample.signature == key)
            in_order = ({name: feed[name] for name in written.input_names} for feed in own)
            feeds: Sequence[Feed] = samples.store_feeds(in_order, scratch)
            if given and not feeds:
                caveats.append(f"the data has no samples for '{key}', so its inputs were seeded")
            feeds = feeds or _seeded(graph, written, samples.keeps_state(model))
            _require_narrow_integers(feeds, written)
            harness = Harness(source, options, key, feeds, Path(scratch))
            # XNNPACK rounds quantized results in its own way, and takes only some operators.
            harness.litert_settings = {
                "without_xnnpack": model.is_quantized,
                "dequantizes": not model.is_quantized,
            }
            limit = Bound(np.inf) if _is_random(graph) else bound
            reference, expected = _reference(harness)
            worst = _compare(harness, converted, model, reference, expected, limit, is_coarser)
            gpu.run(harness, written, model.outlines[key], expected, limit, is_coarser)
            references.add(reference)
            runs += len(feeds)
            error = max(error, worst)
            caveats += _reference_caveats(harness, expected)
            if limit.largest == np.inf:
                caveats.append("the model draws random numbers, so only that it runs")
    caveats += _state_caveats(tried, result)
    caveats += _last_caveats(bound, is_coarser)
    return Verification(
        ", ".join(sorted(references)),
        runs,
        max([error, *gpu.float32_errors]),
        list(dict.fromkeys([*gpu.caveats(), *caveats])),
        gpu.name,
        max(gpu.float16_errors, default=None),
    )


def _of_language_model(
    model: Model, result: Model, converted: Path, options: Options, bound: Bound, is_coarser: bool
) -> Verification:
    from litesmith.verification.language_models import compare_logits

    runs, error = compare_logits(model.language_model, result, converted, options.data, bound)
    caveats = ["both follow the same config.json, so this shows nothing about how that was read"]
    if options.target.is_accelerator:
        caveats.append("a language model is tried only on the CPU")
    caveats += _last_caveats(bound, is_coarser)
    return Verification("the float decoder in NumPy", runs, error, caveats)


def _last_caveats(bound: Bound, is_coarser: bool) -> Iterator[str]:
    if is_coarser:
        yield f"it is quantized, so {bound} passed"
    yield "other inputs, other runtimes and delegates may still give other answers"


def _reference(harness: Harness) -> tuple[str, Sequence[Feed]]:
    try:
        reference, expected = harness.reference()
    except RunFailure as failure:
        reasons = str(failure)
        if harness.fallback_reason:
            reasons = f"{harness.fallback_reason}; and {UNOPTIMIZED} fails in LiteRT: {failure}"
        hint = "give inputs that the model accepts with --data; custom operators cannot be run"
        raise Refusal(f"there are no answers to compare with: {reasons}", hint) from None
    # A model may take NaN for a missing value, or infinities in a mask. If not, they spread.
    if any(
        samples.non_finite(feed) and samples.non_finite(answers)
        for feed, answers in zip(harness.feeds, expected, strict=True)
    ):
        given = (samples.Sample(harness.key, feed) for feed in harness.feeds)
        samples.require_finite(given, "and so the answers are not finite either")
    return reference, expected


def _compare(
    harness: Harness,
    converted: Path,
    model: Model,
    reference: str,
    expected: Sequence[Feed],
    bound: Bound,
    is_coarser: bool,
) -> float:
    """The largest error, if every output is within the bound."""
    try:
        # A quantized tensor has one step for all runs, however quiet some of them are.
        found = differences(harness.answers_of(converted), expected, pooled=is_coarser)
        require(found, "no output has the same name in both models", SAME_FLAGS)
        if bound.largest == np.inf:
            return 0.0
        beyond = [each for each in found if not bound.admits(each)]
        if not beyond:
            return max(each.figure for each in found)
        worst = max(beyond, key=lambda each: each.error)
        if harness.fallback_reason:
            reference += f" (since {harness.fallback_reason})"
        symptom = f"beside {reference}, the output '{worst.name}' {worst.description}"
    except RunFailure as failure:
        symptom = f"the converted model fails in LiteRT: {failure}"
    hint = QUANTIZED_FILE if is_coarser else OTHER_FILE
    locator = FaultLocator(harness, expected, bound.largest, hint)
    problem = locator.cause(converted, symptom, model.outlines[harness.key])
    raise MismatchError([replace(problem, stage="verify")])


def _reference_caveats(harness: Harness, expected: Sequence[Feed]) -> Iterator[str]:
    if harness.fallback_reason:
        yield f"{harness.fallback_reason}, so this shows nothing about how the source was read"
    doubtful = [name for name, x in expected[0].items() if x.dtype.kind in "fc" and x.size]
    for run in expected:
        doubtful = [name for name in doubtful if not np.isfinite(run[name]).any()]
        if not doubtful:
            break
    for name in doubtful:
        yield f"the output '{name}' was never finite, which shows little: give other --data"


def _state_caveats(model: Model, result: Model) -> Iterator[str]:
    operators = {node.operator for outline in result.outlines.values() for node in outline}
    if any(SEQUENCE_OPERATORS in operator for operator in operators):
        yield "the fused layers' state was reset before each run, as your program must reset it"
    if samples.keeps_state(model) and len(model.graphs) > 1:
        yield "each signature ran on its own, so not on the state that another one leaves"


def _paired(model: Model, result: Model) -> dict[str, Graph]:
    """Each graph of the converted file, under the source's key for it."""
    if len(model.graphs) == len(result.graphs) == 1:
        return dict(zip(model.graphs, result.graphs.values(), strict=True))
    for key in result.graphs:
        require(key in model.graphs, f"the source has no signature '{key}'", SAME_FLAGS)
    return result.graphs


def _require_same_interface(graph: Graph, written: Graph) -> None:
    for what, ours, theirs in (
        ("inputs", graph.input_names, written.input_names),
        ("outputs", graph.output_names, written.output_names),
    ):
        names = f"{', '.join(theirs)}, but the source's are {', '.join(ours)}"
        require(set(ours) == set(theirs), f"the converted model's {what} are {names}", SAME_FLAGS)


def _seeded(graph: Graph, written: Graph, keeps_state: bool) -> Sequence[Feed]:
    rounds = ROUNDS_WITH_STATE if keeps_state else 1
    feeds = samples.seeded(graph, rounds)
    types = samples.input_types(written)
    fitting = [
        {name: feed[name] for name in types}
        for feed in feeds
        if all(type.admits(type.with_shape(feed[name].shape)) for name, type in types.items())
    ]
    if fitting:
        return fitting
    wide = {name for name, type in samples.input_types(graph).items() if type.dtype == INT64}
    return [
        {name: x.astype(INT64) if name in wide else x for name, x in feed.items()}
        for feed in samples.seeded(written, rounds)
    ]


def _require_narrow_integers(feeds: Sequence[Feed], written: Graph) -> None:
    """A file for a target without int64 takes int32 in its place."""
    types = samples.input_types(written)
    narrow = [name for name, type in types.items() if type.dtype == INT32 and not type.quantization]
    for feed in feeds if narrow else ():
        for name in narrow:
            fits = np.array_equal(feed[name].astype(INT32), feed[name])
            message = f"the data for '{name}' does not fit the converted model's int32"
            require(fits, message, "give smaller numbers, or convert for a target that has int64")


def _is_random(graph: Graph) -> bool:
    operations = [each for part in graph.with_regions() for each in part.operations()]
    return any(isinstance(each.op, ops.Random | ops.Multinomial) for each in operations)
