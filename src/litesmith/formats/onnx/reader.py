"""An ONNX file to a model with one signature."""

from __future__ import annotations

from pathlib import Path

from litesmith.diagnostics.notices import warn
from litesmith.formats.interface import DEFAULT_SIGNATURE
from litesmith.formats.onnx.importer import OnnxImporter
from litesmith.ir import Model
from litesmith.options import Options


def read(path: Path, options: Options) -> Model:
    importer = OnnxImporter(path, options)
    model = importer.read()
    if importer.branches.by_rank and any(doubts := _doubts(importer, model)):
        other = OnnxImporter(path, options)
        other.branches.prefers_fewer_axes = False
        if _doubts(other, other_model := other.read()) < doubts:
            importer = other
            model = other_model
    for assumption in (importer.branches.by_rank | importer.branches.by_fit).values():
        warn(assumption)
    return model


def _doubts(importer: OnnxImporter, model: Model) -> tuple[bool, int, int]:
    """The signs that the wrong one of two ranks was assumed, the surest first."""
    graph = model.graphs[DEFAULT_SIGNATURE]
    contradictions = 0
    for name, y in zip(graph.output_names, graph.outputs, strict=True):
        declaration = importer.source.declarations.get(name)
        if declaration and declaration.shape is not None:
            contradictions += len(declaration.shape) != y.rank
    return bool(importer.failures), contradictions, len(importer.branches.by_fit)
