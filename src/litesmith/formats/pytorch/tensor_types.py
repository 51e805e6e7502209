"""Element types, sizes and strides, as a program declares them for each tensor."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from litesmith.diagnostics.errors import Refusal
from litesmith.ir import DType
from litesmith.ir.types import FLOAT32

# By PyTorch's number for each type in an archive.
DTYPE_NAMES = {
    1: "uint8",
    2: "int8",
    3: "int16",
    4: "int32",
    5: "int64",
    6: "float16",
    7: "float32",
    8: "float64",
    10: "complex64",
    12: "bool",
    13: "bfloat16",
    28: "uint16",
}
# A signature's defaults have the numbers that PyTorch uses in memory.
DEFAULT_DTYPES = {3: np.dtype(np.int32), 4: np.dtype(np.int64), 6: FLOAT32}
MAX_EXPRESSION = 2000  # characters
UNKNOWN_SIZE = 7  # in an example, for a size that the data decides

_FUNCTIONS: dict[str, Callable[..., int]] = {
    "Integer": int,
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "FloorDiv": lambda a, b: a // (b or 1),
    "Max": max,
    "Min": min,
}


def stored_dtype_name(number: int) -> str:
    if number not in DTYPE_NAMES:
        hint = "export the model in float32, float16 or bfloat16"
        raise Refusal(f"PyTorch's element type number {number} is not supported", hint)
    return DTYPE_NAMES[number]


def reference_dtype_name(number: int) -> str:
    """The type in which PyTorch gives answers to compare with. bfloat16 rounds too coarsely."""
    return stored_dtype_name(number).replace("bfloat16", "float32")


def computing_dtype(number: int) -> DType:
    """Floats of every width compute in float32, the only one that LiteRT has all kernels for."""
    name = stored_dtype_name(number)
    return FLOAT32 if "float" in name else np.dtype(name)


class TensorMeta:
    """One tensor's declaration. Each part is decoded when it is asked for."""

    __slots__ = ("_fields",)

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    @property
    def stored_as(self) -> str:
        return stored_dtype_name(self._fields["dtype"])

    @property
    def dtype(self) -> DType:
        return computing_dtype(self._fields["dtype"])

    @property
    def shape(self) -> list[int | str | None]:
        """A dynamic size is its symbol's name, or None if it is an expression."""
        return [_size(each) for each in self._fields["sizes"]]

    @property
    def example_sizes(self) -> list[int]:
        """The sizes for the inputs that the program was exported with."""
        return [_example(each) for each in self._fields["sizes"]]

    @property
    def example_strides(self) -> list[int]:
        return [_example(each) for each in self._fields["strides"]]

    @property
    def has_fixed_offset(self) -> bool:
        return "as_int" in self._fields["storage_offset"]

    @property
    def example_offset(self) -> int:
        return _example(self._fields["storage_offset"])

    def can_be_viewed_as(self, sizes: Sequence[int]) -> bool:
        """Whether a reshape to these sizes shares the memory, since no axis spans a gap in it."""
        edges = {math.prod(sizes[axis:]) for axis in range(len(sizes))}
        covered = 1
        for length, _ in self._runs():
            covered *= length
            if covered not in edges:
                return False
        return True

    def _runs(self) -> list[tuple[int, int]]:
        """The length and stride of each group of axes that is evenly spaced, innermost first."""
        runs: list[tuple[int, int]] = []
        for size, stride in zip(self.example_sizes[::-1], self.example_strides[::-1], strict=True):
            if size <= 1:
                continue
            if runs and stride == math.prod(runs[-1]):
                runs[-1] = (runs[-1][0] * size, runs[-1][1])
            else:
                runs.append((size, stride))
        return runs


def _size(size: dict[str, Any]) -> int | str | None:
    if "as_int" in size:
        return int(size["as_int"])
    text = size["as_expr"]["expr_str"]
    name = text.removeprefix("Symbol('").partition("'")[0]
    return name if text.startswith("Symbol('") and name.isidentifier() else None


def _example(size: dict[str, Any]) -> int:
    if "as_int" in size:
        return int(size["as_int"])
    expression = size["as_expr"]
    if hint := expression.get("hint"):
        return int(hint["as_int"])
    text = expression["expr_str"]
    try:
        return _value_of(ast.parse(text[:MAX_EXPRESSION], mode="eval").body)
    except (SyntaxError, TypeError, ValueError):
        return UNKNOWN_SIZE


def _value_of(expression: ast.expr) -> int:
    """The text is parsed and never run."""
    match expression:
        case ast.Constant(int(number)):
            return number
        case ast.UnaryOp(ast.USub(), operand):
            return -_value_of(operand)
        case ast.Call(ast.Name(name), operands) if name in _FUNCTIONS:
            return _FUNCTIONS[name](*map(_value_of, operands))
    return UNKNOWN_SIZE
