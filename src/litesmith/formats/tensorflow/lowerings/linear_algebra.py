"""Inverses, determinants and linear systems."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import Value


@lowers("MatrixDeterminant")
def determinant(a: Value) -> Value:
    return nn.determinant(a)


@lowers("LogMatrixDeterminant")
def log_determinant(a: Value) -> list[Value]:
    return nn.log_determinant(a)


@lowers("Cholesky")
def cholesky(a: Value) -> Value:
    return nn.cholesky(a)


@lowers("Cross")
def cross(x: Value, y: Value) -> Value:
    return nn.cross(x, y)


@lowers("MatrixInverse")
def inverse(a: Value, *, adjoint: bool) -> Value:
    return nn.inverse(_transposed_if(adjoint, a))


@lowers("MatrixSolve")
def solve(a: Value, b: Value, *, adjoint: bool) -> Value:
    return nn.solve(_transposed_if(adjoint, a), b)


@lowers("MatrixTriangularSolve")
def solve_triangular(a: Value, b: Value, *, adjoint: bool, lower: bool) -> Value:
    return nn.solve_triangular(_transposed_if(adjoint, a), b, lower=lower != adjoint)


def _transposed_if(adjoint: bool, a: Value) -> Value:
    return ops.move_axis(a, -1, -2) if adjoint else a
