"""Tensors that are made from a few numbers."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Constant, DType, Value, dims
from litesmith.ir.constants import known_elements
from litesmith.ir.types import (
    FLOAT32,
    is_integer,
)
from litesmith.nn.grids import arange, column


def progression(start: Value, limit: Value, step: Value) -> Value:
    """Python's `range`, for scalars of any type.

    With its limit behind its start it is empty, where LiteRT's kernel would fail.
    """
    if not isinstance(step, Constant):
        limit = ops.select(ops.equal(step > 0, limit > start), limit, start)
    elif step.array > 0:
        limit = limit if _is_known_at_most(start, limit) else ops.maximum(limit, start)
    else:
        limit = limit if _is_known_at_most(limit, start) else ops.minimum(limit, start)
    return ops.Range()(start, limit, step)


def linspace(start: Value, stop: Value, count: ops.Size) -> Value:
    """Evenly spaced numbers. If there are several, the last is exactly `stop`."""
    indices = ops.Range()(0, count, 1)
    last = ops.maximum(count - 1, 1)
    step = (stop - start) / ops.cast(last, start.dtype)
    return ops.select(ops.equal(indices, last), stop, start + ops.cast(indices, start.dtype) * step)


def eye(rows: ops.Size, columns: ops.Size, *, offset: int = 0, dtype: DType = FLOAT32) -> Value:
    """Ones on the diagonal that lies `offset` columns right of the main one."""
    return ops.cast(ops.equal(column(arange(rows)) + offset, arange(columns)), dtype)


def _is_known_at_most(low: Value, high: Value) -> bool:
    distance = known_elements(high - low).item() if is_integer(low.dtype) else None
    return distance is not None and dims.is_non_negative(distance)
