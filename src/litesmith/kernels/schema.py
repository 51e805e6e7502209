"""LiteRT's generated schema, and its numbers for our element types."""

from __future__ import annotations

import warnings
from functools import cache

from litesmith.ir import DType
from litesmith.ir.types import dtype_name, dtype_named, opaque_dtype

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # about Python 3.10, on every import
    from ai_edge_litert import schema_py_generated as schema

__all__ = ["schema"]

SCHEMA_VERSION = 3
IDENTIFIER = b"TFL3"


def names_in(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name.isupper()}


BUILTIN_NAMES = names_in(schema.BuiltinOperator)
DTYPE_NAMES = names_in(schema.TensorType)
_NOT_IN_NUMPY = ("resource", "variant", "int2", "int4", "uint2", "uint4", "float8", "float4")


@cache
def tensor_type(dtype: DType) -> int:
    return int(getattr(schema.TensorType, dtype_name(dtype).upper()))


@cache
def dtype_of(number: int) -> DType:
    name = DTYPE_NAMES[number].lower()
    return opaque_dtype(name) if name.startswith(_NOT_IN_NUMPY) else dtype_named(name)
