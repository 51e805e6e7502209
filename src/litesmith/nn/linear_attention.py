"""Linear attention: a loop whose state is the sum of the outer products of keys and values."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Value, constant
from litesmith.ir.types import static
from litesmith.nn.grids import number
from litesmith.nn.head_groups import repeat_heads
from litesmith.nn.recurrent import scan


def gated_linear_attention(
    q: Value,
    k: Value,
    v: Value,
    *,
    past: Value | None,
    log_decay: Value | None,
    rate: Value | None,
    scale: float,
) -> list[Value]:
    """The result as [batch, steps, heads * width], the last state, and the state of every step.

    The operands are [batch, heads, steps, width]. With `log_decay` the state fades at each step,
    and with `rate` it is corrected by the delta rule.
    """
    heads = static(v.shape[1], "the number of heads")
    readers = max(heads, static(q.shape[1], "the number of heads"))
    sequences = [repeat_heads(q, readers), repeat_heads(k, heads), v]
    if log_decay is not None:
        sequences.append(ops.exp(log_decay))
    if rate is not None:
        sequences.append(rate)

    def cell(rows: list[Value], old: list[Value]) -> tuple[list[Value], list[Value]]:
        query, key, value, *gates = (ops.expand_dims(row, 2) for row in rows)
        (state,) = old
        if log_decay is not None:
            state = state * ops.move_axis(gates[0], 2, 3)
        if rate is not None:
            value = (value - ops.matmul(key, state)) * gates[-1]
        state = state + ops.move_axis(key, 2, 3) * value
        return [state], [ops.squeeze(ops.matmul(query, repeat_heads(state, readers)), 2), state]

    batch, _, steps, depth = ops.sizes_of(k)
    width = ops.size_of(v, 3)
    zero = constant(0, v.dtype)
    first = ops.broadcast_to(zero, [batch, heads, depth, width]) if past is None else past
    like = [ops.broadcast_to(zero, [batch, readers, width]), first]
    by_step = [ops.move_axis(x, 2, 0) for x in sequences]
    (last,), (outputs, states) = scan(cell, by_step, [first], like, number(steps))
    y = ops.regroup(ops.move_axis(outputs, 0, 1), [1, 1, 2])
    return [y * scale, last, ops.move_axis(states, 0, 1)]
