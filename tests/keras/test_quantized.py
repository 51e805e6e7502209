"""Models from the TensorFlow Model Optimization Toolkit, against Keras and their SavedModels."""

import os
from importlib import import_module
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support.keras_models import assert_agrees, converted_directly, floats, functional
from support.litert import runner

import litesmith

L = tf_keras.layers
X = floats(4, 8, 8, 3)
SUFFIXES = (".h5", ".keras")


@pytest.fixture(scope="module")
def tfmot():
    # Importing it would make `tf.keras` Keras 2 for all the other tests.
    assert tf.keras.Model
    with mock.patch.dict(os.environ):
        return pytest.importorskip("tensorflow_model_optimization")


def network(x):
    x = L.ReLU(6)(L.BatchNormalization()(L.Conv2D(4, 3, padding="same", use_bias=False)(x)))
    x = L.Add()([x, L.DepthwiseConv2D(3, padding="same", activation="relu")(x)])
    x = L.Activation("relu")(L.Conv2DTranspose(3, 2)(L.MaxPooling2D()(x)))
    x = L.Dense(6, "tanh", trainable=False)(L.Flatten()(L.Dropout(0.1)(x)))
    return L.Dense(5, "softmax")(x)


def operators(converted):
    interpreter = tf.lite.Interpreter(model_content=converted)
    dtypes = {each["index"]: each["dtype"] for each in interpreter.get_tensor_details()}
    return [(op["op_name"], dtypes[op["outputs"][0]]) for op in interpreter._get_ops_details()]


def test_quantization_aware_training_gives_the_model_of_its_saved_model(tfmot, tmp_path, out):
    model = tfmot.quantization.keras.quantize_model(functional(tf_keras, network, [X]))
    model(X, training=True)  # this sets the weights' ranges
    for index, weight in enumerate(model.weights):
        if "activation_m" in weight.name or "output_m" in weight.name:
            weight.assign(weight / (2 + index / 50))
    tf.saved_model.save(model, str(tmp_path / "saved"))
    expected = litesmith.convert(tmp_path / "saved", out).path.read_bytes()
    assert ("CONV_2D", np.int8) in operators(expected)
    for suffix in SUFFIXES:
        model.save(str(tmp_path / f"m{suffix}"))
        converted = converted_directly(tmp_path / f"m{suffix}")
        assert operators(converted) == operators(expected)
        np.testing.assert_equal(runner(converted)(x0=X), runner(expected)(x0=X))


def test_each_quantizer(tfmot, tmp_path):
    kinds = tfmot.quantization.keras.quantizers
    layer = import_module(
        f"{tfmot.__name__}.python.core.quantization.keras.quantize_layer"
    ).QuantizeLayer
    quantizers = [
        kinds.FixedQuantizer(8, -1.0, 2.0, narrow_range=True),
        kinds.LastValueQuantizer(4, per_axis=True, symmetric=False, narrow_range=False),
        kinds.AllValuesQuantizer(6, per_axis=False, symmetric=True, narrow_range=True),
    ]
    model = functional(tf_keras, lambda x: [layer(each)(x) for each in quantizers], [X])
    model(X, training=True)
    for suffix in SUFFIXES:
        model.save(str(tmp_path / f"m{suffix}"))
        assert_agrees(model, converted_directly(tmp_path / f"m{suffix}"), [X])


def test_pruning(tfmot, tmp_path):
    model = tfmot.sparsity.keras.prune_low_magnitude(functional(tf_keras, network, [X]))
    for weight in model.weights:
        if "mask" in weight.name:
            weight.assign((floats(*weight.shape) > 0).astype(np.float32))
    for suffix in SUFFIXES:
        model.save(str(tmp_path / f"m{suffix}"))
    for suffix in SUFFIXES:
        assert_agrees(model, converted_directly(tmp_path / f"m{suffix}"), [X])
