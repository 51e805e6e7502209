"""Batches of small square matrices, with the elimination written out step by step."""

from __future__ import annotations

import math

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value, constant, dims
from litesmith.ir.types import is_float, static
from litesmith.nn.padding import pad

MAX_ROWS = 64  # each row costs some twenty operations
_FIRST = ops.Span(None, 1)
_REST = ops.Span(1)


def inverse(a: Value) -> Value:
    identity = constant(np.eye(_order(a)), a.dtype)
    return solve(a, ops.broadcast_to(identity, ops.shape_of(a)))


def solve(a: Value, b: Value) -> Value:
    """The x for which a @ x is b."""
    order = _order(a)
    if not order:
        return b
    rows, _, _ = _eliminate(ops.concat([a, b], -1), order)
    return solve_triangular(
        ops.take(rows, -1, ops.Span(None, order)), ops.take(rows, -1, ops.Span(order)), lower=False
    )


def solve_triangular(a: Value, b: Value, *, lower: bool) -> Value:
    """The x for which a @ x is b, reading only one triangle of `a`. Batches broadcast."""
    order = _order(a)
    require(order > 0 and b.rank >= 2, "the matrix is empty, or the right side is no matrix")
    dims.unify(b.shape[-2], order, "the numbers of rows")
    head = _FIRST if lower else ops.Span(-1)
    tail = _REST if lower else ops.Span(None, -1)
    solved = []
    for k in range(order) if lower else reversed(range(order)):
        own = ops.Span(k, k + 1)
        others = ops.Span(k + 1) if lower else ops.Span(None, k)
        solved.append(ops.take(b, -2, head) / ops.subscript(a, {-2: own, -1: own}))
        if len(solved) < order:
            b = ops.take(b, -2, tail) - ops.subscript(a, {-2: others, -1: own}) * solved[-1]
    return ops.concat(solved if lower else solved[::-1], -2)


def determinant(a: Value) -> Value:
    return ops.reduce_axes("prod", _determinant_factors(a), [-1])


def log_determinant(a: Value) -> list[Value]:
    """The determinant's sign, and the logarithm of its magnitude."""
    factors = _determinant_factors(a)
    sign = ops.reduce_axes("prod", ops.sign(factors), [-1])
    return [sign, ops.reduce_axes("sum", ops.log(abs(factors)), [-1])]


def cholesky(a: Value) -> Value:
    """The lower factor, read from the lower triangle. It is NaN unless `a` is positive definite."""
    order = _order(a)
    columns = []
    pivots = []
    if not order:
        return a
    for k in range(order):
        pivots.append(ops.subscript(a, {-2: _FIRST, -1: _FIRST}))
        column = ops.take(a, -1, _FIRST) / ops.sqrt(pivots[-1])
        columns.append(pad(column, [*[(0, 0)] * (a.rank - 2), (k, 0), (0, 0)]))
        if k + 1 < order:
            below = ops.take(column, -2, _REST)
            a = ops.subscript(a, {-2: _REST, -1: _REST}) - below * ops.move_axis(below, -1, -2)
    is_definite = ops.reduce_axes("all", ops.concat(pivots, -1) > 0, [-1], keep_dims=True)
    return ops.select(is_definite | ~np.tri(order, dtype=bool), ops.concat(columns, -1), math.nan)


def lu_factors(a: Value) -> list[Value]:
    """Both factors in one matrix, without the lower one's diagonal of ones, as LAPACK has them.

    The second result has the int32 row with which each row was swapped in its turn.
    """
    order = _order(a)
    require(order > 0, "the matrix is empty")
    axis = a.rank - 2
    rows = []
    swaps = []
    for k in range(order):
        best = ops.expand_dims(ops.ArgReduce("arg_max", axis)(abs(ops.take(a, -1, k))), -1)
        rows.append(ops.Gather(axis, axis)(a, best))
        swaps.append(best + k)
        if k + 1 < order:
            later = ops.Range()(1, order - k, 1)
            a = ops.Gather(axis, axis)(a, ops.select(ops.equal(later, best), 0, later))
            pivot = ops.take(rows[-1], -1, ops.Span(k, k + 1))
            shares = ops.take(a, -1, ops.Span(k, k + 1)) / ops.select(ops.equal(pivot, 0), 1, pivot)
            columns = np.arange(order)
            a = ops.select(columns == k, shares, ops.select(columns > k, a - shares * rows[-1], a))
    return [ops.concat(rows, axis), ops.concat(swaps, -1)]


def cross(x: Value, y: Value) -> Value:
    require(x.rank > 0 and x.rank == y.rank, "the operands must be vectors of one shape")
    for operand in (x, y):
        dims.unify(operand.shape[-1], 3, "the length of a vector and 3")
    pick = ops.Gather(x.rank - 1)
    following = [1, 2, 0]
    preceding = [2, 0, 1]
    return pick(x, following) * pick(y, preceding) - pick(x, preceding) * pick(y, following)


def _determinant_factors(a: Value) -> Value:
    order = _order(a)
    if not order:
        return ops.broadcast_to(constant(1, a.dtype), [*ops.sizes_of(a)[:-2], 1])
    _, pivots, swaps = _eliminate(a, order)
    signed = [ops.select(swap, -pivot, pivot) for pivot, swap in zip(pivots, swaps, strict=False)]
    return ops.concat([*signed, pivots[-1]], -1)


def _eliminate(a: Value, order: int) -> tuple[Value, list[Value], list[Value]]:
    """Rows whose upper triangle is that of LU, their pivots, and whether each step swapped rows."""
    axis = a.rank - 2
    rows = []
    pivots = []
    swaps = []
    for k in range(order - 1):
        best = ops.expand_dims(ops.ArgReduce("arg_max", axis)(abs(ops.take(a, -1, k))), -1)
        later_rows = ops.Range()(1, order - k, 1)
        row = ops.Gather(axis, axis)(a, best)
        others = ops.Gather(axis, axis)(a, ops.select(ops.equal(later_rows, best), 0, later_rows))
        pivot = ops.take(row, -1, ops.Span(k, k + 1))
        # Under a pivot of zero there are only zeros, and nothing to take away.
        divisor = ops.select(ops.equal(pivot, 0), 1, pivot)
        a = others - ops.take(others, -1, ops.Span(k, k + 1)) / divisor * row
        rows.append(row)
        pivots.append(ops.take(row, -1, k))
        swaps.append(best > 0)
    return ops.concat([*rows, a], axis), [*pivots, ops.take(a, -1, order - 1)], swaps


def _order(a: Value) -> int:
    """The number of rows of a square matrix."""
    require(is_float(a.dtype), f"only real matrices are supported, not {a.type}")
    require(a.rank >= 2, "the input must have at least two axes")
    order, width = (static(size, "the size of the matrix") for size in a.shape[-2:])
    require(order == width, f"the matrix must be square, but is {a.type}")
    require(order <= MAX_ROWS, f"a matrix with more than {MAX_ROWS} rows is not supported")
    return order
