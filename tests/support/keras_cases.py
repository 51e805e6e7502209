"""Many small cases as the outputs of one Keras model, which is quicker than a model for each.

A case is a function of symbolic tensors. Its parameters' names choose among `SAMPLES`.
"""

from inspect import signature

import keras
import numpy as np

from support.keras_models import answers_of, converted_directly, floats, functional, padded_ids
from support.litert import assert_same, runner

_RANDOM = np.random.default_rng(0)
SAMPLES = {
    "x": floats(2, 4, 6),
    "y": floats(2, 4, 6, seed=1),
    "unit": _RANDOM.uniform(0.1, 0.9, (2, 4, 6)).astype(np.float32),
    "odd": np.float32([[0, np.nan, np.inf, -np.inf], [1, -2.5, 0.5, 300]]),
    "i": _RANDOM.integers(-9, 9, (2, 4, 6), dtype=np.int32),
    "long": _RANDOM.integers(1, 9, (2, 4, 6), dtype=np.int64),
    "ids": padded_ids(2, 7, 6),
    "words": np.array([[b"a", b"", b"zz"], [b"c", b"b", b"c"]], object),
    "image": _RANDOM.uniform(0, 1, (2, 8, 12, 3)).astype(np.float32),
    "pixels": _RANDOM.integers(0, 256, (2, 8, 12, 3), dtype=np.uint8),
    "sound": floats(2, 200),
    "stereo": floats(2, 60, 2),
}


def model_of(k, cases, dynamic=(0,)):
    """Return the model, whose outputs are named after the cases, and its samples."""
    names = sorted({name for case in cases.values() for name in signature(case).parameters})

    def build(*inputs):
        tensors = dict(zip(names, inputs, strict=True))
        return {
            f"{label}_{index}": result
            for label, case in cases.items()
            for index, result in enumerate(
                keras.tree.flatten(case(*(tensors[name] for name in signature(case).parameters)))
            )
        }

    samples = [SAMPLES[name] for name in names]
    return functional(k, build, samples, dynamic, seeded=False), samples


def check_cases(folder, k, cases, *, suffix=".keras", dynamic=(0,), tolerance=2e-5):
    model, samples = model_of(k, cases, dynamic)
    path = folder / f"model{suffix}"
    model.save(str(path))
    actual = runner(converted_directly(path))(**{f"x{i}": x for i, x in enumerate(samples)})
    expected = answers_of(model, samples)
    assert sorted(actual) == sorted(expected)
    for name, y in expected.items():
        try:
            assert_same(actual[name], y, tolerance)
        except AssertionError as error:
            raise AssertionError(f"the case {name} differs") from error
