"""Recognises an LSTM, GRU or plain recurrent cell by what a loop's step computes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.ir import Graph, Value, constant
from litesmith.ir.types import static_shape
from litesmith.nn.recurrent_layers import Gru, Lstm, Recurrent, RecurrentWeights, Rnn
from litesmith.ops.operands import is_all
from litesmith.passes.layers.gate_sums import GateSum, gate_sum


class Cell(NamedTuple):
    layer: Recurrent
    sequence: Value  # outside the loop
    weights: RecurrentWeights
    state: list[Value]  # arguments of the body, the hidden state first


def find_cell(body: Graph, outer: Mapping[Value, Value]) -> Cell | None:
    """The cell that a loop's body computes, if any. `outer` maps its arguments to operands."""
    finder = _CellFinder(body, outer)
    for hidden, new in finder.next_values.items():
        if hidden.rank == 2 and hidden.type == new.type:
            if cell := finder.lstm(hidden) or finder.gru(hidden) or finder.rnn(hidden):
                return cell
    return None


class _CellFinder:
    def __init__(self, body: Graph, outer: Mapping[Value, Value]) -> None:
        self._body = body
        self._outer = outer
        self.next_values = dict(zip(body.inputs, body.outputs, strict=False))

    def lstm(self, hidden: Value) -> Cell | None:
        """cell = sigmoid(f) * cell + sigmoid(i) * tanh(c), and hidden = sigmoid(o) * tanh(cell)"""
        match _gated(self.next_values[hidden]):
            case output, Value(ops.tanh, [Value(ops.add) as new_cell]):
                for kept, added in _both_orders(new_cell):
                    match _gated(kept), _gated(added):
                        case (forget, cell), (input, Value(ops.tanh, [candidate])):
                            if self.next_values.get(cell) is new_cell and cell.type == hidden.type:
                                sums = list(map(self._sum, (input, forget, candidate, output)))
                                return self._cell(Lstm(), sums, [hidden, cell])
        return None

    def gru(self, hidden: Value) -> Cell | None:
        """hidden = z * hidden + (1 - z) * tanh(h), where h sees the state through a reset gate"""
        match _blend(self.next_values[hidden], hidden):
            case Value(ops.sigmoid, [update]), Value(ops.tanh, [candidate]):
                return self._resetting_after(update, candidate, hidden) or self._resetting_before(
                    update, candidate, hidden
                )
        return None

    def _resetting_after(self, update: Value, candidate: Value, hidden: Value) -> Cell | None:
        """A GRU whose reset gate scales the hidden state after its projection."""
        if candidate.op != ops.add:
            return None
        for from_input, from_state in _both_orders(candidate):
            if (gated := _gated(from_state)) is None:
                continue
            reset, projected = gated
            first = self._sum(from_input)
            second = self._sum(projected)
            if not (first and second and first.bias.shape == second.bias.shape):
                continue
            if hidden not in first.weights and list(second.weights) == [hidden]:
                joined = GateSum(first.weights | second.weights, first.bias)
                sums = [self._sum(update), self._sum(reset), joined]
                return self._cell(Gru(resets_after=True), sums, [hidden], second.bias)
        return None

    def _resetting_before(self, update: Value, candidate: Value, hidden: Value) -> Cell | None:
        """A GRU whose reset gate scales the hidden state before its projection."""
        total = self._sum(candidate)
        if total is None or hidden in total.weights:
            return None
        for source in total.weights:
            if (gated := _gated(source)) and gated[1] is hidden:
                weights = {hidden if x is source else x: w for x, w in total.weights.items()}
                sums = [self._sum(update), self._sum(gated[0]), GateSum(weights, total.bias)]
                return self._cell(Gru(resets_after=False), sums, [hidden])
        return None

    def rnn(self, hidden: Value) -> Cell | None:
        match self.next_values[hidden]:
            case Value(ops.tanh | ops.sigmoid | ops.relu as activation, [total]):
                return self._cell(Rnn((activation,)), [self._sum(total)], [hidden])
        return None

    def _sum(self, x: Value) -> GateSum | None:
        return gate_sum(x, self._body, self._outer)

    def _cell(
        self,
        layer: Recurrent,
        found: Sequence[GateSum | None],
        state: list[Value],
        last_recurrent_bias: Value | None = None,
    ) -> Cell | None:
        """The cell, if every gate is a linear map of one sequence's row and the hidden state."""
        hidden = state[0]
        sums = [each for each in found if each and each.bias.shape == hidden.shape[1:]]
        sequences = {source for each in sums for source in each.weights} - {hidden}
        if len(sums) < len(found) or len(sequences) != 1:
            return None
        (sequence,) = sequences
        if sequence.rank != 3 or any(len(each.weights) != 2 for each in sums):
            return None
        biases = [each.bias for each in sums]
        recurrent_biases: list[Value] = [_zeros_like(bias) for bias in biases]
        if last_recurrent_bias is not None:
            recurrent_biases[-1] = last_recurrent_bias
        weights = RecurrentWeights(
            ops.concat([each.weights[sequence] for each in sums], 0),
            ops.concat([each.weights[hidden] for each in sums], 0),
            ops.concat(biases, 0),
            ops.concat(recurrent_biases, 0),
        )
        return Cell(layer, sequence, weights, state)


def _zeros_like(x: Value) -> Value:
    return constant(np.zeros(static_shape(x.shape), x.dtype))


def _both_orders(x: Value) -> Iterator[tuple[Value, Value]]:
    first, second = x.inputs
    yield first, second
    yield second, first


def _gated(x: Value) -> tuple[Value, Value] | None:
    """`g` and `y`, if this is sigmoid(g) * y."""
    if x.op == ops.mul:
        for gate, other in _both_orders(x):
            if gate.op == ops.sigmoid:
                return gate.inputs[0], other
    return None


def _blend(x: Value, old: Value) -> tuple[Value, Value] | None:
    """`z` and `new`, if this is z * old + (1 - z) * new, or z * (old - new) + new."""
    if x.op != ops.add:
        return None
    for first, second in _both_orders(x):
        if first.op != ops.mul:
            continue
        for gate, factor in _both_orders(first):
            if factor.op == ops.sub and list(factor.inputs) == [old, second]:
                return gate, second
            if factor is old and second.op == ops.mul:
                for rest, new in _both_orders(second):
                    if rest.op == ops.sub and is_all(rest.inputs[0], 1) and rest.inputs[1] is gate:
                        return gate, new
    return None
