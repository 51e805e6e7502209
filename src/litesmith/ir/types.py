"""Tensor types: an element type, a shape of known rank, and perhaps a quantization."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import reduce
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from litesmith.diagnostics.errors import Refusal, Unsettled
from litesmith.ir import dims
from litesmith.ir.dims import Dim

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, DType]
Shape: TypeAlias = tuple[Dim, ...]

BOOL: DType = np.dtype(np.bool_)
INT8: DType = np.dtype(np.int8)
INT16: DType = np.dtype(np.int16)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
STRING: DType = np.dtype(object)  # elements are bytes
INT32_MAX = (1 << 31) - 1


def opaque_dtype(name: str) -> DType:
    """An element type that is only ever handed on."""
    return np.dtype([(name, np.uint8)])


RESOURCE = opaque_dtype("resource")
INT4 = opaque_dtype("int4")  # a constant of this type gives its elements as int8


def dtype_named(name: str) -> DType:
    if name == "bfloat16":
        import ml_dtypes

        bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return STRING if name == "string" else np.dtype(name)


_dtype_names: dict[DType, str] = {STRING: "string"}


def dtype_name(dtype: DType) -> str:
    # NumPy works a name out anew each time, which shows in a profile.
    if dtype not in _dtype_names:
        _dtype_names[dtype] = dtype.names[0] if dtype.names else dtype.name
    return _dtype_names[dtype]


def is_float(dtype: DType) -> bool:
    return dtype.kind in "fV" and not dtype.names  # V is bfloat16


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


class Quantization(NamedTuple):
    """real = scale * (stored - zero_point), with one pair, or one for each index along `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0


UNIT_SCALE = Quantization((1.0,), (0,))


class Type(NamedTuple):
    dtype: DType
    shape: Shape
    quantization: Quantization | None = None

    @property
    def size(self) -> Dim:
        return math.prod(self.shape)

    @property
    def is_static(self) -> bool:
        return dims.Polynomial not in map(type, self.shape)

    def with_shape(self, shape: Iterable[Dim]) -> Type:
        return Type(self.dtype, tuple(shape), self.quantization)

    def admits(self, other: Type) -> bool:
        """Whether one tensor could have both types."""
        return self == other or (
            (self.dtype, self.quantization) == (other.dtype, other.quantization)
            and len(self.shape) == len(other.shape)
            and all(
                a == b or not (isinstance(a, int) and isinstance(b, int))
                for a, b in zip(self.shape, other.shape, strict=True)
            )
        )

    def to_text(self, numbers: dict[dims.Symbol, int] | None = None) -> str:
        return f"{dtype_name(self.dtype)}[{','.join(dims.to_text(d, numbers) for d in self.shape)}]"

    def __str__(self) -> str:
        return self.to_text()


def static(dim: Dim, what: str = "this size") -> int:
    if not isinstance(dim, int):
        raise Unsettled(f"{what} must be known before the model runs", "fix it with --shape")
    return dim


def static_shape(shape: Iterable[Dim], what: str = "this size") -> tuple[int, ...]:
    return tuple([static(dim, what) for dim in shape])


def broadcast_shapes(*shapes: Shape) -> Shape:
    first = shapes[0]
    for shape in shapes[1:]:
        if shape and shape != first[-len(shape) :]:
            break
    else:
        return first  # the usual case, with a scalar or a bias
    columns = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return tuple(reduce(dims.broadcast, column) for column in columns)[::-1]


def unify_shapes(a: Shape, b: Shape) -> Shape:
    if len(a) != len(b):
        raise Refusal(f"ranks must be equal, but are {len(a)} and {len(b)}")
    return tuple(map(dims.unify, a, b))


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Refusal(f"axis {axis} is out of range for rank {rank}")
    return axis % rank
