"""`inspect`: what a model holds, and what of it would not convert."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from litesmith.api import arguments
from litesmith.api.arguments import PathLike
from litesmith.compile.compilation import Compilation
from litesmith.compile.stages import distinct, read
from litesmith.diagnostics.errors import ConversionError
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.formats.bundle import Source
from litesmith.formats.opening import opened
from litesmith.ir import Model
from litesmith.options import Options
from litesmith.report.inspection import inspection


def inspect(
    model: PathLike | Any,
    *,
    signatures: arguments.Names = None,
    tags: arguments.Names = None,
    inputs: arguments.Names = None,
    outputs: arguments.Names = None,
    shapes: Mapping[str, arguments.ShapeLike] | None = None,
    context: int | None = None,
    prefill: arguments.Lengths = None,
    plugins: Iterable[PathLike] = (),
) -> dict[str, Any]:
    """Describe a model, as `litesmith inspect --json` does. It need not convert."""
    options = arguments.reading_options(signatures, tags, inputs, outputs, shapes, plugins)
    options = arguments.with_lengths(options, context, prefill)
    with opened(model, options) as (source, options):
        return describe(source, options)[0]


def describe(source: Source, options: Options) -> tuple[dict[str, Any], ConversionError]:
    """Return the description, and an error that lists whatever would not convert."""
    compilation = Compilation(options)

    def read_at(key: str, shapes: Mapping[str, tuple[int, ...]]) -> Model:
        names = model.graphs[key].input_names
        kept = {name: shape for name, shape in options.shapes.items() if name in names}
        keys = [key] if len(model.graphs) > 1 else options.signatures
        return read(source, replace(options, signatures=keys, shapes={**kept, **shapes}))

    with collecting_warnings() as warnings:
        model = read(source, options)
        with compilation.stage("inspect"):
            description = inspection(model, read_at)
        compilation.run(model)
    problems = distinct([problem for found in model.problems.values() for problem in found])
    description |= {"errors": [problem.to_json() for problem in problems], "warnings": warnings}
    if options.container:
        description["container"] = options.container
    return description, ConversionError(problems, model.notes)
