"""Resizing [batch, channels, *space] by stepping through the old pixels in float32."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith import ops
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32, INT32
from litesmith.nn.grids import arange, number


def resize_nearest(
    x: Value, sizes: Sequence[ops.Size], steps: Sequence[float | None], *, from_centers: bool
) -> Value:
    """New pixel `i` copies the old one at `i * step`, or `from_centers` at `(i + 0.5) * step`.

    A step of None is the ratio of the sizes. LiteRT's kernel rounds just so, in which it differs
    from `resize`, which divides last.
    """
    axes = zip(range(2, x.rank), sizes, steps, strict=True)
    changes = [(axis, new, step) for axis, new, step in axes if step or new != ops.size_of(x, axis)]
    if changes and x.rank == 4 and x.dtype == FLOAT32 and not any(steps):
        kernel = ops.Resize("resize_nearest_neighbor", False, from_centers)
        return ops.move_axis(kernel(ops.move_axis(x, 1, 3), ops.vector(sizes)), 3, 1)
    for axis, new, step in changes:
        old = number(ops.size_of(x, axis), FLOAT32)
        positions = arange(new, FLOAT32) + (0.5 if from_centers else 0)
        sources = positions * (step or old / number(new, FLOAT32))
        x = ops.Gather(axis)(x, ops.cast(ops.minimum(sources, old - 1), INT32))
    return x
