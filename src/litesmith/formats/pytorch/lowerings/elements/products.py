"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import string
from collections.abc import Callable
from functools import partial, reduce

from litesmith import nn, ops
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.promotion import Scalar, as_tensor, promoted
from litesmith.formats.pytorch.lowerings.registry import LOWERINGS, lowers
from litesmith.ir import Value
from litesmith.nn.complex_numbers import conjugate
from litesmith.nn.grids import arange, column


@lowers("matmul", "linalg_matmul", "mm.default", "bmm.default", "mv", "dot")
def matmul(x: Value, y: Value) -> Value:
    return nn.matmul(x, y)


@lowers("vdot")
def conjugate_dot(x: Value, y: Value) -> Value:
    return nn.matmul(conjugate(x), y)


@lowers("linalg_vecdot")
def dot_along(x: Value, y: Value, dim: int) -> Value:
    return ops.reduce_axes("sum", conjugate(x) * y, [dim])


@lowers("outer", "ger")
def outer(x: Value, y: Value) -> Value:
    x, y = promoted(x, y)
    return column(x) * y


def _add_product(
    multiply: Callable[[Value, Value], Value],
    x: Value,
    a: Value,
    b: Value,
    beta: Scalar,
    alpha: Scalar,
) -> Value:
    """With a `beta` of 0, x is not read, so that it may hold NaN."""
    product = multiply(a, b)
    scaled = product * as_tensor(alpha, product.dtype)
    return scaled if beta == 0 else scaled + ops.mul(*promoted(x, beta, dtype=product.dtype))


lowers("addmm.default", "addmv", "baddbmm.default")(partial(_add_product, matmul))
LOWERINGS["addr"] = partial(_add_product, outer)
LOWERINGS["addbmm"] = partial(_add_product, lambda a, b: ops.reduce_axes("sum", matmul(a, b), [0]))


@lowers("einsum")
def einsum(equation: str, operands: list[Value], _: list[int] | None) -> Value:
    """The order of contraction, which the last argument gives, changes no result."""
    return nn.einsum(equation, *operands)


@lowers("tensordot")
def tensordot(x: Value, y: Value, x_dims: list[int], y_dims: list[int]) -> Value:
    letters = list(string.ascii_letters)
    left = letters[: x.rank]
    right = letters[x.rank : x.rank + y.rank]
    for x_dim, y_dim in zip(x_dims, y_dims, strict=True):
        right[y_dim] = left[x_dim]
    kept = [letter for letter in left + right if (letter in left) != (letter in right)]
    return nn.einsum(f"{''.join(left)},{''.join(right)}->{''.join(kept)}", x, y)


@lowers("inner")
def inner(x: Value, y: Value) -> Value:
    return tensordot(x, y, [-1], [-1]) if x.rank and y.rank else ops.mul(*promoted(x, y))


@lowers("kron")
def kronecker(x: Value, y: Value) -> Value:
    rank = max(x.rank, y.rank)
    x, y = (ops.expand_dims(each, *range(rank - each.rank)) for each in promoted(x, y))
    blocks = ops.expand_dims(x, *range(1, 2 * rank, 2)) * ops.expand_dims(y, *range(0, 2 * rank, 2))
    return ops.regroup(blocks, [2] * rank)


@lowers("cross", "linalg_cross")
def cross(x: Value, y: Value, dim: int | None) -> Value:
    axis = x.shape.index(3) if dim is None else dim
    sizes = ops.sizes_of(x * y)
    x, y = (ops.move_axis(ops.broadcast_to(each, sizes), axis, -1) for each in (x, y))
    return ops.move_axis(nn.cross(x, y), -1, axis)


@lowers("linalg_multi_dot", "chain_matmul")
def chain(matrices: list[Value]) -> Value:
    return reduce(nn.matmul, matrices)


@lowers("linalg_matrix_power", "matrix_power")
def matrix_power(x: Value, n: int) -> Value:
    if n == 0:
        positions = arange(ops.size_of(x, -1))
        return ops.broadcast_to(ops.equal(column(positions), positions), ops.sizes_of(x))
    if n < 0:
        return matrix_power(nn.inverse(x), -n)
    if n == 1:
        return x
    half = matrix_power(x, n // 2)
    square = nn.matmul(half, half)
    return nn.matmul(square, x) if n % 2 else square


@lowers("trace")
def trace(x: Value, *, node: TorchNode) -> Value:
    columns = ops.size_of(x, 1)
    places = arange(ops.as_size(ops.minimum(ops.size_of(x, 0), columns))) * (columns + 1)
    diagonal = ops.Gather()(ops.reshape(x, [-1]), places)
    return ops.reduce_axes("sum", ops.cast(diagonal, node.dtype), [0])


@lowers("linalg_inv", "inverse")
def inverse(x: Value) -> Value:
    return nn.inverse(x)


@lowers("linalg_det", "det")
def determinant(x: Value) -> Value:
    return nn.determinant(x)
