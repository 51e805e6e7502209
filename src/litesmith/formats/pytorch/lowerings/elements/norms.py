"""Norms of vectors and matrices, and distances."""

from __future__ import annotations

import math

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.pytorch.lowerings.elements.axes import Dims, axes_of
from litesmith.formats.pytorch.lowerings.promotion import promoted
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import DType, Value
from litesmith.ir.types import FLOAT32, INT32, static
from litesmith.nn.statistics import vector_norm


@lowers("linalg_vector_norm", "norm")
def norm(
    x: Value,
    order: float | None,
    *,
    dim: Dims = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Value:
    sizes = ops.complex_abs(x) if x.dtype == ops.COMPLEX64 else x
    return vector_norm(
        sizes, axes_of(x, dim), order=2 if order is None else order, keep_dims=keepdim
    )


@lowers("linalg_matrix_norm")
def matrix_norm(
    x: Value, order: float | str, dim: Dims, keepdim: bool, _: DType | None = None
) -> Value:
    rows, columns = axes_of(x, dim)
    if order == "fro":
        return norm(x, 2, dim=dim, keepdim=keepdim)
    is_plain = not isinstance(order, str) and abs(order) in (1, math.inf)
    require(is_plain, f"the matrix norm of order {order} needs singular values")
    assert not isinstance(order, str)
    summed, compared = (rows, columns) if abs(order) == 1 else (columns, rows)
    sums = vector_norm(x, [summed], order=1, keep_dims=True)
    extreme = ops.reduce_axes("max" if order > 0 else "min", sums, [compared], True)
    return extreme if keepdim else ops.squeeze(extreme, rows, columns)


@lowers("linalg_norm")
def any_norm(
    x: Value, order: float | str | None, dim: Dims, keepdim: bool, _: DType | None
) -> Value:
    if isinstance(order, str) or (order is not None and len(axes_of(x, dim)) == 2):
        return matrix_norm(x, order, dim, keepdim)
    return norm(x, order, dim=dim, keepdim=keepdim)


@lowers("renorm")
def limit_norms(x: Value, order: float, dim: int, limit: float) -> Value:
    others = [axis for axis in range(x.rank) if axis != dim % x.rank]
    norms = vector_norm(x, others, order=order, keep_dims=True)
    return x * ops.select(norms > limit, limit / (norms + 1e-7), 1.0)


@lowers("dist")
def distance(x: Value, y: Value, order: float) -> Value:
    return norm(x - y, order)


@lowers("pairwise_distance")
def distance_of_rows(x: Value, y: Value, order: float, eps: float, keepdim: bool) -> Value:
    return norm(ops.sub(*promoted(x, y, dtype=FLOAT32)) + eps, order, dim=-1, keepdim=keepdim)


@lowers("cdist", "_cdist_forward")
def all_distances(x: Value, y: Value, order: float, _: int | None) -> Value:
    return vector_norm(ops.expand_dims(x, -2) - ops.expand_dims(y, -3), [-1], order=order)


@lowers("pdist", "_pdist_forward")
def distances_within(x: Value, order: float) -> Value:
    first, second = np.triu_indices(static(x.shape[0], "the number of rows"), 1)
    differences = ops.Gather()(x, first.astype(INT32)) - ops.Gather()(x, second.astype(INT32))
    return vector_norm(differences, [-1], order=order)


@lowers("cosine_similarity")
def cosine_similarity(x: Value, y: Value, dim: int, eps: float) -> Value:
    """Each is broadcast before its length is taken, which counts if that widens the axis."""
    x, y = promoted(x, y, dtype=FLOAT32)
    whole = x + y
    axes = axes_of(whole, dim)

    def unit(z: Value) -> Value:
        z = ops.expand_dims(z, *range(whole.rank - z.rank))
        if any(z.shape[axis] != whole.shape[axis] for axis in axes):
            z = ops.broadcast_to(z, ops.sizes_of(whole))
        return z / ops.maximum(vector_norm(z, axes, order=2, keep_dims=True), eps)

    return ops.reduce_axes("sum", unit(x) * unit(y), axes)
