"""Operators that combine or compare the elements along some axes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from litesmith.diagnostics.errors import require
from litesmith.ir import Array, DType, Op, Type, Value
from litesmith.ir.types import INT32, is_float, normalize_axis
from litesmith.ops.elementwise import div
from litesmith.ops.operands import replaced, require_rank, sizes_in

Reduction: TypeAlias = Literal["sum", "mean", "prod", "max", "min", "any", "all"]


def extremes(dtype: DType) -> tuple[Any, Any]:
    """The lowest and the highest value of a type."""
    if is_float(dtype):
        return -np.inf, np.inf
    return (False, True) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def finite_extremes(dtype: DType) -> tuple[Any, Any]:
    if dtype.kind == "f":
        return np.finfo(dtype).min, np.finfo(dtype).max
    return extremes(dtype)


class Reduce(Op):
    kind: Reduction
    axes: tuple[int, ...]  # ascending, not negative
    keep_dims: bool = False

    def infer(self, x: Value) -> Type:
        return x.type.with_shape(
            1 if axis in self.axes else size
            for axis, size in enumerate(x.shape)
            if self.keep_dims or axis not in self.axes
        )

    def evaluate(self, x: Array) -> Any:
        options: dict[str, Any] = {"axis": self.axes, "keepdims": self.keep_dims}
        if self.kind == "mean":
            count = np.prod([x.shape[axis] for axis in self.axes], dtype=int)
            total = x.sum(dtype=float if is_float(x.dtype) else None, **options)
            return div.evaluate(np.asarray(total), np.asarray(count, total.dtype))
        if self.kind in ("max", "min"):
            lowest, highest = extremes(x.dtype)
            options["initial"] = highest if self.kind == "min" else lowest
        return getattr(np, self.kind)(x, **options)

    def propagate(self, x: Value) -> Any:
        if self.kind in ("sum", "prod") and x.known is not None and None not in x.known.flat:
            return self.evaluate(x.known)
        return None


class ArgReduce(Op):
    """The first index of the extreme value along an axis."""

    kind: Literal["arg_max", "arg_min"]
    axis: int
    dtype: DType = INT32

    def is_step(self, operands: Sequence[Value]) -> bool:
        return True

    def infer(self, x: Value) -> Type:
        require(x.shape[self.axis] != 0, "the reduced axis is empty")
        return Type(self.dtype, replaced(x.shape, self.axis))

    def evaluate(self, x: Array) -> Any:
        return x.argmax(self.axis) if self.kind == "arg_max" else x.argmin(self.axis)


class Cumsum(Op):
    axis: int
    exclusive: bool = False
    reverse: bool = False

    def infer(self, x: Value) -> Type:
        return x.type

    def evaluate(self, x: Array) -> Array:
        terms = np.moveaxis(x, self.axis, 0)
        if self.reverse:
            terms = terms[::-1]
        if self.exclusive:
            terms = np.concatenate([np.zeros_like(terms[:1]), terms[:-1]])
        sums = terms.cumsum(0)
        if self.reverse:
            sums = sums[::-1]
        return np.moveaxis(sums, 0, self.axis)


class TopK(Op):
    """The `k` largest along the last axis, and their indices. Ties go to the lower index."""

    def is_step(self, operands: Sequence[Value]) -> bool:
        return True

    def infer(self, x: Value, k: Value) -> list[Type]:
        require(x.rank > 0, "the input is a scalar")
        (count,) = sizes_in(k, "k", 1)
        spare = x.shape[-1] - count
        require(not isinstance(spare, int) or spare >= 0, "k exceeds the size of the last axis")
        shape = (*x.shape[:-1], count)
        return [x.type.with_shape(shape), Type(INT32, shape)]

    def evaluate(self, x: Array, k: Array) -> list[Array]:
        # A stable sort of the reversed row, read backwards, keeps ties in their first order.
        rising = np.argsort(x[..., ::-1], kind="stable")
        indices = (x.shape[-1] - 1 - rising)[..., ::-1][..., : k.item()]
        return [np.take_along_axis(x, indices, -1), indices]


class AlongLastAxis(Op):
    is_reproducible = False

    def infer(self, x: Value) -> Type:
        require(x.rank > 0, "the input is a scalar")
        return x.type


class Softmax(AlongLastAxis):
    def evaluate(self, x: Array) -> Any:
        return np.exp(LogSoftmax().evaluate(x))


class LogSoftmax(AlongLastAxis):
    def evaluate(self, x: Array) -> Any:
        shifted = x - x.max(-1, keepdims=True, initial=-np.inf)
        return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


class L2Normalization(AlongLastAxis):
    def evaluate(self, x: Array) -> Any:
        return x / np.maximum(np.sqrt(np.square(x).sum(-1, keepdims=True)), 1e-6)


class LocalResponseNormalization(Op):
    radius: int
    bias: float
    alpha: float
    beta: float

    def infer(self, x: Value) -> Type:
        require_rank(x, 4)
        require(self.radius >= 0, "the radius is negative")
        return x.type

    def evaluate(self, x: Array) -> Any:
        channels = np.arange(x.shape[-1])
        near = abs(channels[:, None] - channels) <= self.radius
        return x / (self.bias + self.alpha * (np.square(x) @ near)) ** self.beta


def reduce_axes(kind: Reduction, x: Value, axes: Iterable[int], keep_dims: bool = False) -> Value:
    ordered = tuple(sorted({normalize_axis(axis, x.rank) for axis in axes}))
    return Reduce(kind, ordered, keep_dims)(x) if ordered else x
