"""Reductions over the rows that share an id."""

from __future__ import annotations

from typing import Any

from litesmith import ops
from litesmith.ir import Value
from litesmith.ir.types import (
    INT32,
)
from litesmith.nn.scatter import segment_count
from litesmith.ops.operands import (
    require_rank,
)


def segment_reduce(x: Value, ids: Value, count: ops.Size | None = None, *, reduction: str) -> Value:
    """Combine the rows of `x` that have the same number in the vector `ids`.

    `reduction` is "sum", "prod", "max", "min", "mean", or "sqrt_n", which divides the sum by the
    root of the number of rows. An empty segment gives 0, or 1 for a product. Without `count`, the
    highest id is that of the last segment.
    """
    require_rank(ids, 1, "the segment ids")
    ids = ops.cast(ids, INT32)
    count = segment_count(ids) if count is None else count
    kind: Any = "segment_sum" if reduction in ("mean", "sqrt_n") else f"segment_{reduction}"
    combined = ops.SegmentReduce(kind)(x, ids, count)
    if reduction in ("sum", "prod"):
        return combined
    members = ops.SegmentReduce("segment_sum")(ops.full_like(ids, 1), ids, count)
    members = ops.expand_dims(members, *range(1, x.rank))
    if reduction in ("max", "min"):
        return ops.select(members > 0, combined, 0)
    divisor = ops.cast(ops.maximum(members, 1), x.dtype)
    return combined / (divisor if reduction == "mean" else ops.sqrt(divisor))
