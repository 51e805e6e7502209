"""The element type in which a layer computes, where that is not the type of its operands."""

from __future__ import annotations

from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.tensors import dtype_of
from litesmith.ir import DType
from litesmith.ir.types import FLOAT32, is_float
from litesmith.nn.functions import warn_of_float32

# ONNX's numbers for its float types.
FLOAT = 1
FLOAT16 = 10
DOUBLE = 11
BFLOAT16 = 16


def at_least_float32(dtype: DType) -> DType:
    """In float16 a small epsilon is zero, and the square of 256 is infinite."""
    return FLOAT32 if is_float(dtype) and dtype.itemsize < FLOAT32.itemsize else dtype


def precision_for(dtype: DType, name: str, asked: int) -> DType:
    """The type to compute in, when the attribute `name` asks for one.

    A request for less than float32 is met with float32, as in ONNX Runtime.
    """
    require_choice(name, asked, FLOAT, FLOAT16, DOUBLE, BFLOAT16)
    if asked == DOUBLE:
        warn_of_float32(dtype_of(DOUBLE))
    return at_least_float32(dtype)
