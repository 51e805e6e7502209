"""The block cell operators."""

from __future__ import annotations

from functools import partial

from litesmith import ops
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.ir.types import INT32
from litesmith.nn.recurrent import scan
from litesmith.nn.recurrent_cells import GruStep, LstmStep, gru_step, lstm_step, split_gates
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
    gate_order: str = "icfo",
) -> LstmStep:
    *peepholes, bias = rest
    sums = split_gates(ops.matmul(ops.concat([x, hidden], 1), weights) + bias, gate_order)
    sums["f"] += forget_bias
    by_gate = dict(zip("ifo", peepholes, strict=True)) if use_peephole else {}
    return lstm_step(sums, cell, peepholes=by_gate, cell_limit=cell_clip)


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
    gate_order: str = "icfo",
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
            gate_order=gate_order,
        )
        return [result.cell, result.hidden], result

    return scan(step, [x], [cell, hidden], [hidden] * 7, ops.cast(count, INT32))[1]


lowers("BlockLSTMV2")(partial(lstm_block, gate_order="ifco"))


@lowers("GRUBlockCell")
def gru_cell(x: Value, hidden: Value, *parameters: Value) -> GruStep:
    gate_weights, weights, gate_bias, bias = parameters
    # One sigmoid serves both gates.
    gates = ops.sigmoid(ops.matmul(ops.concat([x, hidden], 1), gate_weights) + gate_bias)

    def candidate_sum(reset: Value) -> Value:
        return ops.matmul(ops.concat([x, hidden * reset], 1), weights) + bias

    return gru_step(split_gates(gates, "rz"), candidate_sum, hidden)
