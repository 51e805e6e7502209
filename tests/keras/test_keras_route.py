import sys
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tf_keras
from support import command, litert
from support.tflite_files import numbers

import litesmith

EACH_KIND = pytest.mark.parametrize(
    ("k", "suffix"), [(k, suffix) for k in (keras, tf_keras) for suffix in (".keras", ".h5")]
)


def saved(k, layer, path):
    model = k.Sequential([k.Input((5, 3), name="steps"), layer, k.layers.Dense(2)])
    model.save(path)
    return model


@EACH_KIND
def test_a_file(k, suffix, tmp_path, out):
    model, x = saved(k, k.layers.GRU(4), tmp_path / f"m{suffix}"), numbers(2, 5, 3)
    source = (tmp_path / f"m{suffix}").rename(tmp_path / f"M{suffix.upper()}")
    assert command.run("tflite_convert", "--keras_model_file", source, "--output_file", out) == 0
    (actual,) = litert.runner(out)(steps=x).values()
    litert.assert_same(actual, np.asarray(model(x)))


@EACH_KIND
def test_code_in_a_file_is_not_run(k, suffix, tmp_path, out):
    saved(k, k.layers.Lambda(lambda x: x * 2), tmp_path / f"m{suffix}")
    with pytest.raises(litesmith.ConversionError, match="holds own code"):
        litesmith.convert(tmp_path / f"m{suffix}", out)


def test_a_link_to_another_file_is_refused(tmp_path, out):
    saved(tf_keras, tf_keras.layers.ReLU(), tmp_path / "m.h5")
    with h5py.File(tmp_path / "m.h5", "a") as file:
        file["elsewhere"] = h5py.ExternalLink("other.h5", "/")
    with pytest.raises(litesmith.ConversionError, match="refers to other files"):
        litesmith.convert(tmp_path / "m.h5", out)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_damaged_file(suffix, tmp_path, out):
    source = tmp_path / f"m{suffix}"
    saved(keras, keras.layers.ReLU(), source)
    source.write_bytes(source.read_bytes()[:2000])
    with pytest.raises(litesmith.ConversionError, match="is damaged"):
        litesmith.convert(source, out)


@pytest.mark.parametrize("k", [keras, tf_keras])
def test_nothing_is_printed_and_the_output_stream_is_never_swapped(k, out, capsys):
    streams = set()

    class Watching(k.layers.Layer):
        def call(self, x):
            streams.add(sys.stdout)
            return x * 2

    litesmith.convert(k.Sequential([k.Input((3,)), Watching()]), out)
    assert streams == {sys.stdout}
    assert capsys.readouterr().out == ""
    assert k.utils.is_interactive_logging_enabled()


def test_transform_says_how_to_get_a_graph(tmp_path):
    model = saved(keras, keras.layers.ReLU(), tmp_path / "m.keras")
    for source in (model, tmp_path / "m.keras"):
        with pytest.raises(litesmith.ConversionError, match="export it as a SavedModel"):
            litesmith.transform(source, tmp_path / "out.pb")


def test_an_error_shows_the_users_frames_and_none_of_litesmiths(out):
    import tensorflow as tf

    class Eigenvalues(keras.layers.Layer):
        def call(self, x):
            return tf.linalg.eigvalsh(x)

    x = keras.Input((3, 3))
    with pytest.raises(litesmith.ConversionError) as caught:
        litesmith.convert(keras.Model(x, Eigenvalues()(x)), out)
    calls = caught.value.errors[0].to_json()["location"]["call"]
    files = [Path(call["source"]["filename"]) for call in calls if "source" in call]
    assert files[0] == Path(__file__)
    assert not any(file.is_relative_to(Path(litesmith.__file__).parent) for file in files)
