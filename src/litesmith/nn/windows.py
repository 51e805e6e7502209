"""How a window slides over an image: its size, strides, dilations and padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value
from litesmith.nn.grids import number
from litesmith.nn.padding import Margins
from litesmith.ops.operands import (
    require_positive,
)

# "same" pads so that the result has one element for each stride. An odd element of padding goes
# after the axis, and with "same_lower" before it. A sequence has the amounts for each spatial axis.
Padding: TypeAlias = Literal["valid", "same", "same_lower"] | Sequence[tuple[int, int]]


class Geometry(NamedTuple):
    """The checked parameters of a sliding window. Its methods take channels last."""

    window: ops.Ints
    sliding: ops.Sliding  # the strides and dilations, with no padding
    padding: Literal["same", "same_lower"] | list[tuple[int, int]]

    @property
    def extents(self) -> list[int]:
        """The window's sizes once it is dilated."""
        return self.sliding.extents(self.window)

    @property
    def same(self) -> ops.Sliding:
        """The strides and dilations, with a kernel's own "same" padding."""
        return ops.Sliding(self.sliding.strides, self.sliding.dilations, "same")

    def margins(self, x: Value) -> Margins:
        """What the padding adds to each spatial axis of `x`."""
        if not isinstance(self.padding, str):
            return self.padding
        margins = implicit_margins(self.same, ops.sizes_of(x)[1:-1], self.window)
        if self.padding == "same":
            return margins
        return [(after, before) for before, after in margins]

    def trimmed(self, x: Value, margins: Margins) -> Margins:
        """Drop the padding that no window reaches, so that the rest more often equals "same"."""
        result = []
        axes = zip(x.shape[1:], self.sliding.strides, self.extents, margins, strict=False)
        for size, stride, extent, (before, after) in axes:
            if isinstance(size, int) and isinstance(before, int) and isinstance(after, int):
                travel = size + before + after - extent
                if after and travel >= 0:
                    after = max(after - travel % stride, 0)
            result.append((before, after))
        return result


def geometry_of(
    window: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    padding: Padding = "valid",
) -> Geometry:
    """Check a layer's parameters. Strides and dilations that are left out are 1."""
    count = len(window)
    strides = tuple(strides) or (1,) * count
    dilations = tuple(dilations) or (1,) * count
    require(len(strides) == len(dilations) == count, "its strides do not fit its input")
    require_positive(strides + dilations, "strides and dilations")
    sliding = ops.Sliding(strides, dilations, "valid")
    if not isinstance(padding, str):
        is_valid = len(padding) == count and all(min(pair) >= 0 for pair in padding)
        require(is_valid, "its pads do not fit its input")
        return Geometry(tuple(window), sliding, list(padding))
    if padding == "valid":
        return Geometry(tuple(window), sliding, [(0, 0)] * count)
    return Geometry(tuple(window), sliding, padding)


def implicit_margins(op: ops.Sliding, sizes: Sequence[ops.Size], window: ops.Ints) -> Margins:
    """What the operator's own padding adds before and after each spatial axis."""
    if op.padding == "valid":
        return [(0, 0)] * len(window)
    totals = [
        ops.as_size(ops.maximum(number(reach - 1 - (size + (stride - 1)) % stride), 0))
        if stride > 1
        else reach - 1
        for size, stride, reach in zip(sizes, op.strides, op.extents(window), strict=True)
    ]
    return [(total // 2, total - total // 2) for total in totals]


def kernel_arguments(op: ops.Sliding) -> tuple[ops.Ints, ops.Ints, ops.Padding]:
    """A kernel's strides, dilations and padding. It takes a line as an image of one row."""
    if len(op.strides) == 1:
        return (1, *op.strides), (1, *op.dilations), op.padding
    return op.strides, op.dilations, op.padding
