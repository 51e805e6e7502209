"""Where an output goes by default, and which files it must not replace."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from litesmith.diagnostics.errors import Refusal, UsageError
from litesmith.formats.content import Content
from litesmith.formats.finding import SAVED_MODEL_NAMES, find_model
from litesmith.formats.registry import ONNX, Format, format_by_content
from litesmith.formats.unreadable import kind_of

_OUR_SUFFIXES = (".tflite", ".lite", ".h", ".hpp", ".json", ".html", ".htm")
# A suffix starts with a letter, unlike the end of mobilenet_1.0_224. A browser may add " (1)".
_SUFFIX = re.compile(r"(?<=.)\.([A-Za-z][A-Za-z0-9]*|data-\d+-of-\d+)(?=( \(\d+\))?$)")


def default_output(source: Path) -> Path:
    """The model's name with .tflite, in the current folder."""
    path = Path(os.path.normpath(source.absolute()))  # so "." has a name, and a link keeps its own
    if path.name.lower() in SAVED_MODEL_NAMES:
        path = path.parent
    stem = (path.name if path.is_dir() else _SUFFIX.sub("", path.name)) or "model"
    output = Path(f"{stem}.tflite")
    file = _model_file(source)
    if file and output.exists() and output.samefile(file):
        return Path(f"{stem}.optimized.tflite")
    return output


def check_destinations(outputs: Sequence[tuple[Path, Format | None]], source: Path | None) -> None:
    """Each output comes with the format that it will have, or None if it will be no model."""
    if len({output.resolve() for output, _ in outputs}) < len(outputs):
        raise UsageError("the model and the report would be the same file: choose two paths")
    for output, format in outputs:
        if output.is_dir():
            raise UsageError(f"the output {output} is a folder: name a file in it")
        if not output.parent.is_dir():
            raise UsageError(f"the output's folder {output.parent} does not exist: create it first")
        if output.exists():
            _check_replaceable(output, format, source)


def _check_replaceable(output: Path, format: Format | None, source: Path | None) -> None:
    if not output.is_file():
        raise UsageError(f"the output {output} is no regular file: choose another path")
    held = None
    if os.access(output, os.R_OK):
        content = Content(output)
        held = format_by_content(content) or kind_of(content)
    may_be_weights = not held and output.suffix.lower() not in _OUR_SUFFIXES
    parts = _parts_of(source, may_be_weights) if source else []
    if any(part.exists() and output.samefile(part) for part in parts):
        raise UsageError(f"the output {output} would overwrite the model: choose another path")
    if held and held is not format:
        message = f"the output {output} exists, and is {held.name}"
        raise UsageError(f"{message}: choose another path, or delete that file first")


def _parts_of(source: Path, with_external_data: bool) -> list[Path]:
    file = _model_file(source) or source
    folder = file if file.is_dir() else file.parent
    patterns = ["saved_model.pb*", "variables/variables.*", "*.meta", "*.index", "*.data-*"]
    is_readable = file.is_file() and os.access(file, os.R_OK)
    if with_external_data and is_readable and ONNX.matches(Content(file)):
        patterns.append("*")  # any file may hold its weights
    return [file, *(part for pattern in patterns for part in folder.glob(pattern))]


def _model_file(source: Path) -> Path | None:
    """None if there is none. Reading the model will say why."""
    with suppress(Refusal, OSError):
        return find_model(source)
    return None
