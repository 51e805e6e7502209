"""Turns a Keras file or a live model into a temporary SavedModel."""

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
from litesmith.formats.keras.loading import load
from litesmith.formats.keras.saving import save
from litesmith.options import Options


@contextmanager
def exported(model: Any, options: Options) -> Iterator[tuple[Path, Options]]:
    """Yield the SavedModel's folder, and options that keep Keras's order of inputs and outputs."""
    with scratch_folder() as scratch:
        folder = Path(scratch, "model")
        with Stage("keras"):
            live = load(model, scratch) if isinstance(model, Path) else model
            inputs, outputs = save(live, folder)
        try:
            yield folder, replace(options, input_order=inputs, output_order=outputs)
        except ConversionError as error:
            render(error.errors)  # looks their stacks up while the folder is still there
            raise
