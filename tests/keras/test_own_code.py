"""Layers that hold code: plugins, the way through Keras, and the errors without either."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import litert
from support.keras_models import (
    assert_agrees,
    both_versions,
    check,
    floats,
    functional,
    seed_weights,
)

import litesmith

X = floats(2, 4)
WITHOUT_FRAMEWORKS = """
import sys
sys.modules.update(dict.fromkeys(["keras", "tf_keras", "tensorflow"]))
from litesmith.cli import main
sys.exit(main(sys.argv[1:]))
"""
PLUGIN = """
from litesmith import plugin

@plugin.lowering("Gain")
def gain(options, x, weight):
    return x * weight + options["offset"]
"""


class Gain(keras.layers.Layer):
    def __init__(self, offset, **options):
        super().__init__(**options)
        self.offset = offset

    def build(self, shape):
        self.gain = self.add_weight(shape=shape[1:])

    def call(self, x):
        return x * self.gain + self.offset


def saved(path, layer):
    base = keras.Sequential([keras.layers.Dense(3), layer, keras.layers.Dense(2)], name="base")
    model = functional(keras, base, [X])
    model.save(path)
    return model


def without_frameworks(*arguments):
    command = [sys.executable, "-c", WITHOUT_FRAMEWORKS, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_plugin_lowers_a_layer_by_its_class(suffix, tmp_path, out):
    model = saved(tmp_path / f"m{suffix}", Gain(0.5))
    (tmp_path / "gain.py").write_text(PLUGIN)
    arguments = [tmp_path / f"m{suffix}", "-o", out, "--plugin", tmp_path / "gain.py"]
    assert without_frameworks("convert", *arguments).returncode == 0
    assert_agrees(model, out, [X])


@pytest.mark.parametrize("kind", ["Gain", "Lambda"])
def test_without_keras_the_error_names_the_layer_and_both_ways_on(kind, tmp_path, out):
    own = Gain(0.5, name="own") if kind == "Gain" else keras.layers.Lambda(lambda x: x, name="own")
    saved(tmp_path / "m.keras", own)
    error = without_frameworks("convert", tmp_path / "m.keras", "-o", out).stderr
    for part in ("base/own", "holds own code", "litesmith[keras]", "--plugin", f"'{kind}'"):
        assert part in " ".join(error.split())
    assert not out.exists()


def test_a_class_that_this_process_has_registered_goes_through_keras(tmp_path, out):
    model = saved(tmp_path / "m.keras", Gain(0.5, name="own"))
    with pytest.raises(litesmith.ConversionError, match="holds own code"):
        litesmith.convert(tmp_path / "m.keras", out)
    with keras.saving.custom_object_scope({"Gain": Gain}):
        result = litesmith.convert(tmp_path / "m.keras", out)
    assert "Keras and TensorFlow exported this model" in result.advice[0]
    assert "base/own" in result.advice[0]
    assert_agrees(model, out, [X])


def test_a_plugin_for_an_operator_of_tensorflow_still_applies(tmp_path, out):
    model = functional(keras, keras.layers.Activation("tanh"), [X])
    plugin = "from litesmith import plugin\nnegated = plugin.lowering('Tanh')(lambda _, x: -x)"
    (tmp_path / "tanh.py").write_text(plugin)
    litesmith.convert(model, out, plugins=[tmp_path / "tanh.py"])
    np.testing.assert_array_equal(litert.runner(out)(x0=X)["output_0"], -X)


@both_versions
def test_own_code_under_one_of_keras_names_is_not_mistaken(k, out):
    def relu(x):
        return x * 3

    class Dropout(k.layers.Layer):
        def call(self, x):
            return x + 1

    for layer in k.layers.Dense(2, relu), Dropout():
        model = functional(k, layer, [X])
        assert litesmith.convert(model, out).advice
        assert_agrees(model, out, [X])


@both_versions
def test_an_activation_of_tensorflow_is_read_directly(k, tmp_path):
    check(tmp_path, k, k.layers.Dense(3, tf.nn.softmax), X)


class NamelessGain(Gain):
    def get_config(self):
        return {"offset": self.offset}


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_layers_whose_configurations_lack_their_names(suffix, tmp_path, out):
    layers = [NamelessGain(1.0), keras.layers.Dense(3), NamelessGain(2.0)]
    model = seed_weights(keras.Sequential([keras.Input((4,), name="x"), *layers]))
    model.save(tmp_path / f"m{suffix}")
    (tmp_path / "gain.py").write_text(PLUGIN.replace("Gain", "NamelessGain"))
    litesmith.convert(tmp_path / f"m{suffix}", out, plugins=[tmp_path / "gain.py"])
    assert_agrees(model, out, [X])


def test_a_live_model_on_another_back_end_names_the_layer(monkeypatch, out):
    model = functional(keras, Gain(1.0, name="mine"), [X])
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    with pytest.raises(litesmith.ConversionError, match=r"Keras runs on jax.*'mine'"):
        litesmith.convert(model, out)
