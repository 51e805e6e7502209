"""Bands and diagonals of the last two axes. Diagonal `k` lies `k` columns right of the main one."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value, constant
from litesmith.nn.padding import pad


def band_part(x: Value, below: Value, above: Value) -> Value:
    """Zero all but some diagonals. A negative count keeps that whole triangle."""
    rows, columns = _grid(x)
    below = ops.saturate(below)
    above = ops.saturate(above)
    inside = ((below < 0) | (rows - columns <= below)) & ((above < 0) | (columns - rows <= above))
    return ops.select(inside, x, 0)


def triangle(x: Value, offset: Value, *, upper: bool) -> Value:
    """Zero what lies below diagonal `offset`, or without `upper` what lies above it."""
    rows, columns = _grid(x)
    compare = ops.greater_equal if upper else ops.less_equal
    return ops.select(compare(columns - rows, offset), x, constant(0, x.dtype))


def set_diagonals(
    x: Value, diagonals: Value, *, low: int, high: int, right_aligned: tuple[bool, bool]
) -> Value:
    """Overwrite diagonals `low` to `high`, given as [..., count, length] with the highest first.

    `right_aligned` says where the shorter ones lie in their rows: those above, then those below.
    """
    rows, columns = _grid(x)
    k = columns - rows
    length = ops.size_of(diagonals, -1)
    position = ops.minimum(rows, columns) + _indent(k, x, length, right_aligned)
    inside = (k >= low) & (k <= high)
    flat = ops.regroup(diagonals, [1] * (diagonals.rank - 2) + [2])
    spread = ops.Gather(flat.rank - 1)(flat, ops.select(inside, (high - k) * length + position, 0))
    return ops.select(inside, spread, x)


def get_diagonals(
    x: Value, filler: Value, *, low: int, high: int, right_aligned: tuple[bool, bool]
) -> Value:
    """The inverse of `set_diagonals`."""
    require(x.rank >= 2, "the input must have at least two axes")
    height, width = ops.sizes_of(x)[-2:]
    length = ops.as_size(ops.minimum(height + min(high, 0), width - max(low, 0)))
    k = ops.expand_dims(ops.Range()(high, low - 1, -1), 1)
    position = ops.Range()(0, length, 1) - _indent(k, x, length, right_aligned)
    rows = position - ops.minimum(k, 0)
    columns = position + ops.maximum(k, 0)
    inside = (position >= 0) & (rows < height) & (columns < width)
    flat = ops.regroup(x, [1] * (x.rank - 2) + [2])
    picked = ops.Gather(flat.rank - 1)(flat, ops.select(inside, rows * width + columns, 0))
    return picked if low == high else ops.select(inside, picked, filler)


def diagonal(x: Value, offset: ops.Size) -> Value:
    """One diagonal of each matrix."""
    height, width = ops.sizes_of(x)[-2:]
    row = ops.as_size(ops.maximum(-offset, 0))
    column = ops.as_size(ops.maximum(offset, 0))
    length = ops.as_size(ops.maximum(ops.minimum(height - row, width - column), 0))
    flat = ops.regroup(x, [1] * (x.rank - 2) + [2])
    places = ops.Range()(0, length, 1) * (width + 1) + (row * width + column)
    return ops.Gather(flat.rank - 1)(flat, places)


def with_diagonal(x: Value, new: Value, offset: ops.Size) -> Value:
    """The inverse of `diagonal`. The leading axes of `x` broadcast."""
    rows, columns = _grid(x)
    spare = ops.size_of(x, -1) - ops.size_of(new, -1)
    before = ops.as_size(ops.minimum(ops.maximum(offset, 0), spare))
    by_column = pad(new, [(0, 0)] * (new.rank - 1) + [(before, spare - before)])
    return ops.select(ops.equal(columns - rows, offset), ops.expand_dims(by_column, -2), x)


def _grid(x: Value) -> tuple[Value, Value]:
    """The row indices as a column, and the column indices as a row."""
    require(x.rank >= 2, "the input must have at least two axes")
    rows, columns = (ops.Range()(0, size, 1) for size in ops.sizes_of(x)[-2:])
    return ops.expand_dims(rows, 1), columns


def _indent(k: Value, x: Value, longest: ops.Size, right_aligned: tuple[bool, bool]) -> Value:
    """Where diagonal `k` starts in a row that is as long as the longest diagonal."""
    if not any(right_aligned):
        return constant(0)
    height, width = ops.sizes_of(x)[-2:]
    length = ops.minimum(height + ops.minimum(k, 0), width - ops.maximum(k, 0))
    is_right = ((k >= 0) & right_aligned[0]) | ((k <= 0) & right_aligned[1])
    return ops.select(is_right, longest - length, 0)
