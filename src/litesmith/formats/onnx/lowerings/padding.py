"""Padding and cropping."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.registry import lowers, lowers_before
from litesmith.formats.onnx.lowerings.shapes import listed_axes
from litesmith.ir import Value, constant
from litesmith.ir.types import (
    INT64,
    normalize_axis,
)
from litesmith.nn.cropping import pad_then_crop


@lowers("Pad")
def pad(
    x: Value,
    pads: Value,
    filler: Value | None = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
) -> Value:
    """A negative amount crops."""
    require_choice("mode", mode, "constant", "reflect", "edge", "wrap")
    amounts = ops.as_sizes(ops.saturate(pads))
    chosen = [normalize_axis(axis, x.rank) for axis in listed_axes(axes) or range(x.rank)]
    require(len(amounts) == 2 * len(chosen), "its pads do not fit its input")
    margins: list[tuple[ops.Size, ops.Size]] = [(0, 0)] * x.rank
    for axis, front, back in zip(chosen, amounts, amounts[len(chosen) :], strict=False):
        margins[axis] = (front, back)
    if filler is None or filler.type.size == 0:
        filler = constant(0, x.dtype)
    # A constant filler may be cropped too, by an amount beyond the input's size.
    layer = pad_then_crop if mode == "constant" else nn.pad_or_crop
    return layer(x, margins, mode=mode, filler=ops.reshape(filler, []))


@lowers_before(11, "Pad")
def pad_by_attributes(
    x: Value, *, pads: ops.Ints, mode: str = "constant", value: float = 0.0
) -> Value:
    return pad(x, constant(pads, INT64), constant(value, x.dtype), mode=mode)


@lowers("CenterCropPad")
def center_crop_pad(x: Value, shape: Value, *, axes: ops.Ints = ()) -> Value:
    chosen = [normalize_axis(axis, x.rank) for axis in axes or range(x.rank)]
    for axis, size in zip(chosen, ops.as_sizes(ops.saturate(shape)), strict=True):
        x = nn.center_crop_or_pad(x, axis=axis, size=size)
    return x
