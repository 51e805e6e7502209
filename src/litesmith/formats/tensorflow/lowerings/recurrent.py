"""The block cell operators."""

from __future__ import annotations

from litesmith import ops
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.ir.types import INT32
from litesmith.nn.recurrent import LstmStep, lstm_step, scan
from litesmith.ops.operands import require_rank


@lowers("LSTMBlockCell")
def lstm_cell(
    node: Node, x: Value, cell: Value, hidden: Value, weights: Value, *rest: Value
) -> LstmStep:
    *peepholes, bias = rest
    admit, second, third, emit = ops.split(
        ops.matmul(ops.concat([x, hidden], 1), weights) + bias, 1, 4
    )
    forget, candidate = (second, third) if node.op == "BlockLSTMV2" else (third, second)
    gates = admit, forget + node.get("forget_bias", 0), candidate, emit
    return lstm_step(gates, cell, peepholes if node["use_peephole"] else (), node["cell_clip"])


@lowers("BlockLSTM", "BlockLSTMV2")
def lstm_block(
    node: Node, count: Value, x: Value, cell: Value, hidden: Value, *rest: Value
) -> list[Value]:
    require_rank(x, 3)

    def step(rows: list[Value], state: list[Value]) -> tuple[list[Value], LstmStep]:
        result = lstm_cell(node, *rows, *state, *rest)
        return [result.cell, result.hidden], result

    return scan(step, [x], [cell, hidden], [hidden] * 7, ops.cast(count, INT32))[1]


@lowers("GRUBlockCell")
def gru_cell(node: Node, x: Value, hidden: Value, *parameters: Value) -> list[Value]:
    gate_weights, weights, gate_bias, bias = parameters
    gates = ops.sigmoid(ops.matmul(ops.concat([x, hidden], 1), gate_weights) + gate_bias)
    reset, keep = ops.split(gates, 1, 2)
    candidate = ops.tanh(ops.matmul(ops.concat([x, hidden * reset], 1), weights) + bias)
    return [reset, keep, candidate, keep * (hidden - candidate) + candidate]
