"""Keras files and live models, which become SavedModels through Keras itself."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from litesmith.diagnostics.errors import ConversionError
from litesmith.diagnostics.rendering import render
from litesmith.diagnostics.stages import Stage
from litesmith.formats.selection import Selection

SUFFIXES = (".keras", ".h5", ".hdf5")


def is_live(model: Any) -> bool:
    return hasattr(model, "trainable_weights")


def is_keras(model: Any) -> bool:
    return is_live(model) or Path(model).suffix.lower() in SUFFIXES


@contextmanager
def opened(model: Any, selection: Selection) -> Iterator[tuple[Path, Selection]]:
    """A path that the readers take, and what to read there. It lasts as long as the context."""
    if not is_keras(model):
        yield Path(model), selection
        return
    import tempfile

    from litesmith.keras_models.exporting import export
    from litesmith.keras_models.loading import load

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        with Stage("keras", {}):
            live = model if is_live(model) else load(Path(model), Path(scratch))
            inputs, outputs = export(live, folder)
        try:
            yield folder, selection._replace(input_order=inputs, output_order=outputs)
        except ConversionError as error:
            render(error.errors)  # looks their stacks up while the folder is still there
            raise
