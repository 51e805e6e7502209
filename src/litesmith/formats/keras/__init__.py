"""Keras files and live models, which become SavedModels through Keras itself."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from litesmith.diagnostics.errors import ConversionError
from litesmith.diagnostics.rendering import render
from litesmith.diagnostics.stages import Stage
from litesmith.filesystem.scratch import scratch_folder
from litesmith.formats.finding import find_model
from litesmith.formats.registry import KERAS, format_of
from litesmith.options import Options


def is_live(model: Any) -> bool:
    return hasattr(model, "trainable_weights")


def is_keras(model: Any) -> bool:
    return is_live(model) or format_of(find_model(Path(model))) is KERAS


@contextmanager
def opened(model: Any, options: Options) -> Iterator[tuple[Path, Options]]:
    """A path that the readers take, and what to read there. It lasts as long as the context."""
    with Stage("read"):
        if not is_live(model):
            model = find_model(Path(model))
        needs_export = is_keras(model)
    if not needs_export:
        yield model, options
        return
    from litesmith.formats.keras.exporting import export
    from litesmith.formats.keras.loading import load

    with scratch_folder() as scratch:
        folder = Path(scratch, "model")
        with Stage("keras"):
            live = model if is_live(model) else load(model, scratch)
            inputs, outputs = export(live, folder)
        try:
            yield folder, replace(options, input_order=inputs, output_order=outputs)
        except ConversionError as error:
            render(error.errors)  # looks their stacks up while the folder is still there
            raise
