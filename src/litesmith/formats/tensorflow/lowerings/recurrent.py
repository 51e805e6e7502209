"""The block cell operators."""

from __future__ import annotations

from functools import partial

from litesmith import ops
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.ir.types import INT32
from litesmith.nn.recurrent import LstmStep, lstm_step, scan
from litesmith.ops.operands import require_rank


@lowers("LSTMBlockCell")
def lstm_cell(
    x: Value,
    cell: Value,
    hidden: Value,
    weights: Value,
    *rest: Value,
    cell_clip: float,
    forget_bias: float,
    use_peephole: bool,
    forget_gate_is_second: bool = False,
) -> LstmStep:
    *peepholes, bias = rest
    admit, second, third, emit = ops.split(
        ops.matmul(ops.concat([x, hidden], 1), weights) + bias, 1, 4
    )
    forget, candidate = (second, third) if forget_gate_is_second else (third, second)
    gates = admit, forget + forget_bias, candidate, emit
    return lstm_step(gates, cell, peepholes if use_peephole else (), cell_clip)


@lowers("BlockLSTM")
def lstm_block(
    count: Value,
    x: Value,
    cell: Value,
    hidden: Value,
    *rest: Value,
    cell_clip: float,
    use_peephole: bool,
    forget_bias: float = 0,
    forget_gate_is_second: bool = False,
) -> list[Value]:
    require_rank(x, 3)

    def step(rows: list[Value], state: list[Value]) -> tuple[list[Value], LstmStep]:
        result = lstm_cell(
            *rows,
            *state,
            *rest,
            cell_clip=cell_clip,
            forget_bias=forget_bias,
            use_peephole=use_peephole,
            forget_gate_is_second=forget_gate_is_second,
        )
        return [result.cell, result.hidden], result

    return scan(step, [x], [cell, hidden], [hidden] * 7, ops.cast(count, INT32))[1]


lowers("BlockLSTMV2")(partial(lstm_block, forget_gate_is_second=True))


@lowers("GRUBlockCell")
def gru_cell(x: Value, hidden: Value, *parameters: Value) -> list[Value]:
    gate_weights, weights, gate_bias, bias = parameters
    gates = ops.sigmoid(ops.matmul(ops.concat([x, hidden], 1), gate_weights) + gate_bias)
    reset, keep = ops.split(gates, 1, 2)
    candidate = ops.tanh(ops.matmul(ops.concat([x, hidden * reset], 1), weights) + bias)
    return [reset, keep, candidate, keep * (hidden - candidate) + candidate]
