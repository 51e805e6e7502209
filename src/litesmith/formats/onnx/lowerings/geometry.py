"""ONNX's attributes for sliding windows, in the terms of `nn`."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Value
from litesmith.ir.types import (
    static_shape,
)
from litesmith.nn.windows import Padding


def padding_of(auto_pad: str, pads: ops.Ints) -> Padding:
    """`pads` lists what goes before each axis, and then what goes after each."""
    auto_pad = auto_pad or "NOTSET"
    require_choice("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    if auto_pad == "SAME_UPPER":
        return "same"
    if auto_pad == "SAME_LOWER":
        return "same_lower"
    if auto_pad == "VALID" or not pads:
        return "valid"
    require(len(pads) % 2 == 0, "its pads do not fit its input")
    count = len(pads) // 2
    return list(zip(pads[:count], pads[count:], strict=True))


def cropped(x: Value, padding: Padding) -> tuple[Value, Padding]:
    """Negative pads cut the image. Return what is left of it, and of the padding."""
    if isinstance(padding, str):
        return x, padding
    require(len(padding) == x.rank - 2, "its pads do not fit its input")
    for axis, (before, after) in enumerate(padding, 2):
        if min(before, after) < 0:
            x = ops.take(x, axis, ops.Span(max(-before, 0), after if after < 0 else None))
    return x, [(max(before, 0), max(after, 0)) for before, after in padding]


def checked_window(filters: Value, kernel_shape: ops.Ints | None) -> ops.Ints:
    """The filter's window, which the attribute `kernel_shape` may repeat."""
    window = static_shape(filters.shape[2:], "the window's size")
    require(kernel_shape in (None, window), "its kernel_shape is not its filter's")
    return window
