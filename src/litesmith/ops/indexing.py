"""Operators that read or write at indices which a tensor gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.ir import Array, Constant, DType, Op, Type, Value, dims
from litesmith.ir.types import INT32, INT64, static, unify_shapes
from litesmith.ops.operands import (
    Movement,
    require_integers,
    require_rank,
    require_same_dtype,
    sizes_in,
)
from litesmith.ops.reductions import finite_extremes


class Gather(Movement):
    """Indices are never negative. The first `batch_dims` axes of both operands go together."""

    axis: int = 0
    batch_dims: int = 0

    def infer(self, x: Value, indices: Value) -> Type:
        _require_indices(indices)
        count = self.batch_dims
        require(0 <= count <= min(self.axis, indices.rank), "batch_dims is out of range")
        if self.axis >= x.rank:
            raise Refusal(f"{x.type} has no axis {self.axis}")
        size = x.shape[self.axis]
        if isinstance(indices, Constant) and isinstance(size, int):
            _check_range(indices.array, size)
        batch = unify_shapes(x.shape[:count], indices.shape[:count])
        inner = (*x.shape[count : self.axis], *indices.shape[count:], *x.shape[self.axis + 1 :])
        return x.type.with_shape(batch + inner)

    def evaluate(self, x: Array, indices: Array) -> Any:
        count = self.batch_dims
        axis = self.axis
        shape = (*x.shape[:axis], *indices.shape[count:], *x.shape[axis + 1 :])
        result = np.empty(shape, x.dtype)
        for batch in np.ndindex(x.shape[:count]):
            result[batch] = np.take(x[batch], indices[batch], axis - count)
        return result


class LateGather(Gather):
    """A gather that always runs. Only targets use it."""

    kind = "gather"
    folds = False


class GatherNd(Movement):
    """The last axis of `indices` holds coordinates in the leading axes of `x`."""

    def infer(self, x: Value, indices: Value) -> Type:
        return x.type.with_shape(
            (*indices.shape[:-1], *x.shape[_coordinate_count(indices, x.rank) :])
        )

    def evaluate(self, x: Array, indices: Array) -> Any:
        return x[_coordinates(indices, x.shape)]


class ScatterNd(Op):
    """Zeros of a given shape, with `updates` added at the coordinates in `indices`."""

    data_positions = (1,)

    def infer(self, indices: Value, updates: Value, shape: Value) -> Type:
        sizes = sizes_in(shape, "the shape")
        unify_shapes(
            updates.shape, (*indices.shape[:-1], *sizes[_coordinate_count(indices, len(sizes)) :])
        )
        return updates.type.with_shape(sizes)

    def evaluate(self, indices: Array, updates: Array, shape: Array) -> Array:
        result = np.zeros(shape, updates.dtype)
        np.add.at(result, _coordinates(indices, result.shape), updates)
        return result


class SegmentReduce(Op):
    """Combine the rows that share an id, and ignore negative ids.

    The maximum of an empty segment is the lowest finite number, and its minimum the highest.
    """

    kind: Literal["segment_sum", "segment_prod", "segment_max", "segment_min"]

    def infer(self, x: Value, ids: Value, count: Value) -> Type:
        _require_indices(ids)
        unify_shapes(x.shape[: ids.rank], ids.shape)
        return x.type.with_shape(sizes_in(count, "the number of segments", 1) + x.shape[ids.rank :])

    def evaluate(self, x: Array, ids: Array, count: Array) -> Array:
        lowest, highest = finite_extremes(x.dtype)
        reductions: dict[str, tuple[np.ufunc, Any]] = {
            "segment_sum": (np.add, 0),
            "segment_prod": (np.multiply, 1),
            "segment_max": (np.maximum, lowest),
            "segment_min": (np.minimum, highest),
        }
        combine, start = reductions[self.kind]
        result = np.full((count.item(), *x.shape[ids.ndim :]), start, x.dtype)
        combine.at(result, ids[ids >= 0], x[ids >= 0])
        return result


class OneHot(Op):
    axis: int
    data_positions = (2, 3)

    def infer(self, indices: Value, depth: Value, on: Value, off: Value) -> Type:
        _require_indices(indices)
        require_same_dtype((on, off))
        require(on.rank == off.rank == 0, "the on and off values must be scalars")
        before = indices.shape[: self.axis]
        after = indices.shape[self.axis :]
        return on.type.with_shape(before + sizes_in(depth, "the depth", 1) + after)

    def evaluate(self, indices: Array, depth: Array, on: Array, off: Array) -> Array:
        is_on = indices[..., None] == np.arange(depth.item())
        return np.where(np.moveaxis(is_on, -1, self.axis), on, off)


class NonZero(Op):
    """The coordinates of every true element, one to a row."""

    def is_step(self, operands: Sequence[Value]) -> bool:
        return True

    def infer(self, x: Value) -> Type:
        return Type(INT64, (dims.fresh(), x.rank))

    def evaluate(self, x: Array) -> Array:
        return np.argwhere(x)


class Unique(Op):
    """The distinct elements in order of appearance, and each element's index among them."""

    index_dtype: DType = INT32

    def is_step(self, operands: Sequence[Value]) -> bool:
        return True

    def infer(self, x: Value) -> list[Type]:
        require_rank(x, 1)
        return [x.type.with_shape([dims.fresh()]), Type(self.index_dtype, x.shape)]

    def evaluate(self, x: Array) -> list[Array]:
        index_of: dict[object, int] = {}
        indices = [index_of.setdefault(element, len(index_of)) for element in x.tolist()]
        return [np.array(list(index_of), x.dtype), np.array(indices)]


def _require_indices(indices: Value) -> None:
    require_integers(indices, "indices")


def _coordinate_count(indices: Value, rank: int) -> int:
    """How many axes one index addresses, which is the size of the last axis of `indices`."""
    _require_indices(indices)
    require(indices.rank > 0, "the indices are a scalar")
    depth = static(indices.shape[-1], "the number of coordinates in an index")
    require(0 < depth <= rank, f"an index has {depth} coordinates for {rank} axes")
    return depth


def _check_range(indices: Array, size: int) -> None:
    require(np.all((indices >= 0) & (indices < size)), f"an index is out of range for size {size}")


def _coordinates(indices: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    columns = tuple(np.moveaxis(indices, -1, 0))
    for column, size in zip(columns, shape, strict=False):
        _check_range(column, size)
    return columns
