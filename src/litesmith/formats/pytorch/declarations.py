"""Holds the conversion to what the program declares: its types, shapes and ranges of sizes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.diagnostics.notices import warn
from litesmith.formats.importer import Results
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.promotion import as_tensor
from litesmith.formats.pytorch.tensor_types import TensorMeta
from litesmith.ir import Dim, DType
from litesmith.ir.types import FLOAT32, INT32_MAX

SMALLEST_TRACED_SIZE = 2  # PyTorch traces no dynamic size below this, whatever the user asked


def interface_dtype(name: str, meta: TensorMeta) -> DType:
    """Inputs and outputs keep their type, but for bfloat16, which NumPy and most apps lack."""
    if meta.stored_as != "bfloat16":
        return np.dtype(meta.stored_as)
    warn(f"'{name}' is float32 instead of bfloat16")
    return FLOAT32


def check_sizes(name: str, meta: TensorMeta, shape: Sequence[Dim]) -> None:
    """A fixed size is a plain number all through the program, so --shape cannot free it."""
    for axis, (traced, size) in enumerate(zip(meta.shape, shape, strict=True)):
        require(
            isinstance(size, int) or not isinstance(traced, int),
            f"axis {axis} of '{name}' was exported with the fixed size {traced}",
            "export it again with dynamic_shapes, from an example in which it is at least 2",
        )


def check_range(axis: str, bounds: Mapping[str, Any] | None, size: Dim) -> None:
    """Outside the range that it was traced for, the model may have taken another path."""
    low = (bounds and bounds["min_val"]) or 0
    high = (bounds and bounds["max_val"]) or math.inf
    limits = []
    if low > SMALLEST_TRACED_SIZE:
        limits.append(f"at least {low}")
    else:
        low = 0
    if high < INT32_MAX:
        limits.append(f"at most {high}")
    traced = f"{axis} was exported as {' and '.join(limits)}"
    if isinstance(size, int):
        require(low <= size <= high, f"{traced}, not {size}", "export it with a wider range")
    elif limits:
        warn(f"{traced}, which the file does not check")


def as_declared(node: TorchNode, results: Results, hint: str) -> Results:
    """Cast each tensor to its declared type. A different shape means a wrong lowering."""
    checked = list(results)
    for position, (name, meta) in enumerate(zip(node.outputs, node.metas, strict=False)):
        if meta is None or not name or checked[position] is None:
            continue
        y = ops.cast(as_tensor(checked[position]), meta.dtype)
        shape = meta.shape
        is_right = len(shape) == y.rank and not any(
            isinstance(a, int) and isinstance(b, int) and a != b
            for a, b in zip(shape, y.shape, strict=True)
        )
        require(is_right, f"its result is {y.type}, where PyTorch's has the shape {shape}", hint)
        sizes = [size for size in shape if isinstance(size, int)]
        checked[position] = ops.reshape(y, sizes) if len(sizes) == y.rank else y
    return checked
