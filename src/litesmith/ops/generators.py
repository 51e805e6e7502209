"""Operators that make a tensor out of a few numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from litesmith.diagnostics.errors import require
from litesmith.ir import Array, Constant, DType, Op, Type, Value, dims
from litesmith.ir.types import FLOAT32, is_integer
from litesmith.ops.operands import elements, require_rank, require_same_dtype, sizes_in


class Range(Op):
    data_positions = None

    def is_step(self, operands: Sequence[Value]) -> bool:
        return True

    def infer(self, start: Value, limit: Value, step: Value) -> Type:
        bounds = (start, limit, step)
        require_same_dtype(bounds)
        require(start.dtype.kind in "fiuV", f"a range cannot be of {start.type}")
        require(all(bound.rank == 0 for bound in bounds), "the bounds must be scalars")
        arrays = [x.array for x in bounds if isinstance(x, Constant)]
        if len(arrays) == len(bounds):
            return Type(start.dtype, (_length(*arrays),))
        if is_integer(start.dtype):
            first, last, stride = (elements(bound, "a bound")[0] for bound in bounds)
            if first is not None and last is not None and isinstance(stride, int) and stride:
                distance = last - first if stride > 0 else first - last
                return Type(start.dtype, (dims.ceil_divide(distance, abs(stride)),))
        return Type(start.dtype, (dims.fresh(),))

    def evaluate(self, start: Array, limit: Array, step: Array) -> Any:
        return start + np.arange(_length(start, limit, step)).astype(start.dtype) * step


def _length(start: Array, limit: Array, step: Array) -> int:
    require(all(np.isfinite(bound) for bound in (start, limit, step)), "a bound is not finite")
    require(step != 0, "the step is 0")
    require(start <= limit if step > 0 else start >= limit, "the step leads away from the limit")
    if is_integer(start.dtype):
        return len(range(int(start), int(limit), int(step)))
    with np.errstate(over="ignore"):
        length = abs((limit - start) / step)
    require(np.isfinite(length), "the range is too long")
    return math.ceil(float(length))


class Random(Op):
    kind: Literal["random_uniform", "random_standard_normal"]
    seeds: tuple[int, int]
    is_pure = False

    def infer(self, shape: Value) -> Type:
        return Type(FLOAT32, sizes_in(shape, "the shape"))


class Multinomial(Op):
    dtype: DType
    seeds: tuple[int, int]
    is_pure = False

    def infer(self, logits: Value, count: Value) -> Type:
        require_rank(logits, 2, "the logits")
        return Type(self.dtype, logits.shape[:1] + sizes_in(count, "the number of samples", 1))
