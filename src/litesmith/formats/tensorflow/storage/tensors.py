"""Converts between TensorFlow's element types, shapes and tensors and those of the IR."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.tensorflow.storage.schema import DATA_TYPES, REFERENCE_OFFSET
from litesmith.formats.wire import LARGE, Deferred, TensorFile
from litesmith.ir import Array, Constant, DType, Type, Value, constant
from litesmith.ir.constants import KEPT
from litesmith.ir.folding import GROWTH_BUDGET
from litesmith.ir.types import FLOAT32, STRING, dtype_name, dtype_named

MAX_RANK = 32  # NumPy's limit

# Our name for each type, and the list that holds its elements when they are not raw bytes.
_TYPES = {
    "FLOAT": ("float32", "float_val"),
    "DOUBLE": ("float64", "double_val"),
    "HALF": ("float16", "half_val"),
    "BFLOAT16": ("bfloat16", "half_val"),
    "INT8": ("int8", "int_val"),
    "INT16": ("int16", "int_val"),
    "INT32": ("int32", "int_val"),
    "INT64": ("int64", "int64_val"),
    "UINT8": ("uint8", "int_val"),
    "UINT16": ("uint16", "int_val"),
    "UINT32": ("uint32", "uint32_val"),
    "UINT64": ("uint64", "uint64_val"),
    "BOOL": ("bool", "bool_val"),
    "STRING": ("string", "string_val"),
    "COMPLEX64": ("complex64", "scomplex_val"),
    "COMPLEX128": ("complex128", "dcomplex_val"),
}


@cache
def _type_entry(number: int) -> tuple[str, str]:
    index = number - REFERENCE_OFFSET if number > REFERENCE_OFFSET else number
    name = DATA_TYPES[index] if 0 <= index < len(DATA_TYPES) else f"number {number}"
    if name not in _TYPES:
        raise Refusal(f"tensors of type {name.lower()} are not supported")
    return _TYPES[name]


@cache
def read_dtype(number: int) -> DType:
    return dtype_named(_type_entry(number)[0])


def read_shape(shape: Any) -> list[int | None] | None:
    """Return the sizes, with None for an unknown one, or None if the rank is unknown."""
    if shape.unknown_rank:
        return None
    sizes = [dim.size for dim in shape.dim[:]]
    if len(sizes) > MAX_RANK:
        raise Refusal(f"a shape has more than {MAX_RANK} axes")
    return [size if size >= 0 else None for size in sizes]


def read_static_shape(shape: Any) -> tuple[int, ...]:
    sizes = tuple([dim.size for dim in shape.dim[:]])
    require(min(sizes, default=0) >= 0 and len(sizes) <= MAX_RANK, "a constant's shape is invalid")
    return sizes


def read_tensor(tensor: Any, file: TensorFile | None) -> Value:
    """Return a TensorProto's value. `file` holds its bytes, if they were left there."""
    dtype = read_dtype(tensor.dtype)
    shape = read_static_shape(tensor.tensor_shape)
    count = math.prod(shape)
    load: Callable[[], Any] | None = None
    if size := len(tensor.tensor_content):
        load = partial(getattr, tensor, "tensor_content")  # each read is a copy, so none is kept
    elif file and tensor.file_range:
        size, load = file.bytes_at(tensor.file_range)
    if load:
        if dtype == STRING or size != count * dtype.itemsize:
            raise Refusal(f"the constant is declared {Type(dtype, shape)} but has {size} bytes")
        return Constant(Type(dtype, shape), lambda: np.frombuffer(load(), dtype).reshape(shape))
    listed = _listed_elements(tensor, dtype)
    if len(listed) > max(count, 1):
        raise Refusal(f"the constant is declared {Type(dtype, shape)} but has {len(listed)} values")
    if len(listed) == count:
        return constant(listed.reshape(shape))
    # A short list repeats its last element, and an empty one means zeros.
    zero = b"" if dtype == STRING else 0
    last = constant(listed[-1] if len(listed) else zero, dtype)
    if len(listed) <= 1:
        return ops.broadcast_to(last, shape)
    if count <= GROWTH_BUDGET:
        return constant(np.pad(listed, (0, count - len(listed)), "edge").reshape(shape))
    rest = ops.broadcast_to(last, [count - len(listed)])
    return ops.reshape(ops.concat([constant(listed), rest], 0), shape)


def dtype_number(dtype: DType) -> int:
    (name,) = (name for name, entry in _TYPES.items() if entry[0] == dtype_name(dtype))
    return DATA_TYPES.index(name)


def write_shape(shape: Any, sizes: Iterable[object] | None) -> None:
    """Fill a shape's message. A size that is no int is written as unknown."""
    shape.Clear()
    shape.SetInParent()
    shape.unknown_rank = sizes is None
    for size in sizes or ():
        shape.dim.add(size=size if isinstance(size, int) else -1)


def write_tensor(tensor: Any, array: Array) -> None:
    tensor.dtype = dtype_number(array.dtype)
    write_shape(tensor.tensor_shape, array.shape)
    if array.dtype == STRING:
        tensor.string_val.extend(array.flat)
    elif _is_uniform(array):
        tensor.float_val.append(array.flat[0])
    else:
        tensor.tensor_content = array.tobytes()


def write_constant(tensor: Any, value: Constant, file: TensorFile) -> None:
    """Like `write_tensor`, but a large constant's bytes stay out of the message."""
    array = value.array
    if array.nbytes < LARGE or array.dtype == STRING or _is_uniform(array):
        write_tensor(tensor, array)
        return
    tensor.dtype = dtype_number(array.dtype)
    write_shape(tensor.tensor_shape, array.shape)
    content = Deferred(array.nbytes, lambda: value.array.ravel().view(np.uint8))
    tensor.file_range[:] = file.add(content)


def _is_uniform(array: Array) -> bool:
    """Whether this is a long float32 array that one listed element can stand for."""
    if array.dtype != FLOAT32 or array.size <= KEPT:
        return False
    bits = array.view(np.uint32)
    return bool(bits.flat[0] == bits.flat[-1] and (bits == bits.flat[0]).all())


def _listed_elements(tensor: Any, dtype: DType) -> Array:
    field = _type_entry(tensor.dtype)[1]
    values = getattr(tensor, field)[:]
    if field == "half_val":
        return np.array(values, np.int64).astype(np.uint16).view(dtype)
    if field == "int_val":
        return np.array(values, np.int64).astype(dtype)
    if dtype.kind == "c":
        require(len(values) % 2 == 0, "a complex constant lacks an imaginary part")
        return np.array(values, np.finfo(dtype).dtype).view(dtype)
    return np.array(values, dtype)
