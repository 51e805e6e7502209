"""Reductions, scans, sorting and products."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from litesmith import nn, ops
from litesmith.formats.keras.dtypes import dtype_named
from litesmith.formats.keras.lowerings.operations import reductions
from litesmith.formats.keras.lowerings.operations.promotion import Axes, along, axes_of, tensor
from litesmith.formats.keras.lowerings.tensorflow_functions.table import define, function, same_type
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Value
from litesmith.ir.types import BOOL, INT32, INT64
from litesmith.nn import statistics
from litesmith.nn.complex_numbers import conjugate


def _reduce(
    reduction: Callable[..., Value], /, x: Any, axis: Axes = None, keepdims: bool = False
) -> Value:
    return reduction(tensor(x), axis=axis, keepdims=keepdims)


def _index_of_extreme(
    kind: Literal["arg_max", "arg_min"], /, x: Any, axis: int = 0, output_type: str = "int64"
) -> Value:
    value, axis = along(x, axis)
    dtype = dtype_named(output_type)
    return ops.cast(ops.ArgReduce(kind, axis, INT64 if dtype == INT64 else INT32)(value), dtype)


def _scan(
    function: Callable[..., Value],
    /,
    x: Any,
    axis: int = 0,
    exclusive: bool = False,
    reverse: bool = False,
) -> Value:
    value, axis = along(x, axis)
    return function(value, axis=axis, exclusive=exclusive, reverse=reverse)


def _sorted(
    result: int, /, x: Any, axis: int = -1, direction: str = "ASCENDING", stable: bool = False
) -> Value:
    require_choice("direction", direction, "ASCENDING", "DESCENDING")
    return reductions.in_order(x, axis, descending=direction == "DESCENDING")[result]


_KINDS: tuple[ops.Reduction, ...] = ("sum", "mean", "prod", "max", "min", "any", "all")
define(
    {f"math.reduce_{kind}": partial(_reduce, partial(reductions.reduced, kind)) for kind in _KINDS}
)
define(
    {
        "math.reduce_logsumexp": partial(_reduce, reductions.log_sum_exp),
        "math.reduce_std": partial(_reduce, reductions.deviation),
        "math.reduce_variance": partial(_reduce, reductions.variance),
        "math.argmax": partial(_index_of_extreme, "arg_max"),
        "math.argmin": partial(_index_of_extreme, "arg_min"),
        "math.cumsum": partial(_scan, lambda x, **options: ops.Cumsum(**options)(x)),
        "math.cumprod": partial(_scan, nn.cumprod),
        "sort": partial(_sorted, 0),
        "argsort": partial(_sorted, 1),
    }
)


@function("tensordot")
def tensordot(a: Any, b: Any, axes: Any) -> Value:
    x, y = same_type(a, b)
    return reductions.contracted(x, y, axes)


@function("math.count_nonzero")
def count_nonzero(
    x: Value, axis: Axes = None, keepdims: bool = False, dtype: str = "int64"
) -> Value:
    ones = ops.cast(ops.cast(x, BOOL), dtype_named(dtype))
    return reductions.reduced("sum", ones, axis, keepdims)


@function("nn.moments")
def moments(x: Value, axes: Axes, keepdims: bool = False) -> list[Value]:
    return reductions.moments(x, axes=axes, keepdims=keepdims)


@function("norm", "compat.v1.norm")
def norm(x: Value, ord: Any = "euclidean", axis: Axes = None, keepdims: bool = False) -> Value:
    """Without an axis, the tensor is one vector."""
    axes = axes_of(x, axis)
    if ord in ("euclidean", "fro"):
        return nn.euclidean_norm(x, axes, keepdims)
    if axis is not None and len(axes) > 1:
        raise NeedsKeras(f"the matrix norm of order {ord} is not supported")
    return statistics.vector_norm(x, axes, order=float(ord), keep_dims=keepdims)


@function("math.top_k")
def top_k(x: Value, k: Any = 1, sorted: bool = True, index_type: str = "int32") -> list[Value]:
    elements, indices = reductions.top_k(x, k=k)
    return [elements, ops.cast(indices, dtype_named(index_type))]


@function("linalg.matmul")
def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    # These only suggest how to compute.
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    grad_a: bool = False,
    grad_b: bool = False,
) -> Value:
    x, y = same_type(a, b)
    op = ops.MatMul(transpose_a or adjoint_a, transpose_b or adjoint_b)
    return op(conjugate(x) if adjoint_a else x, conjugate(y) if adjoint_b else y)
