"""ONNX's tensors as constants, and its declarations as types."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import DAMAGED_HINT, read_part
from litesmith.formats.onnx import schema
from litesmith.formats.onnx.external_data import weights_file
from litesmith.formats.wire import bytes_in_file
from litesmith.ir import Array, Constant, DType, Type, constant
from litesmith.ir.types import STRING, dtype_named

MAX_RANK = 32
MAX_SPARSE = 1 << 28  # elements, once it is dense
# The field that lists the elements of each type, where that is not int32_data.
_LISTS = {"float32": "float_data", "float64": "double_data", "int64": "int64_data"}
_LISTS |= {"uint32": "uint64_data", "uint64": "uint64_data"}


class Nibbles(Constant):
    """Four-bit integers, each in a byte of its own."""

    __slots__ = ()

    def __init__(self, type: Type, source: Callable[[], Array]) -> None:
        super().__init__(type, source)
        for origin in self.origins:
            origin.stored_as = "int4"


def dtype_of(number: int) -> DType:
    hint = "export it in float32, or in integers of eight bits or more"
    require(number in schema.DTYPES, f"LiteRT has nothing for ONNX's element type {number}", hint)
    return dtype_named(schema.DTYPES[number])


class ValueInfo(NamedTuple):
    """A tensor's declared type. It is decoded on use, so an unused one may be invalid."""

    proto: Any

    @property
    def is_tensor(self) -> bool:
        return bool(self.proto.type.HasField("tensor_type"))

    @property
    def dtype(self) -> DType:
        return dtype_of(self.proto.type.tensor_type.elem_type)

    @property
    def shape(self) -> list[int | str | None] | None:
        tensor = self.proto.type.tensor_type
        require(len(tensor.shape.dim) <= MAX_RANK, f"'{self.proto.name}' has too many axes")
        return [_size(dim) for dim in tensor.shape.dim] if tensor.HasField("shape") else None


def _size(dim: Any) -> int | str | None:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return int(dim.dim_value)
    # Exporters write "?" or "None" for sizes that have nothing to do with each other.
    name: str = dim.dim_param
    is_name = re.search("[A-Za-z]", name) and name.lower() not in ("none", "unknown", "dynamic")
    return name.replace(",", ";") if is_name else None


def read_tensor(tensor: Any, model: Path) -> Constant:
    shape = tuple(tensor.dims)
    is_packed = tensor.data_type in schema.NIBBLES
    require(len(shape) <= MAX_RANK and min(shape, default=0) >= 0, "a tensor's shape is invalid")
    dtype = np.dtype(schema.NIBBLES[tensor.data_type]) if is_packed else dtype_of(tensor.data_type)
    count = math.prod(shape)
    if dtype == STRING:
        require(
            len(tensor.string_data) == count, f"'{tensor.name}' lacks some strings", DAMAGED_HINT
        )
        return constant(np.array(list(tensor.string_data), object).reshape(shape))
    size = (count + 1) // 2 if is_packed else count * dtype.itemsize
    length, load = _bytes_of(tensor, model, size)
    require(length == size, f"'{tensor.name}' has {length:,} bytes, not {size:,}", DAMAGED_HINT)

    def array() -> Array:
        data = load()
        if is_packed:
            # Each half goes to the top of a byte, so that shifting it down extends its sign.
            data = np.stack([data << 4, data & 0xF0], -1).view(dtype).ravel()[:count] >> 4
        return data.view(dtype).reshape(shape)

    return Nibbles(Type(dtype, shape), array) if is_packed else Constant(Type(dtype, shape), array)


def read_sparse(tensor: Any, model: Path) -> Constant:
    values = read_tensor(tensor.values, model).array
    indices = read_tensor(tensor.indices, model).array
    require(0 <= math.prod(tensor.dims) <= MAX_SPARSE, "a sparse tensor is too large")
    dense = np.zeros(tuple(tensor.dims), values.dtype)
    try:
        if indices.ndim != 1:
            indices = np.ravel_multi_index(list(indices.T), dense.shape)
        dense.flat[indices] = values
    except (IndexError, TypeError, ValueError):
        raise Refusal("a sparse tensor's indices are invalid", DAMAGED_HINT) from None
    return constant(dense)


def _bytes_of(tensor: Any, model: Path, size: int) -> tuple[int, Callable[[], Array]]:
    """Return how many bytes a tensor has, and a function that reads them. `size` is expected."""
    if tensor.data_location:
        return _external({entry.key: entry.value for entry in tensor.external_data}, model, size)
    if tensor.file_range:
        return bytes_in_file(model, tensor.file_range)
    data = np.frombuffer(tensor.raw_data, np.uint8)
    if not len(data) and size:
        name = schema.DTYPES.get(tensor.data_type, "uint8")
        numbers = list(getattr(tensor, _LISTS.get(name, "int32_data")))
        holder = "uint16" if name.endswith("float16") else name  # those are given by their bits
        wide = np.array(numbers, np.uint64 if name == "uint64" else None)
        data = wide.astype(holder).view(np.uint8)
    return len(data), lambda: data


def _external(entries: dict[str, str], model: Path, size: int) -> tuple[int, Callable[[], Array]]:
    file = weights_file(entries.get("location", ""), model)
    numbers = [entries.get("offset", "0"), entries.get("length", str(size))]
    are_numbers = all(re.fullmatch("[0-9]{1,19}", text) for text in numbers)
    require(are_numbers, "the weights' offset or length is invalid")
    offset, length = map(int, numbers)
    require(offset + length <= file.stat().st_size, f"{file} is truncated", DAMAGED_HINT)
    return length, partial(read_part, file, offset, length)
