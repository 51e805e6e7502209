"""The element type in which a layer computes, where that is not the type of its operands."""

from __future__ import annotations

from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.tensors import dtype_of
from litesmith.ir import DType
from litesmith.nn.functions import warn_of_float32
from litesmith.nn.normalization import at_least_float32

# ONNX's numbers for its float types.
FLOAT = 1
FLOAT16 = 10
DOUBLE = 11
BFLOAT16 = 16


def check_precision(name: str, asked: int) -> None:
    """Layers compute in float32, as in ONNX Runtime, whatever the attribute `name` asks for."""
    require_choice(name, asked, FLOAT, FLOAT16, DOUBLE, BFLOAT16)
    if asked == DOUBLE:
        warn_of_float32(dtype_of(DOUBLE))


def precision_for(dtype: DType, name: str, asked: int) -> DType:
    """The type in which to compute on `dtype`, when the attribute `name` asks for one."""
    check_precision(name, asked)
    return at_least_float32(dtype)
