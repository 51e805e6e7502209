"""Models with state under --verify and --calibration."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support import litert
from support.saved_models import saved_functions
from support.tflite_files import numbers

import litesmith

X = tf.TensorSpec([1, 3], name="x")
SEQUENCES = numbers(6, 4, 3)


@pytest.fixture(scope="module")
def lstm(tmp_path_factory):
    """Its second signature has an LSTM too, where `reset_all_variables` does not reach."""
    tf_keras.utils.set_random_seed(0)
    layers = [tf_keras.layers.LSTM(8), tf_keras.layers.LSTM(5)]
    spec = tf.TensorSpec([1, 4, 3], name="x")
    for layer in layers:
        layer.build(spec.shape)
    return saved_functions(
        tmp_path_factory.mktemp("lstm") / "m",
        *(weight for layer in layers for weight in layer.weights),
        serving_default=(lambda x: layers[0](x), spec),
        second=(lambda x: layers[1](x), spec),
    )


def test_a_fused_lstm_starts_each_sample_from_zero(lstm, out):
    data = ({"x": x[None]} for x in SEQUENCES)
    found = litesmith.convert(lstm, out, rnn="fused", verify=True, data=data).verification
    assert litert.operators(out).count("UNIDIRECTIONAL_SEQUENCE_LSTM") == 2
    assert found.runs == 12
    assert found.error < 1e-5
    assert any("state was reset before each run" in caveat for caveat in found.caveats)


def test_its_calibration_does_not_depend_on_the_order_of_the_samples(lstm, out):
    def calibrated(data):
        options = {"signatures": "second", "rnn": "fused", "quantize": "int8"}
        cost = litesmith.convert(lstm, out, calibration=data, **options).quantization
        return out.read_bytes(), cost.error

    assert calibrated(SEQUENCES) == calibrated(SEQUENCES[::-1])


def accumulator(folder, decay):
    """The first answer does not depend on `decay`."""
    total = tf.Variable(tf.zeros([1, 3]))
    step = (lambda x: total.assign(total * decay + x) + 0, X)
    return saved_functions(folder, total, serving_default=step)


def test_seeded_inputs_show_a_wrong_update(tmp_path, out):
    source = accumulator(tmp_path / "m", 0.5)
    assert litesmith.convert(source, out, verify=True).verification.runs == 3
    litesmith.convert(accumulator(tmp_path / "other", 0.9), out)
    with pytest.raises(litesmith.MismatchError, match="from another model"):
        litesmith.verify(source, out)


def test_a_long_stream_is_cut_short_and_not_thinned(tmp_path, out):
    """Every other sample on its own would drive the state far out of its range."""
    stream = np.tile(np.float32([[1, 2, 3], [-1, -2, -3]]), (150, 1))
    source = accumulator(tmp_path / "m", 0.99)
    result = litesmith.convert(source, out, quantize="int8", calibration=stream, verify=True)
    assert result.quantization.error < 0.3
    assert result.verification.runs == 8


def test_calibration_sees_the_state_that_another_signature_leaves(tmp_path, out):
    kept = tf.Variable(tf.zeros([1, 3]))
    source = saved_functions(
        tmp_path / "m",
        kept,
        store=(lambda x: kept.assign(x * 50) + 0, X),
        recall=(lambda x: (kept + x) @ numbers(3, 3), X),
    )
    rows = numbers(8, 1, 3)
    calls = [(key, {"x": x}) for x in rows for key in ("store", "recall")]
    litesmith.convert(source, out, quantize="int8", calibration=calls)
    interpreter = litert.interpreter(out)
    interpreter.get_signature_runner("store")(x=rows[0])
    (actual,) = interpreter.get_signature_runner("recall")(x=rows[0]).values()
    litert.assert_same(actual, rows[0] * 51 @ numbers(3, 3), 0.05)
    caveats = litesmith.verify(source, out, data=calls[:1], tolerance=100).caveats
    assert any("no samples for 'recall'" in caveat for caveat in caveats)
    assert any("each signature ran on its own" in caveat for caveat in caveats)


@pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras3", "keras2"])
def test_a_stateful_keras_layer_keeps_its_state_from_sample_to_sample(k, out):
    model = k.Sequential([k.Input((4, 3), 1), k.layers.LSTM(8, stateful=True)])
    found = litesmith.convert(model, out, rnn="fused", verify=True, data=SEQUENCES).verification
    assert "ASSIGN_VARIABLE" in litert.operators(out)
    assert found.reference.startswith("Keras")
    assert found.error < 1e-5
