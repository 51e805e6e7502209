"""Each weight reaches its layer, in every form in which Keras stores a model."""

import json
import zipfile
from functools import cache

import h5py
import keras
import numpy as np
import pytest
import tf_keras
from support.keras_models import (
    assert_agrees,
    both_versions,
    converted_directly,
    floats,
    functional,
    seed_weights,
)

import litesmith
from litesmith.formats.keras.storage.opening import open_model

both_suffixes = pytest.mark.parametrize("suffix", [".keras", ".h5"])
X = floats(2, 4, 6)


def saved(model, path):
    model.save(str(path))
    return path


def assert_converts(model, path):
    assert_agrees(model, converted_directly(path), [X])


@cache
def plain(k):
    """Its dense layers have one shape, so only their places tell their weights apart."""
    layers = [k.layers.Dense(6, "tanh") for _ in range(11)]
    layers.insert(3, k.layers.BatchNormalization())
    return seed_weights(k.Sequential([k.Input((4, 6), name="x"), *layers]))


def block(k, name, *layers):
    x = y = k.Input((4, 6))
    for layer in layers:
        y = layer(y)
    return k.Model(x, y, name=name)


def nested(k, frozen):
    dense, norm = k.layers.Dense, k.layers.BatchNormalization
    inner = block(k, "inner", dense(6, name="a"), norm(name="b"), dense(6, name="c"))
    outer = block(k, "outer", norm(name="d"), inner, dense(6, name="e"), norm(name="f"))
    for layer in (outer, *outer.layers, *inner.layers):
        if layer.name in frozen:
            layer.trainable = False
    return functional(k, outer, [X])


def rename_weights(path):
    """Leave only the order to go by."""
    with h5py.File(path, "a") as file:
        for group in file["model_weights"].values():
            names = list(group.attrs["weight_names"])
            for index, name in enumerate(names):
                group.move(name, f"param_{index}")
            group.attrs["weight_names"] = [f"param_{index}" for index in range(len(names))]


@both_versions
@pytest.mark.parametrize("frozen", [(), ("a", "d"), ("inner",), ("outer",)], ids=str)
def test_nested_models_that_are_partly_frozen(k, frozen, tmp_path):
    model = nested(k, frozen)
    assert_converts(model, saved(model, tmp_path / "m.keras"))
    assert_converts(model, saved(model, tmp_path / "m.h5"))
    rename_weights(tmp_path / "m.h5")
    assert_converts(model, tmp_path / "m.h5")


def test_one_frozen_variable_which_the_configuration_does_not_show(tmp_path):
    model = nested(keras, ())
    model.get_layer("outer").get_layer("inner").get_layer("a").kernel.trainable = False
    assert_converts(model, saved(model, tmp_path / "m.h5"))


@both_versions
def test_one_frozen_part_which_the_configuration_does_not_show(k, tmp_path):
    both_ways = k.layers.Bidirectional(k.layers.SimpleRNN(2, return_sequences=True))
    attention = k.layers.MultiHeadAttention(2, 3)
    model = functional(k, lambda x: both_ways(attention(x, x)), [X])
    both_ways.forward_layer.trainable = attention._query_dense.trainable = False
    assert_converts(model, saved(model, tmp_path / "m.h5"))


@both_versions
@both_suffixes
def test_a_layer_that_several_models_share(k, suffix, tmp_path):
    shared = k.layers.Dense(6, name="shared")
    first = block(k, "first", shared, k.layers.Dense(6))
    second = block(k, "second", k.layers.Dense(6), shared, k.layers.Dense(6))
    both = block(k, "both", first, second)
    model = functional(k, lambda x: k.layers.Dense(6)(shared(both(x))), [X])
    assert_converts(model, saved(model, tmp_path / f"m{suffix}"))


@both_versions
def test_different_layers_with_one_name(k, tmp_path):
    first, second = (block(k, name, k.layers.Dense(6, name="same")) for name in "ab")
    model = functional(k, lambda x: second(first(x)), [X])
    assert_converts(model, saved(model, tmp_path / "m.keras"))


@both_versions
@both_suffixes
def test_a_custom_layer_leaves_the_others_their_weights(k, suffix, tmp_path):
    class Affine(k.layers.Layer):
        def build(self, shape):
            self.factor = self.add_weight(name="kernel", shape=(6,))
            self.shift = self.add_weight(name="shift", shape=(1,), trainable=False)

        def call(self, x):
            return x * self.factor + self.shift

    layers = [k.layers.BatchNormalization(), Affine(name="affine"), k.layers.Dense(6)]
    model = functional(k, block(k, "base", *layers), [X])
    base = open_model(saved(model, tmp_path / f"m{suffix}")).layers[1]
    assert base.layers[2].path == "base/affine"
    assert base.layers[2].is_custom == (suffix == ".keras")
    for layer, record in zip(layers, base.layers[1:], strict=True):
        np.testing.assert_equal([x.array for x in record.weights.values()], layer.get_weights())


@both_versions
@both_suffixes
def test_an_activation_with_weights(k, suffix, tmp_path):
    model = functional(k, k.layers.Dense(3, k.layers.PReLU()), [X])
    model(X)  # Keras 3 builds the activation only now
    assert_converts(model, saved(seed_weights(model), tmp_path / f"m{suffix}"))


def test_low_rank_adaptation_is_merged(tmp_path):
    layers = [keras.layers.Conv1D(6, 1, lora_rank=2), keras.layers.Dense(3, lora_rank=2)]
    model = functional(keras, lambda x: layers[1](layers[0](x)), [X])
    assert_converts(model, saved(model, tmp_path / "m.keras"))


@both_versions
def test_the_unzipped_folder(k, tmp_path, out):
    with zipfile.ZipFile(saved(plain(k), tmp_path / "m.keras")) as archive:
        archive.extractall(tmp_path / "all" / "unzipped")
    for source in ("all", "all/unzipped", "all/unzipped/config.json"):
        assert_agrees(plain(k), litesmith.convert(tmp_path / source, out).path.read_bytes(), [X])


@pytest.mark.parametrize(
    ("k", "name"), [(keras, "w.weights.h5"), (tf_keras, "w.weights.h5"), (tf_keras, "w.h5")]
)
def test_a_configuration_with_weights_beside_it(k, name, tmp_path):
    (tmp_path / "net.json").write_text(plain(k).to_json())
    plain(k).save_weights(str(tmp_path / name))
    assert_converts(plain(k), tmp_path / "net.json")
    result = litesmith.convert(tmp_path, tmp_path / "again.tflite")
    assert_agrees(plain(k), result.path.read_bytes(), [X])
    with pytest.raises((litesmith.ConversionError, ValueError), match=name):
        litesmith.convert(tmp_path / "net.json", tmp_path / name)


def test_weights_from_another_instance_of_the_model(tmp_path):
    clone = tf_keras.Sequential([tf_keras.Input((4, 6), name="x")])
    for layer in plain(tf_keras).layers:
        clone.add(type(layer).from_config({**layer.get_config(), "name": None}))
    (tmp_path / "net.json").write_text(clone.to_json())
    plain(tf_keras).save_weights(str(tmp_path / "net.h5"))
    clone.set_weights(plain(tf_keras).get_weights())
    assert_converts(clone, tmp_path / "net.json")


def test_sharded_weights(tmp_path):
    (tmp_path / "net.json").write_text(plain(keras).to_json())
    plain(keras).save_weights(tmp_path / "net.weights.json", max_shard_size=150 / 2**30)
    assert len(list(tmp_path.glob("*.h5"))) > 11
    assert_converts(plain(keras), tmp_path / "net.json")


def test_a_whole_model_is_preferred_to_the_configuration_beside_it(tmp_path, out):
    (folder := tmp_path / "folder").mkdir()
    (folder / "other.json").write_text(nested(keras, ()).to_json())
    plain(keras).save_weights(folder / "other.weights.h5")
    saved(plain(keras), folder / "m.keras")
    assert_agrees(plain(keras), litesmith.convert(folder, out).path.read_bytes(), [X])


def repacked(source, edit, compression=zipfile.ZIP_STORED):
    """`edit` changes the open file of weights."""
    folder = source.with_name("members")
    with zipfile.ZipFile(source) as archive:
        archive.extractall(folder)
    with h5py.File(folder / "model.weights.h5", "a") as file:
        edit(file)
    with zipfile.ZipFile(source, "w", compression) as archive:
        for member in folder.iterdir():
            archive.write(member, member.name)
    return source


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_compressed_and_big_endian_data(compression, tmp_path):
    def edit(file):
        for name, options in [("dense", {"compression": "gzip"}), ("dense_1", {"dtype": ">f4"})]:
            kernel = file.pop(f"layers/{name}/vars/0")[()]
            file.create_dataset(f"layers/{name}/vars/0", data=kernel, **options)

    source = repacked(saved(plain(keras), tmp_path / "m.keras"), edit, compression)
    assert_converts(plain(keras), source)


def count_in_twos(file):
    for index, name in enumerate(["dense", *(f"dense_{index}" for index in range(1, 11))]):
        new_name = f"dense_{2 * index}" if index else "dense"
        file.move(f"layers/{name}", f"_layer_checkpoint_dependencies/{new_name}")
    file.move("layers/batch_normalization", "_layer_checkpoint_dependencies/batch_normalization")
    del file["layers"]


def use_backslashes(file):
    for name in list(file["layers"]):
        file.move(f"layers/{name}", f"layers\\{name}")


@pytest.mark.parametrize("edit", [count_in_twos, use_backslashes])
def test_the_layouts_of_early_archives(edit, tmp_path):
    assert_converts(plain(tf_keras), repacked(saved(plain(tf_keras), tmp_path / "m.keras"), edit))


def test_an_old_file_with_bytes_split_lists_and_a_list_of_layers(tmp_path):
    with h5py.File(saved(plain(tf_keras), tmp_path / "m.h5"), "a") as file:
        layers = json.loads(file.attrs["model_config"])["config"]["layers"]
        config = {"class_name": "Sequential", "config": layers}
        file.attrs["model_config"] = np.bytes_(json.dumps(config))
        file.attrs["keras_version"] = np.bytes_("2.1.6")
        names = file["model_weights"].attrs.pop("layer_names").astype("S")
        file["model_weights"].attrs.update(layer_names0=names[:5], layer_names1=names[5:])
    assert_converts(plain(tf_keras), tmp_path / "m.h5")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_narrow_weights(dtype, tmp_path):
    model = functional(keras, keras.layers.Dense(3, dtype=dtype), [X])
    kernel = open_model(saved(model, tmp_path / "m.keras")).layers[1].weights["kernel"]
    assert kernel.array.dtype.name == kernel.dtype.name == dtype
    assert kernel.array.tobytes() == model.get_weights()[0].tobytes()


@both_versions
def test_an_adapted_vocabulary(k, tmp_path):
    layer = k.layers.TextVectorization(output_mode="tf_idf")
    layer.adapt(["the café", "the cat sat", "cat the"])
    x = k.Input((1,), dtype="string")
    config = open_model(saved(k.Model(x, layer(x)), tmp_path / "m.keras")).layers[1].config
    assert config["vocabulary"] == layer.get_vocabulary()
    np.testing.assert_array_equal(config["idf_weights"], layer._lookup_layer.idf_weights_const)
