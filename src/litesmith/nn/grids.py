"""Small helpers that turn sizes into values and index vectors."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import DType, Value, constant, dims
from litesmith.ir.types import INT32


def number(size: ops.Size, dtype: DType = INT32) -> Value:
    """A size as a scalar of this type."""
    return ops.cast(size, dtype) if isinstance(size, Value) else constant(size, dtype)


def arange(count: ops.Size, dtype: DType = INT32) -> Value:
    """The vector 0, 1, ..., `count - 1`."""
    return ops.cast(ops.Range()(number(0), number(count), number(1)), dtype)


def column(x: Value) -> Value:
    """`x` with a new last axis of size 1."""
    return ops.expand_dims(x, -1)


def with_last_size(x: Value, size: int) -> Value:
    """Check that the last axis has this size, and make it static if it is dynamic."""
    dims.unify(x.shape[-1], size, "the last size and the one that is needed")
    return x if x.shape[-1] == size else ops.reshape(x, [*ops.sizes_of(x)[:-1], size])
