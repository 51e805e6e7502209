"""Builds Keras models with seeded weights, and compares their conversions with Keras itself."""

import keras
import numpy as np
import pytest
import tf_keras

import litesmith
from litesmith.formats.keras import reader
from litesmith.options import Options
from support.litert import assert_same, runner

both_versions = pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras3", "keras2"])


def floats(*shape, seed=0):
    """A sample. Its first size is the batch."""
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def padded_ids(batch=3, length=7, count=20):
    """Token ids, with zeros at the end of the first row and in the middle of the last."""
    ids = np.random.default_rng(0).integers(1, count, (batch, length), dtype=np.int32)
    ids[0, length // 2 :] = 0
    ids[-1, 1] = 0
    return ids


def seed_weights(model):
    rng = np.random.default_rng(0)
    for weight in model.weights:
        shape = tuple(weight.shape)
        if "variance" in weight.name:
            weight.assign(rng.uniform(0.5, 2, shape).astype(np.float32))
        elif "float32" in str(weight.dtype):
            weight.assign(rng.normal(0, 0.3, shape).astype(np.float32))
    return model


def functional(k, build, samples, dynamic=(0,), seeded=True):
    """`build` takes one symbolic tensor for each sample. The `dynamic` axes get no size."""
    inputs = []
    for index, x in enumerate(samples):
        shape = [None if axis in dynamic else size for axis, size in enumerate(x.shape)]
        dtype = "string" if x.dtype.kind in "OSU" else x.dtype.name
        inputs.append(k.Input(shape[1:], batch_size=shape[0], name=f"x{index}", dtype=dtype))
    model = k.Model(inputs if len(inputs) > 1 else inputs[0], build(*inputs))
    return seed_weights(model) if seeded else model


def converted_directly(path, **options):
    """The .tflite file's bytes. It fails if the file would go through Keras instead."""
    problems = reader.read(path, Options()).problems["serving_default"]
    assert not problems, [problem.message for problem in problems]
    out = path.with_name("converted.tflite")
    litesmith.convert(path, out, **options)
    return out.read_bytes()


def answers_of(model, samples):
    """Keras's answers, by the names that a conversion gives them."""
    tensors = [keras.ops.convert_to_tensor(x) for x in samples]
    results = model(tensors if len(tensors) > 1 else tensors[0], training=False)
    if not isinstance(results, dict):
        flat = keras.tree.flatten(results)
        is_keras_2 = isinstance(model, tf_keras.Model)
        names = model.output_names if is_keras_2 else [f"output_{i}" for i in range(len(flat))]
        results = dict(zip(names, flat, strict=True))
    return {name: np.asarray(y) for name, y in results.items()}


def assert_agrees(model, converted, samples, tolerance=2e-5):
    names = [x.name.partition(":")[0] for x in model.inputs]
    actual = runner(converted)(**dict(zip(names, samples, strict=True)))
    expected = answers_of(model, samples)
    assert sorted(actual) == sorted(expected)
    for name, y in expected.items():
        assert_same(actual[name], y, tolerance)


def check(folder, k, build, *samples, suffix=".keras", dynamic=(0,), tolerance=2e-5, **options):
    """Save the model, convert the file and compare. Return the .tflite file's bytes."""
    model = functional(k, build, samples, dynamic)
    path = folder / f"model{suffix}"
    model.save(str(path))
    converted = converted_directly(path, **options)
    assert_agrees(model, converted, samples, tolerance)
    return converted
