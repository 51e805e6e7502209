"""`transform`: a GraphDef from a GraphDef, a checkpoint or a SavedModel."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from litesmith.api import arguments
from litesmith.api.arguments import PathLike
from litesmith.api.destinations import check_destinations
from litesmith.diagnostics.errors import require
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.diagnostics.stages import Stage
from litesmith.filesystem.output_file import replacing
from litesmith.formats.opening import identify
from litesmith.formats.protobuf_forms import TEXT_SUFFIXES
from litesmith.formats.registry import GRAPH_DEF
from litesmith.formats.tensorflow import transforms
from litesmith.formats.tensorflow.storage.source import open_source
from litesmith.formats.tensorflow.transforms.editor import GraphEditor
from litesmith.formats.tensorflow.transforms.output import write_binary, write_text


@dataclass(frozen=True)
class Transformation:
    """What `transform` wrote. `inputs` and `outputs` give the tensor for each name."""

    path: Path
    inputs: dict[str, str]
    outputs: dict[str, str]
    nodes_before: int
    nodes_after: int
    size: int
    seconds: float
    warnings: list[str]


def transform(
    model: PathLike,
    output: PathLike,
    *,
    passes: str | Iterable[str] | None = None,
    signature: str | None = None,
    tags: arguments.Names = None,
    inputs: arguments.Names = None,
    outputs: arguments.Names = None,
    shapes: Mapping[str, arguments.ShapeLike] | None = None,
) -> Transformation:
    """Write a cleaner GraphDef: as text if `output` ends in .pbtxt. Raises as `convert` does."""
    started = time.perf_counter()
    with Stage("read"):
        _, format = identify(model)
        hint = "export it as a SavedModel first, with model.export(folder)"
        require(not format.exporter, f"{format.name} is no TensorFlow graph", hint)
    source = Path(model)
    destination = Path(output)
    options = arguments.reading_options(signature, tags, inputs, outputs, shapes)
    listed = [passes] if isinstance(passes, str) else passes
    pipeline = transforms.parse_passes(
        transforms.INFERENCE_PIPELINE if listed is None else list(listed)
    )
    check_destinations([(destination, GRAPH_DEF)], source)
    with collecting_warnings() as warnings:
        with Stage("read"):
            editor = GraphEditor(open_source(source, options), options)
        before = len(editor.nodes)
        for name, settings in pipeline:
            with Stage(name):
                transforms.TRANSFORMS[name].run(editor, **settings)
        write = write_text if destination.suffix.lower() in TEXT_SUFFIXES else write_binary
        with Stage("write"), replacing(destination) as file:
            write(editor, file)
    return Transformation(
        destination,
        editor.inputs if editor.has_boundary else {},
        editor.outputs if editor.has_boundary else {},
        before,
        len(editor.nodes),
        destination.stat().st_size,
        time.perf_counter() - started,
        warnings,
    )
