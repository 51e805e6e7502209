"""Arguments as tensors, sizes and axes, and the element type of a result."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.keras import nests
from litesmith.ir import DType, Value, constant
from litesmith.ir.types import (
    BOOL,
    FLOAT32,
    INT32,
    INT32_MAX,
    INT64,
    STRING,
    is_float,
    normalize_axis,
)
from litesmith.ops.operands import array_of

Axes = int | Sequence[int] | None


def tensor(x: Any, dtype: DType | None = None) -> Value:
    """A number, an array, or nested lists that may hold tensors, as one tensor."""
    if isinstance(x, Value):
        return x if dtype is None else ops.cast(x, dtype)
    items = list(nests.leaves(x))
    if values := [item for item in items if isinstance(item, Value)]:
        return ops.stack([tensor(item, dtype or values[0].dtype) for item in x], 0)
    if items and all(isinstance(item, str) for item in items):
        return constant(nests.map_leaves(str.encode, x), STRING)
    is_numeric = all(isinstance(item, int | float | np.ndarray) for item in items)
    require(is_numeric, "one of its operands is not a tensor")
    if dtype is None and any(isinstance(item, int) and abs(item) > INT32_MAX for item in items):
        dtype = INT64 if all(isinstance(item, int) for item in items) else FLOAT32
    return constant(x, dtype)


def result_type(*operands: Any) -> DType:
    """Keras's rule, in which a Python number adapts to the tensors beside it."""
    dtypes = {tensor(x).dtype for x in operands if not _is_weak(x)}
    floats = {dtype for dtype in dtypes if is_float(dtype) or dtype.kind == "c"}
    if not floats and any(isinstance(x, float) for x in operands):
        return FLOAT32
    if dtypes <= {BOOL} and any(map(_is_weak, operands)):
        return INT32
    if len(floats) > 1:  # NumPy has no common type for the two kinds of half
        floats = {dtype if dtype.itemsize > 2 else FLOAT32 for dtype in floats}
    common: DType = reduce(np.promote_types, floats or dtypes)
    is_widened = common.kind == "i" and all(dtype.itemsize < 8 for dtype in dtypes)
    return INT32 if is_widened and common.itemsize == 8 else common


def _is_weak(x: Any) -> bool:
    return isinstance(x, int | float) and not isinstance(x, bool)


def promoted(*operands: Any) -> list[Value]:
    dtype = result_type(*operands)
    return [tensor(x, dtype) for x in operands]


def alike(operands: Sequence[Any]) -> list[Value]:
    """The parts of a join, which are promoted only if their types differ."""
    values = [tensor(x) for x in operands]
    return values if len({x.dtype for x in values}) == 1 else promoted(*values)


def floating(x: Any) -> Value:
    value = tensor(x)
    if is_float(value.dtype) or value.dtype.kind == "c":
        return value
    return ops.cast(value, np.dtype(np.float64) if value.dtype.itemsize == 8 else FLOAT32)


def size(x: Any) -> ops.Size:
    return x if isinstance(x, int) else ops.as_size(tensor(x))


def sizes(x: Any) -> list[ops.Size]:
    return [size(item) for item in x] if isinstance(x, list) else ops.as_sizes(tensor(x))


def listed(x: Any) -> list[Any]:
    """An option that is one number or several, as a list."""
    return list(array_of(tensor(x), "the option").ravel().tolist())


def axes_of(x: Value, axis: Axes) -> list[int]:
    """None stands for all."""
    if axis is None:
        return list(range(x.rank))
    return sorted({normalize_axis(each, x.rank) for each in listed(axis)})


def along(x: Any, axis: int | None) -> tuple[Value, int]:
    """A tensor and one of its axes. With an axis of None, the tensor is flattened."""
    value = tensor(x)
    if axis is None:
        return ops.reshape(value, [-1]), 0
    return value, normalize_axis(axis, value.rank)
