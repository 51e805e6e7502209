"""Where an output goes by default, and which files it must not replace."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from litesmith.api.c_files import HEADER_SUFFIXES, SOURCE_SUFFIXES
from litesmith.diagnostics.errors import Refusal, UsageError
from litesmith.formats.content import Content
from litesmith.formats.finding import SAVED_MODEL_NAMES, SETTINGS, find_model
from litesmith.formats.parts import is_among, onnx_model_of
from litesmith.formats.registry import Format, format_by_content, format_by_suffix

_OUR_SUFFIXES = (
    ".tflite",
    ".lite",
    ".litertlm",
    ".json",
    ".html",
    ".htm",
    *HEADER_SUFFIXES,
    *SOURCE_SUFFIXES,
)
# A suffix starts with a letter, unlike the end of mobilenet_1.0_224. A browser may add " (1)".
_SUFFIX = re.compile(r"(?<=.)\.([A-Za-z][A-Za-z0-9]*|data-\d+-of-\d+)(?=( \(\d+\))?$)")


def default_output(source: Path) -> Path:
    """Return the model's name with .tflite, in the current folder."""
    path = Path(os.path.normpath(source.absolute()))  # so "." has a name, and a link keeps its own
    if path.name.lower() in (*SAVED_MODEL_NAMES, SETTINGS):
        path = path.parent
    stem = (path.name if path.is_dir() else _SUFFIX.sub("", path.name)) or "model"
    output = Path(f"{stem}.tflite")
    file = _model_file(source)
    if file and output.exists() and output.samefile(file):
        return Path(f"{stem}.optimized.tflite")
    return output


def check_destinations(outputs: Sequence[tuple[Path, Format | None]], source: Path | None) -> None:
    """Refuse outputs that cannot or must not be written.

    Each output comes with the format that it will have, or None if it will be no model.
    """
    if len({output.resolve() for output, _ in outputs}) < len(outputs):
        raise UsageError("two of the outputs would be the same file: choose two paths")
    for output, format in outputs:
        if output.is_dir():
            raise UsageError(f"the output {output} is a folder: name a file in it")
        if not output.parent.is_dir():
            raise UsageError(f"the output's folder {output.parent} does not exist: create it first")
        if output.exists():
            _check_replaceable(output, format, source)


def _check_replaceable(output: Path, format: Format | None, source: Path | None) -> None:
    """Allow an earlier output of the same format, and a file that is no model or part of one."""
    from litesmith.formats.unreadable import kind_of

    if not output.is_file():
        raise UsageError(f"the output {output} is no regular file: choose another path")
    existing = None
    if os.access(output, os.R_OK):
        content = Content(output)
        existing = format_by_content(content) or kind_of(content)
    is_earlier_output = existing is format if existing else output.suffix.lower() in _OUR_SUFFIXES
    # Finding a model's parts may read all of it, which converting again should not have to.
    if source and is_among(output, _files_of(source, with_parts=not is_earlier_output)):
        raise UsageError(f"the output {output} would overwrite the model: choose another path")
    if is_earlier_output:
        return
    if existing:
        raise _occupied(output, existing.name)
    if model := onnx_model_of(output):
        raise _occupied(output, f"the external data of {model}")


def _occupied(output: Path, what: str) -> UsageError:
    message = f"the output {output} exists, and is {what}"
    return UsageError(f"{message}: choose another path, or delete that file first")


def _files_of(source: Path, with_parts: bool) -> list[Path]:
    file = _model_file(source) or source
    if not (with_parts and file.is_file() and os.access(file, os.R_OK)):
        return [file]
    content = Content(file)
    format = format_by_content(content) or format_by_suffix(file)
    return [file, *format.parts(content)] if format else [file]


def _model_file(source: Path) -> Path | None:
    """Return the model's main file, or None. Reading the model will say why there is none."""
    with suppress(Refusal, OSError):
        return find_model(source)
    return None
