"""The layers that prepare images, numbers, categories and sound."""

from functools import partial

import keras
import numpy as np
import pytest
import tf_keras
from support.keras_cases import SAMPLES, check_cases, model_of
from support.keras_models import both_versions, check, converted_directly, floats, padded_ids
from support.litert import assert_same, operators, runner

from litesmith.formats.keras import reader
from litesmith.formats.keras.lowerings.preprocessing.images import AUGMENTATIONS
from litesmith.options import Options

MODES = ("int", "one_hot", "multi_hot", "count")
WORDS = ["b", "a", "c"]


def adapted(layer, data):
    layer.adapt(data)
    return layer


def numbers(k):
    layers = k.layers
    return {
        "rescaling": lambda pixels, image: [
            layers.Rescaling(1 / 127.5, -1)(pixels),
            layers.Rescaling([1.0, 2.0, 3.0], [0.0, 0.5, 1.0])(image),
        ],
        "given": lambda x, i: [
            layers.Normalization(mean=list(range(6)), variance=[1, 2, 3, 4, 5, 6])(i),
            layers.Normalization(1, mean=[1, 2, 3, 4], variance=[4, 3, 2, 0], invert=True)(x),
            layers.Normalization(None, mean=1.0, variance=4.0)(x),
        ],
        "adapted": lambda x: [
            adapted(layers.Normalization(axis), floats(9, 4, 6) * 3)(x)
            for axis in (-1, 1, (1, 2), None)
        ],
    }


def images(k):
    layers = k.layers
    methods = ["bilinear", "nearest", "bicubic", "lanczos3", "lanczos5"]
    methods += ["area", "gaussian", "mitchellcubic"] if k is tf_keras else []
    cases = {
        "methods": lambda image: [layers.Resizing(5, 15, method)(image) for method in methods],
        "aspect": lambda image: [
            layers.Resizing(*size, crop_to_aspect_ratio=True)(image) for size in [(5, 5), (3, 11)]
        ],
        "crops": lambda image: [
            layers.CenterCrop(*size)(image) for size in [(5, 6), (10, 7), (8, 12)]
        ],
        "random_crop": lambda image: layers.RandomCrop(4, 5)(image),
    }
    if k is keras:
        cases["antialias"] = lambda image: [
            layers.Resizing(3, 5, method, antialias=True)(image) for method in methods
        ]
        cases["padded"] = lambda image: [
            layers.Resizing(*size, pad_to_aspect_ratio=True, fill_value=2)(image)
            for size in [(5, 5), (3, 11)]
        ]
        cases["channels_first"] = lambda image: [
            layers.Resizing(5, 6, data_format="channels_first")(image),
            layers.CenterCrop(5, 2, data_format="channels_first")(image),
        ]
        cases["contrast"] = lambda image: [
            layers.AutoContrast()(image),
            layers.AutoContrast((-1, 1))(image * np.float32([1, 0, 1])),
        ]
        cases["pipeline"] = lambda image: layers.Pipeline(
            [layers.Rescaling(2.0), layers.RandomFlip(), layers.CenterCrop(4, 4)]
        )(image)
    return cases


def categories(k):
    layers = k.layers
    idf = {"output_mode": "tf_idf", "idf_weights": [0.5, 2.0, 3.0]}
    return {
        "bins": lambda x: [
            layers.Discretization([-1.0, 0.0, 0.5], output_mode=mode)(x[:, 0, :1]) for mode in MODES
        ],
        "adapted_bins": lambda x: adapted(layers.Discretization(num_bins=4), floats(50, 6))(x),
        "encodings": lambda ids: [
            *(layers.CategoryEncoding(6, mode)(ids[:, 0]) for mode in MODES[1:]),
            layers.CategoryEncoding(8, "count", dtype="int32")(ids),
            layers.CategoryEncoding(6, "count")(ids, count_weights=layers.Rescaling(0.5)(ids)),
        ],
        "integers": lambda ids: [
            layers.IntegerLookup(vocabulary=[5, 2, 3])(ids),
            layers.IntegerLookup(vocabulary=[5, 2], mask_token=0, num_oov_indices=3)(ids),
            layers.IntegerLookup(vocabulary=[5, 2], mask_token=0, output_mode="count")(ids),
            layers.IntegerLookup(vocabulary=[50, 20], mask_token=7, invert=True)(ids),
            layers.IntegerLookup(vocabulary=[5, 2, 3], **idf)(ids),
            adapted(layers.IntegerLookup(), [4, 4, 1])(ids),
        ],
        "strings": lambda words, ids: [
            layers.StringLookup(vocabulary=WORDS, mask_token="")(words),
            layers.StringLookup(
                6, vocabulary=WORDS, output_mode="multi_hot", pad_to_max_tokens=True
            )(words),
            layers.StringLookup(vocabulary=WORDS, output_mode="one_hot")(words[:, :1]),
            layers.StringLookup(vocabulary=WORDS, invert=True)(ids),
            adapted(layers.StringLookup(), ["c", "c", "a"])(words),
        ],
        "text": lambda words: layers.TextVectorization(
            standardize=None, split=None, vocabulary=WORDS, output_sequence_length=5
        )(words),
    }


def sounds(k):
    layers = k.layers
    # Its own windows would need SciPy.
    stft = partial(layers.STFTSpectrogram, window=None, scaling=None)
    small = {"fft_length": 32, "sequence_stride": 16, "num_mel_bins": 6}
    return {
        "mel": lambda sound: [
            layers.MelSpectrogram(**small, top_db=20.0, ref_power=2.0)(sound),
            layers.MelSpectrogram(**small, sequence_length=21, window="hamming", mag_exp=1.0)(
                sound
            ),
            layers.MelSpectrogram(24, 24, num_mel_bins=4, power_to_db=False, mag_exp=3.0)(sound),
        ],
        "modes": lambda stereo: [
            stft(mode, 16, 5)(stereo)
            for mode in ("real", "imag", "stft", "psd", "magnitude", "log", "angle")
        ],
        "layouts": lambda stereo, x: [
            stft("psd", 16, padding="same", expand_dims=True)(stereo),
            stft("psd", 4, data_format="channels_first")(x),
            stft("psd", 4, data_format="channels_first", expand_dims=True)(x),
        ],
    }


@both_versions
@pytest.mark.parametrize("cases", [numbers, images, categories])
def test_layers_agree_with_keras(tmp_path, k, cases):
    check_cases(tmp_path, k, cases(k))


@both_versions
def test_statistics_in_an_h5_file(tmp_path, k):
    check_cases(tmp_path, k, {"adapted": numbers(k)["adapted"]}, suffix=".h5")


def test_spectrograms(tmp_path):
    check_cases(tmp_path, keras, sounds(keras), tolerance=1e-4)


@both_versions
def test_images_of_any_size(tmp_path, k):
    cases = {
        name: case for name, case in images(k).items() if name in ("aspect", "crops", "padded")
    }
    check_cases(tmp_path, k, cases, dynamic=(0, 1, 2))


@both_versions
def test_bytes_are_resized_as_floats(tmp_path, k):
    """So does `predict`. Only an eager call of Keras 3 rounds the result to bytes."""
    model, (pixels,) = model_of(k, {"y": lambda pixels: k.layers.Resizing(5, 7)(pixels)})
    model.save(str(tmp_path / "model.keras"))
    actual = runner(converted_directly(tmp_path / "model.keras"))(x0=pixels)
    assert_same(actual["y_0"], model.predict(pixels, verbose=0)["y_0"])


@both_versions
def test_augmentations_vanish(tmp_path, k):
    needs_factor = "Brightness ColorDegeneration Contrast Hue Posterization Rotation Saturation"
    needs_factor += " Sharpness Zoom Height Width"
    arguments = {f"Random{name}": [0.2] for name in needs_factor.split()}
    arguments |= {"RandomTranslation": [0.1, 0.1], "RandomPosterization": [4]}

    names = AUGMENTATIONS if k is keras else (*AUGMENTATIONS, "RandomHeight", "RandomWidth")
    layers = [
        getattr(k.layers, name)(*arguments.get(name, ()))
        for name in names
        if k is keras or hasattr(k.layers, name)
    ]

    def build(x):
        for layer in layers:
            # Keras cannot connect this one in a graph, where it returns its very input.
            x = k.layers.Pipeline([layer])(x) if "equalization" in layer.name else layer(x)
        return k.layers.ReLU()(x)

    assert operators(check(tmp_path, k, build, SAMPLES["image"])) == ["RELU"]


@both_versions
def test_only_keras_3_passes_masks_on(tmp_path, k):
    def build(ids):
        x = k.layers.Embedding(20, 3, mask_zero=True)(ids)
        layers = [k.layers.Rescaling(2.0, 1.0), k.layers.Normalization(None, mean=1, variance=2)]
        return [k.layers.GlobalAveragePooling1D()(layer(x)) for layer in layers]

    check(tmp_path, k, build, padded_ids())


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (lambda image: keras.layers.RandomFlip()(image, training=True), "training=True"),
        (lambda words: keras.layers.Hashing(4)(words), "Hashing"),
        (
            lambda words: keras.layers.TextVectorization(vocabulary=WORDS)(words[:, 0]),
            "splits text",
        ),
        (
            lambda words: keras.layers.StringLookup(vocabulary=WORDS, num_oov_indices=2)(words),
            "hashes",
        ),
    ],
)
def test_refusals(tmp_path, case, cause):
    model_of(keras, {"case": case})[0].save(tmp_path / "model.keras")
    (problem,) = reader.read(tmp_path / "model.keras", Options()).problems["serving_default"]
    assert cause in problem.message
