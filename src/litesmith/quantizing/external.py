"""The modes that litert-quantizer does. What it writes goes through our reader and writer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.tflite import reader
from litesmith.formats.tflite.reading.file import File, text_of
from litesmith.formats.tflite.writing.writer import MAX_FLATBUFFER_BYTES
from litesmith.ir import Model
from litesmith.kernels.passthrough import Passthrough
from litesmith.kernels.versions import needed_version
from litesmith.kernels.writing import call_for
from litesmith.options import Options
from litesmith.options.recipe import Recipe
from litesmith.program import Program
from litesmith.quantizing.layers import Layer
from litesmith.runtimes import RunFailure, disguise, run
from litesmith.samples import Sample

Ranges = dict[int, dict[str, tuple[float, float]]]  # by subgraph, and by name


def require_quantizer(mode: str) -> None:
    hint = "install it with: pip install 'litesmith[quantize]'; fp16 and dynamic need nothing"
    require(find_spec("litert_quantizer"), f"--quantize {mode} needs litert-quantizer", hint)


def require_small(mode: str, file: File) -> None:
    """The quantizer is handed one flatbuffer, with the weights inside."""
    fits = file.path.stat().st_size <= MAX_FLATBUFFER_BYTES
    require(fits, f"--quantize {mode} takes models of up to 2 GB", "use dynamic or fp16")


def calibrate(program: Program, file: File, samples: Sequence[Sample]) -> Ranges:
    count = len(samples)
    try:
        found = run(
            "measuring.ranges", str(file.path), samples, steps=count, activity="calibrating"
        )
    except RunFailure as failure:
        hint = "check the data; a model with custom operators cannot be calibrated"
        raise Refusal(f"the model fails on the calibration data: {failure}", hint) from None
    ranges: Ranges = {}
    for (key, name), bounds in found.items():
        ranges.setdefault(program.index_of(key), {})[name] = bounds
    for key in {sample.signature for sample in samples}:
        graph, number = program.model.graphs[key], program.index_of(key)
        written, known = file.model.subgraphs[number], ranges.get(number, {})
        for index, name in zip(written.inputs, graph.input_names, strict=True):
            if name in known:
                known[text_of(written.tensors[index].name)] = known[name]
    return ranges


def quantize(
    source: File,
    destination: Path,
    mode: str,
    ranges: Ranges,
    kept: Sequence[Layer],
    tied: Sequence[Layer],
) -> Model:
    by_place = {
        (number, index): known[name]
        for number, known in ranges.items()
        for index, tensor in enumerate(source.model.subgraphs[number].tensors)
        if (name := text_of(tensor.name)) in known
    }
    try:
        places = [[layer.place for layer in layers] for layers in (kept, tied)]
        run("quantizer.quantize", str(source.path), str(destination), mode, by_place, *places)
    except RunFailure as failure:
        hint = "leave the layer out with --keep-float, or use --quantize dynamic"
        raise Refusal(f"litert-quantizer failed: {failure}", hint) from None
    file = File(destination)
    disguise.undo(file, source)
    model = reader.read_file(file, Options(recipe=Recipe(mode)))
    model.is_quantized = False  # its rounding is still ours to choose
    for operation in (
        each for graph in model.source_file.interfaces for each in graph.operations()
    ):
        if isinstance(op := operation.op, Passthrough):
            needed = needed_version(call_for(op, operation.inputs), operation.outputs[:-1])
            operation.op = replace(
                op, version=max(op.version, needed)
            )  # it leaves them as they were
    return model
