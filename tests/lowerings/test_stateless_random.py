"""Random numbers from a seed are TensorFlow's own. Uniform ones agree in every bit."""

import keras
import numpy as np
import tensorflow as tf
from support.tensorflow_graphs import Fixed, case, cases, check, op

import litesmith

SEED = Fixed(np.int32([-7, 123456]))
WIDE_SEED = Fixed(np.int64([1 << 40, -3]))
KEY = Fixed(np.uint64([0xFEDCBA9876543210]))
COUNTER = Fixed(np.uint64([(1 << 64) - 2, 5]))  # it carries into its upper half
EXACT = {"tolerance": 0, "floor": 0}
DISTRIBUTIONS = [
    ("StatelessRandomUniform", EXACT),
    ("StatelessRandomNormal", {}),
    ("StatelessTruncatedNormal", {}),
    ("StatelessRandomUniformFullInt", {"dtype": tf.int64}),
    ("StatelessRandomUniformInt", {"minval": -5, "maxval": (1 << 31) - 1}),
]

CASES = [
    *(op(name, SEED, shape=[3, 23], **options) for name, options in DISTRIBUTIONS),
    *(op(f"{name}V2", KEY, COUNTER, shape=[19], alg=1, **more) for name, more in DISTRIBUTIONS),
    op("StatelessRandomUniform", SEED, shape=[9], dtype=tf.float16, **EXACT),
    op("StatelessRandomUniformInt", SEED, shape=[9], minval=np.int64(-3), maxval=np.int64(1000)),
    op("StatelessRandomGetKeyCounterAlg", WIDE_SEED),
    op("StatelessRandomGetAlg"),
    case("split", lambda seed: tf.random.split(seed, 3), SEED),
    case(
        "like",
        lambda x, seed: tf.random.stateless_normal(tf.shape(x), seed),
        np.ones((3, 3), "f"),
        SEED,
    ),
]


@cases(CASES)
def test_agrees_with_tensorflow(case, tmp_path):
    check(case, tmp_path)


def test_a_keras_export_that_kept_its_augmentation_points_to_the_keras_file(tmp_path):
    model = keras.Sequential(
        [keras.Input([4, 4, 1]), keras.layers.RandomFlip(), keras.layers.ReLU()]
    )
    model.export(tmp_path / "exported", verbose=False)
    (warning,) = litesmith.convert(tmp_path / "exported", tmp_path / "out.tflite").warnings
    assert "convert the model's .keras file" in warning
    model.save(tmp_path / "model.keras")
    assert litesmith.convert(tmp_path / "model.keras", tmp_path / "out.tflite").operators_after == 1
