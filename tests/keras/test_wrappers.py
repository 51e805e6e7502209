"""Bidirectional and TimeDistributed, read directly and compared with Keras."""

import keras
import pytest
import tf_keras
from support.keras_models import both_versions, check, floats, padded_ids


@both_versions
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_bidirectional(tmp_path, k, suffix):
    layers = k.layers
    both = layers.Bidirectional

    def build(ids, state):
        x = layers.Embedding(20, 2, mask_zero=True)(ids)
        own = layers.SimpleRNN(4, go_backwards=True, return_sequences=True)
        joined = both(layers.GRU(2, return_sequences=True), backward_layer=own)(x)
        results = [
            layers.GlobalAveragePooling1D()(joined),
            joined,
            both(layers.SimpleRNN(3), "sum")(x),
            both(layers.SimpleRNN(3, return_sequences=True), "mul")(x),
            both(layers.SimpleRNN(3, return_sequences=True), None)(x),
            both(layers.LSTM(3, return_state=True), "ave")(x, initial_state=[state] * 4),
        ]
        return keras.tree.flatten(results)

    ids = padded_ids()
    ids[1, :2] = 0
    check(tmp_path, k, build, ids, floats(3, 3), suffix=suffix, dynamic=(0, 1))


@both_versions
def test_bidirectional_convolutions(tmp_path, k):
    def build(x):
        inner = k.layers.ConvLSTM1D(2, 2, padding="same", return_sequences=True)
        return k.layers.Bidirectional(inner)(k.layers.Masking()(x))

    x = floats(2, 3, 4, 2)
    x[0, 1] = 0
    check(tmp_path, k, build, x)


@both_versions
@pytest.mark.parametrize("dynamic", [(), (0, 1)], ids=["static", "dynamic"])
def test_time_distributed(tmp_path, k, dynamic):
    layers = k.layers
    each = layers.TimeDistributed

    def build(x):
        model = k.Sequential([layers.Conv1D(2, 2), layers.BatchNormalization(), layers.Flatten()])
        return [each(layers.Dense(3))(x), each(model)(x), each(each(layers.Dense(2, "relu")))(x)]

    check(tmp_path, k, build, floats(2, 3, 4, 2), dynamic=dynamic)


@both_versions
def test_time_distributed_masks(tmp_path, k):
    layers = k.layers
    each = layers.TimeDistributed

    def build(ids, words):
        steps = each(layers.Dense(3))(layers.Embedding(20, 2, mask_zero=True)(ids))
        letters = layers.Embedding(20, 2, mask_zero=True)(words)
        embedded = each(layers.Embedding(20, 2, mask_zero=True))(words)
        return [
            layers.SimpleRNN(2)(steps),
            layers.SimpleRNN(2)(each(layers.SimpleRNN(2))(letters)),
            each(layers.GlobalAveragePooling1D())(embedded),
        ]

    check(tmp_path, k, build, padded_ids(2), padded_ids(6, 4).reshape(2, 3, 4))


def test_time_distributed_with_several_inputs(tmp_path):
    def build(a, b):
        return tf_keras.layers.TimeDistributed(tf_keras.layers.Dot(1))([a, b])

    check(tmp_path, tf_keras, build, floats(2, 3, 4), floats(2, 3, 4, seed=1))
