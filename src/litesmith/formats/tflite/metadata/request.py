"""Reads and checks the user's flags and files, before any model is read."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from litesmith.diagnostics.errors import UsageError
from litesmith.formats.content import decode
from litesmith.formats.files import LFS_POINTER, link_chain
from litesmith.formats.tflite.attachments import MAX_BYTES
from litesmith.formats.tflite.metadata import json_form
from litesmith.formats.tflite.metadata.labels import LABEL_TYPES, label_bytes, label_lines
from litesmith.formats.tflite.metadata.schema import Table, tables_of
from litesmith.options.metadata import ANY_OUTPUT, MetadataRequest, Normalization

MAX_TEXT_BYTES = 1 << 26  # of a label file, and of the JSON
MAX_NAME = 250
_LINE_TYPES = ("VOCABULARY", "TENSOR_AXIS_SCORE_CALIBRATION")  # here even a last blank line counts


def read_request(labels: Any, normalize: Any, metadata: Any) -> MetadataRequest:
    """The arguments are those of `convert`."""
    normalization = None if normalize is None else _normalization(normalize)
    if not isinstance(labels, Mapping):
        labels = {} if labels is None else {ANY_OUTPUT: labels}
    paths = [_path(file, "labels") for file in labels.values()]
    lists = {output: _labels(path) for output, path in zip(labels, paths, strict=True)}
    if metadata is None:
        return MetadataRequest(lists, normalization, {}, {}, paths)
    path = _path(metadata, "metadata")
    text = _text(path)
    try:
        document = json_form.parse(text)
        for options in tables_of("NormalizationOptions", document):
            options.update(_normalization((options["mean"], options["std"]))._asdict())
        found = _associated_paths(document, path)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except OSError as error:
        raise _unreadable(error.filename, error) from None
    files = _associated_files(document, found)
    return MetadataRequest(lists, normalization, document, files, [*paths, path, *found.values()])


def _path(given: Any, keyword: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        kind = type(given).__name__
        raise UsageError(f"`{keyword}` takes a file's path, not a {kind}: write it to a file")
    return Path(given)


def _normalization(given: Any) -> Normalization:
    """From a pair of numbers or lists, or from text in which the means come first."""
    advice = "give MEAN,STD such as 127.5,127.5, or each channel's mean and then each one's std"
    try:
        pair = given
        if isinstance(given, str):
            numbers = [float(each.strip("[]() ")) for each in given.split(",")]
            pair = np.reshape(numbers, (2, -1))
        mean, std = np.broadcast_arrays(*(np.ravel(np.array(each, float)) for each in pair))
    except (TypeError, ValueError, OverflowError):
        raise UsageError(f"the normalization {given!r} is no mean and std: {advice}") from None
    smallest = np.finfo(np.float32).tiny
    is_valid = (abs(np.append(mean, std)) <= json_form.LARGEST_FLOAT).all() and mean.size
    if not (is_valid and (std >= smallest).all()):
        raise UsageError(f"a normalization needs a finite mean and a std above 0: {advice}")
    return Normalization(mean.tolist(), std.tolist())


def _labels(path: Path) -> list[str]:
    labels = label_lines(_text(path))
    if not labels:
        raise UsageError(f"{path} has no labels: write one on each line")
    return labels


def _associated_paths(document: Table, json_file: Path) -> dict[str, Path]:
    """A file that is not there may yet be attached to the source."""
    # They may lie beside a link to the JSON file, or beside what the link points at.
    folders = [each.parent.resolve() for each in link_chain(json_file)]
    paths = {}
    for file in tables_of("AssociatedFile", document):
        name = file["name"]
        if not name.isprintable() or len(name.encode()) > MAX_NAME or "\\" in name:
            raise UsageError(f"{name[:MAX_NAME]!r} is no portable file name: rename the file")
        folder = next((each for each in folders if os.path.lexists(each / name)), folders[0])
        path = Path(os.path.realpath(folder / name))
        leaves = PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts
        if leaves or not any(map(path.is_relative_to, folders)):
            raise UsageError(f"'{name}' lies outside this file's folder: copy it there")
        if path.is_file():
            paths[name] = path
    if sum(path.stat().st_size for path in paths.values()) > MAX_BYTES:
        raise UsageError("its associated files exceed 512 MB: ship them beside the model")
    return paths


def _associated_files(document: Table, paths: Mapping[str, Path]) -> dict[str, bytes]:
    """Files that are read line by line get the one encoding and line ending that readers know."""
    types = {file["name"]: file.get("type") for file in tables_of("AssociatedFile", document)}
    for tokenizer in tables_of("SentencePieceTokenizerOptions", document):
        types |= {file["name"]: None for file in tokenizer.get("sentencePiece_model") or ()}
    files = {}
    for name, path in paths.items():
        if types[name] in LABEL_TYPES:
            files[name] = label_bytes(_labels(path))
        elif types[name] in _LINE_TYPES:
            files[name] = _text(path).replace("\r\n", "\n").encode()
        else:
            files[name] = _bytes(path, MAX_BYTES)
    return files


def _text(path: Path) -> str:
    try:
        return decode(_bytes(path, MAX_TEXT_BYTES))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is no text in UTF-8: save it as that") from None


def _bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise _unreadable(path, error) from None
    if len(data) > limit:
        raise UsageError(f"{path} exceeds {limit >> 20} MB: check that it is the right file")
    if data.startswith(LFS_POINTER):
        raise UsageError(f"{path} is a Git LFS pointer, not the data: fetch it with git lfs pull")
    return data


def _unreadable(path: Path, error: OSError) -> UsageError:
    return UsageError(f"cannot read {path} ({error.strerror}): check the path")
