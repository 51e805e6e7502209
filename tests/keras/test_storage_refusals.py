"""A file that is damaged, incomplete or hostile is refused, with its cause."""

import json
import shutil
import struct
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tf_keras
from support.keras_models import both_versions

import litesmith
from litesmith.diagnostics.errors import Refusal
from litesmith.formats.keras.loading import load
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.formats.keras.storage.opening import open_model

KERNEL = "layers/dense/vars/0"


def dense_model(k, *units):
    return k.Sequential([k.Input((3,)), *(k.layers.Dense(n, name=f"d{n}") for n in units)])


@pytest.fixture
def pair(tmp_path):
    """A configuration, and its weights."""
    model = dense_model(keras, 4, 2)
    (tmp_path / "m.json").write_text(model.to_json())
    model.save_weights(tmp_path / "m.weights.h5")
    return tmp_path / "m.json", tmp_path / "m.weights.h5"


def assert_refused(path, cause):
    with pytest.raises(Refusal, match=cause) as caught:
        open_model(path)
    assert caught.value.hint


def soft_link(file, other):
    file[KERNEL] = h5py.SoftLink("/layers/dense_1/vars/0")


def external_link(file, other):
    file[KERNEL] = h5py.ExternalLink(other, KERNEL)


def external_data(file, other):
    file.create_dataset(KERNEL, (3, 4), "f4", external=[(other, 0, 48)])


def virtual_data(file, other):
    layout = h5py.VirtualLayout((3, 4), "f4")
    layout[:] = h5py.VirtualSource(other, KERNEL, (3, 4))
    file.create_virtual_dataset(KERNEL, layout)


@pytest.mark.parametrize("refer", [soft_link, external_link, external_data, virtual_data])
def test_references_are_not_followed(refer, pair, tmp_path):
    configuration, weights = pair
    other = shutil.copyfile(weights, tmp_path / "other.h5")
    with h5py.File(weights, "a") as file:
        del file[KERNEL]
        refer(file, str(other))
    assert_refused(configuration, "refers to other files")
    with pytest.raises(Refusal, match="refers to other files"):
        load(configuration, tmp_path)


def test_a_shard_outside_the_folder(pair, tmp_path):
    configuration, weights = pair
    (folder := tmp_path / "folder").mkdir()
    shutil.copyfile(configuration, folder / "m.json")
    for name in ("../m.weights.h5", str(weights)):
        (folder / "m.weights.json").write_text(json.dumps({"weight_map": {"/vars": name}}))
        assert_refused(folder / "m.json", "lacks")


def test_no_weights_or_several(pair, tmp_path, out):
    configuration, weights = pair
    shutil.copyfile(weights, tmp_path / "best.weights.h5")
    assert open_model(configuration).layers[1].weights
    weights.rename(tmp_path / "last.weights.h5")
    with pytest.raises(litesmith.ConversionError, match="2 files of weights"):
        litesmith.convert(tmp_path, out)
    for file in tmp_path.glob("*.h5"):
        file.unlink()
    with pytest.raises(litesmith.ConversionError, match="holds no weights"):
        litesmith.convert(configuration, out)


@pytest.mark.parametrize(
    ("k", "name"), [(keras, "m.weights.h5"), (tf_keras, "m.weights.h5"), (tf_keras, "m.h5")]
)
@pytest.mark.parametrize("units", [(4,), (4, 2, 1), (4, 5)])
def test_the_weights_of_another_model(k, name, units, tmp_path, out):
    (tmp_path / "m.json").write_text(dense_model(k, 4, 2).to_json())
    dense_model(k, *units).save_weights(str(tmp_path / name))
    with pytest.raises(litesmith.ConversionError, match="the weights do not fit"):
        litesmith.convert(tmp_path / "m.json", out)


def test_a_changed_weight_fails_the_checksum(tmp_path):
    model = dense_model(keras, 4)
    model.save(path := tmp_path / "m.keras")
    path.write_bytes(path.read_bytes().replace(model.get_weights()[0].tobytes(), bytes(48)))
    assert_refused(path, "is damaged")


def archive_of(path, configuration, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        archive.writestr("metadata.json", '{"keras_version": "3.0.0"}')
        archive.writestr("config.json", configuration)
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def test_pickled_weights(pair, tmp_path):
    path = archive_of(tmp_path / "m.keras", pair[0].read_text(), {"model.weights.npz": b""})
    assert_refused(path, "pickles")


def test_an_archive_that_unpacks_without_end(tmp_path):
    path = archive_of(tmp_path / "m.keras", "{}", {"model.weights.h5": bytes(100 << 20)})
    assert_refused(path, "would unpack to")


def test_a_dataset_that_is_far_larger_than_its_data(pair):
    with h5py.File(pair[1], "a") as file:
        del file[KERNEL]
        file.create_dataset(KERNEL, (1 << 20, 1 << 20), "f4", chunks=(16, 16))
    assert_refused(pair[0], "far larger")


@pytest.mark.parametrize("depth", [100, 100_000])
def test_absurd_nesting(depth, tmp_path):
    text = '{"class_name": "Sequential", "config": [' * depth + "]}" * depth
    assert_refused(archive_of(tmp_path / "m.keras", text, {}), "is damaged")


def test_a_vocabulary_in_another_file(tmp_path):
    (tmp_path / "words.txt").write_text("a\nb")
    x = tf_keras.Input((1,), dtype="string")
    layer = tf_keras.layers.StringLookup(vocabulary=str(tmp_path / "words.txt"))
    tf_keras.Model(x, layer(x)).save(str(tmp_path / "m.keras"))
    assert_refused(tmp_path / "m.keras", "from another file")


@pytest.mark.parametrize("mode", ["int8", "float8"])
def test_a_model_that_keras_quantized_is_left_to_keras(mode, tmp_path):
    model = dense_model(keras, 4)
    model.quantize(mode)
    model.save(tmp_path / "m.keras")
    with pytest.raises(NeedsKeras, match="'d4' was quantized by Keras"):
        open_model(tmp_path / "m.keras")


@both_versions
def test_keras_loads_the_other_forms_too(k, tmp_path):
    model = dense_model(k, 4)
    model.save(str(tmp_path / "m.keras"))
    shutil.unpack_archive(tmp_path / "m.keras", tmp_path / "unzipped", "zip")
    (tmp_path / "m.json").write_text(model.to_json())
    model.save_weights(str(tmp_path / "m.weights.h5"))
    (scratch := tmp_path / "scratch").mkdir()
    for name in ("unzipped/config.json", "m.json"):
        np.testing.assert_equal(load(tmp_path / name, scratch).get_weights(), model.get_weights())


def test_a_custom_layer_whose_weights_have_no_telling_names(tmp_path, out):
    class Shift(tf_keras.layers.Layer):
        def __init__(self, **options):
            super().__init__(**options)
            self.shift = self.add_weight("amount", ())

        def call(self, x):
            return x + self.shift

    base = tf_keras.Sequential([Shift(name="shift"), tf_keras.layers.Dense(2)], name="base")
    tf_keras.Sequential([tf_keras.Input((3,)), base]).save(str(tmp_path / "m.h5"))
    with pytest.raises(litesmith.ConversionError, match=r"'base/.*' is a Shift"):
        litesmith.convert(tmp_path / "m.h5", out)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_file_that_is_cut_short(suffix, tmp_path):
    dense_model(keras, 4).save(path := tmp_path / f"m{suffix}")
    data = path.read_bytes()
    for length in range(1, len(data), 499):
        path.write_bytes(data[:length])
        assert_refused(path, "is damaged")


def test_damage_that_the_hdf5_library_does_not_survive(tmp_path):
    dense_model(keras, 4).save(path := tmp_path / "m.h5")
    data = path.read_bytes()
    first_string = data.index(b"GCOL") + 16
    path.write_bytes(data[:first_string] + bytes(16) + data[first_string + 16 :])
    assert_refused(path, "heap of strings")
    string_type = b"weight_names\0\0\0\0\x19"
    path.write_bytes(data.replace(string_type + b"\1", string_type + b"\xc9"))
    assert_refused(path, "is damaged")
    size, free_block, address = struct.unpack_from("<8xQQQ", data, data.index(b"HEAP"))
    assert 1 < free_block < size
    looping = bytearray(data)
    struct.pack_into("<Q", looping, address + free_block, free_block)
    path.write_bytes(looping)
    assert_refused(path, "heap of names")
