"""What `run` prints: each output's type, its first elements, and its best classes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from litesmith.cli.interfaces import tensor_lines
from litesmith.cli.summary import table
from litesmith.diagnostics.wording import counted
from litesmith.ir import Array, Type

if TYPE_CHECKING:
    from pathlib import Path

    from litesmith.api.running import Answers
    from litesmith.formats.tflite.metadata.output_labels import Labels

SAMPLES = 3  # that are shown; -o saves them all
ELEMENTS = 10
CLASSES = 5
CHARACTERS = 40  # of a string


def answers_text(answers: Answers, saved: Path | None) -> str:
    count = len(answers.feeds)
    rows = [("signature", answers.key)]
    inputs = {name: Type(x.dtype, x.shape) for name, x in answers.feeds[0].items()}
    rows += [("  input", line) for line in tensor_lines(inputs)]
    if answers.is_seeded and inputs:
        rows.append(("  note", "the inputs are seeded random numbers; --data gives your own"))
    for number, outputs in enumerate(answers.outputs[:SAMPLES], 1):
        if count > 1:
            rows.append(("sample", f"{number} of {count:,}"))
        for name, array in outputs.items():
            rows += _output_rows(name, np.asarray(array), answers)
    if saved:
        rows.append(("wrote", f"{saved}, with the outputs of {counted(count, 'sample')}"))
    elif count > SAMPLES:
        rows.append(("and", f"{count - SAMPLES:,} more; -o OUT.npz saves them all"))
    return table(rows)


def _output_rows(name: str, array: Array, answers: Answers) -> list[tuple[str, str]]:
    heading = f"{name}: {Type(array.dtype, array.shape)}"
    if (stored := answers.types.get(name)) and stored.quantization and stored.dtype != array.dtype:
        heading += f", dequantized from {stored.dtype}"
    rows = [("  output", heading), ("", _preview(array))]
    if name in answers.labels and array.size and array.dtype.kind in "fiu":
        rows += _class_rows(array, answers.labels[name])
    return rows


def _preview(array: Array) -> str:
    text = " ".join(map(_element, array.flat[:ELEMENTS].tolist())) or "no elements"
    if array.size <= ELEMENTS:
        return text
    if array.dtype.kind not in "fiu":
        return f"{text} ..."
    finite = array[np.isfinite(array)]
    figures = [f"from {_element(finite.min())} to {_element(finite.max())}"] if finite.size else []
    if finite.size < array.size:
        figures.append(f"{array.size - finite.size:,} not finite")
    return f"{text} ... ({', '.join(figures)})"


def _element(element: object) -> str:
    if isinstance(element, bytes):
        text = element.decode(errors="replace")
        return repr(text[:CHARACTERS] + "..." * (len(text) > CHARACTERS))
    return f"{element:.4g}" if isinstance(element, float | complex | np.floating) else str(element)


def _class_rows(array: Array, labels: Labels) -> list[tuple[str, str]]:
    names = labels.names
    if not labels.are_for_scores:
        numbers = array.flat[:ELEMENTS].tolist()
        found = [names[int(x)] if 0 <= x < len(names) else "?" for x in numbers]
        return [("  classes", ", ".join(found) + " ..." * (array.size > ELEMENTS))]
    if array.shape[-1:] != (len(names),):
        return []
    scores = array.reshape(-1, len(names))
    if len(scores) > 1:  # a batch, or a score for each pixel or frame
        found = [names[x] for x in scores[:ELEMENTS].argmax(-1)]
        return [("  best", ", ".join(found) + " ..." * (len(scores) > ELEMENTS))]
    best = np.argsort(-scores[0].astype(np.float64), kind="stable")[:CLASSES]
    return [("  best", ", ".join(f"{names[x]} {_element(scores[0, x])}" for x in best))]
