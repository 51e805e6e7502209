"""Looking up rows of a table, alone or in bags."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.ir.types import INT32
from litesmith.nn.grids import column
from litesmith.nn.scatter import sums

_REDUCTIONS = ("sum", "mean", "max")


@lowers("embedding")
def embedding(table: Value, ids: Value, *_options_of_training: int) -> Value:
    return ops.Gather()(table, ops.cast(ids, INT32))


@lowers("embedding_renorm")
def renormalize_rows(table: Value, ids: Value, max_norm: float, order: float) -> Value:
    """The rows that `ids` name are scaled down to `max_norm` where they are longer."""
    if order == float("inf"):
        norms = ops.reduce_axes("max", abs(table), [1])
    else:
        norms = ops.power(ops.reduce_axes("sum", ops.power(abs(table), order), [1]), 1 / order)
    flat = ops.reshape(ops.cast(ids, INT32), [-1]) % ops.size_of(table, 0)
    uses = sums(column(flat), ops.full_like(flat, 1), ops.shape_of(norms))
    return table * column(ops.select((uses > 0) & (norms > max_norm), max_norm / (norms + 1e-7), 1))


@lowers("embedding_bag", "_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    table: Value,
    ids: Value,
    offsets: Value,
    _scales_gradient: bool,
    mode: int,
    _is_sparse: bool,
    weights: Value | None,
    has_last_offset: bool,
    *,
    node: TorchNode,
    padding_idx: int | None = None,
) -> list[Value | None]:
    """Bag `i` starts at `ids[offsets[i]]`. The further results only serve the gradient."""
    require(ids.rank == 1, "its indices must be a vector")
    ids = ops.cast(ids, INT32)
    rows = ops.Gather()(table, ids)
    if weights is not None:
        rows = rows * column(weights)
    starts = ops.cast(offsets, INT32)
    count = ops.size_of(starts, 0) - has_last_offset
    starts = ops.take(starts, 0, ops.Span(0, -1)) if has_last_offset else starts
    length = ops.size_of(ids, 0)
    # An empty last bag starts just past the end.
    marks = sums(column(starts), ops.full_like(starts, 1), ops.vector([length + 1]))
    bags = ops.take(ops.Cumsum(0)(marks), 0, ops.Span(0, -1)) - 1
    # Only the public operator counts a negative index from the end. To the others it means none.
    if padding_idx is not None and (padding_idx >= 0 or node.op.startswith("aten.embedding_bag")):
        bags = ops.select(ops.equal(ids, padding_idx % ops.size_of(table, 0)), -1, bags)
    return [nn.segment_reduce(rows, bags, count, reduction=_REDUCTIONS[mode]), None, None, None]
