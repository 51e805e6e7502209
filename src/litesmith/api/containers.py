"""Outputs that are .litertlm files: a language model with all that a chat needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from litesmith.diagnostics.errors import UsageError, require
from litesmith.diagnostics.stages import Stage
from litesmith.formats.bundle import Source
from litesmith.formats.content import Content
from litesmith.formats.opening import opened
from litesmith.formats.registry import HUGGING_FACE, LITERTLM, format_by_suffix, format_of
from litesmith.options import Options
from litesmith.program import Program

Writer = Callable[[Program, BinaryIO], None]


def is_container(destination: Path) -> bool:
    return format_by_suffix(destination) is LITERTLM


def for_container(options: Options) -> Options:
    hint = "leave that out, or name the output model.tflite"
    if options.metadata or options.target.is_embedded:
        raise UsageError(f"a .litertlm file takes no metadata and no microcontroller: {hint}")
    if options.signatures:
        raise UsageError(f"LiteRT-LM needs every signature, but --signature chooses: {hint}")
    return _for_litert_lm(options)


def _for_litert_lm(options: Options) -> Options:
    """An accelerator's rewrites may put the cache's length in constants, so there it is fixed."""
    is_resizable = not options.target.is_accelerator
    return replace(options, is_for_litert_lm=True, has_resizable_cache=is_resizable)


def writer_for(source: Source, options: Options) -> Writer:
    from litesmith.formats.litertlm.writer import container_writer

    with Stage("read"):
        require(
            isinstance(source, Path) and format_of(source) is HUGGING_FACE,
            "a .litertlm file is made from a language model's folder",
            "give a folder with config.json and safetensors, or name the output model.tflite",
        )
        assert isinstance(source, Path)
        return container_writer(source, options)


@contextmanager
def bare_model(file: Path, options: Options) -> Iterator[tuple[Path, Options]]:
    """Yield the .tflite model, out of any container, and the options to read its source with."""
    if not (file.is_file() and LITERTLM.matches(Content(file))):
        yield file, options
        return
    with opened(file, Options()) as (model, found):
        assert isinstance(model, Path)
        context = options.context or found.container.get("context")
        yield model, _for_litert_lm(replace(options, context=context))
