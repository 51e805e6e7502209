"""The parts of a .tflite source that pass from the reader to the writer as they are."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from litesmith import ops
from litesmith.formats.tflite.schema import dtype_of
from litesmith.ir import Builder, Constant, Graph, Quantization, Type, Value, dims
from litesmith.ir.types import FLOAT32, opaque_dtype
from litesmith.ops.regions import replay

# Each carried operator takes a token from the one before, so that their order is kept.
# The last token is among the graph's updates, under this name.
ORDER = "(order)"
TOKEN = Type(opaque_dtype("token"), ())


class Stored(Constant):
    """The bytes of a tensor that no operator makes. Its `record` says what they mean."""

    __slots__ = ("companions", "record")

    def __init__(self, data: Constant, record: Any, companions: Mapping[str, Stored] = {}) -> None:
        super().__init__(data.type, lambda: data.array)
        self.record = record
        self.companions = companions
        for origin in self.origins:  # it holds bytes, but stands for the record's elements
            origin.size = math.prod(record.shape)

    @property
    def key(self) -> Hashable:
        return self


class Carried(ops.Opaque, kw_only=True):
    """Its last result is a token, and so is its first operand."""

    builtin: str = field(repr=False)
    version: int = field(repr=False)
    record: Any = field(repr=False)
    tensors: Sequence[Any] = field(repr=False, compare=False)  # the results' records
    intermediates: Sequence[Stored] = field(repr=False, compare=False)

    def infer(self, *operands: Value) -> list[Type]:
        if self.likeness is None:
            return list(self.types)
        twins = [stand_in(x) for x in operands[1:]]
        if all(a.shape == b.shape for a, b in zip(twins, self.likeness.inputs, strict=True)):
            return list(self.types)
        with Builder(Graph()):
            results = replay(self.likeness, twins)
        return [*(t.with_shape(x.shape) for t, x in zip(self.types, results, strict=False)), TOKEN]


class Signature(NamedTuple):
    """Each name with a place among its subgraph's inputs or outputs."""

    key: str
    inputs: Sequence[tuple[str, int]]
    outputs: Sequence[tuple[str, int]]


class Frame(NamedTuple):
    """How a subgraph looks from outside. `inputs` and `outputs` are tensors' records."""

    name: str
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    signatures: Sequence[Signature]


@dataclass
class Envelope:
    frames: dict[Graph, Frame]  # every subgraph, in order
    signature_order: list[str]
    description: bytes | None
    metadata: list[tuple[bytes | None, Constant]]
    attachments: list[tuple[Any, bytes]]  # the members of the appended zip archive
    is_reshaped: bool  # the shapes in the records are then out of date
    unchanged: Path | None = None  # the file, if it can only be copied


def declared_type(record: Any) -> Type:
    sizes = zip(record.shape, record.shapeSignature or record.shape, strict=True)
    shape = tuple(dims.fresh() if declared < 0 else size for size, declared in sizes)
    return Type(dtype_of(record.type), shape, _quantization(record.quantization))


def real_type(x: Value) -> Type:
    return declared_type(x.record) if isinstance(x, Stored) else x.type


def stand_in(x: Value) -> Value:
    """A value of the same shape: float32, unless it may hold sizes, places or conditions."""
    type = real_type(x)
    if type.quantization or not (type.dtype.kind == "b" or type.dtype in (np.int32, np.int64)):
        return Value(Type(FLOAT32, type.shape))
    if isinstance(x, Constant) and (plain := plain_constant(x)) is not None:
        return plain
    twin = Value(type)
    twin.known = x.known
    return twin


def plain_constant(x: Constant) -> Constant | None:
    """Stored bytes as the numbers that they are, if they are nothing more."""
    if not isinstance(x, Stored):
        return x
    type = declared_type(x.record)
    record = x.record
    if record.sparsity or record.isVariable or x.companions or type.dtype.kind not in "biuf":
        return None
    count = int(np.prod(record.shape, dtype=object)) * type.dtype.itemsize
    if count > x.size:
        return None
    shape = tuple(record.shape)
    plain = Constant(
        type.with_shape(shape), lambda: x.array[:count].view(type.dtype).reshape(shape)
    )
    return plain.made_from(x)


def _quantization(record: Any) -> Quantization | None:
    if record is None or record.scale is None or not len(record.scale):
        return None
    zero_points = [] if record.zeroPoint is None else record.zeroPoint.tolist()
    return Quantization(tuple(record.scale.tolist()), tuple(zero_points), record.quantizedDimension)
