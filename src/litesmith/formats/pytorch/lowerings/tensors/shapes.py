"""Operators that give the same elements another shape."""

from __future__ import annotations

from litesmith import ops
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value


@lowers("reshape", "view.default", "_unsafe_view")
def reshape(x: Value, sizes: list[ops.Size]) -> Value:
    return ops.reshape(x, sizes)
