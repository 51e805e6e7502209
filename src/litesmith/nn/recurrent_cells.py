"""One step of an LSTM or a GRU, from the sums that go into its gates."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from litesmith import ops
from litesmith.ir import Value

Activation = Callable[[Value], Value]

LSTM_ACTIVATIONS = (ops.sigmoid, ops.tanh, ops.tanh)  # of the gates, the candidate and the cell
GRU_ACTIVATIONS = (ops.sigmoid, ops.tanh)  # of the gates and the candidate


class LstmStep(NamedTuple):
    input_gate: Value
    cell: Value
    forget_gate: Value
    output_gate: Value
    candidate: Value
    activated_cell: Value
    hidden: Value


class GruStep(NamedTuple):
    reset_gate: Value
    update_gate: Value
    candidate: Value
    hidden: Value


def split_gates(sums: Value, order: str, axis: int = -1) -> dict[str, Value]:
    """Each gate's part by its letter, for sources differ in their order.

    An LSTM has i, f, c and o: input, forget, candidate and output. A GRU has z, r and h: update,
    reset and candidate.
    """
    return dict(zip(order, ops.split(sums, axis, len(order)), strict=True))


def lstm_step(
    sums: Mapping[str, Value],
    cell: Value,
    *,
    activations: Sequence[Activation] = LSTM_ACTIVATIONS,
    peepholes: Mapping[str, Value] = {},
    couples_gates: bool = False,
    cell_limit: float = 0,
) -> LstmStep:
    """With `couples_gates`, the forget gate is one minus the input gate."""
    activate_gate, activate_candidate, activate_cell = activations

    def gate(letter: str, seen_cell: Value) -> Value:
        if letter in peepholes:
            return activate_gate(sums[letter] + seen_cell * peepholes[letter])
        return activate_gate(sums[letter])

    input_gate = gate("i", cell)
    forget_gate = 1 - input_gate if couples_gates else gate("f", cell)
    candidate = activate_candidate(sums["c"])
    cell = forget_gate * cell + input_gate * candidate
    if cell_limit > 0:
        cell = ops.clip(cell, -cell_limit, cell_limit)
    output_gate = gate("o", cell)
    activated = activate_cell(cell)
    hidden = output_gate * activated
    return LstmStep(input_gate, cell, forget_gate, output_gate, candidate, activated, hidden)


def gru_step(
    gates: Mapping[str, Value],
    candidate_sum: Callable[[Value], Value],
    hidden: Value,
    *,
    activation: Activation = ops.tanh,
) -> GruStep:
    """`gates` are z and r, activated. The candidate's sum is a function of the reset gate."""
    candidate = activation(candidate_sum(gates["r"]))
    return GruStep(gates["r"], gates["z"], candidate, gates["z"] * (hidden - candidate) + candidate)
