"""Padding. The amounts come in pairs, from the last axis backward, and negative ones crop."""

from __future__ import annotations

from functools import partial

from litesmith import nn, ops
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.pytorch.lowerings.promotion import Scalar, as_tensor
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.nn.cropping import pad_then_crop
from litesmith.nn.padding import has_margins

_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@lowers("pad")
def pad(x: Value, amounts: list[ops.Size], mode: str, value: Scalar | None) -> Value:
    require_choice("mode", mode, *_MODES)
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))
    margins = [*[(0, 0)] * (x.rank - len(pairs)), *pairs[::-1]]
    if not has_margins(margins):
        return x
    filler = as_tensor(0 if value is None else value, x.dtype)
    layer = nn.pad_or_crop if mode == "circular" else pad_then_crop
    return layer(x, margins, mode=_MODES[mode], filler=filler)


@lowers("constant_pad_nd")
def constant_pad(x: Value, amounts: list[ops.Size], value: Scalar) -> Value:
    return pad(x, amounts, "constant", value)


def _copying_pad(mode: str, x: Value, amounts: list[ops.Size]) -> Value:
    return pad(x, amounts, mode, None)


lowers("_pad_circular")(partial(_copying_pad, "circular"))
for _count in (1, 2, 3):
    lowers(f"reflection_pad{_count}d")(partial(_copying_pad, "reflect"))
    lowers(f"replication_pad{_count}d")(partial(_copying_pad, "replicate"))
