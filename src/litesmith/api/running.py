"""`run`: a finished file's answers."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from litesmith.api.destinations import check_destinations
from litesmith.api.finished import in_litert_lm, is_language_model, refuse_flags
from litesmith.diagnostics.errors import UsageError
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.diagnostics.stages import Stage
from litesmith.filesystem.output_file import replacing
from litesmith.formats.tflite.metadata.output_labels import Labels, output_labels
from litesmith.ir import Array, Type
from litesmith.kernels.passthrough import real_type
from litesmith.options import Options
from litesmith.runtimes import run
from litesmith.runtimes.entry import Entry
from litesmith.samples import Feed


class Answers(NamedTuple):
    """What a signature gave for each sample. Quantized outputs are real numbers here."""

    key: str
    feeds: list[Feed]
    outputs: list[Feed]
    types: dict[str, Type]  # of the outputs, in the file
    labels: dict[str, Labels]
    is_seeded: bool
    warnings: list[str]


def run_file(
    path: Path, options: Options, data: Path | None, output: Path | None, prompt: str | None
) -> Answers | str:
    """A language model's answer is its reply."""
    with Stage("run"):
        if is_language_model(path):
            given = {"signature": options.signatures, "shape": options.shapes}
            refuse_flags("a .litertlm file", data=data, output=output, **given)
            return _reply(path, prompt)
        refuse_flags("a .tflite file", prompt=prompt is not None)
        if output:
            _check_output(output, path, data)
        answers = _answers(Entry(path, options), data)
        if output:
            _save(answers, output)
        return answers


def _reply(path: Path, prompt: str | None) -> str:
    if not (prompt and prompt.strip()):
        raise UsageError('a language model needs a text to answer: add --prompt "Hello"')
    with in_litert_lm(path):
        return str(run("chat.reply", str(path.resolve()), prompt))


def _check_output(output: Path, model: Path, data: Path | None) -> None:
    if output.suffix.lower() != ".npz":
        raise UsageError(f"the outputs are saved as NumPy's arrays: end {output} with .npz")
    if not (output.is_file() and _holds_arrays(output)):  # as an earlier output does
        check_destinations([(output, None)], model)
    if data and data.resolve() in (output.resolve(), output.resolve().parent):
        raise UsageError(f"the output {output} would replace or join the data: choose another path")


def _holds_arrays(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        return bool(names) and all(name.endswith(".npy") for name in names)
    return False


def _answers(entry: Entry, data: Path | None) -> Answers:
    names = entry.graph.output_names
    with collecting_warnings() as warnings:
        call = entry.call(data)
        labels = output_labels(entry.file, entry.subgraph, names)
    with entry.explaining_failure():
        progress = {"steps": len(call.feeds), "seconds": entry.seconds}
        found = run("calls.outputs", call, names, activity="running", **progress)
    ordered = [{name: each[name] for name in names if name in each} | each for each in found]
    types = dict(zip(names, map(real_type, entry.graph.outputs), strict=True))
    return Answers(entry.key, call.feeds, ordered, types, labels, entry.is_seeded, warnings)


def _save(answers: Answers, output: Path) -> None:
    """Unlike numpy.savez, this takes any name."""
    with replacing(output) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in _joined(answers.feeds, answers.outputs):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                plain = array.astype(bytes) if array.dtype == object else array
                np.lib.format.write_array(member, plain, allow_pickle=False)


def _joined(feeds: Sequence[Feed], outputs: Sequence[Feed]) -> Iterator[tuple[str, Array]]:
    """The samples lie along axis 0: the batch axis if the output has one, or else a new one."""
    batches = {x.shape[:1] for feed in feeds for x in feed.values()}
    for name in outputs[0]:
        arrays = [np.asarray(each[name]) for each in outputs]
        if len(arrays) == 1:
            yield name, arrays[0]
        elif len({x.shape for x in arrays}) > 1:
            yield from ((f"{name}/{number}", x) for number, x in enumerate(arrays))
        elif arrays[0].ndim and batches == {arrays[0].shape[:1]}:
            yield name, np.concatenate(arrays)
        else:
            yield name, np.stack(arrays)
