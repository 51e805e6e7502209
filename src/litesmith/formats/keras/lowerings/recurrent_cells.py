"""The cells of recurrent layers: their weights, the sizes of their states, and one step."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.keras import nests
from litesmith.formats.keras.layer import Layer
from litesmith.formats.keras.lowerings.activations import activate
from litesmith.formats.keras.lowerings.call import (
    Call,
    as_float,
    bound_options,
    require_inference,
    without_masks,
)
from litesmith.formats.keras.lowerings.convolutions import convolve
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.formats.lowering_table import LoweringTable
from litesmith.ir import Value, constant
from litesmith.nn.recurrent import Step
from litesmith.nn.recurrent_cells import Activation, lstm_step, split_gates
from litesmith.nn.recurrent_layers import Gru, Lstm, Recurrent, RecurrentWeights, Rnn

# Each takes the cell's options, and returns its `Cell`.
CELLS = LoweringTable()
_PLAIN_ACTIVATIONS: dict[str, Activation] = {"tanh": ops.tanh, "sigmoid": ops.sigmoid}


class Cell(NamedTuple):
    project: Callable[[Value, int], Value]  # the input's own share, given how many axes lead it
    step: Step  # takes a row of the projected input
    state_sizes: Callable[[Sequence[ops.Size]], list[list[ops.Size]]]  # from those of such a row
    whole_layer: tuple[Recurrent, RecurrentWeights] | None = None  # if `nn` has it as one


def cell_of(layer: Layer, node: Call, options: Mapping[str, Any] | None = None) -> Cell:
    """`options` replace the cell's own, since a layer such as LSTM holds those of its cell."""
    if layer.is_custom or layer.kind not in CELLS:
        return _custom_cell(layer, node)
    if options is not None:
        layer = replace(layer, config=dict(options))
    build = CELLS[layer.kind]
    cell: Cell = build(**bound_options(build, Call(layer, node.context, {})))
    return cell


def require_no_dropout(layer: Layer, training: object) -> None:
    configs = (each.config for each in layer.with_inner_layers())
    if any(config.get("dropout") or config.get("recurrent_dropout") for config in configs):
        require_inference(training)


@lowers("SimpleRNNCell", "GRUCell", "LSTMCell", "StackedRNNCells")
def one_step(
    sequence: Value, states: Any, *, node: Call, training: object = None, **options: Any
) -> list[Any]:
    require_no_dropout(node.layer, training)
    cell = cell_of(node.layer, node, options)
    row = cell.project(as_float(sequence), 1)
    output, new_state = cell.step(row, checked_state(states, cell, ops.sizes_of(row)[1:]))
    return [output, new_state]


def checked_state(given: Any, cell: Cell, row_sizes: Sequence[ops.Size]) -> list[Value]:
    state = [as_float(part) for part in nests.leaves(given)]
    if needed := len(cell.state_sizes(row_sizes)):
        require(len(state) == needed, f"it gets {len(state)} states, and its cell has {needed}")
    return state


@CELLS.add("SimpleRNNCell")
def simple_cell(
    *,
    node: Call,
    units: int,
    activation: Any = "tanh",
    use_bias: bool = True,
    enable_caching_device: bool = False,
) -> Cell:
    layer = Rnn(activations=(_function(activation, node),))
    return dense_cell(layer, _weights(node, units, 1, use_bias), is_plain=activation == "tanh")


@CELLS.add("GRUCell")
def gru_cell(
    *,
    node: Call,
    units: int,
    activation: Any = "tanh",
    recurrent_activation: Any = "sigmoid",
    use_bias: bool = True,
    reset_after: bool = False,  # the versions that do not save it had no other way
    implementation: int = 2,
    enable_caching_device: bool = False,
) -> Cell:
    activations = (_function(recurrent_activation, node), _function(activation, node))
    weights = _weights(node, units, 3, use_bias, has_two_biases=reset_after)
    is_plain = (activation, recurrent_activation) == ("tanh", "sigmoid")
    return dense_cell(Gru(reset_after, activations=activations), weights, is_plain=is_plain)


@CELLS.add("LSTMCell")
def lstm_cell(
    *,
    node: Call,
    units: int,
    activation: Any = "tanh",
    recurrent_activation: Any = "sigmoid",
    use_bias: bool = True,
    unit_forget_bias: bool = True,
    implementation: int = 2,
    enable_caching_device: bool = False,
) -> Cell:
    layer = Lstm(activations=_lstm_activations(activation, recurrent_activation, node))
    is_plain = (activation, recurrent_activation) == ("tanh", "sigmoid")
    return dense_cell(layer, _weights(node, units, 4, use_bias), is_plain=is_plain)


def dense_cell(layer: Recurrent, weights: RecurrentWeights, *, is_plain: bool) -> Cell:
    """A layer with other activations is not kept whole, since reading must see their refusals."""

    def project(x: Value, _leading: int) -> Value:
        return ops.FullyConnected()(x, weights.input, layer.projection_bias(weights))

    def step(row: Value, state: list[Value]) -> tuple[Value, list[Value]]:
        new = layer.step(row, weights, state)
        return new[0], new

    sizes = [[ops.size_of(weights.recurrent, 1)]] * (2 if isinstance(layer, Lstm) else 1)
    return Cell(project, step, lambda _: sizes, (layer, weights) if is_plain else None)


def _weights(
    node: Call, units: int, gates: int, use_bias: bool, has_two_biases: bool = False
) -> RecurrentWeights:
    width = gates * units
    kernel = node.weight("kernel", (None, width))
    recurrent = node.weight("recurrent_kernel", (units, width))
    biases = [ops.broadcast_to(constant(0, kernel.dtype), [width])] * 2
    if use_bias and has_two_biases:
        biases = ops.unstack(node.weight("bias", (2, width)), 0)
    elif use_bias:
        biases[0] = node.weight("bias", (width,))
    matrices = [ops.transpose(each, (1, 0)) for each in (kernel, recurrent)]
    return RecurrentWeights(*matrices, *biases)


@CELLS.add("ConvLSTMCell")
def convolutional_cell(
    *,
    node: Call,
    filters: int,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilation_rate: Sequence[int],
    activation: Any = "tanh",
    recurrent_activation: Any = "sigmoid",
    use_bias: bool = True,
    unit_forget_bias: bool = True,
) -> Cell:
    kernel = node.weight("kernel", (*kernel_size, None, 4 * filters))
    recurrent = node.weight("recurrent_kernel", (*kernel_size, filters, 4 * filters))
    bias = node.optional_weight("bias", (4 * filters,), use_bias)
    activations = _lstm_activations(activation, recurrent_activation, node)
    is_first = data_format == "channels_first"
    ones = [1] * len(kernel_size)
    conv = partial(convolve, data_format=data_format)

    def project(x: Value, leading: int) -> Value:
        frames = ops.regroup(x, [leading, *[1] * (x.rank - leading)])
        y = conv(
            frames, kernel, bias, strides=strides, padding=padding, dilation_rate=dilation_rate
        )
        return ops.reshape(y, [*ops.sizes_of(x)[:leading], *ops.sizes_of(y)[1:]])

    def step(row: Value, state: list[Value]) -> tuple[Value, list[Value]]:
        hidden, cell = state
        sums = row + conv(hidden, recurrent, None, strides=ones, padding="same", dilation_rate=ones)
        gates = split_gates(sums, "ifco", 1 if is_first else -1)
        new = lstm_step(gates, cell, activations=activations)
        return new.hidden, [new.hidden, new.cell]

    def state_sizes(row: Sequence[ops.Size]) -> list[list[ops.Size]]:
        return [[filters, *row[1:]] if is_first else [*row[:-1], filters]] * 2

    return Cell(project, step, state_sizes)


@CELLS.add("StackedRNNCells")
def stacked_cells(*, node: Call) -> Cell:
    """All the cells share one loop."""
    require(node.layer.layers, "it has no cells")
    stack = [cell_of(layer, node) for layer in node.layer.layers]
    sizes = [cell.state_sizes(()) for cell in stack]
    if not all(sizes):
        raise NeedsKeras(f"the sizes of the states of '{node.layer.path}' are not known")

    def step(x: Value, state: list[Value]) -> tuple[Value, list[Value]]:
        new_state: list[Value] = []
        for index, (cell, own_sizes) in enumerate(zip(stack, sizes, strict=True)):
            own = state[len(new_state) :][: len(own_sizes)]
            x, new = cell.step(cell.project(x, 1) if index else x, own)
            new_state += new
        return x, new_state

    return Cell(stack[0].project, step, lambda _: [part for own in sizes for part in own])


def _custom_cell(layer: Layer, node: Call) -> Cell:
    """Only a plugin can lower it. Its code has the sizes of its states, so they are not known."""

    def step(row: Value, state: list[Value]) -> tuple[Value, list[Value]]:
        output, *new_state = nests.leaves(without_masks(node.apply(layer, row, state)))
        return output, new_state

    return Cell(lambda x, _: x, step, lambda _: [])


def _lstm_activations(activation: Any, of_gates: Any, node: Call) -> tuple[Activation, ...]:
    return _function(of_gates, node), _function(activation, node), _function(activation, node)


def _function(activation: Any, node: Call) -> Activation:
    if isinstance(activation, str) and activation in _PLAIN_ACTIVATIONS:
        return _PLAIN_ACTIVATIONS[activation]
    return lambda x: activate(x, activation, node)
