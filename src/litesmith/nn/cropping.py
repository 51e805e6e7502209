"""Padding by amounts that may be negative, and then crop."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Value, dims
from litesmith.ir.constants import known_elements
from litesmith.nn.padding import Margins, has_margins, pad, pad_with_mode
from litesmith.nn.slicing import narrow


def pad_or_crop(x: Value, margins: Margins, *, mode: str, filler: Value) -> Value:
    """As `pad_with_mode`, but a negative amount crops, before anything is added."""
    added = []
    for axis, (front, back) in enumerate(margins):
        before = _at_least_zero(front)
        after = _at_least_zero(back)
        added.append((before, after))
        if before is not front or after is not back:
            cropped = (before - front) + (after - back)
            x = narrow(x, axis=axis, start=before - front, size=ops.size_of(x, axis) - cropped)
    return pad_with_mode(x, added, mode=mode, filler=filler)


def pad_then_crop(x: Value, margins: Margins, *, mode: str, filler: Value) -> Value:
    """As `pad_or_crop`, but what is added at one end may copy what is cropped at the other."""
    added = [(_at_least_zero(front), _at_least_zero(back)) for front, back in margins]
    y = pad_with_mode(x, added, mode=mode, filler=filler) if has_margins(added) else x
    for axis, ((front, back), (before, after)) in enumerate(zip(margins, added, strict=True)):
        if before is not front or after is not back:
            y = narrow(y, axis=axis, start=before - front, size=ops.size_of(x, axis) + front + back)
    return y


def center_crop_or_pad(x: Value, *, axis: int, size: ops.Size) -> Value:
    """Crop both ends of an axis, or pad them with zeros. An odd element goes to the end."""
    old = ops.size_of(x, axis)
    extra = _at_least_zero(old - size)
    missing = _at_least_zero(size - old)
    margins: list[tuple[ops.Size, ops.Size]] = [(0, 0)] * x.rank
    margins[axis] = (missing // 2, missing - missing // 2)
    return pad(narrow(x, axis=axis, start=extra // 2, size=old - extra), margins)


def _at_least_zero(amount: ops.Size) -> ops.Size:
    if isinstance(amount, int):
        return amount if amount >= 0 else 0
    known = known_elements(amount).item()
    return amount if known is not None and dims.is_non_negative(known) else ops.maximum(amount, 0)
