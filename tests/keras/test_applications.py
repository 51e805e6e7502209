"""Small models of keras.applications, with seeded weights."""

import keras
import pytest
import tf_keras
from keras.src.applications import convnext, inception_resnet_v2
from support.keras_models import assert_agrees, check, converted_directly, floats, seed_weights


@pytest.mark.parametrize(
    ("k", "name", "suffix"),
    [(keras, "MobileNetV3Small", ".keras"), (tf_keras, "MobileNet", ".h5")],
)
def test_it_agrees_with_keras(k, name, suffix, tmp_path):
    options = {"input_shape": (32, 32, 3), "alpha": 0.25, "weights": None, "include_top": False}
    image = k.Input((32, 32, 3), name="image")
    model = seed_weights(getattr(k.applications, name)(input_tensor=image, **options))
    model.save(str(tmp_path / f"m{suffix}"))
    converted = converted_directly(tmp_path / f"m{suffix}")
    assert_agrees(model, converted, [floats(2, 32, 32, 3) * 50], 1e-4)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_the_layers_that_applications_define(suffix, tmp_path):
    def build(x):
        residual = convnext.StochasticDepth(0.2)(convnext.LayerScale(1e-6, 3)(x))
        return inception_resnet_v2.CustomScaleLayer(0.17)([x, residual])

    check(tmp_path, keras, build, floats(2, 4, 4, 3), suffix=suffix)


def test_the_layer_that_keras_2_registers(tmp_path):
    layer = tf_keras.src.applications.inception_resnet_v2.CustomScaleLayer(0.17)
    check(tmp_path, tf_keras, lambda x: layer([x, x * x]), floats(2, 3), suffix=".h5")
