"""A loop that runs a recurrent cell over a sequence becomes one LSTM, GRU or RNN operation."""

from __future__ import annotations

from typing import TYPE_CHECKING

from litesmith import ops
from litesmith.ir import Constant, Operation, Value, dims
from litesmith.ir.constants import known_elements
from litesmith.ops.operands import is_all
from litesmith.ops.regions import replay
from litesmith.passes.loop_patterns import collectors, counters
from litesmith.rewrite import Effect, Miss, Outcome, RuleSet

if TYPE_CHECKING:
    from litesmith.passes.layers.cells import Cell

rules = RuleSet()


@rules.add(ops.While, effect=Effect.ROUNDING)
def recover_recurrent_layer(root: Operation[ops.While], *operands: Value) -> Outcome:
    """A loop whose step is a plain LSTM, GRU or RNN cell is that layer."""
    from litesmith.passes.layers.cells import find_cell

    loop = root.op
    outer = dict(zip(loop.body.inputs, operands, strict=True))
    cell = find_cell(loop.body, outer)
    if cell is None:
        return Miss("the step is no plain cell: no mask, peepholes, clipping or other activations")
    counting = counters(loop.body)
    if len(counting) != 1 or not _runs_over(loop, operands, counting[0], cell.sequence):
        return Miss("the loop is not known to take one step for each row")
    first_state = [outer[argument] for argument in cell.state]
    if any(part.shape[0] != cell.sequence.shape[1] for part in first_state):
        return Miss("the first state is not known to have the sequence's batch size")
    hiddens, *last_state = cell.layer.apply(cell.sequence, *cell.weights, *first_state)
    known = {counting[0]: ops.take(ops.shape_of(cell.sequence), 0, 0)}
    known.update(zip(cell.state, last_state, strict=True))
    known.update(_copies_of_hidden(root, cell, counting[0], hiddens, last_state[0]))
    arguments = dict(zip(root.outputs, loop.body.inputs, strict=False))
    if any(result.users and arguments[result] not in known for result in root.outputs):
        return Miss("the model reads more of the loop than the layer's results")
    return [known[arguments[result]] if result.users else result for result in root.outputs]


def _copies_of_hidden(
    root: Operation[ops.While], cell: Cell, counter: Value, hiddens: Value, last: Value
) -> dict[Value, Value]:
    """The last value of each argument that collects every hidden state, or keeps the latest."""
    body = root.op.body
    next_values = body.outputs
    new_hidden = next_values[body.inputs.index(cell.state[0])]
    collected_rows = dict(collectors(root.op, counter))
    first_hidden = root.inputs[body.inputs.index(cell.state[0])]
    takes_a_step = dims.is_non_negative(cell.sequence.shape[0] - 1)
    found = {}
    for slot, (argument, first) in enumerate(zip(body.inputs, root.inputs, strict=True)):
        if slot >= len(next_values) or argument in cell.state:
            continue
        new = collected_rows.get(slot, next_values[slot])
        is_row = isinstance(new.op, ops.Reshape) and new.shape == (1, *new_hidden.shape)
        if (new.inputs[0] if is_row else new) is not new_hidden:
            continue
        if slot in collected_rows:
            if first.shape == hiddens.shape:
                found[argument] = hiddens
        elif first.shape == new.shape:
            if takes_a_step or (is_zeros(first) and is_zeros(first_hidden)):
                found[argument] = ops.expand_dims(last, 0) if is_row else last
    return found


def is_zeros(x: Value) -> bool:
    """Whether `x` is a constant of zeros, perhaps broadcast or reshaped."""
    while isinstance(x.op, ops.BroadcastTo | ops.Reshape):
        x = x.inputs[0]
    return is_all(x, 0)


def _runs_over(
    loop: ops.While, operands: tuple[Value, ...], counter: Value, sequence: Value
) -> bool:
    """Whether the loop counts from 0 up to limits, the least of which is the sequence's length."""
    counter_slot = loop.body.inputs.index(counter)
    length = sequence.shape[0]
    limits = []
    pending = [loop.condition.outputs[0]]
    while pending:
        match pending.pop():
            case Value(ops.logical_and, [a, b]):
                pending += [a, b]
            case Value(ops.less, [index, limit]) | Value(ops.greater, [limit, index]) if (
                index is loop.condition.inputs[counter_slot]
            ):
                if not (isinstance(limit, Constant) or limit in loop.condition.invariants):
                    return False
                (given,) = replay(loop.condition, operands, [limit])
                limits.append(known_elements(given).item())
            case _:
                return False
    is_least = all(limit is not None and dims.is_non_negative(limit - length) for limit in limits)
    return is_all(operands[counter_slot], 0) and length in limits and is_least
