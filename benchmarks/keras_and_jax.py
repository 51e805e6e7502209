"""Litesmith beside TensorFlow's converter, on a Keras file and on a SavedModel from JAX."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import processes, rivals

_FROM_KERAS = """
import pathlib, sys
import keras, tensorflow as tf
converter = tf.lite.TFLiteConverter.from_keras_model(keras.models.load_model(sys.argv[1]))
pathlib.Path(sys.argv[2]).write_bytes(converter.convert())
"""
_EXPORT_FROM_JAX = """
import os, sys
os.environ["KERAS_BACKEND"] = "jax"
import keras, tensorflow as tf
model = keras.models.load_model(sys.argv[1])
model.export(sys.argv[2], input_signature=[tf.TensorSpec([1, *model.input_shape[1:]])])
"""


def beside_tensorflow(folder: Path) -> Iterator[list[object]]:
    from benchmarks import tensorflow_models

    yield ["Model", "Time", "Peak memory", *rivals.OF_THE_FILE]
    ours = folder / "ours.tflite"
    theirs = folder / "theirs.tflite"
    archive = tensorflow_models.keras_file(folder, "MobileNetV2")
    from_jax = folder / "MobileNetV2-from-JAX"
    if not from_jax.exists():
        processes.run(sys.executable, "-c", _EXPORT_FROM_JAX, archive, from_jax)
    from_keras = rivals.TENSORFLOW_PYTHON, "-c", _FROM_KERAS, archive, theirs
    converters = {
        archive: lambda: processes.run(*from_keras),
        from_jax: lambda: rivals.tensorflow(from_jax, theirs),
    }
    for model, convert in converters.items():
        own, rival = rivals.around(model, ours, convert)
        files = rivals.compare_files(ours, theirs)
        yield [model.name, rival.seconds / own.seconds, rival.megabytes / own.megabytes, *files]
