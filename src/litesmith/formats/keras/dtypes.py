"""Element types by Keras's names, and the type in which a layer computes."""

from __future__ import annotations

from typing import Any

from litesmith.diagnostics.errors import require
from litesmith.ir import DType, types
from litesmith.ir.types import FLOAT32, is_float

_FLOATS = ("bfloat16", "float16", "float32", "float64")
_OTHERS = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 complex64 complex128 string"


def dtype_named(name: Any) -> DType:
    require(name in (*_FLOATS, *_OTHERS.split()), f"the type '{name}' is not supported")
    return types.dtype_named(name)


def policy_dtype(policy: Any) -> DType:
    """Return the float type of a layer's results, given its option `dtype`."""
    if isinstance(policy, dict):
        settings = policy.get("config", {})
        policy = settings.get("source_name") or settings.get("name")
    name = str(policy).removeprefix("mixed_").rpartition("_from_")[2].removeprefix("mixed_")
    return types.dtype_named(name) if name in _FLOATS else FLOAT32


def is_narrow(dtype: DType) -> bool:
    return is_float(dtype) and dtype.itemsize < FLOAT32.itemsize
