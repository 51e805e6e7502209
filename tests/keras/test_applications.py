"""Small models of keras.applications, with seeded weights."""

import keras
import pytest
import tf_keras
from support.keras_models import assert_agrees, converted_directly, floats, seed_weights


@pytest.mark.parametrize(
    ("k", "name", "suffix"),
    [(keras, "MobileNetV3Small", ".keras"), (tf_keras, "MobileNet", ".h5")],
)
def test_it_agrees_with_keras(k, name, suffix, tmp_path):
    options = {"input_shape": (32, 32, 3), "alpha": 0.25, "weights": None, "include_top": False}
    model = seed_weights(getattr(k.applications, name)(**options))
    model.save(str(tmp_path / f"m{suffix}"))
    converted = converted_directly(tmp_path / f"m{suffix}")
    assert_agrees(model, converted, [floats(2, 32, 32, 3) * 50], 1e-4)
