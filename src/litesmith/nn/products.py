"""Matrix products."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value
from litesmith.ir.types import (
    is_float,
)
from litesmith.nn.grids import column


def matmul(x: Value, y: Value) -> Value:
    """A vector is a row on the left, and a column on the right."""
    added_axes = []
    if x.rank == 1:
        x = ops.expand_dims(x, 0)
        added_axes.append(-2)
    if y.rank == 1:
        y = column(y)
        added_axes.append(-1)
    return ops.squeeze(ops.matmul(x, y), *added_axes)


def dense(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    transpose_input: bool = False,
    transpose_weights: bool = False,
    product_scale: float = 1.0,
    bias_scale: float = 1.0,
) -> Value:
    """`x @ weights * product_scale + bias * bias_scale`."""
    are_whole = float(product_scale).is_integer() and float(bias_scale).is_integer()
    require(is_float(x.dtype) or are_whole, "integers need whole factors")
    if transpose_input and x.rank > 1:
        x = ops.move_axis(x, -1, -2)
    if transpose_weights:
        weights = ops.transpose(weights, (1, 0))
    y = matmul(x, weights) * product_scale
    return y if bias is None or not bias_scale else y + bias * bias_scale


def grouped_matmul(
    x: Value,
    weights: Value,
    groups: Value,
    bias: Value | None = None,
    *,
    transpose_weights: bool = False,
) -> Value:
    """Multiply each row of `x` by each of the matrices that its row of `groups` chooses."""
    chosen = ops.Gather()(weights, ops.saturate(groups))
    rows = ops.expand_dims(x, 1, 2)
    y = ops.squeeze(ops.MatMul(False, transpose_weights)(rows, chosen), 2)
    return y if bias is None else y + ops.Gather()(bias, ops.saturate(groups))
