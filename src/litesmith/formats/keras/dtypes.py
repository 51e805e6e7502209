"""Element types by Keras's names, and the type in which a layer computes."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from litesmith.diagnostics.errors import require
from litesmith.ir import DType
from litesmith.ir.types import FLOAT32, STRING, is_float

_NUMERIC = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 "
_NUMERIC += "complex64 complex128"
_DTYPES: dict[str, DType] = {name: np.dtype(name) for name in _NUMERIC.split()}
_DTYPES |= {"bfloat16": np.dtype(ml_dtypes.bfloat16), "string": STRING}


def dtype_named(name: Any) -> DType:
    require(isinstance(name, str) and name in _DTYPES, f"the type '{name}' is not supported")
    return _DTYPES[name]


def policy_dtype(policy: Any) -> DType:
    """Return the float type of a layer's results, given its option `dtype`."""
    if isinstance(policy, dict):
        settings = policy.get("config", {})
        policy = settings.get("source_name") or settings.get("name")
    name = str(policy).removeprefix("mixed_").rpartition("_from_")[2].removeprefix("mixed_")
    dtype = _DTYPES.get(name, FLOAT32)
    return dtype if is_float(dtype) else FLOAT32


def is_narrow(dtype: DType) -> bool:
    return is_float(dtype) and dtype.itemsize < FLOAT32.itemsize
