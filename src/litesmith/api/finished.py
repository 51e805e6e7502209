"""Tells the two kinds of finished file apart, for the commands that run one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from litesmith.diagnostics.errors import Refusal, UsageError, require
from litesmith.formats.opening import identify
from litesmith.formats.registry import LITERTLM, TFLITE
from litesmith.runtimes import RunFailure


def is_language_model(path: Path) -> bool:
    """Refuses whatever is neither a .litertlm nor a .tflite file."""
    file, format = identify(path)
    hint = f"convert it first: litesmith convert {path}"
    require(format in (TFLITE, LITERTLM), f"{path} is {format.name}, not a .tflite file", hint)
    require(not path.is_dir(), f"{path} is a folder", f"name the file: {file}")
    return format is LITERTLM


def refuse_flags(kind: str, **given: object) -> None:
    for name, value in given.items():
        if value:
            raise UsageError(f"--{name} does not go with {kind}: leave it out")


@contextmanager
def in_litert_lm(path: Path) -> Iterator[None]:
    hint = "install it: pip install litert-lm-api"
    require(find_spec("litert_lm"), "a .litertlm file runs in LiteRT-LM, which is missing", hint)
    try:
        yield
    except RunFailure as failure:
        hint = f"`litesmith inspect {path}` shows its context and what else it holds"
        raise Refusal(f"LiteRT-LM could not run {path}: {failure}", hint) from None
