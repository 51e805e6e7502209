"""Factoring and solving: StableHLO's operations, and the calls of LAPACK that JAX has for a CPU."""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.formats.jax.lowerings.registry import lowers, lowers_custom_call
from litesmith.ir import Value
from litesmith.ir.types import INT32, static
from litesmith.nn import linear_algebra, matrices
from litesmith.nn.functions import is_nan


def _lapack(routine: str) -> list[str]:
    """Its names for float32 and float64."""
    return [f"lapack_{precision}{routine}_ffi" for precision in "sd"]


def _transposed(a: Value) -> Value:
    return ops.move_axis(a, -1, -2)


def _order(a: Value) -> int:
    return static(a.shape[-1], "the size of the matrix")


@lowers("cholesky")
def cholesky(a: Value, *, lower: bool = False) -> Value:
    if lower:
        return linear_algebra.cholesky(a)
    return _transposed(linear_algebra.cholesky(_transposed(a)))


@lowers("triangular_solve")
def triangular_solve(
    a: Value, b: Value, *, left_side: bool, lower: bool, unit_diagonal: bool, transpose_a: str
) -> Value:
    """On the right side, x @ a = b is the transpose of a problem on the left."""
    if unit_diagonal:
        a = ops.select(np.eye(_order(a), dtype=bool), 1, a)
    if (transpose_a != "NO_TRANSPOSE") == left_side:
        a, lower = _transposed(a), not lower
    if left_side:
        return linear_algebra.solve_triangular(a, b, lower=lower)
    return _transposed(linear_algebra.solve_triangular(a, _transposed(b), lower=lower))


@lowers_custom_call(*_lapack("trsm"))
def solve_in_lapack(
    a: Value, b: Value, scale: Value | None = None, *, side: int, uplo: int, trans_x: int, diag: int
) -> Value:
    """Each attribute is the code of a letter."""
    return triangular_solve(
        a,
        b if scale is None else b * scale,
        left_side=chr(side) == "L",
        lower=chr(uplo) == "L",
        unit_diagonal=chr(diag) == "U",
        transpose_a="NO_TRANSPOSE" if chr(trans_x) == "N" else "TRANSPOSE",
    )


@lowers_custom_call(*_lapack("potrf"))
def cholesky_in_lapack(a: Value, *, uplo: int) -> list[Value]:
    """The other triangle stays. JAX asks only whether the status is 0, so a failure is always 1."""
    is_lower = chr(uplo) == "L"
    factor = cholesky(a, lower=is_lower)
    triangle = np.tri(_order(a), dtype=bool)
    status = ops.cast(is_nan(ops.subscript(factor, {-2: 0, -1: 0})), INT32)
    return [ops.select(triangle if is_lower else triangle.T, factor, a), status]


@lowers_custom_call(*_lapack("getrf"))
def lu_in_lapack(a: Value) -> list[Value]:
    """The status is the first pivot that is zero, if any is. LAPACK counts from 1."""
    factors, swaps = linear_algebra.lu_factors(a)
    is_zero = ops.cast(ops.equal(matrices.diagonal(factors, offset=0), 0), INT32)
    first = ops.ArgReduce("arg_max", a.rank - 2)(is_zero) + 1
    return [factors, swaps + 1, first * ops.reduce_axes("max", is_zero, [-1])]
