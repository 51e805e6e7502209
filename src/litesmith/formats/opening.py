"""From a user's path or live model to a file that a reader takes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from litesmith.diagnostics.stages import Stage
from litesmith.formats.finding import find_model
from litesmith.formats.registry import Format, format_of, live_format
from litesmith.options import Options


def identify(model: Any) -> tuple[Any, Format]:
    """Return the live model or the model's main file, and its format."""
    if format := live_format(model):
        return model, format
    file = find_model(Path(model))
    return file, format_of(file)


@contextmanager
def opened(model: Any, options: Options) -> Iterator[tuple[Path, Options]]:
    """Yield a path to read, and the options to read it with. An export lasts only that long."""
    with Stage("read"):
        source, format = identify(model)
    if format.exporter:
        with import_module(format.exporter).exported(source, options) as exported:
            yield exported
    else:
        yield source, options
