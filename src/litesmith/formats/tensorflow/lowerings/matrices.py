"""Matrix products, bands and diagonals."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.registry import lower_directly, lowers
from litesmith.ir import Value, constant
from litesmith.nn import matrices
from litesmith.nn.complex_numbers import conjugate
from litesmith.nn.einsum import einsum
from litesmith.ops.operands import integer, integers, require_rank

lower_directly({"MatrixBandPart": matrices.band_part})


@lowers("MatMul")
def matmul(x: Value, y: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    require_rank(x, 2)
    require_rank(y, 2)
    return ops.MatMul(transpose_a, transpose_b)(x, y)


@lowers("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmul(x: Value, y: Value, *, node: Node, adj_x: bool, adj_y: bool) -> Value:
    x = conjugate(x) if adj_x else x
    y = conjugate(y) if adj_y else y
    if node.op == "BatchMatMulV3":
        x, y = (ops.cast(operand, node.dtype("Tout")) for operand in (x, y))
    return ops.MatMul(adj_x, adj_y)(x, y)


@lowers("Einsum")
def einstein_sum(*operands: Value, equation: str) -> Value:
    return einsum(equation, *operands)


@lowers("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def set_diagonals(x: Value, diagonals: Value, k: Value | None = None, *, node: Node) -> Value:
    low, high = _band(k)
    if low == high:
        diagonals = ops.expand_dims(diagonals, -2)
    require_rank(diagonals, x.rank, "the diagonals")
    return matrices.set_diagonals(x, diagonals, low, high, _alignment(node))


@lowers("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3")
def from_diagonals(diagonals: Value, k: Value | None = None, *rest: Value, node: Node) -> Value:
    low, high = _band(k)
    require(diagonals.rank > (low != high), "the diagonals have too few axes")
    *batch, length = ops.sizes_of(diagonals)
    rows, columns = (integer(size, "the size") for size in rest[:2]) if rest else (-1, -1)
    sizes = [
        length - min(high, 0) if rows < 0 else rows,
        length + max(low, 0) if columns < 0 else columns,
    ]
    if rows < 0 and columns < 0:
        sizes = [length + max(-high, low, 0)] * 2
    filler = rest[2] if rest else constant(0, diagonals.dtype)
    background = ops.broadcast_to(filler, (batch if low == high else batch[:-1]) + sizes)
    return set_diagonals(background, diagonals, k, node=node)


@lowers("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def get_diagonals(
    x: Value, k: Value | None = None, filler: Value | None = None, *, node: Node
) -> Value:
    low, high = _band(k)
    filler = constant(0, x.dtype) if filler is None else filler
    diagonals = matrices.get_diagonals(x, low, high, filler, _alignment(node))
    return ops.squeeze(diagonals, -2) if low == high else diagonals


@lowers("Diag")
def tensor_diagonal(x: Value, *, node: Node) -> Value:
    return ops.reshape(from_diagonals(ops.reshape(x, [-1]), node=node), ops.sizes_of(x) * 2)


@lowers("DiagPart")
def tensor_diagonal_part(x: Value, *, node: Node) -> Value:
    half = x.rank // 2
    require(half and x.rank == 2 * half, "the input's rank must be even")
    return ops.reshape(
        get_diagonals(ops.regroup(x, [half, half]), node=node), ops.sizes_of(x)[:half]
    )


def _band(k: Value | None) -> tuple[int, int]:
    bounds = [0] if k is None else integers(k, "k")
    require(len(bounds) in (1, 2) and bounds[0] <= bounds[-1], "k is no range of diagonals")
    return bounds[0], bounds[-1]


def _alignment(node: Node) -> tuple[bool, bool]:
    align = node.get("align", "LEFT_LEFT")
    return align.startswith("RIGHT"), align.endswith("RIGHT")
