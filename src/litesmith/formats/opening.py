"""From a user's path or live model, or several of them, to files that readers take."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from litesmith.diagnostics.errors import UsageError
from litesmith.diagnostics.stages import Stage
from litesmith.formats.bundle import Part, Source
from litesmith.formats.finding import find_model
from litesmith.formats.registry import Format, format_of, is_live, live_format
from litesmith.options import Options


def models_in(given: Any) -> list[Any]:
    """The model itself, or each of those in a mapping from signatures to models."""
    return list(given.values()) if is_bundle(given) else [given]


def is_bundle(given: Any) -> bool:
    return isinstance(given, Mapping) and not is_live(given)


def identify(model: Any) -> tuple[Any, Format]:
    """Return the live model or the model's main file, and its format."""
    if format := live_format(model):
        return model, format
    file = find_model(Path(model))
    return file, format_of(file)


@contextmanager
def opened(given: Any, options: Options) -> Iterator[tuple[Source, Options]]:
    """Yield what to read, and the options to read it with. An export lasts only that long."""
    if not is_bundle(given):
        with _opened_model(given, options) as result:
            yield result
        return
    if not given or not all(isinstance(key, str) and key for key in given):
        raise UsageError("give each model the name of its signature, as in encode=a.pt2")
    with ExitStack() as cleanup:
        bundle = {}
        notes: list[str] = []
        for key, model in given.items():
            path, own = cleanup.enter_context(_opened_model(model, options))
            bundle[key] = Part(path, tuple(own.input_order), tuple(own.output_order))
            notes += own.notes
        yield bundle, replace(options, notes=notes)


@contextmanager
def _opened_model(model: Any, options: Options) -> Iterator[tuple[Path, Options]]:
    with Stage("read"):
        source, format = identify(model)
    has_examples = options.example_inputs is not None or options.dynamic_shapes is not None
    if has_examples and not (is_live(model) and "example_inputs" in format.takes):
        raise UsageError(
            "example_inputs and dynamic_shapes are for a live PyTorch module or JAX function"
        )
    if format.exporter and (is_live(model) or format.exports_files):
        with import_module(format.exporter).exported(source, options) as exported:
            yield exported
    else:
        yield source, options
