"""Models in models, shared layers, signatures, policies, and cutting a model by its layers."""

import json
import zipfile

import keras
import numpy as np
import pytest
from support import litert
from support.keras_models import (
    assert_agrees,
    both_versions,
    check,
    converted_directly,
    floats,
    functional,
    seed_weights,
)

import litesmith
from litesmith.formats.keras import reader
from litesmith.formats.keras.saving import save
from litesmith.options import Options

both_forms = pytest.mark.parametrize("suffix", [".keras", ".h5"])
X = floats(3, 4)
Y = floats(3, 4, seed=1)


def two_ways(k):
    """A model with two inputs and two outputs, whose dense layer is shared."""
    a, b = k.Input((4,), name="a"), k.Input((4,), name="b")
    dense = k.layers.Dense(4, "tanh", name="shared")
    first, second = dense(a), dense(b)
    return k.Model([a, b], [k.layers.Subtract()([first, second]), second], name="inner")


@both_versions
@both_forms
def test_inner_models_that_are_called_several_times(k, suffix, tmp_path):
    def build(x, y):
        inner = two_ways(k)
        chain = k.Sequential([k.layers.Dense(4), k.Sequential([k.layers.BatchNormalization()])])
        first, second = inner([x, y])
        third, fourth = inner([chain(second), chain(first)])
        return [fourth, first, third, chain(third)]

    check(tmp_path, k, build, X, Y, suffix=suffix)


@both_versions
def test_an_inner_model_takes_a_dictionary_and_casts_its_inputs(k, tmp_path):
    def build(x, y):
        z, a = k.Input((4,), name="z", dtype="int32"), k.Input((4, 1), name="a")
        results = {"rows": k.layers.Embedding(9, 2)(z), "column": k.layers.Dense(2)(a)}
        found = k.Model({"z": z, "a": a}, results)({"z": x, "a": y})
        return {"second": found["rows"], "first": found["column"]}

    check(tmp_path, k, build, abs(X) * 2, Y)


@both_versions
@both_forms
def test_a_sequential_model_that_was_built_by_a_call(k, suffix, tmp_path):
    model = k.Sequential([k.layers.Dense(3, name="first"), k.layers.ReLU()])
    model.build((None, 4))
    seed_weights(model).save(str(tmp_path / f"m{suffix}"))
    loaded = k.models.load_model(str(tmp_path / f"m{suffix}"))
    assert_agrees(loaded, converted_directly(tmp_path / f"m{suffix}"), [X])


def test_a_live_model_keeps_the_name_of_an_input_that_keras_chose(out):
    model = seed_weights(keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)]))
    assert litesmith.convert(model, out, verify=True).advice == []
    assert_agrees(model, out, [X])


@both_versions
def test_the_signature_is_that_of_the_exported_model(k, tmp_path, out):
    x = k.Input((None, 4), batch_size=2, name="z.in")
    unused = k.Input((1,), name="unused", dtype="int64")
    dense = k.layers.Dense(3, name="D-x")
    y = dense(x)
    outputs = [y, dense(k.layers.ReLU()(x)), k.layers.ReLU(name="a")(y), k.layers.Flatten()(unused)]
    model = k.Model([x, unused], outputs)
    save(model, tmp_path / "exported")
    expected = litesmith.convert(tmp_path / "exported", out).signatures["serving_default"]
    result = litesmith.convert(model, out)
    assert result.advice == []
    actual = result.signatures["serving_default"]
    assert (actual.inputs, actual.outputs) == (expected.inputs, expected.outputs)


@both_versions
@pytest.mark.parametrize("policy", ["mixed_float16", "float16"])
def test_a_narrow_policy_gives_narrow_outputs(k, policy, tmp_path):
    def build(x):
        hidden = k.layers.Dense(5, "relu", dtype=policy)(x)
        narrow = k.layers.Dense(2, dtype=policy)(hidden)
        return [narrow, k.layers.Softmax(dtype="float32")(narrow)]

    check(tmp_path, k, build, X, tolerance=3e-3)


@both_versions
def test_cutting_by_the_names_of_layers(k, tmp_path, out):
    model = functional(k, lambda x, y: k.layers.ReLU(name="last")(two_ways(k)([x, y])[0]), [X, Y])
    source = tmp_path / "m.keras"
    model.save(str(source))
    result = litesmith.convert(source, out, inputs="inner/b", outputs="inner/shared#2")
    assert result.advice == []
    (actual,) = litert.runner(out)(**{"inner/b": Y}).values()
    litert.assert_same(actual, np.asarray(model.get_layer("inner").get_layer("shared")(Y)))


@both_versions
def test_dropout_that_is_called_as_in_training_goes_through_keras(k, out):
    model = functional(k, lambda x: k.Sequential([k.layers.Dropout(0.5)])(x, training=True), [X])
    assert "training=True" in litesmith.convert(model, out).advice[0]
    (y,) = litert.runner(out)(x0=np.ones((50, 4), np.float32)).values()
    assert set(y.flat) == {0, 2}


@both_versions
def test_verify_compares_with_keras(k, tmp_path, out):
    seed_weights(two_ways(k)).save(str(tmp_path / "m.keras"))
    result = litesmith.convert(tmp_path / "m.keras", out, verify=True)
    assert result.verification.reference.startswith("Keras")


def edited(path, edit):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    config = json.loads(members["config.json"])
    edit(config["config"])
    members["config.json"] = json.dumps(config)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_verify_notices_another_model(tmp_path, out):
    source = tmp_path / "m.keras"
    two_ways(keras).save(source)
    litesmith.convert(source, out)
    edited(source, lambda c: c["layers"][2]["config"].update(activation="sigmoid"))
    with pytest.raises(litesmith.MismatchError):
        litesmith.verify(source, out)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda c: c["layers"][2]["config"].update(sharpen=True), "option 'sharpen'"),
        (lambda c: c["layers"][2]["config"].update(units=5), "kernel of 'shared'"),
        (lambda c: c["layers"][2]["config"].update(activation="mine"), "activation 'mine'"),
        (lambda c: c.update(output_layers=[["nobody", 0, 0]]), "no layer 'nobody'"),
        (lambda c: c.update(output_layers=[["shared", 7, 0]]), "no such result"),
        (lambda c: c.update(input_layers=3), "is damaged"),
    ],
)
def test_a_configuration_that_is_not_understood_is_refused(edit, message, tmp_path, out):
    two_ways(keras).save(tmp_path / "m.keras")
    edited(tmp_path / "m.keras", edit)
    with pytest.raises(litesmith.ConversionError, match=message):
        litesmith.convert(tmp_path / "m.keras", out)


def test_inspect_counts_each_weight_once(tmp_path):
    shared = keras.layers.Dense(4)
    x = floats(2, 5, 4)
    model = functional(keras, lambda x: keras.layers.LSTM(3)(shared(shared(x))), [x])
    model.save(tmp_path / "m.keras")
    (signature,) = litesmith.inspect(tmp_path / "m.keras")["signatures"]
    assert signature["parameters"] == model.count_params()


def test_the_hint_for_hashing(tmp_path):
    layers = [keras.layers.Hashing(4, name="hash"), keras.layers.Embedding(4, 2)]
    model = keras.Sequential([keras.Input((3,), dtype="int64"), *layers])
    model.save(tmp_path / "m.keras")
    (problem,) = reader.read(tmp_path / "m.keras", Options()).problems["serving_default"]
    assert "starts after this layer" in problem.hint
