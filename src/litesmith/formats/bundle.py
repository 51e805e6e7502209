"""Several files that make one model, with a signature for each."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from litesmith.analysis.weights import are_equal
from litesmith.diagnostics.errors import Refusal, require, unknown_name
from litesmith.diagnostics.notices import warn
from litesmith.formats.interface import DEFAULT_SIGNATURE, check_shape_names
from litesmith.ir import Model
from litesmith.options import Options


class Part(NamedTuple):
    """One file, with the order of its inputs and outputs if it was exported from Keras."""

    path: Path
    input_order: tuple[str, ...] = ()
    output_order: tuple[str, ...] = ()


Bundle: TypeAlias = dict[str, Part]  # by signature
Source: TypeAlias = Path | Bundle


def options_for(key: str, part: Part, options: Options) -> Options:
    """--shape x=... is for every file that has such an input, and --shape KEY/x=... for one."""
    prefix = f"{key}/"
    own = {
        name.removeprefix(prefix): x
        for name, x in options.shapes.items()
        if name.startswith(prefix)
    }
    return replace(
        options,
        signatures=(),
        shapes={**options.shapes, **own},
        input_order=part.input_order,
        output_order=part.output_order,
        is_part=True,
    )


def read_bundle(bundle: Bundle, options: Options, read: Callable[[Path, Options], Model]) -> Model:
    hint = "cut each file by itself first, or leave those flags out"
    require(not (options.inputs or options.outputs), "--inputs and --outputs take one file", hint)
    for key in options.signatures:
        if key not in bundle:
            raise unknown_name("signature", key, bundle)

    def read_parts(shared_state: Collection[str]) -> dict[str, Model]:
        return {
            key: read(
                part.path, replace(options_for(key, part, options), shared_state=shared_state)
            )
            for key, part in bundle.items()
            if key in (options.signatures or bundle)
        }

    parts = read_parts(())
    variables = {name for part in parts.values() for name in part.variables}
    if any(variables - part.variables.keys() for part in parts.values()):
        parts = read_parts(variables)  # a file that only reads one took it for a constant
    whole = Model()
    for key, part in parts.items():
        _add_signature(whole, key, part, bundle[key].path)
    inputs = [(key, name) for key, graph in whole.graphs.items() for name in graph.input_names]
    if not options.signatures:
        names = [name for key, name in inputs] + [f"{key}/{name}" for key, name in inputs]
        check_shape_names(options, names)
    return whole


def _add_signature(whole: Model, key: str, part: Model, path: Path) -> None:
    hint = "convert it by itself"
    require(
        part.language_model is None, f"{path} is a language model, with signatures of its own", hint
    )
    own = next(iter(part.graphs)) if len(part.graphs) == 1 else DEFAULT_SIGNATURE
    if own not in part.graphs:
        raise Refusal(f"{path} has several signatures, and no {own}", "save it with only one")
    if (file := part.source_file) and (file.unchanged or len(file.interfaces) > 1):
        message = f"{path} has several subgraphs or a plan of its own, so it cannot be merged"
        raise Refusal(message, "give the model that it was converted from")
    whole.graphs[key] = part.graphs[own]
    whole.outlines[key] = part.outlines[own]
    whole.problems[key] = part.problems[own]
    whole.notes += part.notes
    whole.is_quantized |= part.is_quantized
    if own in part.unordered:
        whole.unordered.add(key)
    for name, initial in part.variables.items():
        first = whole.variables.setdefault(name, initial)
        if first is not initial:
            if first.type != initial.type or not are_equal(first.array, initial.array):
                message = f"the state '{name}' starts with different values in different files"
                raise Refusal(message, "reset it before each export, or rename it in one model")
            warn(f"the signatures share the state '{name}', since it has one name in their files")
