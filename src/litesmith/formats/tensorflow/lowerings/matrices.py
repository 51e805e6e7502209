"""Matrix products, bands and diagonals."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import DType, Value, constant
from litesmith.nn.complex_numbers import conjugate
from litesmith.ops.operands import (
    integer,
    integers,
    require_rank,
)


@lowers("MatMul")
def matmul(x: Value, y: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    require_rank(x, 2)
    require_rank(y, 2)
    return ops.MatMul(transpose_a, transpose_b)(x, y)


@lowers("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmul(
    x: Value, y: Value, *, adj_x: bool, adj_y: bool, Tout: DType | None = None
) -> Value:
    x = conjugate(x) if adj_x else x
    y = conjugate(y) if adj_y else y
    if Tout is not None:
        x = ops.cast(x, Tout)
        y = ops.cast(y, Tout)
    return ops.MatMul(adj_x, adj_y)(x, y)


@lowers("Einsum")
def einstein_sum(*operands: Value, equation: str) -> Value:
    return nn.einsum(equation, *operands)


@lowers("MatrixBandPart")
def band_part(x: Value, below: Value, above: Value) -> Value:
    return nn.band_part(x, below, above)


@lowers("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def set_diagonals(
    x: Value, diagonals: Value, k: Value | None = None, *, align: str = "LEFT_LEFT"
) -> Value:
    low, high = _band(k)
    if low == high:
        diagonals = ops.expand_dims(diagonals, -2)
    require_rank(diagonals, x.rank, "the diagonals")
    return nn.set_diagonals(x, diagonals, low=low, high=high, right_aligned=_right_aligned(align))


@lowers("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3")
def from_diagonals(
    diagonals: Value,
    k: Value | None = None,
    row_count: Value | None = None,
    column_count: Value | None = None,
    filler: Value | None = None,
    *,
    align: str = "LEFT_LEFT",
) -> Value:
    """A negative count stands for the smallest that holds the diagonals."""
    low, high = _band(k)
    own_axes = 1 if low == high else 2
    require(diagonals.rank >= own_axes, "the diagonals have too few axes")
    *batch, length = ops.sizes_of(diagonals)
    rows = -1 if row_count is None else integer(row_count, "the size")
    columns = -1 if column_count is None else integer(column_count, "the size")
    sizes = [
        length - min(high, 0) if rows < 0 else rows,
        length + max(low, 0) if columns < 0 else columns,
    ]
    if rows < 0 and columns < 0:
        sizes = [length + max(-high, low, 0)] * 2
    filler = constant(0, diagonals.dtype) if filler is None else filler
    background = ops.broadcast_to(filler, (batch if low == high else batch[:-1]) + sizes)
    return set_diagonals(background, diagonals, k, align=align)


@lowers("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def get_diagonals(
    x: Value, k: Value | None = None, filler: Value | None = None, *, align: str = "LEFT_LEFT"
) -> Value:
    low, high = _band(k)
    filler = constant(0, x.dtype) if filler is None else filler
    diagonals = nn.get_diagonals(x, filler, low=low, high=high, right_aligned=_right_aligned(align))
    return ops.squeeze(diagonals, -2) if low == high else diagonals


@lowers("Diag")
def tensor_diagonal(x: Value) -> Value:
    return ops.reshape(from_diagonals(ops.reshape(x, [-1])), ops.sizes_of(x) * 2)


@lowers("DiagPart")
def tensor_diagonal_part(x: Value) -> Value:
    half = x.rank // 2
    require(half and x.rank == 2 * half, "the input's rank must be even")
    return ops.reshape(get_diagonals(ops.regroup(x, [half, half])), ops.sizes_of(x)[:half])


def _band(k: Value | None) -> tuple[int, int]:
    bounds = [0] if k is None else integers(k, "k")
    require(len(bounds) in (1, 2) and bounds[0] <= bounds[-1], "k is no range of diagonals")
    return bounds[0], bounds[-1]


def _right_aligned(align: str) -> tuple[bool, bool]:
    return align.startswith("RIGHT"), align.endswith("RIGHT")
