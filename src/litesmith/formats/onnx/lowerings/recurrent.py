"""LSTM, GRU and RNN."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.activations import elu, hard_sigmoid
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.ir import Value, constant
from litesmith.ir.types import static
from litesmith.nn.recurrent_cells import Activation
from litesmith.nn.recurrent_layers import Gru, Lstm, Recurrent, RecurrentWeights, Rnn
from litesmith.ops.operands import require_rank

GRU_ORDER = "zrh"
LSTM_ORDER = "iofc"
# Each with the defaults of the parameters that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], dict[str, float]]] = {
    "relu": (ops.relu, {}),
    "tanh": (ops.tanh, {}),
    "sigmoid": (ops.sigmoid, {}),
    "softsign": (nn.softsign, {}),
    "softplus": (nn.softplus, {}),
    "affine": (lambda x, alpha, beta: x * alpha + beta, {"alpha": 1, "beta": 0}),
    "scaledtanh": (lambda x, alpha, beta: ops.tanh(x * beta) * alpha, {"alpha": 1, "beta": 1}),
    "hardsigmoid": (hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "leakyrelu": (lambda x, alpha: ops.LeakyRelu(alpha)(x), {"alpha": 0.01}),
    "thresholdedrelu": (lambda x, alpha: ops.select(x > alpha, x, 0), {"alpha": 1}),
    "elu": (elu, {"alpha": 1}),
}
_IS_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def _in_each_direction(
    make_layer: Callable[[tuple[Activation, ...]], Recurrent],
    x: Value,
    weights: Value,
    recurrent: Value,
    biases: Value | None,
    state: Sequence[Value | None],
    *,
    lengths: Value | None,
    peepholes: Value | None = None,
    activations: Sequence[tuple[Activation, ...]],
    direction: str,
    is_batch_first: bool,
) -> list[Value]:
    """ONNX stacks the directions' operands and results along an axis of their own."""
    require_rank(x, 3)
    if is_batch_first:
        x = ops.move_axis(x, 0, 1)
        state = [None if part is None else ops.move_axis(part, 0, 1) for part in state]
    if biases is None:
        biases = constant(
            np.zeros((static(weights.shape[0]), 2 * static(weights.shape[1]))), x.dtype
        )
    results = []
    for index, is_backward in enumerate(_IS_BACKWARD[direction]):
        input_bias, recurrent_bias = ops.split(ops.take(biases, 0, index), 0, 2)
        own = RecurrentWeights(
            ops.take(weights, 0, index), ops.take(recurrent, 0, index), input_bias, recurrent_bias
        )
        first_state = [None if part is None else ops.take(part, 0, index) for part in state]
        results.append(
            nn.recurrent_layer(
                make_layer(activations[index]),
                x,
                own,
                first_state,
                lengths=lengths,
                is_backward=is_backward,
                peepholes=None if peepholes is None else ops.take(peepholes, 0, index),
            )
        )
    hiddens, *last_state = (list(parts) for parts in zip(*results, strict=True))
    y = ops.stack(hiddens, 1)
    stacked_state = [ops.stack(parts, 0) for parts in last_state]
    if is_batch_first:
        return [ops.move_axis(y, 2, 0), *(ops.move_axis(part, 1, 0) for part in stacked_state)]
    return [y, *stacked_state]


def _clipped(activation: Activation, limit: float) -> Activation:
    return lambda x: activation(ops.clip(x, -limit, limit))


def _activations(
    names: Sequence[bytes],
    alphas: Sequence[float],
    betas: Sequence[float],
    *,
    usual: Sequence[bytes],
    direction: str,
    clip: float | None,
) -> list[tuple[Activation, ...]]:
    """Those of each direction. An activation that has an alpha or a beta takes the next one."""
    require_choice("direction", direction, *_IS_BACKWARD)
    directions = len(_IS_BACKWARD[direction])
    given = {"alpha": iter(alphas), "beta": iter(betas)}
    found: list[Activation] = []
    for name in names or [*usual] * directions:
        text = name.decode(errors="replace")
        require(text.lower() in _ACTIVATIONS, f"the activation {text} is not supported")
        function, defaults = _ACTIVATIONS[text.lower()]
        parameters = {key: next(given[key], default) for key, default in defaults.items()}
        activation = partial(function, **parameters) if parameters else function
        is_of_lstm_cell = len(found) % len(usual) == 2  # which is not clipped
        found.append(activation if clip is None or is_of_lstm_cell else _clipped(activation, clip))
    count = len(usual)
    require(len(found) >= count * directions, f"it needs {count} activations for each direction")
    return [tuple(found[index * count :][:count]) for index in range(directions)]


def _check_hidden_size(hidden_size: int | None, recurrent: Value) -> None:
    require(hidden_size in (None, recurrent.shape[2]), "its hidden_size is not that of its weights")


@lowers("RNN")
def rnn(
    x: Value,
    weights: Value,
    recurrent: Value,
    biases: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[bytes] = (b"Tanh", b"Tanh"),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> list[Value]:
    _check_hidden_size(hidden_size, recurrent)
    usual = [b"Tanh"]
    return _in_each_direction(
        Rnn,
        x,
        weights,
        recurrent,
        biases,
        [hidden],
        lengths=lengths,
        activations=_activations(
            activations,
            activation_alpha,
            activation_beta,
            usual=usual,
            direction=direction,
            clip=clip,
        ),
        direction=direction,
        is_batch_first=bool(layout),
    )


@lowers("GRU")
def gru(
    x: Value,
    weights: Value,
    recurrent: Value,
    biases: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[bytes] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Value]:
    _check_hidden_size(hidden_size, recurrent)
    usual = [b"Sigmoid", b"Tanh"]
    return _in_each_direction(
        partial(Gru, bool(linear_before_reset), GRU_ORDER),
        x,
        weights,
        recurrent,
        biases,
        [hidden],
        lengths=lengths,
        activations=_activations(
            activations,
            activation_alpha,
            activation_beta,
            usual=usual,
            direction=direction,
            clip=clip,
        ),
        direction=direction,
        is_batch_first=bool(layout),
    )


@lowers("LSTM")
def lstm(
    x: Value,
    weights: Value,
    recurrent: Value,
    biases: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    cell: Value | None = None,
    peepholes: Value | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[bytes] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
) -> list[Value]:
    _check_hidden_size(hidden_size, recurrent)
    usual = [b"Sigmoid", b"Tanh", b"Tanh"]
    return _in_each_direction(
        partial(Lstm, LSTM_ORDER, couples_gates=bool(input_forget)),
        x,
        weights,
        recurrent,
        biases,
        [hidden, cell],
        lengths=lengths,
        peepholes=peepholes,
        activations=_activations(
            activations,
            activation_alpha,
            activation_beta,
            usual=usual,
            direction=direction,
            clip=clip,
        ),
        direction=direction,
        is_batch_first=bool(layout),
    )
