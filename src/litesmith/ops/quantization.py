"""Operators between real numbers and their stored, quantized form."""

from __future__ import annotations

from dataclasses import field
from typing import Any

import numpy as np

from litesmith.diagnostics.errors import require
from litesmith.ir import Array, DType, Op, Quantization, Type, Value
from litesmith.ir.builder import result_types
from litesmith.ir.types import FLOAT32


class Quantize(Op):
    dtype: DType
    quantization: Quantization

    def infer(self, x: Value) -> Type:
        """A quantized operand gets another scale, but only targets use that."""
        require(
            x.dtype == FLOAT32 or x.type.quantization,
            f"only float32 can be quantized, not {x.type}",
        )
        return Type(self.dtype, x.shape, self.quantization)

    def evaluate(self, x: Array) -> Any:
        scales, zero_points = _broadcastable(self.quantization, x.ndim)
        limits = np.iinfo(self.dtype)
        return np.clip(np.floor(x * (1 / scales) + 0.5) + zero_points, limits.min, limits.max)


class Widen(Op):
    """Float16 weights as float32. Delegates do it once, ahead of the first run."""

    kind = "dequantize"
    folds = False

    def infer(self, x: Value) -> Type:
        return Type(FLOAT32, x.shape)

    def evaluate(self, x: Array) -> Array:
        return x.astype(FLOAT32)


class Quantized(Op):
    """An operator whose kernel reads quantized operands. Made last, so no other rule sees it."""

    op: Op
    dtype: DType = FLOAT32  # of the result
    quantization: Quantization | None = field(default=None, repr=False)
    folds = False

    @property
    def name(self) -> str:
        return f"quantized_{self.op.name}"

    def infer(self, *operands: Value) -> Type:
        reals = [Value(Type(FLOAT32, x.shape)) if x.type.quantization else x for x in operands]
        (result,) = result_types(self.op, reals)
        return Type(self.dtype, result.shape, self.quantization)


class Dequantize(Op):
    quantization: Quantization
    folds = False  # weights stay a quarter of the size

    def infer(self, x: Value) -> Type:
        return Type(FLOAT32, x.shape)

    def evaluate(self, x: Array) -> Any:
        scales, zero_points = _broadcastable(self.quantization, x.ndim)
        return (x.astype(FLOAT32) - zero_points) * scales


class HybridWeights(Dequantize):
    """The weights of a layer whose input the source quantizes at run time.

    They are symmetric and within ±127, so a hybrid kernel may read the integers themselves.
    """


def _broadcastable(quantization: Quantization, rank: int) -> list[Array]:
    """The scales and the zero points, shaped to broadcast against a tensor of this rank."""
    shape = (-1, *[1] * (rank - 1 - quantization.axis)) if len(quantization.scales) > 1 else ()
    return [
        np.array(numbers, FLOAT32).reshape(shape)
        for numbers in (quantization.scales, quantization.zero_points)
    ]
