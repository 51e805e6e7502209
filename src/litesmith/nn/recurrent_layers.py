"""LSTM, GRU and plain recurrent layers over a whole sequence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from typing import NamedTuple

from litesmith import ops
from litesmith.ir import Dim, Type, Value, constant, dims
from litesmith.ir.constants import is_small, known_elements
from litesmith.ir.types import static
from litesmith.nn.grids import arange, column, number
from litesmith.nn.recurrent import scan
from litesmith.nn.recurrent_cells import (
    GRU_ACTIVATIONS,
    LSTM_ACTIVATIONS,
    Activation,
    gru_step,
    lstm_step,
    split_gates,
)
from litesmith.ops.operands import require_rank, require_same_dtype


class RecurrentWeights(NamedTuple):
    """Each holds the parts of all gates along its first axis."""

    input: Value  # [gates * units, features]
    recurrent: Value  # [gates * units, units]
    input_bias: Value
    recurrent_bias: Value


class Recurrent(ops.Composite):
    """Runs forward over [steps, batch, features].

    The operands are that sequence, the four `RecurrentWeights`, and the first state. The results
    are the hidden state of every step, and the last state. With `lengths`, each sample stops after
    its own number of steps, and its later rows are zeros.
    """

    is_reproducible = False

    def step(
        self, row: Value, weights: RecurrentWeights, state: Sequence[Value], **optional: Value
    ) -> list[Value]:
        """The next state, hidden part first, from a row of the projected input."""
        raise NotImplementedError

    def projection_bias(self, weights: RecurrentWeights) -> Value:
        """The biases that can be added ahead of the loop."""
        return weights.input_bias + weights.recurrent_bias

    def result_types(self, x: Value, *rest: Value, **optional: Value) -> list[Type]:
        weights = RecurrentWeights(*rest[:4])
        state = rest[4:]
        require_rank(x, 3)
        require_same_dtype((x, *rest))
        ops.FullyConnected().infer(x, weights.input, weights.input_bias)
        steps, batch, _features = x.shape
        units = weights.recurrent.shape[1]
        cell_units = optional["projection"].shape[1] if "projection" in optional else units
        widths = [units, cell_units][: len(state)]
        for part, width in zip(state, widths, strict=True):
            require_rank(part, 2, "the state")
            dims.unify(part.shape[1], width, "the sizes of the state and of its weights")
        last = [x.type.with_shape((batch, width)) for width in widths]
        return [x.type.with_shape((steps, batch, units)), *last]

    def decompose(
        self, x: Value, *rest: Value, lengths: Value | None = None, **optional: Value
    ) -> list[Value]:
        weights = RecurrentWeights(*rest[:4])
        steps = ops.size_of(x, 0)
        sequences = [ops.FullyConnected()(x, weights.input, self.projection_bias(weights))]
        if lengths is not None:
            sequences.append(column(column(arange(steps)) < lengths))

        def step(rows: list[Value], old: list[Value]) -> tuple[list[Value], list[Value]]:
            new = self.step(rows[0], weights, old, **optional)
            if lengths is None:
                return new, new[:1]
            is_running = rows[1]
            kept = [ops.select(is_running, a, b) for a, b in zip(new, old, strict=True)]
            return kept, [ops.select(is_running, new[0], 0)]

        row = zero_state(x, weights)
        last, (hiddens,) = scan(step, sequences, rest[4:], [row], number(steps))
        if lengths is not None:  # an empty sequence ends in zeros
            last = [ops.select(column(lengths > 0), part, 0) for part in last]
        return [hiddens, *last]


class Rnn(Recurrent):
    activations: tuple[Activation, ...] = field(default=(ops.tanh,), repr=False)

    def step(
        self, row: Value, weights: RecurrentWeights, state: Sequence[Value], **_: Value
    ) -> list[Value]:
        (hidden,) = state
        (activate,) = self.activations
        return [activate(row + ops.FullyConnected().without_bias(hidden, weights.recurrent))]


class Gru(Recurrent):
    """With `resets_after`, the reset gate applies after the recurrent weights and not before."""

    resets_after: bool
    gate_order: str = "zrh"
    activations: tuple[Activation, ...] = field(default=GRU_ACTIVATIONS, repr=False)

    def projection_bias(self, weights: RecurrentWeights) -> Value:
        return weights.input_bias

    def step(
        self, row: Value, weights: RecurrentWeights, state: Sequence[Value], **_: Value
    ) -> list[Value]:
        (hidden,) = state
        dense = ops.FullyConnected()
        inputs = split_gates(row, self.gate_order)
        if self.resets_after:
            joined = dense(hidden, weights.recurrent, weights.recurrent_bias)
            recalled = split_gates(joined, self.gate_order)
        else:
            matrices = split_gates(weights.recurrent, self.gate_order, axis=0)
            biases = split_gates(weights.recurrent_bias, self.gate_order)
            recalled = {gate: dense(hidden, matrices[gate], biases[gate]) for gate in "zr"}

        def candidate_sum(reset: Value) -> Value:
            if self.resets_after:
                return inputs["h"] + reset * recalled["h"]
            return inputs["h"] + dense(reset * hidden, matrices["h"], biases["h"])

        activate_gate, activate_candidate = self.activations
        gates = {gate: activate_gate(inputs[gate] + recalled[gate]) for gate in "zr"}
        return [gru_step(gates, candidate_sum, hidden, activation=activate_candidate).hidden]


class Lstm(Recurrent):
    """Its state is the hidden one and the cell. `peepholes` have the gates' order, less c.

    A `projection` is a dense layer's weights, which make the hidden state narrower than the cell.
    """

    gate_order: str = "ifco"
    activations: tuple[Activation, ...] = field(default=LSTM_ACTIVATIONS, repr=False)
    couples_gates: bool = False

    def step(
        self, row: Value, weights: RecurrentWeights, state: Sequence[Value], **optional: Value
    ) -> list[Value]:
        hidden, cell = state
        sums = row + ops.FullyConnected().without_bias(hidden, weights.recurrent)
        peepholes = {}
        if "peepholes" in optional:
            peepholes = split_gates(optional["peepholes"], self.gate_order.replace("c", ""))
        new = lstm_step(
            split_gates(sums, self.gate_order),
            cell,
            activations=self.activations,
            peepholes=peepholes,
            couples_gates=self.couples_gates,
        )
        if "projection" in optional:
            return [ops.FullyConnected().without_bias(new.hidden, optional["projection"]), new.cell]
        return [new.hidden, new.cell]


def zero_state(x: Value, weights: RecurrentWeights) -> Value:
    units = static(weights.recurrent.shape[1], "the number of units")
    return ops.broadcast_to(constant(0, x.dtype), [ops.size_of(x, 1), units])


def recurrent_layer(
    layer: Recurrent,
    x: Value,
    weights: RecurrentWeights,
    state: Sequence[Value | None],
    *,
    lengths: Value | None = None,
    is_backward: bool = False,
    **optional: Value | None,
) -> list[Value]:
    """The results of `layer`. A part of the first state that is None is zeros."""
    require_rank(x, 3)
    if lengths is not None:
        lengths = None if _are_all(lengths, x.shape[0]) else ops.saturate(lengths)

    def in_running_order(sequence: Value) -> Value:
        if not is_backward:
            return sequence
        if lengths is None:
            return ops.Reverse((0,))(sequence)
        return ops.ReverseSequence(0, 1)(sequence, lengths)

    first = [zero_state(x, weights) if part is None else part for part in state]
    hiddens, *last = layer.apply(in_running_order(x), *weights, *first, lengths=lengths, **optional)
    return [in_running_order(hiddens), *last]


def _are_all(lengths: Value, steps: Dim) -> bool:
    """Whether every length is known to equal `steps`."""
    while isinstance(lengths.op, ops.BroadcastTo | ops.Tile | ops.Cast):
        lengths = lengths.inputs[0]
    return is_small(lengths.type) and all(size == steps for size in known_elements(lengths).flat)
