"""LSTM, GRU and plain recurrent layers, and their single steps."""

from __future__ import annotations

from functools import partial

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.pytorch.lowerings.layers.dropout import require_no_dropout
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value, constant
from litesmith.ir.types import static
from litesmith.nn.recurrent_layers import Gru, Lstm, Recurrent, RecurrentWeights, Rnn

_LAYERS: dict[str, Recurrent] = {
    "lstm": Lstm("ifco"),
    "gru": Gru(True, "rzh"),
    "rnn_tanh": Rnn((ops.tanh,)),
    "rnn_relu": Rnn((ops.relu,)),
}


def stacked_layers(
    layer: Recurrent,
    x: Value,
    state: Value | list[Value],
    parameters: list[Value],
    has_biases: bool,
    depth: int,
    dropout: float,
    is_training: bool,
    is_bidirectional: bool,
    is_batch_first: bool,
) -> list[Value]:
    """The parameters and each part of the state go by layer, and then by direction."""
    require_no_dropout(dropout, is_training and depth > 1)
    parts = state if isinstance(state, list) else [state]
    directions = [False, True] if is_bidirectional else [False]
    count, extra = divmod(len(parameters), depth * len(directions))
    require(count >= 2 and not extra, "its weights do not fit its layers", DAMAGED_HINT)
    x = ops.move_axis(x, 0, 1) if is_batch_first else x
    last_states: list[list[Value]] = []
    for _ in range(depth):
        sequences = []
        for is_backward in directions:
            index = len(last_states)
            own = parameters[index * count : (index + 1) * count]
            used = 4 if has_biases else 2
            hiddens, *last = nn.recurrent_layer(
                layer,
                x,
                _weights(*own[:used]),
                [ops.take(part, 0, index) for part in parts],
                is_backward=is_backward,
                projection=own[used] if count > used else None,
            )
            sequences.append(hiddens)
            last_states.append(last)
        x = ops.concat(sequences, 2)
    y = ops.move_axis(x, 1, 0) if is_batch_first else x
    return [y, *(ops.stack(list(part), 0) for part in zip(*last_states, strict=True))]


def single_step(
    layer: Recurrent,
    x: Value,
    state: Value | list[Value],
    input_weights: Value,
    recurrent_weights: Value,
    input_bias: Value | None,
    recurrent_bias: Value | None,
) -> list[Value]:
    weights = _weights(input_weights, recurrent_weights, input_bias, recurrent_bias)
    row = ops.FullyConnected()(x, weights.input, layer.projection_bias(weights))
    return layer.step(row, weights, state if isinstance(state, list) else [state])


def _weights(
    input_weights: Value,
    recurrent_weights: Value,
    input_bias: Value | None = None,
    recurrent_bias: Value | None = None,
) -> RecurrentWeights:
    zeros = constant(np.zeros(static(input_weights.shape[0])), input_weights.dtype)
    biases = (zeros if bias is None else bias for bias in (input_bias, recurrent_bias))
    return RecurrentWeights(input_weights, recurrent_weights, *biases)


for _name, _layer in _LAYERS.items():
    lowers(f"{_name}.input")(partial(stacked_layers, _layer))
    lowers(f"{_name}_cell")(partial(single_step, _layer))
