"""PyTorch's rules for mixing element types, and for plain numbers among tensors."""

from __future__ import annotations

from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, DType, Value, constant
from litesmith.ir.types import FLOAT32, INT64

# A Python number, or a scalar value if only a run knows it.
Scalar: TypeAlias = bool | int | float | complex | Value

_CATEGORIES = "buifc"
_DTYPES: dict[type, DType] = {
    bool: np.dtype(bool),
    int: INT64,
    float: FLOAT32,
    complex: np.dtype(np.complex64),
}


def as_tensor(x: Scalar, dtype: DType | None = None) -> Value:
    """A number or a tensor as a tensor, of this type if one is given."""
    if isinstance(x, Value):
        return x if dtype is None else ops.cast(x, dtype)
    with np.errstate(all="ignore"):  # PyTorch also lets a number overflow
        return constant(np.array(x).astype(dtype or _DTYPES[type(x)]))


def as_scalar(x: Any) -> Any:
    """A scalar that is known before the model runs, as a Python number."""
    return x.array.item() if isinstance(x, Constant) and not x.rank else x


def common_dtype(*operands: Scalar) -> DType:
    """The type in which PyTorch compares or combines these operands.

    Floats beat integers, and integers beat booleans. Among integers a tensor with axes decides, so
    that a plain number does not widen it.
    """
    tensors = [as_tensor(x) for x in operands]
    highest = max(_category(x.dtype) for x in tensors)
    rivals = [x for x in tensors if _category(x.dtype) == highest]
    deciding = [x for x in rivals if x.rank] or [x for x in rivals if not isinstance(x, Constant)]
    dtype: DType = reduce(np.promote_types, (x.dtype for x in deciding or rivals))
    return dtype


def promoted(*operands: Scalar, dtype: DType | None = None) -> list[Value]:
    """The operands as tensors of one type: this one, or else their common one."""
    dtype = dtype or common_dtype(*operands)
    return [as_tensor(x, dtype) for x in operands]


def _category(dtype: DType) -> int:
    return _CATEGORIES.index("i" if dtype.kind == "u" else dtype.kind)
