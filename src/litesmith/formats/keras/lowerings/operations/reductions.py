"""Reductions, scans, sorting and products."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from string import ascii_letters
from typing import Any, Literal

import numpy as np

from litesmith import nn, ops
from litesmith.formats.keras.dtypes import dtype_named
from litesmith.formats.keras.lowerings.operations.arithmetic import counted
from litesmith.formats.keras.lowerings.operations.promotion import (
    Axes,
    along,
    axes_of,
    floating,
    listed,
    promoted,
    size,
    tensor,
)
from litesmith.formats.keras.lowerings.registry import lowers_operation
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.ir import Value
from litesmith.ir.types import BOOL, INT32, normalize_axis
from litesmith.nn import statistics
from litesmith.ops.reductions import Reduction


def reduced(kind: Reduction, x: Value, axis: Axes, keepdims: bool) -> Value:
    return ops.reduce_axes(kind, x, axes_of(x, axis), bool(keepdims))


def _accumulating(x: Value) -> Value:
    if x.dtype.kind not in "biu" or x.dtype.itemsize >= 4:
        return x
    return ops.cast(x, np.dtype(np.uint32) if x.dtype.kind == "u" else INT32)


@lowers_operation("Sum")
def sum_(x: Any, *, axis: Axes = None, keepdims: bool = False) -> Value:
    return reduced("sum", _accumulating(tensor(x)), axis, keepdims)


@lowers_operation("Prod")
def prod(x: Any, *, axis: Axes = None, keepdims: bool = False, dtype: str | None = None) -> Value:
    value = tensor(x) if dtype else _accumulating(tensor(x))  # Keras ignores the type
    return reduced("prod", value, axis, keepdims)


@lowers_operation("Mean")
def mean(x: Any, *, axis: Axes = None, keepdims: bool = False) -> Value:
    return reduced("mean", floating(x), axis, keepdims)


def extreme(
    kind: Reduction, /, x: Any, *, axis: Axes = None, keepdims: bool = False, initial: Any = None
) -> Value:
    value = tensor(x)
    if value.dtype == BOOL and initial is None:
        return reduced("any" if kind == "max" else "all", value, axis, keepdims)
    result = reduced(kind, counted(value), axis, keepdims)
    if initial is not None:
        result = (ops.maximum if kind == "max" else ops.minimum)(result, initial)
    return ops.cast(result, value.dtype)


def truth(kind: Reduction, /, x: Any, *, axis: Axes = None, keepdims: bool = False) -> Value:
    return reduced(kind, tensor(x, BOOL), axis, keepdims)


def index_of_extreme(
    kind: Literal["arg_max", "arg_min"],
    /,
    x: Any,
    *,
    axis: int | None = None,
    keepdims: bool = False,
) -> Value:
    value, position = along(x, axis)
    index = ops.ArgReduce(kind, position)(counted(value))
    return ops.expand_dims(index, *axes_of(tensor(x), axis)) if keepdims else index


lowers_operation("Max", "Amax")(partial(extreme, "max"))
lowers_operation("Min", "Amin")(partial(extreme, "min"))
lowers_operation("Any")(partial(truth, "any"))
lowers_operation("All")(partial(truth, "all"))
lowers_operation("Argmax")(partial(index_of_extreme, "arg_max"))
lowers_operation("Argmin")(partial(index_of_extreme, "arg_min"))


@lowers_operation("CountNonzero")
def count_nonzero(x: Any, *, axis: Axes = None) -> Value:
    return sum_(tensor(x, BOOL), axis=axis)


@lowers_operation("Var")
def variance(x: Any, *, axis: Axes = None, keepdims: bool = False) -> Value:
    value = floating(x)
    squares = ops.squared_difference(value, mean(value, axis=axis, keepdims=True))
    return mean(squares, axis=axis, keepdims=keepdims)


@lowers_operation("Std")
def deviation(x: Any, *, axis: Axes = None, keepdims: bool = False) -> Value:
    return ops.sqrt(variance(x, axis=axis, keepdims=keepdims))


@lowers_operation("Moments")
def moments(
    x: Any, *, axes: Axes, keepdims: bool = False, synchronized: bool = False
) -> list[Value]:
    center = mean(x, axis=axes, keepdims=True)
    if not keepdims:
        center = ops.squeeze(center, *axes_of(center, axes))
    return [center, variance(x, axis=axes, keepdims=keepdims)]


@lowers_operation("Logsumexp")
def log_sum_exp(x: Any, *, axis: Axes = None, keepdims: bool = False) -> Value:
    value = floating(x)
    return nn.log_sum_exp(value, axes_of(value, axis), keepdims)


@lowers_operation("Norm")
def norm(x: Any, *, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Value:
    value = floating(x)
    axes = axes_of(value, axis)
    if ord in (None, "fro"):
        return nn.euclidean_norm(value, axes, keepdims)
    if len(axes) > 1:
        raise NeedsKeras(f"the matrix norm of order {ord} is not supported")
    return statistics.vector_norm(value, axes, order=float(ord), keep_dims=keepdims)


@lowers_operation("Cumsum")
def cumsum(x: Any, *, axis: int | None = None, dtype: str | None = None) -> Value:
    value, axis = along(tensor(x, dtype_named(dtype) if dtype else None), axis)
    return ops.Cumsum(axis)(counted(value))


@lowers_operation("Cumprod")
def cumprod(x: Any, *, axis: int | None = None, dtype: str | None = None) -> Value:
    value, axis = along(tensor(x, dtype_named(dtype) if dtype else None), axis)
    return nn.cumprod(counted(value), axis=axis)


@lowers_operation("TopK")
def top_k(x: Any, *, k: Any, sorted: bool = True, is_stable: bool = True) -> list[Value]:
    return nn.top_k(tensor(x), size(k))


def in_order(x: Any, axis: int | None, *, descending: bool = False) -> list[Value]:
    """The sorted elements, and their indices."""
    value, axis = along(x, axis)
    elements, indices = nn.top_k(
        counted(value), ops.size_of(value, axis), axis=axis, largest=descending
    )
    return [ops.cast(elements, value.dtype), indices]


@lowers_operation("Sort")
def sort(x: Any, *, axis: int | None = -1) -> Value:
    return in_order(x, axis)[0]


@lowers_operation("Argsort")
def argsort(x: Any, *, axis: int | None = -1) -> Value:
    return in_order(x, axis)[1]


def _factors(*operands: Any) -> list[Value]:
    """A product of int8 tensors is an int32 one."""
    values = promoted(*operands)
    return [ops.cast(x, INT32) if x.dtype == np.int8 else x for x in values]


@lowers_operation("Matmul")
def matmul(x1: Any, x2: Any) -> Value:
    x, y = _factors(x1, x2)
    return ops.cast(nn.matmul(floating(x), floating(y)), x.dtype)


@lowers_operation("Einsum")
def einsum(*operands: Any, subscripts: str) -> Value:
    values = _factors(*operands)
    return ops.cast(nn.einsum(subscripts, *map(floating, values)), values[0].dtype)


@lowers_operation("Tensordot")
def tensordot(x1: Any, x2: Any, *, axes: int | Sequence[Any] = 2) -> Value:
    x, y = promoted(x1, x2)
    return contracted(x, y, axes)


def contracted(x: Value, y: Value, axes: int | Sequence[Any]) -> Value:
    """`axes` pairs axes of `x` with those of `y`. A number pairs the last with the first."""
    if isinstance(axes, int):
        axes = [list(range(-axes, 0)), list(range(axes))]
    left = list(ascii_letters[: x.rank])
    right = list(ascii_letters[x.rank : x.rank + y.rank])
    for i, j in zip(*map(listed, axes), strict=True):
        right[normalize_axis(j, y.rank)] = left[normalize_axis(i, x.rank)]
    kept = [label for label in left + right if (label in left) != (label in right)]
    return nn.einsum("{},{}->{}".format(*map("".join, (left, right, kept))), x, y)


@lowers_operation("Dot")
def dot(x1: Any, x2: Any) -> Value:
    x, y = promoted(tensor(x1), tensor(x2))
    if not (x.rank and y.rank):
        return x * y
    return contracted(x, y, [-1, max(y.rank - 2, 0)])


@lowers_operation("Outer")
def outer(x1: Any, x2: Any) -> Value:
    x, y = promoted(x1, x2)
    return ops.reshape(x, [-1, 1]) * ops.reshape(y, [-1])
