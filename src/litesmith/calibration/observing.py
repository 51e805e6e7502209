"""A float model whose every tensor is an output, and the statistics that it gives on samples."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

from litesmith import ops
from litesmith.calibration.copying import copy_model, with_plain_signatures
from litesmith.compile import passes
from litesmith.compile.compilation import Compilation
from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Graph, Model, Value
from litesmith.ir.copying import copy_of
from litesmith.ir.types import FLOAT32
from litesmith.kernels import unwrapped
from litesmith.options import Options
from litesmith.options.recipe import Recipe
from litesmith.program import build_program
from litesmith.quantize.statistics import Statistics
from litesmith.runtimes import RunFailure, run
from litesmith.runtimes.observing import ObservedGraph, RegionOwner, Request
from litesmith.samples import Samples
from litesmith.targets.outputs import has_unsure_shape

MAX_GRAM_CHANNELS = 4096  # 64 MB


class ObservedModel:
    def __init__(self, model: Model, options: Options, path: Path) -> None:
        """Write the file at `path`. The model has been through the passes before quantizing."""
        self.path = path
        self.names: dict[Value, str] = {}  # of the model's values among the file's outputs
        self._numbers = count()
        self._copy, values = copy_model(model)
        self._graphs = {
            key: self._expose(key, graph, self._copy.graphs[key], values)
            for key, graph in model.graphs.items()
        }
        plain = replace(options.without_target(), recipe=Recipe(), dump_folder=None)
        Compilation(plain).run(self._copy, passes.FINISHING)
        write_probe(self._copy, path)

    def _expose(
        self, key: str, graph: Graph, copy: Graph, values: dict[Value, Value]
    ) -> ObservedGraph:
        added: dict[str, Value] = {}

        def name_of(x: Value) -> str:
            name = self._new_name()
            added[name] = values.get(x, x)
            return name

        self.names.update((x, name_of(x)) for x in _float_values(graph))
        owners = [
            RegionOwner(
                list(map(name_of, each.inputs)),
                list(map(self._expose_region, each.op.regions)),
                isinstance(each.op, ops.While),
            )
            for each in graph.operations()
            if each.op.regions
        ]
        outputs = list(copy.output_names)
        copy.set_outputs([*outputs, *added], [*copy.outputs, *added.values()], copy.updates)
        return ObservedGraph(key, copy.input_names, outputs, owners)

    def _expose_region(self, region: Graph) -> ObservedGraph:
        values: dict[Value, Value] = {}
        copy = copy_of(region, values)
        copy.is_region = False
        copy.input_names = [self._new_name() for _ in copy.inputs]
        copy.output_names = [self._new_name() for _ in copy.output_names]
        key = self._new_name()
        self._copy.graphs[key] = copy
        return self._expose(key, region, copy, values)

    def _new_name(self) -> str:
        return f"(observed {next(self._numbers)})"

    def statistics(self, samples: Samples, with_grams: Container[Value]) -> dict[Value, Statistics]:
        requests = {name: _request(x, x in with_grams) for x, name in self.names.items()}
        try:
            found = run(
                "observing.observe",
                *(str(self.path), self._graphs, requests, samples),
                steps=len(samples),
                activity="calibrating",
            )
        except RunFailure as failure:
            hint = "check the data; a model with custom operators cannot be calibrated"
            raise Refusal(f"the model fails on the calibration data: {failure}", hint) from None
        return {x: found[name] for x, name in self.names.items() if name in found}


def write_probe(model: Model, path: Path) -> None:
    """Write a model that has more outputs than its source."""
    with_plain_signatures(model)
    with collecting_warnings(), path.open("w+b") as file:
        write(build_program(model), file)


def _float_values(graph: Graph) -> Iterator[Value]:
    """Yield the float tensors, but for weights that the runtime unpacks."""
    yield from (x for x in graph.inputs if x.dtype == FLOAT32)
    for operation in graph.operations():
        is_unpacking = isinstance(operation.op, ops.Dequantize) and operation.inputs[0].op is None
        if not is_unpacking or operation.inputs[0] in graph.inputs:
            yield from (y for y in operation.outputs if y.dtype == FLOAT32)


def _request(x: Value, keeps_gram: bool) -> Request:
    channels = x.shape[-1] if x.rank and isinstance(x.shape[-1], int) else 1
    if has_unsure_shape(x):
        channels = 1
    feeds_lstm = any(
        user.op and isinstance(unwrapped(user.op), ops.SequenceLstm) for user in x.users
    )
    return Request(channels, keeps_gram and channels <= MAX_GRAM_CHANNELS, feeds_lstm)
