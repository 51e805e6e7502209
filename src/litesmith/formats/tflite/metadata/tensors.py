"""A graph's inputs and outputs, each paired with its part of the document."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from litesmith.formats.tflite.metadata.schema import Table
from litesmith.ir import Graph, Type
from litesmith.kernels.passthrough import real_type

INPUTS = "input_tensor_metadata"
OUTPUTS = "output_tensor_metadata"
CHANNEL_COUNTS = (1, 3, 4)
CHANNELS_LAST_HINT = (
    "MediaPipe needs images as NHWC: add --channels-last for an ONNX model, or export it that way"
)


class Described(NamedTuple):
    name: str
    type: Type
    metadata: Table  # its TensorMetadata, which is edited in place

    @property
    def is_image(self) -> bool:
        shape = self.type.shape
        return len(shape) == 4 and shape[3] in CHANNEL_COUNTS

    @property
    def is_channels_first(self) -> bool:
        shape = self.type.shape
        return len(shape) == 4 and shape[1] in CHANNEL_COUNTS and not self.is_image

    def __str__(self) -> str:
        return f"'{self.name}' is {self.type}"


def names_of(graph: Graph, side: str) -> Sequence[str]:
    return graph.input_names if side == INPUTS else graph.output_names


def described(graph: Graph, subgraph: Table, side: str) -> list[Described]:
    """`side` is INPUTS or OUTPUTS, for which the subgraph's metadata has one entry each."""
    types = map(real_type, graph.inputs if side == INPUTS else graph.outputs)
    rows = zip(names_of(graph, side), types, subgraph[side], strict=True)
    return [Described(*row) for row in rows]
