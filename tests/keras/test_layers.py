"""The basic layers against Keras. Each test puts many into one model, since saving one is slow."""

import keras
import numpy as np
import pytest
import tf_keras
from support import litert
from support.keras_models import assert_agrees, both_versions, check, floats, functional, padded_ids

import litesmith
from litesmith.formats.keras.lowerings.activations import ACTIVATIONS

STEPS = floats(2, 10, 6)
IMAGE = floats(2, 9, 11, 4)
VOLUME = floats(2, 5, 6, 7, 2)
BY_RANK = {1: STEPS, 2: IMAGE, 3: VOLUME}


def each_of(*layers):
    return lambda x: [layer(x) for layer in layers]


@both_versions
def test_every_activation(k, tmp_path):
    names = [name for name in ACTIVATIONS if hasattr(k.activations, name)]
    check(tmp_path, k, each_of(*map(k.layers.Activation, names)), STEPS * 3)


@both_versions
def test_activation_layers(k, tmp_path):
    L = k.layers
    layers = [L.ELU(0.7), L.LeakyReLU(0.1), L.PReLU(), L.PReLU(shared_axes=[1, 2])]
    layers += [L.Softmax(axis) for axis in (-1, 1, [2], [1, 2])]
    for top in None, 1.5, 6:
        layers += [L.ReLU(top, slope, start) for slope in (0, 0.1) for start in (0, 0.2)]
    layers += [L.Dense(3, L.LeakyReLU(0.4))]
    layers += [L.ThresholdedReLU(0.3)] if k is tf_keras else []
    check(tmp_path, k, each_of(*layers), IMAGE * 3)


@both_versions
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolutions(k, rank, tmp_path):
    def layer(name, *arguments, **options):
        return getattr(k.layers, name.format(rank))(*arguments, **options)

    layers = []
    for padding in "valid", "same":
        for spacing in {}, {"strides": 2}, {"dilation_rate": 2}:
            options = {"padding": padding, **spacing}
            layers.append(layer("Conv{}D", 4, 2, activation="relu", **options))
            if rank < 3:
                layers.append(layer("DepthwiseConv{}D", 3, depth_multiplier=2, **options))
                layers.append(layer("SeparableConv{}D", 5, 3, use_bias=False, **options))
        for size, stride, extra in (3, 2, None), (2, 3, None), (4, 2, None), (3, 2, 1), (3, 2, 0):
            layers.append(layer("Conv{}DTranspose", 3, size, stride, padding, output_padding=extra))
    if rank < 3:
        layers.append(layer("Conv{}D", 6, 3, groups=2))
    if rank == 1:
        layers.append(layer("Conv{}D", 3, 3, padding="causal", dilation_rate=2))
    check(tmp_path, k, each_of(*layers), BY_RANK[rank], dynamic=(0, 1))


@both_versions
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pooling_and_reshaping(k, rank, tmp_path):
    def layer(name, *arguments, **options):
        return getattr(k.layers, name.format(rank))(*arguments, **options)

    uneven = (1, 2) if rank == 1 else [(1, 0), (0, 2), (1, 1)][:rank]
    layers = [layer(name, uneven) for name in ("Cropping{}D", "ZeroPadding{}D")]
    layers += [layer("UpSampling{}D", 2 if rank == 1 else (2, 3, 1)[:rank]), k.layers.Flatten()]
    layers += [k.layers.Reshape((-1, 2)), layer("SpatialDropout{}D", 0.5)]
    for kind in "Max", "Average":
        layers += [layer(kind + "Pooling{}D", 3, 2, padding) for padding in ("valid", "same")]
        layers += [layer("Global" + kind + "Pooling{}D", keepdims=flag) for flag in (False, True)]
    check(tmp_path, k, each_of(*layers), BY_RANK[rank], dynamic=(0, 1))


def test_adaptive_pooling(tmp_path):
    kinds = (keras.layers.AdaptiveAveragePooling2D, keras.layers.AdaptiveMaxPooling2D)
    layers = [kind(size) for kind in kinds for size in ((3, 4), (4, 7))]
    check(tmp_path, keras, each_of(*layers), IMAGE)


@both_versions
def test_up_sampling_methods(k, tmp_path):
    methods = ["bilinear", "bicubic", "lanczos3", "lanczos5"]
    methods += ["area", "gaussian", "mitchellcubic"] if k is tf_keras else []
    layers = [k.layers.UpSampling2D((2, 3), interpolation=method) for method in methods]
    check(tmp_path, k, each_of(*layers), IMAGE, tolerance=1e-4)


def test_channels_first(tmp_path):
    L = keras.layers
    first = {"data_format": "channels_first"}
    layers = [
        L.Conv2D(3, 3, activation="softmax", **first),
        L.SeparableConv2D(3, 3, **first),
        L.MaxPooling2D(2, **first),
        L.GlobalAveragePooling2D(**first),
        L.ZeroPadding2D((1, 2), **first),
        L.Cropping2D(1, **first),
        L.UpSampling2D(interpolation="bilinear", **first),
        L.Flatten(**first),
    ]
    check(tmp_path, keras, each_of(*layers), IMAGE)


@both_versions
def test_normalizations(k, tmp_path):
    L = k.layers
    layers = [L.BatchNormalization(1, center=False), L.BatchNormalization(scale=False)]
    layers += [L.LayerNormalization(axis) for axis in (-1, 1, [1, 3], [2, 3])]
    layers += [L.GroupNormalization(2), L.GroupNormalization(3, 1, center=False, scale=False)]
    layers += [L.GroupNormalization(-1), L.UnitNormalization(), L.UnitNormalization([1, 2])]
    if k is keras:
        layers += [L.RMSNormalization(), L.RMSNormalization([2, 3])]
        layers += [L.SpectralNormalization(L.Dense(3))]
    else:
        layers += [L.BatchNormalization([1, 3])]
    check(tmp_path, k, each_of(*layers), IMAGE)


@both_versions
def test_dense_layers(k, tmp_path):
    L = k.layers
    layers = [
        L.Dense(3, use_bias=False),
        L.EinsumDense("abc,cde->abde", (10, 2, 3), "gelu", bias_axes="d"),
        L.EinsumDense("...c,cd->...d", 5),
        L.Permute((2, 1)),
        lambda x: L.RepeatVector(3)(L.Flatten()(x)),
    ]
    check(tmp_path, k, each_of(*layers), STEPS)


@pytest.mark.parametrize("tied", [False, True])
def test_reversible_embedding(tied, tmp_path):
    layer = keras.layers.ReversibleEmbedding(20, 4, tie_weights=tied, logit_soft_cap=0.5)
    check(tmp_path, keras, lambda ids: layer(layer(ids), reverse=True), padded_ids())


@both_versions
def test_merges(k, tmp_path):
    L = k.layers

    def build(a, b, row):
        kinds = (L.Add, L.Multiply, L.Average, L.Maximum, L.Minimum)
        results = [kind()([a, b, row]) for kind in kinds] + [L.Subtract()([row, a])]
        results += [L.Concatenate(axis)([a, b]) for axis in (1, -1)]
        results += [L.Dot(1)([a, b]), L.Dot(-1, normalize=True)([a, b]), L.Dot(1)([row, row])]
        return [*results, L.Dot((2, 1))([a, row]), L.Dot((1, 2))([row, a])]

    check(tmp_path, k, build, STEPS, floats(2, 10, 6, seed=1), floats(2, 6))


@both_versions
def test_masks_travel_as_in_keras(k, tmp_path):
    """An average over time shows which mask each result has."""
    L = k.layers

    def build(first, second, steps):
        a, b = (L.Embedding(20, 4, mask_zero=True)(ids) for ids in (first, second))
        masked = L.Masking(0.5)(steps)
        kinds = (L.Add, L.Multiply, L.Maximum, L.Concatenate)
        results = [kind()(pair) for kind in kinds for pair in ([a, b], [a, steps])]
        results.append(L.Concatenate(1)([a, b]))
        layers = [L.Dense(2), L.Conv1D(2, 1), L.Identity(), L.LayerNormalization(), L.Dropout(0.5)]
        layers += [k.Sequential([L.Dense(2), L.ReLU()]), L.EinsumDense("abc,cd->abd", (7, 2))]
        results += [masked, *(layer(a) for layer in layers)]
        return [masked, *(L.GlobalAveragePooling1D()(y) for y in results)]

    steps = floats(3, 7, 4)
    steps[1, 2] = 0.5
    check(tmp_path, k, build, padded_ids(), np.roll(padded_ids(), 1, 1), steps)


@both_versions
def test_a_softmax_with_a_mask(k, tmp_path):
    mask = floats(2, 10, 6, seed=1) > 0
    mask[0, 0] = False
    check(tmp_path, k, lambda x, mask: k.layers.Softmax()(x, mask=mask), STEPS, mask)


def test_layers_that_save_no_trainable_option_are_no_operations(tmp_path):
    layers = [keras.layers.SpatialDropout2D(0.5), keras.layers.Discretization([0.0])]
    check(tmp_path, keras, each_of(*layers), IMAGE, suffix=".h5")


@pytest.mark.parametrize("kind", ["Softmax", "UnitNormalization"])
def test_an_h5_file_of_keras_3_loses_a_list_of_axes(kind, tmp_path, out):
    layer = getattr(keras.layers, kind)([1, 2], name="over_space")
    functional(keras, layer, [IMAGE]).save(tmp_path / "m.h5")
    (warning,) = litesmith.convert(tmp_path / "m.h5", out).warnings
    assert "'over_space'" in warning
    assert "a .keras file keeps the axes" in warning
    assert_agrees(keras.models.load_model(tmp_path / "m.h5"), out, [IMAGE])


def test_locally_connected_layers(tmp_path):
    L = tf_keras.layers
    layers = [L.LocallyConnected2D(2, (2, 3), (2, 1)), L.LocallyConnected2D(3, 1, use_bias=False)]
    check(tmp_path, tf_keras, each_of(*layers), IMAGE)
    check(tmp_path, tf_keras, L.LocallyConnected1D(2, 3, activation="relu"), STEPS, suffix=".h5")


def test_negative_ids_cost_a_microcontroller_no_division(tmp_path):
    ids = np.int32([[3, -1, -20, 19]])
    converted = check(
        tmp_path, keras, keras.layers.Embedding(20, 4), ids, dynamic=(), target="micro"
    )
    assert len(litert.operators(converted)) <= 7


@pytest.mark.parametrize(
    ("layer", "x", "count"),
    [
        (keras.layers.UpSampling1D(3), STEPS, 1),
        (keras.layers.UpSampling3D((2, 1, 3)), VOLUME, 2),
        (keras.layers.ReLU(negative_slope=0.1, threshold=0.2), STEPS, 4),
    ],
)
def test_few_operators(layer, x, count, tmp_path):
    assert len(litert.operators(check(tmp_path, keras, layer, x))) == count
