"""Files from older releases of Keras compute as they did there.

Each test relabels a file, and compares with a model that spells the older behaviour out.
"""

import json
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from keras import layers
from support.keras_models import (
    answers_of,
    assert_agrees,
    converted_directly,
    floats,
    functional,
    padded_ids,
)
from support.litert import assert_same, runner

import litesmith
from litesmith.formats.keras import reader
from litesmith.formats.keras.releases import release_named
from litesmith.options import Options

IDS = padded_ids()
OTHER_IDS = np.roll(IDS, 2, 1)


def saved_as(version, model, folder):
    if isinstance(model, tf_keras.Model):
        model.save(folder / "old.h5")
        with h5py.File(folder / "old.h5", "a") as file:
            file.attrs["keras_version"] = version
        return folder / "old.h5"
    model.save(folder / "new.keras")
    with (
        zipfile.ZipFile(folder / "new.keras") as new,
        zipfile.ZipFile(folder / "old.keras", "w") as old,
    ):
        old.writestr("metadata.json", json.dumps({"keras_version": version}))
        for name in "config.json", "model.weights.h5":
            old.writestr(name, new.read(name))
    return folder / "old.keras"


def compare(folder, version, build, spelled_out, *samples, k=keras, reference=keras):
    """The two models must get the same seeded weights, and differ in the installed Keras."""
    model = functional(k, build, samples)
    actual = runner(converted_directly(saved_as(version, model, folder)))(
        **{f"x{index}": x for index, x in enumerate(samples)}
    )
    (expected,) = answers_of(functional(reference, spelled_out, samples), samples).values()
    (unlabelled,) = answers_of(model, samples).values()
    assert unlabelled.shape != expected.shape or not np.allclose(unlabelled, expected, atol=1e-4)
    assert_same(*actual.values(), expected, 2e-5)


def embedded(ids, k=keras, mask_zero=True):
    return k.layers.Embedding(20, 4, mask_zero=mask_zero)(ids)


def mean(x, k=keras, **mask):
    return k.layers.GlobalAveragePooling1D()(x, **mask)


@pytest.mark.parametrize(
    ("version", "release"),
    [("3.10.0", (3, 10)), ("2.2.4", (2, 2)), ("2.2.4-tf", (2, 4)), ("0.1.7", (3, 0))],
)
def test_versions(version, release):
    assert release_named(version) == release


@pytest.mark.parametrize(
    "layer",
    [
        lambda: layers.LSTM(3, return_sequences=True),
        lambda: layers.Bidirectional(layers.GRU(3, return_sequences=True)),
        lambda: layers.TimeDistributed(layers.Dense(3)),
    ],
)
def test_a_mask_passed_through_recurrent_layers(layer, tmp_path):
    compare(
        tmp_path,
        "3.15.1",
        lambda ids: mean(layer()(embedded(ids))),
        lambda ids: mean(layer()(embedded(ids)), mask=keras.ops.not_equal(ids, 0)),
        IDS,
    )


@pytest.mark.parametrize("kind", ["Add", "Multiply", "Maximum"])
def test_merges_ignored_masks(kind, tmp_path):
    def build(a, b, mask_zero=True):
        return mean(getattr(layers, kind)()([embedded(x, keras, mask_zero) for x in (a, b)]))

    compare(tmp_path, "3.3.3", build, lambda a, b: build(a, b, False), IDS, OTHER_IDS)


@pytest.mark.parametrize(
    ("version", "attend"),
    [
        ("3.9.2", lambda k, x, mask: k.layers.Softmax()(x, mask=mask)),
        ("3.15.1", lambda k, x, mask: k.layers.Attention()([x, x], mask=[None, mask[:, 0]])),
        (
            "3.9.2",
            lambda k, x, mask: k.layers.MultiHeadAttention(2, 3, dropout=0.1)(
                x, x, attention_mask=mask
            ),
        ),
    ],
)
def test_a_query_that_sees_no_key_weighed_all_alike(version, attend, tmp_path):
    mask = floats(2, 4, 4, seed=1) > 0
    mask[0, 0] = False
    compare(
        tmp_path,
        version,
        lambda *x: attend(keras, *x),
        lambda *x: attend(tf_keras, *x),
        floats(2, 4, 4),
        mask,
        reference=tf_keras,
    )


def test_attention_knew_no_masks_before_keras_2_10(tmp_path):
    def build(ids, mask_zero=True):
        x = embedded(ids, tf_keras, mask_zero)
        return mean(tf_keras.layers.MultiHeadAttention(2, 3)(x, x), tf_keras)

    options = {"k": tf_keras, "reference": tf_keras}
    compare(tmp_path, "2.9.0", build, lambda ids: build(ids, False), IDS, **options)


def test_bilinear_up_sampling_had_no_half_pixels(tmp_path):
    build = tf_keras.layers.UpSampling2D(interpolation="bilinear")
    spelled_out = tf_keras.layers.Lambda(lambda x: tf.compat.v1.image.resize_bilinear(x, (6, 8)))
    image = floats(2, 3, 4, 2)
    compare(tmp_path, "2.2.4", build, spelled_out, image, k=tf_keras, reference=tf_keras)


@pytest.mark.parametrize(
    ("version", "layer"),
    [
        ("3.5.0", layers.Resizing(4, 4, crop_to_aspect_ratio=True)),
        ("3.7.0", layers.Cropping2D(((0, 3), (1, 4)))),
    ],
)
def test_a_random_crop_kept_its_size(version, layer, tmp_path):
    compare(tmp_path, version, layers.RandomCrop(4, 4), layer, floats(2, 7, 9, 3))


def test_unit_normalization_had_a_larger_epsilon(tmp_path):
    x = floats(2, 5) * 1e-8
    compare(tmp_path, "3.5.0", layers.UnitNormalization(), layers.Rescaling(1e6), x)


def test_discretization_gave_the_type_that_it_names(tmp_path):
    model = functional(keras, layers.Discretization([0.0], dtype="int64"), [x := floats(2, 5)])
    (y,) = runner(converted_directly(saved_as("3.10.0", model, tmp_path)))(x0=x).values()
    assert_same(y, (x >= 0).astype(np.int64))


def test_the_training_flag_that_was_saved_with_an_augmentation(tmp_path, out):
    image = floats(2, 6, 6, 3)
    model = functional(keras, lambda x: layers.RandomRotation(0.4)(x, training=True) * 2, [image])
    path = saved_as("3.10.0", model, tmp_path)
    assert_agrees(functional(keras, lambda x: x * 2, [image]), converted_directly(path), [image])
    assert (
        "the file is from Keras 3.10"
        in litesmith.convert(path, out, verify=True).verification.reference
    )


def test_the_former_sparsemax_is_refused(tmp_path):
    model = functional(keras, layers.Activation("sparsemax"), [floats(2, 5)])
    path = saved_as("3.10.0", model, tmp_path)
    (problem,) = reader.read(path, Options()).problems["serving_default"]
    assert "another formula" in problem.message
