"""`inspect`: what a model holds, and what of it would not convert."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from litesmith.api import arguments
from litesmith.api.arguments import PathLike
from litesmith.compile.compiler import distinct, read
from litesmith.compile.pipeline import Compilation, Settings
from litesmith.diagnostics.errors import ConversionError
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.formats.keras import opened
from litesmith.formats.selection import Selection
from litesmith.ir import Model
from litesmith.plugins.loading import load_plugins
from litesmith.report.inspection import inspection
from litesmith.rewrite import Rule


def inspect(
    model: PathLike | Any,
    *,
    signatures: arguments.Names = None,
    tags: arguments.Names = None,
    inputs: arguments.Names = None,
    outputs: arguments.Names = None,
    shapes: Mapping[str, arguments.ShapeLike] | None = None,
    plugins: Iterable[PathLike] = (),
) -> dict[str, Any]:
    """Describe a model, as `litesmith inspect --json` does. It need not convert."""
    lowerings, rules = load_plugins(plugins)
    selection = arguments.selection(signatures, tags, inputs, outputs, shapes)
    with opened(model, selection) as (source, selection):
        return survey(source, selection._replace(lowerings=lowerings), rules)[0]


def survey(
    source: Path, selection: Selection, own_rules: Sequence[Rule]
) -> tuple[dict[str, Any], ConversionError]:
    """The description, and what would not convert in a form that can be printed."""
    compilation = Compilation(Settings(own_rules=own_rules))

    def read_at(key: str, shapes: Mapping[str, tuple[int, ...]]) -> Model:
        names = program.graphs[key].input_names
        kept = {name: shape for name, shape in selection.shapes.items() if name in names}
        keys = [key] if len(program.graphs) > 1 else selection.signatures
        return read(
            source, selection._replace(signatures=keys, shapes={**kept, **shapes}), compilation
        )

    with collecting_warnings() as warnings:
        program = read(source, selection, compilation)
        with compilation.stage("inspect"):
            description = inspection(program, read_at)
        compilation.run(program)
    problems = distinct([problem for found in program.problems.values() for problem in found])
    description |= {"errors": [problem.to_json() for problem in problems], "warnings": warnings}
    return description, ConversionError(problems, program.notes)
