"""Full-size TensorFlow models with random weights. Each is built once, and kept."""

from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

APPLICATIONS = (
    "ConvNeXtTiny DenseNet121 EfficientNetB0 MobileNetV2 MobileNetV3Small ResNet50".split()
)
LARGE_SIZE, LARGE_COUNT = 8192, 10


def all_in(folder: Path) -> list[Path]:
    builders = {name: lambda name=name: _application(name) for name in APPLICATIONS}
    builders |= {
        "Encoder": _encoder,
        "UNet": _unet,
        "MobileNet.pb": lambda: _application("MobileNet"),
    }
    return [_saved(folder / name, build) for name, build in builders.items()]


def keras_file(folder: Path, name: str) -> Path:
    return _saved(folder / f"{name}.keras", lambda: _application(name))


def large(folder: Path) -> tuple[Path, Path]:
    """A model past 2 GB, and a file with an input and TensorFlow's answer."""
    path, sample = folder / "large", folder / "large.npz"
    if not sample.exists():
        rng, root = np.random.default_rng(0), tf.Module()
        shape, scale = (LARGE_SIZE, LARGE_SIZE), np.float32(LARGE_SIZE**-0.5)
        root.matrices = [
            tf.Variable(rng.standard_normal(shape, np.float32) * scale) for _ in range(LARGE_COUNT)
        ]

        @tf.function(input_signature=[tf.TensorSpec([None, LARGE_SIZE], name="x")])
        def serve(x):
            for matrix in root.matrices:
                x = tf.tanh(x @ matrix)
            return {"y": x}

        tf.saved_model.save(root, str(path), serve)
        x = rng.standard_normal((1, LARGE_SIZE), np.float32)
        np.savez(sample, x=x, y=serve(x)["y"])
    return path, sample


def _saved(path: Path, build: Callable[[], keras.Model]) -> Path:
    if path.exists():
        return path
    keras.utils.set_random_seed(0)
    model, rng = build(), np.random.default_rng(0)
    for weight in model.weights:  # zeros and ones would fold away, unlike trained numbers
        if len(weight.shape) == 1:
            weight.assign(weight + rng.uniform(0, 0.1, weight.shape).astype(np.float32))
    if path.suffix == ".pb":
        spec = tf.TensorSpec([1, *model.input_shape[1:]], name="x")
        function = tf.function(lambda x: model(x)).get_concrete_function(spec)
        graph = convert_variables_to_constants_v2(function).graph
        path.write_bytes(graph.as_graph_def().SerializeToString())
    elif path.suffix == ".keras":
        model.save(path)
    else:
        model.export(str(path), verbose=False)
    return path


def _application(name: str) -> keras.Model:
    return getattr(keras.applications, name)(weights=None, input_shape=(224, 224, 3))


def _encoder(width: int = 384) -> keras.Model:
    tokens = keras.Input([128], dtype="int32")
    x = layers.Embedding(30_000, width)(tokens)
    for _ in range(6):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(12, width // 12)(x, x))
        hidden = layers.Dense(4 * width, activation="gelu")(x)
        x = layers.LayerNormalization()(x + layers.Dense(width)(hidden))
    return keras.Model(tokens, x)


def _unet() -> keras.Model:
    def level(x, widths):
        x = layers.Conv2D(widths[0], 3, padding="same", activation="relu")(x)
        if not widths[1:]:
            return x
        below = level(layers.MaxPooling2D()(x), widths[1:])
        joined = layers.Concatenate()([x, layers.Conv2DTranspose(widths[0], 2, 2)(below)])
        return layers.Conv2D(widths[0], 3, padding="same", activation="relu")(joined)

    image = keras.Input([128, 128, 3])
    return keras.Model(image, layers.Conv2D(2, 1)(level(image, [32, 64, 128, 256])))
