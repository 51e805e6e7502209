"""LiteRT's kernel for a whole LSTM, which `--rnn fused` asks for."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.notices import warn
from litesmith.ir import Builder, Constant, Op, Operation, Value
from litesmith.ir.types import FLOAT32
from litesmith.nn.recurrent_cells import LSTM_ACTIVATIONS, split_gates
from litesmith.nn.recurrent_layers import Lstm, Recurrent, RecurrentWeights
from litesmith.passes.layers.recurrent import is_zeros
from litesmith.rewrite import Effect, Miss, Outcome, RuleSet

rules = RuleSet()

STATE_WARNING = (
    "a fused LSTM keeps its state between calls: "
    "call reset_all_variables() on the interpreter before each new sequence"
)
KERNEL_GATE_ORDER = "ifco"


@rules.add(Recurrent, ops.While, effect=Effect.ROUNDING)
def fuse_lstm(root: Operation[Op], *operands: Value) -> Outcome:
    """A plain LSTM from a zero state has a kernel of its own."""
    layer = root.op
    if not isinstance(layer, Lstm) or not _is_plain(layer):
        return Miss("the step is no plain LSTM: no mask, peepholes, clipping or other activations")
    x, *parameters, first_hidden, first_cell = operands
    _, last_hidden, last_cell = root.outputs
    if not all(isinstance(each, Constant) for each in parameters):
        return Miss("the kernel takes constant weights")
    if Builder.current().graph.is_region:
        return Miss("inside a loop or a branch, the kernel would carry its state from use to use")
    if not x.type.with_shape(x.shape[1:]).is_static:
        return Miss("the kernel's state needs a fixed batch; give one with --shape")
    if not (is_zeros(first_hidden) and is_zeros(first_cell)) or x.dtype != FLOAT32:
        return Miss("the kernel starts from a float32 state of zeros")
    if last_cell.users:
        return Miss("the kernel gives only the hidden state, and the model reads more")
    weights = RecurrentWeights(*parameters)
    joined = (weights.input, weights.recurrent, layer.projection_bias(weights))
    by_gate = [split_gates(each, layer.gate_order, axis=0) for each in joined]
    hiddens = ops.SequenceLstm()(x, *(parts[g] for parts in by_gate for g in KERNEL_GATE_ORDER))
    warn(STATE_WARNING)
    return [hiddens, ops.take(hiddens, 0, -1) if last_hidden.users else last_hidden, last_cell]


def _is_plain(layer: Lstm) -> bool:
    has_options = layer.optional_operands or layer.couples_gates
    return layer.activations == LSTM_ACTIVATIONS and not has_options
