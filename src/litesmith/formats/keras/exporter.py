"""Chooses how a Keras model comes in: read directly, or exported by Keras as a SavedModel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from litesmith.diagnostics.errors import ConversionError, Refusal
from litesmith.diagnostics.locations import name_of
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.diagnostics.problems import Problem
from litesmith.diagnostics.rendering import render
from litesmith.diagnostics.stages import Stage
from litesmith.filesystem.scratch import scratch_folder
from litesmith.formats.keras.importer import KerasImporter
from litesmith.formats.keras.layer import MISFIT_HINT
from litesmith.formats.keras.storage.errors import NeedsKeras, has_extra
from litesmith.options import Options


@contextmanager
def exported(model: Any, options: Options) -> Iterator[tuple[Path, Options]]:
    """Yield the file to read, and the options to read it with."""
    is_file = isinstance(model, Path)
    obstacles = _obstacles(model, options) if is_file and has_extra() else []
    if is_file and not obstacles:
        yield model, options
        return
    from litesmith.formats.keras.loading import load
    from litesmith.formats.keras.saving import input_names, save, save_archive

    with scratch_folder() as scratch:
        if not is_file:
            archive = scratch / "model.keras"
            reason = save_archive(model, archive)
            named = options if reason else replace(options, input_order=input_names(model))
            obstacles = [Problem(reason)] if reason else _obstacles(archive, named)
            if not obstacles:
                yield archive, named
                return
        folder = scratch / "model"
        with Stage("keras"):
            try:
                inputs, outputs = save(load(model, scratch) if is_file else model, folder)
            except Refusal as refusal:
                if not is_file:
                    message = f"{refusal.message}; Keras is needed here ({_cause(obstacles)})"
                    raise Refusal(message, refusal.hint, refusal.code) from refusal
                note = f"Keras cannot export it either: {refusal.message}"
                raise ConversionError(obstacles, [note]) from refusal
        note = f"Keras and TensorFlow exported this model, which is slower ({_cause(obstacles)})"
        try:
            yield folder, replace(options, input_order=inputs, output_order=outputs, notes=[note])
        except ConversionError as error:
            render(error.errors)  # looks their stacks up while the folder is still there
            raise


def _obstacles(file: Path, options: Options) -> list[Problem]:
    """Return what keeps the file from being read directly, if Keras may get past it."""
    try:
        with Stage("read"), collecting_warnings():
            importer = KerasImporter(file, options)
            (problems,) = importer.read().problems.values()
    except ConversionError as error:
        refusal = error.__cause__
        # --inputs and --outputs may also name the nodes of the exported graph.
        has_cut = options.inputs or options.outputs
        if isinstance(refusal, NeedsKeras) or has_cut or error.errors[0].hint == MISFIT_HINT:
            return error.errors
        raise
    if options.plugin_lowerings and not (problems or importer.used_plugins):
        return [
            Problem("its plugins lower none of its layers, but may lower TensorFlow's operators")
        ]
    return problems


def _cause(obstacles: Sequence[Problem]) -> str:
    first = obstacles[0]
    layer = name_of(first.location)
    where = f"'{layer}': " if layer and layer not in first.message else ""
    return where + first.message
