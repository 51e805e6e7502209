"""Operators that join tensors, split them, or put a border around one."""

from __future__ import annotations

from functools import reduce
from typing import Literal

import numpy as np

from litesmith.diagnostics.errors import require
from litesmith.ir import Array, Dim, Type, Value, dims
from litesmith.ir.types import normalize_axis, static, unify_shapes
from litesmith.ops.operands import Movement, replaced, require_same_dtype, sizes_in


class Concat(Movement):
    axis: int
    data_positions = None

    def infer(self, *parts: Value) -> Type:
        require_same_dtype(parts)
        require(all(x.rank == parts[0].rank for x in parts), "the parts differ in rank")
        shape = reduce(unify_shapes, (replaced(x.shape, self.axis, 0) for x in parts))
        length = sum(x.shape[self.axis] for x in parts)
        return parts[0].type.with_shape(replaced(shape, self.axis, length))

    def evaluate(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)


class Stack(Movement):
    """Join equally shaped tensors along a new axis."""

    axis: int
    data_positions = None

    def infer(self, *parts: Value) -> Type:
        require_same_dtype(parts)
        shape = reduce(unify_shapes, (x.shape for x in parts))
        return parts[0].type.with_shape((*shape[: self.axis], len(parts), *shape[self.axis :]))

    def evaluate(self, *parts: Array) -> Array:
        return np.stack(parts, self.axis)


class Unstack(Movement):
    axis: int
    count: int

    def infer(self, x: Value) -> list[Type]:
        dims.unify(x.shape[self.axis], self.count, "the axis's size and the number of parts")
        return [x.type.with_shape(replaced(x.shape, self.axis))] * self.count

    def evaluate(self, x: Array) -> list[Array]:
        return [np.take(x, index, self.axis) for index in range(self.count)]


class Split(Movement):
    """Split an axis into `count` equal pieces."""

    axis: int
    count: int

    def infer(self, x: Value) -> list[Type]:
        require(self.count > 0, "the number of parts must be positive")
        size = x.shape[self.axis]
        if isinstance(size, int):
            require(size % self.count == 0, f"{size} does not divide into {self.count} parts")
        return [x.type.with_shape(replaced(x.shape, self.axis, size // self.count))] * self.count

    def evaluate(self, x: Array) -> list[Array]:
        return np.split(x, self.count, self.axis)


class SplitSizes(Movement):
    axis: int
    sizes: tuple[int, ...]

    def infer(self, x: Value) -> list[Type]:
        require(min(self.sizes) >= 0, "a part's size is negative")
        dims.unify(x.shape[self.axis], sum(self.sizes), "the axis's size and the parts' total")
        return [x.type.with_shape(replaced(x.shape, self.axis, size)) for size in self.sizes]

    def evaluate(self, x: Array) -> list[Array]:
        return np.split(x, np.cumsum(self.sizes[:-1], dtype=int), self.axis)


class Pad(Movement):
    """`amounts` is [rank, 2]: before and after each axis. `filler` is a scalar."""

    data_positions = (0, 2)

    def infer(self, x: Value, amounts: Value, filler: Value) -> Type:
        require_same_dtype((x, filler))
        require(filler.rank == 0, "the padding value must be a scalar")
        return x.type.with_shape(_padded(x, amounts))

    def evaluate(self, x: Array, amounts: Array, filler: Array) -> Array:
        if x.ndim == 0:
            return x
        result = np.full(x.shape + amounts.sum(1), filler, x.dtype)
        result[tuple(map(slice, amounts[:, 0], amounts[:, 0] + x.shape))] = x
        return result


class MirrorPad(Movement):
    mode: Literal["reflect", "symmetric"]

    def infer(self, x: Value, amounts: Value) -> Type:
        shape = _padded(x, amounts)
        for index, amount in enumerate(sizes_in(amounts, "the padding")):
            size = x.shape[index // 2]
            if isinstance(amount, int) and isinstance(size, int) and amount:
                largest = size - 1 if self.mode == "reflect" else size
                require(amount <= largest, "the padding exceeds the input")
        return x.type.with_shape(shape)

    def evaluate(self, x: Array, amounts: Array) -> Array:
        return np.pad(x, amounts, self.mode) if x.ndim else x


def _padded(x: Value, amounts: Value) -> list[Dim]:
    require(amounts.shape == (x.rank, 2), f"the padding must have the shape [{x.rank}, 2]")
    sizes = sizes_in(amounts, "the padding")
    return [size + sizes[2 * axis] + sizes[2 * axis + 1] for axis, size in enumerate(x.shape)]


def concat(parts: list[Value], axis: int) -> Value:
    require(parts, "there is nothing to concatenate")
    return parts[0] if len(parts) == 1 else Concat(normalize_axis(axis, parts[0].rank))(*parts)


def stack(parts: list[Value], axis: int) -> Value:
    require(parts, "there is nothing to stack")
    return Stack(normalize_axis(axis, parts[0].rank + 1))(*parts)


def unstack(x: Value, axis: int) -> list[Value]:
    axis = normalize_axis(axis, x.rank)
    return Unstack(axis, static(x.shape[axis], "the size of an unstacked axis")).results(x)


def split(x: Value, axis: int, count: int) -> list[Value]:
    return [x] if count == 1 else Split(normalize_axis(axis, x.rank), count).results(x)
