"""A program and its parts. Writers, the target's check and reports read them, and change none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from litesmith.diagnostics.locations import UNKNOWN, Location
from litesmith.ir import Constant, Graph, Model, Op, Operation, Type, Value
from litesmith.kernels import Call
from litesmith.kernels.passthrough import real_type
from litesmith.program.source_file import SignatureDef, SourceFile

OMITTED = -1  # the tensor index of an optional operand that is left out


class Tensor(NamedTuple):
    value: Value
    name: str  # written only if there is no `record`
    record: Any  # its table in a .tflite source, or None
    companions: Mapping[str, int]  # the tensors with its scales and zero points, by field name

    @property
    def buffer(self) -> Constant | None:
        """The constant whose bytes the file holds for this tensor."""
        return self.value if isinstance(self.value, Constant) and self.value.size else None


class Operator(NamedTuple):
    """One call of a builtin. `inputs`, `outputs` and `intermediates` are tensor indices."""

    call: Call
    version: int
    results: Sequence[Value]
    source: Operation[Op] | None  # None if it only initializes or assigns the model's state
    inputs: Sequence[int]
    outputs: Sequence[int]
    intermediates: Sequence[int]

    @property
    def name(self) -> str:
        """The builtin's name, or a custom operator's own."""
        return self.call.custom_name or self.call.name

    @property
    def location(self) -> Location:
        return self.source.location if self.source else UNKNOWN

    @property
    def operands(self) -> list[Value]:
        """The operands in LiteRT's order, without those that are left out."""
        return [x for x in self.call.inputs if x is not None]

    @property
    def operand_types(self) -> list[Type]:
        return [real_type(x) for x in self.operands]

    @property
    def result_types(self) -> list[Type]:
        return [x.type for x in self.results]


class Subgraph(NamedTuple):
    """`inputs` and `outputs` are tensor indices, in the order of the graph's."""

    graph: Graph
    name: str
    key: str | None  # in `Model.graphs`; None for a subgraph that only operators call
    tensors: Sequence[Tensor]
    operators: Sequence[Operator]
    inputs: Sequence[int]
    outputs: Sequence[int]
    signatures: Sequence[SignatureDef]


class Program(NamedTuple):
    """The subgraphs are the signatures, their regions, and last one that sets up the state."""

    model: Model  # which must not be edited any more
    subgraphs: Sequence[Subgraph]
    file: SourceFile  # the source's description, metadata and attachments, or blank ones

    @property
    def operators(self) -> list[Operator]:
        return [operator for subgraph in self.subgraphs for operator in subgraph.operators]

    @property
    def buffers(self) -> list[Constant]:
        buffers = (tensor.buffer for subgraph in self.subgraphs for tensor in subgraph.tensors)
        return [buffer for buffer in buffers if buffer is not None]

    def index_of(self, key: str) -> int:
        """The index of a signature's subgraph."""
        return [subgraph.key for subgraph in self.subgraphs].index(key)
