"""Recurrent layers and their cells, read directly and compared with Keras."""

import keras
import pytest
import tf_keras
from support.keras_models import (
    assert_agrees,
    both_versions,
    check,
    converted_directly,
    floats,
    functional,
    padded_ids,
)
from support.litert import assert_same, operators, runner
from tf_keras.src.layers.rnn.cudnn_gru import CuDNNGRU
from tf_keras.src.layers.rnn.cudnn_lstm import CuDNNLSTM

import litesmith
from litesmith.formats.keras import reader
from litesmith.options import Options

X = floats(3, 4, 2)


def flat(*results):
    return keras.tree.flatten(results)


def ids_with_gaps():
    """The rows are padded on the right, padded on the left, all padding, and with a hole."""
    ids = padded_ids(4, 5)
    ids[1, :2] = 0
    ids[2] = 0
    return ids


def problems_of(folder, model):
    model.save(str(folder / "model.keras"))
    problems = reader.read(folder / "model.keras", Options()).problems["serving_default"]
    return " ".join(problem.message for problem in problems)


@both_versions
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_options_with_a_dynamic_batch_and_length(tmp_path, k, suffix):
    layers = k.layers

    def build(x):
        return flat(
            layers.SimpleRNN(3, return_sequences=True, go_backwards=True)(x),
            layers.SimpleRNN(3, "relu", use_bias=False)(x),
            layers.GRU(3, return_state=True, dropout=0.5)(x),
            layers.GRU(3, "softsign", "hard_sigmoid", reset_after=False, return_sequences=True)(x),
            layers.LSTM(3, return_sequences=True, return_state=True)(x),
            layers.LSTM(3, None, "softmax", use_bias=False, go_backwards=True)(x),
        )

    check(tmp_path, k, build, X, suffix=suffix, dynamic=(0, 1))


@both_versions
def test_masks_and_first_states(tmp_path, k):
    layers = k.layers

    def build(ids, state, given):
        x = layers.Embedding(20, 2, mask_zero=True)(ids)
        every = {"return_sequences": True, "return_state": True}
        return flat(
            layers.LSTM(3, go_backwards=True, **every)(x),
            layers.LSTM(3, **every)(x, initial_state=[state, state]),
            layers.GRU(3, **every)(x, initial_state=state, mask=given),
            layers.GRU(3)(x, state, mask=given),
            layers.GRU(3, zero_output_for_mask=True, return_sequences=True)(x),
            layers.SimpleRNN(3, zero_output_for_mask=True)(x),
            layers.SimpleRNN(3, unroll=True, **every)(x, initial_state=state, mask=given),
            layers.GRU(2)(layers.SimpleRNN(3, return_sequences=True)(x)),
        )

    check(tmp_path, k, build, ids_with_gaps(), floats(4, 3), ids_with_gaps()[::-1] > 0)


@both_versions
def test_cells(tmp_path, k):
    layers = k.layers

    def build(ids, row, state):
        x = layers.Embedding(20, 2, mask_zero=True)(ids)
        stack = [layers.LSTMCell(4), layers.GRUCell(3), layers.SimpleRNNCell(2)]
        return flat(
            layers.RNN(stack, return_sequences=True, return_state=True)(x),
            layers.RNN(layers.GRUCell(3, reset_after=False))(x, initial_state=state),
            layers.LSTMCell(3)(row, [state, state]),
            layers.GRUCell(3)(row, [state])[0],
            layers.SimpleRNNCell(3)(row, [state])[0],
        )

    check(tmp_path, k, build, ids_with_gaps(), floats(4, 2), floats(4, 3))


@both_versions
def test_convolutional_layers(tmp_path, k):
    layers = k.layers

    def build(lines, images, volumes):
        masked = layers.Masking()(lines)
        return flat(
            layers.ConvLSTM1D(2, 2, padding="same", return_sequences=True)(masked),
            layers.ConvLSTM1D(2, 2, dilation_rate=2, go_backwards=True, use_bias=False)(lines),
            layers.ConvLSTM2D(2, (2, 3), strides=2, return_state=True)(images),
            layers.ConvLSTM3D(1, 2, activation="relu", return_sequences=True)(volumes),
        )

    lines = floats(2, 3, 5, 2)
    lines[0, 1] = 0
    check(tmp_path, k, build, lines, floats(2, 3, 5, 6, 2), floats(2, 2, 3, 3, 3, 1))


def test_channels_first(tmp_path):
    layer = keras.layers.ConvLSTM2D(
        2, 2, data_format="channels_first", return_sequences=True, return_state=True
    )
    check(tmp_path, keras, lambda x: flat(layer(x)), floats(2, 3, 3, 4, 5))


def test_time_major(tmp_path):
    layers = tf_keras.layers

    def build(x):
        options = {"time_major": True, "return_sequences": True}
        return [layers.GRU(3, **options)(x), layers.SimpleRNN(3, **options)(layers.Masking()(x))]

    x = X.copy()
    x[1, 2] = 0
    check(tmp_path, tf_keras, build, x, dynamic=())


@both_versions
def test_stateful_layers_start_from_zeros_and_carry_on(tmp_path, k):
    layers = k.layers

    def build(x, state):
        return [
            layers.LSTM(3, stateful=True)(x),
            layers.SimpleRNN(3, stateful=True)(x, initial_state=state),
            layers.Bidirectional(layers.GRU(2, stateful=True, return_sequences=True))(x),
        ]

    samples = [X, floats(3, 3)]
    path = str(tmp_path / "model.keras")
    model = functional(k, build, samples, dynamic=())
    model(samples)
    model.save(path)
    loaded = k.models.load_model(path)
    run = runner(converted_directly(tmp_path / "model.keras"))
    names = loaded.output_names if k is tf_keras else [f"output_{i}" for i in range(3)]
    for _ in range(3):
        actual = run(x0=samples[0], x1=samples[1])
        for name, expected in zip(names, loaded(samples), strict=True):
            assert_same(actual[name], expected)


@pytest.mark.filterwarnings("ignore:.*keeps its state")
@pytest.mark.parametrize(
    ("unroll", "rnn", "expected"),
    [
        (False, "while", {"WHILE"}),
        (True, "while", set()),
        (False, "unroll", set()),
        (False, "fused", {"UNIDIRECTIONAL_SEQUENCE_LSTM"}),
    ],
)
def test_forms_of_the_loop(tmp_path, unroll, rnn, expected):
    layer = keras.layers.LSTM(3, return_sequences=True, unroll=unroll)
    converted = check(tmp_path, keras, layer, X, dynamic=(), rnn=rnn)
    assert {"WHILE", "UNIDIRECTIONAL_SEQUENCE_LSTM"}.intersection(operators(converted)) == expected


@pytest.mark.parametrize(("cudnn", "kind"), [(CuDNNLSTM, "LSTM"), (CuDNNGRU, "GRU")])
def test_cudnn_layers_agree_with_the_plain_ones_that_load_their_weights(tmp_path, cudnn, kind):
    def model_of(layer):
        return functional(tf_keras, layer(3, return_sequences=True, name="rnn"), [X])

    path = tmp_path / "model.h5"
    model_of(cudnn).save(path)
    plain = model_of(getattr(tf_keras.layers, kind))
    plain.load_weights(path)
    assert_agrees(plain, converted_directly(path), [X])


class LeakyCell(keras.layers.Layer):
    def __init__(self, units, **options):
        super().__init__(**options)
        self.units = self.state_size = self.output_size = units

    def build(self, shape):
        self.kernel = self.add_weight((shape[-1], self.units))

    def call(self, x, states):
        state = states[0] * 0.5 + x @ self.kernel
        return state * 2, [state]

    def get_config(self):
        return super().get_config() | {"units": self.units}


PLUGIN = """
from litesmith import plugin


@plugin.lowering("LeakyCell")
def leaky_cell(options, x, state, kernel):
    state = state * 0.5 + plugin.tf("MatMul", x, kernel)
    return state * 2, state
"""


def test_a_custom_cell_needs_a_plugin(tmp_path):
    def build(ids):
        x = keras.layers.Embedding(20, 2, mask_zero=True)(ids)
        return flat(keras.layers.RNN(LeakyCell(3), return_sequences=True, return_state=True)(x))

    model = functional(keras, build, [ids_with_gaps()])
    assert "LeakyCell" in problems_of(tmp_path, model)
    (tmp_path / "plugin.py").write_text(PLUGIN)
    out = tmp_path / "out.tflite"
    litesmith.convert(tmp_path / "model.keras", out, plugins=[tmp_path / "plugin.py"])
    assert_agrees(model, out, [ids_with_gaps()])


def test_dropout_that_stays_on_is_refused(tmp_path):
    def model_with(dropout):
        layer = tf_keras.layers.GRU(2, recurrent_dropout=dropout)
        return functional(tf_keras, lambda x: layer(x, training=True), [X])

    assert "training=True" in problems_of(tmp_path, model_with(0.5))
    assert not problems_of(tmp_path, model_with(0))


def test_a_stateful_layer_with_an_open_batch_is_refused(tmp_path):
    x = keras.Input((4, 3), batch_size=2, name="x")
    keras.Model(x, keras.layers.GRU(2, stateful=True)(x)).save(tmp_path / "m.keras")
    options = Options(shapes={"x": ["batch", 4, 3]})
    (problem,) = reader.read(tmp_path / "m.keras", options).problems["serving_default"]
    assert "needs a fixed batch" in problem.message
