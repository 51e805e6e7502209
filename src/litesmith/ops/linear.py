"""Matrix products, and what they share with convolutions."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from litesmith.diagnostics.errors import require
from litesmith.ir import Array, Dim, Op, Type, Value, constant, dims
from litesmith.ir.types import broadcast_shapes, static
from litesmith.ops.elementwise import Unary
from litesmith.ops.operands import require_rank, require_same_dtype


class Weighted(Op):
    """A linear map with a bias. Its first operands are the input, the weights and the bias."""

    weights_output_axis: ClassVar[int] = 0
    is_reproducible = False
    data_positions: ClassVar[tuple[int, ...] | None] = None

    def output_channels(self, x: Value, weights: Value, bias: Value) -> Dim:
        require_same_dtype((x, weights, bias))
        require_rank(bias, 1, "the bias")
        return dims.unify(weights.shape[self.weights_output_axis], bias.shape[0])

    def without_bias(self, x: Value, weights: Value, *rest: Value) -> Value:
        require(weights.rank >= 2, "the weights have too few axes")
        channels = static(weights.shape[self.weights_output_axis], "the number of output channels")
        return self(x, weights, constant(np.zeros(channels, x.dtype)), *rest)


class FullyConnected(Weighted):
    """Maps the last axis. The weights are [out, in]."""

    def infer(self, x: Value, weights: Value, bias: Value) -> Type:
        require_rank(weights, 2, "the weights")
        dims.unify(x.shape[-1], weights.shape[1], "the contracted sizes")
        return Type(x.dtype, (*x.shape[:-1], self.output_channels(x, weights, bias)))

    def evaluate(self, x: Array, weights: Array, bias: Array) -> Any:
        return x @ weights.T + bias


class FlatFullyConnected(FullyConnected):
    """Sees its input as rows of the weights' length. Only targets use it."""

    kind = "fully_connected"

    def infer(self, x: Value, weights: Value, bias: Value) -> Type:
        rows = x.type.size // weights.shape[1]
        return Type(x.dtype, (rows, self.output_channels(x, weights, bias)))

    def evaluate(self, x: Array, weights: Array, bias: Array) -> Any:
        return super().evaluate(x.reshape(-1, weights.shape[1]), weights, bias)


class MatMul(Op):
    """Multiplies the last two axes, and broadcasts the others."""

    transpose_x: bool = False
    transpose_y: bool = False
    is_reproducible = False
    data_positions = None

    def infer(self, x: Value, y: Value) -> Type:
        require_same_dtype((x, y))
        require(min(x.rank, y.rank) >= 2, "both operands must have at least two axes")
        rows, inner = _matrix_shape(x, self.transpose_x)
        other_inner, columns = _matrix_shape(y, self.transpose_y)
        dims.unify(inner, other_inner, "the contracted sizes")
        return Type(x.dtype, (*broadcast_shapes(x.shape[:-2], y.shape[:-2]), rows, columns))

    def evaluate(self, x: Array, y: Array) -> Any:
        left = x.swapaxes(-1, -2) if self.transpose_x else x
        right = y.swapaxes(-1, -2) if self.transpose_y else y
        return left @ right


def _matrix_shape(x: Value, is_transposed: bool) -> tuple[Dim, Dim]:
    rows, columns = x.shape[-2:]
    return (columns, rows) if is_transposed else (rows, columns)


class Activated(Op):
    """An operator whose kernel also applies an activation. Made last, so no other rule sees it."""

    op: Op
    activation: Unary

    @property
    def name(self) -> str:
        return f"{self.op.name}+{self.activation.name}"

    def infer(self, *operands: Value) -> Any:
        return self.op.infer(*operands)

    def evaluate(self, *arrays: Array) -> Any:
        return self.activation.evaluate(self.op.evaluate(*arrays))


matmul = MatMul()
