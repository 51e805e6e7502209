"""A sum inside a recurrent step, as the linear maps that it is made of.

Frameworks compute the gates one by one or all at once, and add their biases in different places.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, Graph, Value, constant
from litesmith.ir.types import static
from litesmith.passes.loop_patterns import row_source

MAX_DEPTH = 8


class GateSum(NamedTuple):
    """The sum of `source @ weights.T` over the sources, plus the bias.

    A source is a value of the loop's body, or a sequence outside whose row the step reads.
    """

    weights: dict[Value, Value]
    bias: Value

    def plus(self, other: GateSum) -> GateSum:
        weights = dict(self.weights)
        for source, matrix in other.weights.items():
            weights[source] = weights[source] + matrix if source in weights else matrix
        return GateSum(weights, self.bias + other.bias)

    def part(self, span: ops.Span) -> GateSum:
        weights = {source: ops.take(matrix, 0, span) for source, matrix in self.weights.items()}
        return GateSum(weights, ops.take(self.bias, 0, span))


def gate_sum(
    x: Value, body: Graph, outer: Mapping[Value, Value], depth: int = MAX_DEPTH
) -> GateSum | None:
    """`x` as a sum of linear maps, if it is one. `outer` maps the body's arguments to operands."""
    sequence = row_source(x, body)
    match x if sequence is None else outer[sequence]:
        case Value(ops.FullyConnected(), [source, Constant() as weights, Constant() as bias]):
            return GateSum({source: weights}, bias)
    if not depth or sequence is not None or x.rank != 2 or not isinstance(x.shape[1], int):
        return None
    if x.op == ops.add:
        first = gate_sum(x.inputs[0], body, outer, depth - 1)
        second = _bias(x.inputs[1], x) or gate_sum(x.inputs[1], body, outer, depth - 1)
        is_aligned = first and second and first.bias.shape == second.bias.shape
        return first.plus(second) if first and second and is_aligned else None
    if (span := _columns_taken(x)) is not None:
        whole = gate_sum(x.inputs[0], body, outer, depth - 1)
        return whole and whole.part(span)
    return None


def _bias(x: Value, total: Value) -> GateSum | None:
    """`x` as a term of `total` that has only a bias, if it is one constant row."""
    if not isinstance(x, Constant) or any(size != 1 for size in x.shape[:-1]):
        return None
    return GateSum({}, constant(np.resize(x.array, static(total.shape[1]))))


def _columns_taken(x: Value) -> ops.Span | None:
    """Which columns of its operand `x` is, if it is a part of a split or a slice."""
    match x.op:
        case ops.Split(1) | ops.SplitSizes(1) if x.producer:
            earlier = x.producer.outputs[: x.producer.outputs.index(x)]
            start = sum(static(part.shape[1]) for part in earlier)
            return ops.Span(start, start + static(x.shape[1]))
        case ops.Slice((ops.WHOLE, ops.Span() as span)):
            return span
    return None
