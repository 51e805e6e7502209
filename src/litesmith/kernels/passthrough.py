"""Operators and tensors of a .tflite source that pass from the reader to the writer unchanged.

A `record` is a table of the source file, in the object form of LiteRT's generated schema.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import field
from typing import Any

import numpy as np

from litesmith import ops
from litesmith.ir import Builder, Constant, Graph, Quantization, Type, Value, dims
from litesmith.ir.types import FLOAT32, dtype_name, opaque_dtype
from litesmith.kernels.schema import dtype_of
from litesmith.ops.regions import replay

# Each passthrough operator takes a token from the one before, so that their order is kept.
# The last token is among the graph's updates, under this name.
ORDER = "(order)"
TOKEN = Type(opaque_dtype("token"), ())


class StoredTensor(Constant):
    """The bytes of a tensor that no operator computes. Its `record` says what they mean."""

    __slots__ = ("companions", "record")

    def __init__(
        self, data: Constant, record: Any, companions: Mapping[str, StoredTensor] = {}
    ) -> None:
        super().__init__(data.type, lambda: data.array)
        self.record = record
        self.companions = companions  # the tensors that hold its scales and zero points
        for origin in self.origins:  # it holds bytes, but stands for the record's elements
            origin.size = math.prod(record.shape)

    @property
    def key(self) -> Hashable:
        return self


class Passthrough(ops.Opaque, kw_only=True):
    """An operator that is written exactly as it was read.

    Its first operand and its last result are tokens. If it has a `shape_graph`, its results' shapes
    follow those of its operands.
    """

    builtin: str = field(repr=False)
    version: int = field(repr=False)
    record: Any = field(repr=False)
    tensors: Sequence[Any] = field(repr=False, compare=False)  # the results' records
    intermediates: Sequence[StoredTensor] = field(repr=False, compare=False)

    def infer(self, *operands: Value) -> list[Type]:
        if self.shape_graph is None:
            return list(self.types)
        inputs = [float_version(x) for x in operands[1:]]
        if all(a.shape == b.shape for a, b in zip(inputs, self.shape_graph.inputs, strict=True)):
            return list(self.types)
        with Builder(Graph()):
            results = replay(self.shape_graph, inputs)
        return [*(t.with_shape(x.shape) for t, x in zip(self.types, results, strict=False)), TOKEN]


def declared_type(record: Any) -> Type:
    shape = tuple(record.shape)
    if record.shapeSignature:
        sizes = zip(shape, record.shapeSignature, strict=True)
        shape = tuple(dims.fresh() if declared < 0 else size for size, declared in sizes)
    return Type(dtype_of(record.type), shape, _quantization(record.quantization))


def real_type(x: Value) -> Type:
    """The type that the file gives a value. A stored tensor's own type is that of its bytes."""
    return declared_type(x.record) if isinstance(x, StoredTensor) else x.type


def float_version(x: Value) -> Value:
    """A float32 value of the same shape. Sizes, indices and conditions keep their type."""
    type = real_type(x)
    if type.quantization or not (type.dtype.kind == "b" or type.dtype in (np.int32, np.int64)):
        return Value(Type(FLOAT32, type.shape))
    if isinstance(x, Constant) and (plain := plain_constant(x)) is not None:
        return plain
    value = Value(type)
    value.known = x.known
    return value


def plain_constant(x: Constant) -> Constant | None:
    """A stored tensor as an ordinary constant, or None if it is sparse, packed or a variable."""
    if not isinstance(x, StoredTensor):
        return x
    type = declared_type(x.record)
    record = x.record
    if record.sparsity or record.isVariable or x.companions or type.dtype.kind not in "biuf":
        return None
    count = math.prod(record.shape) * type.dtype.itemsize
    if count > x.size:
        return None
    shape = tuple(record.shape)
    plain = Constant(
        type.with_shape(shape), lambda: x.array[:count].view(type.dtype).reshape(shape)
    )
    for origin in x.origins:
        origin.stored_as = dtype_name(type.dtype)
    return plain.made_from(x)


def _quantization(record: Any) -> Quantization | None:
    if record is None or record.scale is None or not len(record.scale):
        return None
    zero_points = [] if record.zeroPoint is None else record.zeroPoint.tolist()
    return Quantization(tuple(record.scale.tolist()), tuple(zero_points), record.quantizedDimension)
