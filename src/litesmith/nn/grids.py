"""Sizes as values, and the places along an axis."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import DType, Value, constant, dims
from litesmith.ir.types import INT32


def number(size: ops.Size, dtype: DType = INT32) -> Value:
    return ops.cast(size, dtype) if isinstance(size, Value) else constant(size, dtype)


def places(count: ops.Size, dtype: DType = INT32) -> Value:
    """0, 1, ... up to but without `count`."""
    return ops.cast(ops.Range()(number(0), number(count), number(1)), dtype)


def column(x: Value) -> Value:
    return ops.expand_dims(x, -1)


def with_last_size(x: Value, size: int) -> Value:
    """Settle an unknown last size that only one number is valid for."""
    dims.unify(x.shape[-1], size, "the last size and the one that is needed")
    return x if x.shape[-1] == size else ops.reshape(x, [*ops.sizes_of(x)[:-1], size])
