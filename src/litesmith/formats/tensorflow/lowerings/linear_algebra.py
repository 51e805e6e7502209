"""Inverses, determinants and linear systems."""

from __future__ import annotations

from litesmith import ops
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.registry import lower_directly, lowers
from litesmith.ir import Value
from litesmith.nn import linear_algebra

lower_directly(
    {
        "MatrixDeterminant": linear_algebra.determinant,
        "LogMatrixDeterminant": linear_algebra.log_determinant,
        "Cholesky": linear_algebra.cholesky,
        "Cross": linear_algebra.cross,
    }
)


@lowers("MatrixInverse")
def inverse(a: Value, *, node: Node) -> Value:
    return linear_algebra.inverse(_oriented(node, a))


@lowers("MatrixSolve")
def solve(a: Value, b: Value, *, node: Node) -> Value:
    return linear_algebra.solve(_oriented(node, a), b)


@lowers("MatrixTriangularSolve")
def solve_triangular(a: Value, b: Value, *, node: Node, lower: bool, adjoint: bool) -> Value:
    return linear_algebra.solve_triangular(_oriented(node, a), b, lower != adjoint)


def _oriented(node: Node, a: Value) -> Value:
    return ops.move_axis(a, -1, -2) if node["adjoint"] else a
