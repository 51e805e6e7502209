"""Tries a converted language model on a text, driven as LiteRT-LM drives it."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from litesmith.diagnostics.errors import MismatchError
from litesmith.diagnostics.problems import Problem
from litesmith.formats.huggingface.reader import DECODE, LanguageModel
from litesmith.ir import Array, Graph, Model
from litesmith.ir.types import INT32, static_shape
from litesmith.runtimes import RunFailure, run
from litesmith.runtimes.evaluating import float_logits
from litesmith.samples import Data, input_types
from litesmith.samples.tokens import LONGEST_TEXT, read_texts
from litesmith.verification.bounds import FLOAT32, Bound
from litesmith.verification.comparison import differences

DECODED = 6  # tokens after each chunk
_HINT = "if the file is from this model, convert it again"
_QUANTIZED_HINT = "give real text with --data, use more bits, or accept it with --tolerance"

Call = tuple[str, int, int]  # a signature, and where its tokens start and stop


def compare_logits(
    source: LanguageModel, result: Model, converted: Path, data: Data | None, bound: Bound
) -> tuple[int, float]:
    """Returns how many calls were made, and the largest error. Raises MismatchError."""
    _, cache_length = _lengths(result.graphs[DECODE])
    if data is None:
        rng = np.random.default_rng(0)
        text = rng.integers(source.architecture.vocabulary, size=LONGEST_TEXT, dtype=INT32)
    else:
        text = max(read_texts(data, source), key=len)
    calls = _calls(result, min(len(text), cache_length))
    text = text[: max(stop for _, _, stop in calls)]
    (logits,) = float_logits(source, [text])
    positions = [start for key, start, _ in calls if key == DECODE]
    # A first token has huge activations, which integers round badly, and its logits go unused.
    compared = [index for index, position in enumerate(positions) if position] or [0]
    expected = [{"logits": logits[positions[index]]} for index in compared]
    try:
        arguments = (str(converted.resolve()), text, calls)
        found: list[Array] = run(
            "language_models.decoded", *arguments, steps=len(calls), activity="verifying"
        )
        actual = [{"logits": found[index]} for index in compared]
        (worst,) = differences(actual, expected, pooled=bool(bound.noise))
        if bound.admits(worst):
            return len(calls), worst.error
        symptom = f"beside the float decoder, the output 'logits' {worst.description}"
    except RunFailure as failure:
        symptom = f"the converted model fails in LiteRT: {failure}"
    hint = _HINT if bound == FLOAT32 else _QUANTIZED_HINT
    raise MismatchError([Problem(symptom, hint, stage="verify")])


def _calls(result: Model, length: int) -> list[Call]:
    """Each signature reads the text anew, and decoding then shows what it left in the cache."""
    calls: list[Call] = []
    for key, graph in result.graphs.items():
        count, cache_length = _lengths(graph)
        stop = 0
        if key != DECODE and length > 1:
            start = int(count < cache_length and length > 2)  # if there is room for its padding
            stop = min(start + max(count - 1, 1), max(length - DECODED, start + 1))
            calls += [(DECODE, 0, 1)] * start + [(key, start, stop)]
        calls += [(DECODE, at, at + 1) for at in range(stop, min(stop + DECODED, length))]
    return calls


def _lengths(graph: Graph) -> tuple[int, ...]:
    """Those of a chunk and of the cache."""
    return static_shape(input_types(graph)["mask"].shape)[-2:]
