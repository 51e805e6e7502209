"""Recognizes a plain LSTM by what its step computes, however the framework arranged the gates."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.diagnostics.notices import warn
from litesmith.ir import Array, Builder, Constant, Graph, Operation, Value, constant, dims
from litesmith.ir.types import FLOAT32
from litesmith.ir.values import known_elements
from litesmith.ops.operands import is_all
from litesmith.ops.regions import replay
from litesmith.passes.loop_anatomy import collectors, counters, row_source
from litesmith.rewrite import Effect, Miss, Outcome, RuleSet

rules = RuleSet()

STATE_WARNING = (
    "a fused LSTM keeps its state between calls: "
    "call reset_all_variables() on the interpreter before each new sequence"
)


class Cell(NamedTuple):
    hidden: Value
    memory: Value
    gates: tuple[
        Value, Value, Value, Value
    ]  # before their activations: input, forget, cell, output


# A sum of linear maps: the weights for each source, and under None the bias as one column.
Terms = dict[Value | None, Array]


@rules.add(ops.While, effect=Effect.ROUNDING)
def fuse_lstm(root: Operation[ops.While], *operands: Value) -> Outcome:
    """A loop that is a plain LSTM from a zero state has a kernel of its own."""
    loop = root.op
    body = root.op.body
    outer = dict(zip(body.inputs, operands, strict=True))
    cell = _find_cell(body)
    gates = cell and [_terms(gate, cell.hidden, body, outer) for gate in cell.gates]
    sources = {source for terms in gates or () for source in terms or ()}
    if not cell or not gates or None in gates or len(sources - {None, cell.hidden}) != 1:
        return Miss("the step is no plain LSTM: no mask, peepholes, clipping or other activations")
    if Builder.current().graph.is_region:
        return Miss("inside a loop or a branch, the kernel would carry its state from use to use")
    (sequence,) = (source for source in sources if source is not None and source is not cell.hidden)
    if not sequence.type.with_shape(sequence.shape[1:]).is_static or sequence.rank != 3:
        return Miss("the kernel's state needs a fixed batch; give one with --shape")
    if (
        not (_is_zero(outer[cell.hidden]) and _is_zero(outer[cell.memory]))
        or sequence.dtype != FLOAT32
    ):
        return Miss("the kernel starts from a float32 state of zeros")
    time = next(iter(counters(body)))
    if len(counters(body)) > 1 or not _runs_over(loop, operands, body.inputs.index(time), sequence):
        return Miss("the loop is not known to take one step for each row")
    units = cell.hidden.shape[-1]
    shapes = {sequence: (units, sequence.shape[-1]), cell.hidden: (units, units), None: (units, 1)}
    parameters = [
        np.broadcast_to(terms.get(source, np.float32(0)), np.array(shape)).astype(FLOAT32)
        for source, shape in shapes.items()
        for terms in gates
        if terms is not None
    ]
    biases = [column[:, 0] for column in parameters[8:]]
    rows = ops.SequenceLstm()(sequence, *map(constant, parameters[:8] + biases))
    results = _results(root, cell, time, rows)
    if not isinstance(results, Miss):
        warn(STATE_WARNING)
    return results


def _results(
    root: Operation[ops.While], cell: Cell, time: Value, rows: Value
) -> list[Value] | Miss:
    body = root.op.body
    results = list(root.outputs)
    hidden = body.outputs[body.inputs.index(cell.hidden)]
    collected = dict(collectors(root.op, time))
    for slot, result in enumerate(root.outputs):
        new = collected.get(slot, body.outputs[slot])
        is_hidden = new is hidden or (isinstance(new.op, ops.Reshape) and new.inputs[0] is hidden)
        if not result.users:
            continue
        if is_hidden and slot in collected and result.shape == rows.shape:
            results[slot] = rows
        elif is_hidden and slot not in collected and result.type.is_static:
            results[slot] = ops.reshape(ops.take(rows, 0, -1), ops.sizes_of(result))
        elif body.inputs[slot] is time:
            results[slot] = ops.take(ops.shape_of(rows), 0, 0)
        else:
            return Miss("the kernel gives only the hidden state, and the model reads more")
    return results


def _find_cell(body: Graph) -> Cell | None:
    news = dict(zip(body.outputs, body.inputs, strict=False))
    for new_hidden, hidden in news.items():
        match _gated(new_hidden):
            case emit, Value(ops.tanh, [Value(ops.add, [a, b]) as new_memory]) if (
                new_memory in news
            ):
                for kept, added in ((a, b), (b, a)):
                    match _gated(kept), _gated(added):
                        case (forget, memory), (admit, Value(ops.tanh, [candidate])):
                            if memory is news[new_memory]:
                                return Cell(hidden, memory, (admit, forget, candidate, emit))
    return None


def _gated(x: Value) -> tuple[Value, Value] | None:
    """`g` and `y`, if this is sigmoid(g) * y."""
    for gate, other in (x.inputs, x.inputs[::-1]) if x.op == ops.mul else ():
        if gate.op == ops.sigmoid:
            return gate.inputs[0], other
    return None


def _terms(
    x: Value, hidden: Value, body: Graph, outer: dict[Value, Value], depth: int = 8
) -> Terms | None:
    if isinstance(x, Constant):
        return {None: x.array.reshape(-1, 1)} if all(s == 1 for s in x.shape[:-1]) else None
    sequence = row_source(x, body)
    match x if sequence is None else outer[sequence]:
        case Value(ops.FullyConnected(), [source, Constant() as weights, Constant() as bias]):
            if sequence is not None or source is hidden:
                return {source: weights.array, None: bias.array[:, None]}
    if not depth or x.producer is None or sequence is not None:
        return None
    if x.op == ops.add:
        a, b = (_terms(part, hidden, body, outer, depth - 1) for part in x.inputs)
        return a and b and a | b | {key: a[key] + b[key] for key in a.keys() & b.keys()}
    if isinstance(x.op, ops.Split) and x.op.axis == x.rank - 1:
        whole = _terms(x.inputs[0], hidden, body, outer, depth - 1)
        part = x.producer.outputs.index(x)
        count = x.op.count
        return whole and {
            key: w if len(w) == 1 else np.split(w, count)[part] for key, w in whole.items()
        }
    return None


def _is_zero(x: Value) -> bool:
    return is_all(x.inputs[0] if isinstance(x.op, ops.BroadcastTo) else x, 0)


def _runs_over(loop: ops.While, operands: tuple[Value, ...], time: int, sequence: Value) -> bool:
    """Whether it counts from 0 while below limits, the least of which is the sequence's length."""
    length = sequence.shape[0]
    limits = []
    pending = [loop.condition.outputs[0]]
    while pending:
        match pending.pop():
            case Value(ops.logical_and, [a, b]):
                pending += [a, b]
            case Value(ops.less, [index, limit]) | Value(ops.greater, [limit, index]) if (
                index is loop.condition.inputs[time]
            ):
                if not (isinstance(limit, Constant) or limit in loop.condition.invariants):
                    return False
                (given,) = replay(loop.condition, operands, [limit])
                limits.append(known_elements(given).item())
            case _:
                return False
    is_least = all(limit is not None and dims.is_non_negative(limit - length) for limit in limits)
    return is_all(operands[time], 0) and length in limits and is_least
