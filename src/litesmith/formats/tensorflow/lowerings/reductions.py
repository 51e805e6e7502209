"""Reductions, scans and sorting."""

from __future__ import annotations

from typing import Any

from litesmith import ops
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import DType, Value
from litesmith.ir.types import INT32, INT64
from litesmith.nn import complex_numbers, scans
from litesmith.ops.operands import axes_of, axis_of


@lowers("Sum", "Mean", "Prod", "Max", "Min", "Any", "All")
def reduce(x: Value, axes: Value, *, node: Node, keep_dims: bool) -> Value:
    kind: Any = node.op.lower()
    return ops.reduce_axes(kind, x, axes_of(axes, x.rank), keep_dims)


@lowers("EuclideanNorm")
def euclidean_norm(x: Value, axes: Value, *, keep_dims: bool) -> Value:
    squares = x * complex_numbers.conjugate(x) if x.dtype.kind == "c" else ops.square(x)
    return ops.sqrt(ops.reduce_axes("sum", squares, axes_of(axes, x.rank), keep_dims))


@lowers("L2Loss")
def l2_loss(x: Value) -> Value:
    return ops.reduce_axes("sum", ops.square(x), range(x.rank)) * 0.5


@lowers("ArgMax", "ArgMin")
def arg_reduce(x: Value, axis: Value, *, node: Node, output_type: DType) -> Value:
    dtype = output_type
    kind: Any = "arg_max" if node.op == "ArgMax" else "arg_min"
    op = ops.ArgReduce(kind, axis_of(axis, x.rank), INT64 if dtype == INT64 else INT32)
    return ops.cast(op(x), dtype)


@lowers("Cumsum")
def cumsum(x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    return ops.Cumsum(axis_of(axis, x.rank), exclusive, reverse)(x)


@lowers("Cumprod", "CumulativeLogsumexp")
def running(x: Value, axis: Value, *, node: Node, exclusive: bool, reverse: bool) -> Value:
    scan = scans.cumprod if node.op == "Cumprod" else scans.cumulative_logsumexp
    return scan(x, axis_of(axis, x.rank), exclusive, reverse)


@lowers("TopK", "TopKV2")
def top_k(x: Value, k: Value | None = None, *, node: Node) -> list[Value]:
    values, places = ops.TopK().results(x, node["k"] if k is None else ops.as_size(k))
    return [values, ops.cast(places, node.output_dtype(1))]
