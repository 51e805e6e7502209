"""How a window slides over an image: strides, dilations and padding, with channels last."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Value
from litesmith.nn import windows
from litesmith.ops.operands import require_positive

Margins = list[tuple[ops.Size, ops.Size]]


class Geometry(NamedTuple):
    window: ops.Ints
    sliding: ops.Sliding  # the strides and dilations, with no padding
    pads: list[tuple[int, int]]  # before and after each axis; zeros unless `auto_pad` is NOTSET
    auto_pad: str

    @property
    def is_same(self) -> bool:
        """Whether the padding follows from the image's size."""
        return self.auto_pad.startswith("SAME")

    @property
    def extents(self) -> list[int]:
        """The window's sizes once it is dilated."""
        return list(self.sliding.extents(self.window))

    def margins(self, x: Value) -> Margins:
        if not self.is_same:
            return list(self.pads)
        same = replace(self.sliding, padding="same")
        upper = windows.margins_of(same, ops.sizes_of(x)[1:-1], self.window)
        if self.auto_pad == "SAME_UPPER":
            return list(upper)
        return [(after, before) for before, after in upper]

    def trimmed(self, x: Value, margins: Margins) -> Margins:
        """Drop the padding that no window reaches, so that the rest more often equals "same"."""
        result = []
        axes = zip(x.shape[1:], self.sliding.strides, self.extents, margins, strict=False)
        for size, stride, extent, (before, after) in axes:
            if isinstance(size, int) and isinstance(before, int) and isinstance(after, int):
                travel = size + before + after - extent
                if travel >= 0:
                    after = max(after - travel % stride, 0)
            result.append((before, after))
        return result


def geometry_of(
    window: ops.Ints,
    *,
    auto_pad: str = "NOTSET",
    dilations: ops.Ints = (),
    pads: ops.Ints = (),
    strides: ops.Ints = (),
) -> Geometry:
    """Check ONNX's attributes, and fill in those that are left out."""
    count = len(window)
    strides = strides or (1,) * count
    dilations = dilations or (1,) * count
    require(len(strides) == len(dilations) == count, "its strides do not fit its input")
    require_positive(strides + dilations, "strides and dilations")
    auto_pad = auto_pad or "NOTSET"
    require_choice("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    if auto_pad != "NOTSET" or not pads:
        pads = (0,) * (2 * count)
    is_valid = len(pads) == 2 * count and min(pads, default=0) >= 0
    require(is_valid, "its pads do not fit its input")
    pairs = list(zip(pads[:count], pads[count:], strict=True))
    return Geometry(window, ops.Sliding(strides, dilations, "valid"), pairs, auto_pad)


def as_plane(op: ops.Sliding) -> tuple[ops.Ints, ops.Ints, ops.Padding]:
    """The arguments for LiteRT's kernels, which take a line as an image of one row."""
    if len(op.strides) == 1:
        return (1, *op.strides), (1, *op.dilations), op.padding
    return op.strides, op.dilations, op.padding
