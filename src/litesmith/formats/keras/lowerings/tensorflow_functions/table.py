"""TensorFlow's functions by the names that a file gives them.

Each entry has the function's own parameters, since a file names all arguments but the first.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from litesmith.formats.keras import nests
from litesmith.formats.keras.lowerings.operations.promotion import result_type, tensor
from litesmith.formats.lowering_table import LoweringTable
from litesmith.ir import Value

FUNCTIONS = LoweringTable()
function = FUNCTIONS.add


def define(table: Mapping[str, Callable[..., Any]]) -> None:
    """Register each function under the names that its key lists, with spaces between them."""
    for names, each in table.items():
        function(*names.split())(each)


def same_type(*operands: Any) -> list[Value]:
    """A file keeps no type for a constant, which so takes that of the tensors beside it."""
    values = [x for x in nests.leaves(operands) if isinstance(x, Value)]
    dtype = result_type(*values or operands)
    return [tensor(x, dtype) for x in operands]
