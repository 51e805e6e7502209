"""Finding, ranking and counting elements."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import DType, Value, constant
from litesmith.nn import searching
from litesmith.ops.operands import axis_of, require_rank


@lowers("LowerBound", "UpperBound")
def bound(rows: Value, values: Value, *, node: Node) -> Value:
    require_rank(rows, 2, "the sorted input")
    require_rank(values, 2, "the values")
    places = searching.search_sorted(rows, values, after_equals=node.op == "UpperBound")
    return ops.cast(places, node.output_dtype(0))


@lowers("Bincount", "DenseBincount")
def bincount(ids: Value, size: Value, weights: Value, *, node: Node) -> Value:
    if node.op == "Bincount" or ids.rank == 0:
        ids = ops.reshape(ids, [-1])
    count = ops.as_size(size)
    is_binary = node.get("binary_output", False)
    if is_binary or 0 in weights.shape:
        counts = searching.bincount(ids, count)
        return ops.cast(counts > 0 if is_binary else counts, weights.dtype)
    if not weights.type.is_static:  # should they turn out to be empty, each id counts once
        total = [ops.size_product(ops.sizes_of(ids))]
        ones = ops.broadcast_to(constant(1, weights.dtype), total)
        weights = ops.Window()(
            ops.concat([ops.reshape(weights, [-1]), ones], 0), [0], ops.vector(total)
        )
    return searching.bincount(ids, count, weights)


@lowers("HistogramFixedWidth")
def histogram(x: Value, limits: Value, count: Value, *, node: Node) -> Value:
    require_rank(limits, 1, "the range")
    low = ops.take(limits, 0, 0)
    high = ops.take(limits, 0, 1)
    return ops.cast(searching.histogram(x, low, high, ops.as_size(count)), node.output_dtype(0))


@lowers("InTopK", "InTopKV2")
def in_top_k(scores: Value, targets: Value, k: Value | None = None, *, node: Node) -> Value:
    most = (1 << 31) - 1
    count = min(node["k"], most) if k is None else ops.as_size(ops.clip(k, 0, most))
    return searching.in_top_k(scores, targets, count)


@lowers("NthElement")
def nth_element(x: Value, n: Value, *, reverse: bool) -> Value:
    return searching.nth_element(x, ops.as_size(n), reverse)


@lowers("UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2")
def unique(x: Value, axis: Value | None = None, *, node: Node, out_idx: DType) -> list[Value]:
    if axis is None or axis.shape == (0,):
        require(x.rank == 1, "without an axis, the input must be a vector")
        axis = constant(0)
    along = axis_of(axis, x.rank)
    distinct, *numbers = searching.unique_slices(x, along)
    if node.op != "UniqueV2":
        numbers.append(searching.bincount(numbers[0], ops.size_of(distinct, along)))
    return [distinct, *(ops.cast(each, out_idx) for each in numbers)]


@lowers("ListDiff")
def list_difference(x: Value, others: Value, *, out_idx: DType) -> list[Value]:
    places = searching.places_not_in(x, others)
    return [ops.Gather()(x, places), ops.cast(places, out_idx)]
