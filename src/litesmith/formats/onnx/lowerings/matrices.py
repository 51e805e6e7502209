"""Matrix products, determinants and triangles."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.ir import Value, constant


@lowers("MatMul")
def matmul(x: Value, y: Value) -> Value:
    return nn.matmul(x, y)


@lowers("Gemm")
def gemm(
    x: Value,
    y: Value,
    bias: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    return nn.dense(
        x,
        y,
        bias,
        transpose_input=bool(transA),
        transpose_weights=bool(transB),
        product_scale=alpha,
        bias_scale=beta,
    )


@lowers("GroupedMatMul")
def grouped_matmul(
    x: Value, weights: Value, groups: Value, bias: Value | None = None, *, transB: int = 0
) -> Value:
    return nn.grouped_matmul(x, weights, groups, bias, transpose_weights=bool(transB))


@lowers("Einsum")
def einstein_sum(*operands: Value, equation: str) -> Value:
    return nn.einsum(equation, *operands)


@lowers("Det")
def determinant(x: Value) -> Value:
    return nn.determinant(x)


@lowers("Trilu")
def triangle(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    offset = constant(0) if k is None else ops.reshape(ops.saturate(k), [])
    return nn.triangle(x, offset, upper=bool(upper))
