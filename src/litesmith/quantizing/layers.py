"""The operators of the float model, by the names that users know them by."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from litesmith.analysis.weights import weight_reads
from litesmith.diagnostics.errors import unknown_name
from litesmith.diagnostics.locations import Location, name_of, origins
from litesmith.formats.tflite.reading.file import File, text_of
from litesmith.ir import Constant
from litesmith.program import Program


class Layer(NamedTuple):
    name: str
    operator: str
    location: Location
    key: str  # of its signature; empty inside a loop or a branch
    place: tuple[int, int]  # the subgraph and the index of its first result
    tensor: str
    inputs: list[str]
    has_weights: bool
    is_integer: bool  # with trained ranges, or as it was in a .tflite source
    is_tied: bool  # its float weights are also an integer embedding's


def layers_of(program: Program, file: File) -> list[Layer]:
    """`file` is the program as it was written."""
    layers = []
    reads = weight_reads(program.model.graphs.values())
    stored = {origin for x in reads if x.type.quantization for origin in x.origins}
    for number, (subgraph, written) in enumerate(
        zip(program.subgraphs, file.model.subgraphs, strict=True)
    ):
        names = [text_of(tensor.name) for tensor in written.tensors]
        for step, operator in zip(subgraph.operators, written.operators, strict=True):
            location = step.location
            constants = [x for x in step.call.inputs if isinstance(x, Constant)]
            data = [x for x in step.call.inputs if not isinstance(x, Constant | None)]
            layers += [
                Layer(
                    name_of(location),
                    step.call.name,
                    location,
                    subgraph.key or "",
                    (number, index),
                    names[index],
                    [names[each] for each in operator.inputs if each >= 0],
                    any(x.dtype.kind == "f" and x.rank > 1 for x in constants),
                    any(x.type.quantization for x in (*data, *step.results)),
                    any(x.dtype.kind == "f" and stored & {*x.origins} for x in constants),
                )
                for index in operator.outputs[:1]
            ]
    return layers


def matching(layers: Sequence[Layer], patterns: Iterable[str]) -> frozenset[str]:
    """A pattern may match any part of the name of any node that went into a layer."""
    sources = [
        (name_of(place), layer.name) for layer in layers for place in origins(layer.location)
    ]
    found: set[str] = set()
    for pattern in patterns:
        readings = [re.compile(fnmatch.translate(f"*{pattern}*"))]
        with suppress(re.error):
            readings.append(re.compile(pattern))
        names = {name for source, name in sources if any(r.search(source) for r in readings)}
        if not names:
            raise unknown_name("layer", pattern, {source for source, _ in sources})
        found |= names
    return frozenset(found)
