"""One signature of a finished .tflite file, and the inputs to call it with."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from litesmith.diagnostics.errors import ConversionError, Refusal, unknown_name
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.formats.interface import DEFAULT_SIGNATURE
from litesmith.formats.tflite.reader import UNSIGNED, read_file
from litesmith.formats.tflite.reading import cutting
from litesmith.formats.tflite.reading.file import File, text_of
from litesmith.ir import Graph, Model, Type
from litesmith.ir.types import FLOAT32
from litesmith.options import Options
from litesmith.runtimes import RunFailure
from litesmith.samples import Feed, input_types, seeded
from litesmith.samples.reading import given_as_floats, read_for_running

SEEDED_SECONDS = 60  # the time limit on random inputs, on which a loop may well never end


class Call(NamedTuple):
    """What a worker needs to call a signature."""

    path: str
    key: str
    subgraph: int
    feeds: list[Feed]


class Entry:
    """Only the `signatures` and `shapes` of the options count."""

    def __init__(self, path: Path, options: Options) -> None:
        self.file = File(path)
        self.key, self.subgraph = _chosen(self.file, next(iter(options.signatures), ""))
        only = [self.key] if options.shapes else []
        with collecting_warnings():  # they are about writing the file again
            self.model = read_file(File(path), Options(signatures=only, shapes=options.shapes))
        if options.shapes and (problems := self.model.problems[self.key]):
            hint = "give sizes that the model can take, or leave out --shape"
            raise ConversionError([replace(each, hint=hint) for each in problems])
        self.graph = self.model.graphs[self.key]
        self.tables: Any = self.file.model.subgraphs[self.subgraph]
        self.is_seeded = False
        self.seconds = 0  # the worker's time limit, where 0 stands for the usual one

    def call(self, data: Path | None, limit: int | None = None) -> Call:
        """Without data, there is one seeded sample, at the smallest sizes that suit the model."""
        self.is_seeded = data is None
        self.seconds = SEEDED_SECONDS if self.is_seeded else 0
        try:
            feeds = seeded(self.graph)[-1:] if data is None else self._feeds(data, limit)
        except MemoryError:
            hint = "give fewer samples, or smaller sizes"
            raise Refusal("there is not enough memory for the inputs", hint) from None
        return Call(str(self.file.path.resolve()), self.key, self.subgraph, feeds)

    @property
    def input_indices(self) -> dict[str, int]:
        return {name: index for index, name in cutting.whole(self.file, self.subgraph).inputs}

    @contextmanager
    def explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except RunFailure as failure:
            hint = "check the data's sizes and values against `litesmith inspect`"
            if self.is_seeded:
                hint = "the inputs were random, which not every model can take: give --data"
            if "custom op" in failure.message or "Select TensorFlow op" in failure.message:
                hint = "run it in a program that registers that operator, or convert without it"
            message = f"LiteRT could not run {self.file.path}: {failure.message}"
            raise Refusal(message, hint) from None

    def _feeds(self, data: Path, limit: int | None) -> list[Feed]:
        """A quantized input takes its own integers, or floats, which the worker quantizes."""
        graph = self.graph
        types = input_types(graph)
        quantized = {name for name, type in types.items() if type.quantization}
        if real := quantized and quantized & given_as_floats(data, graph.input_names):
            graph = Graph()
            for name, type in types.items():
                graph.add_input(name, Type(FLOAT32, type.shape) if name in real else type)
        model: Model = replace(self.model, graphs={self.key: graph})
        return [sample.feed for sample in read_for_running(data, model, limit)]


def _chosen(file: File, key: str) -> tuple[str, int]:
    """The first key of the wanted subgraph, which the reader knows it by, and its index."""
    known = {text_of(each.signatureKey): each.subgraphIndex for each in file.model.signatureDefs}
    known = known or {UNSIGNED: 0}
    if key and key not in known:
        raise unknown_name("signature", key, known)
    if not key and len(known) > 1 and DEFAULT_SIGNATURE not in known:
        message = f"{file.path} has several signatures: {', '.join(known)}"
        raise Refusal(message, f"choose one, as in --signature {next(iter(known))}")
    number = known[key] if key else known.get(DEFAULT_SIGNATURE, next(iter(known.values())))
    return next(name for name in known if known[name] == number), number
