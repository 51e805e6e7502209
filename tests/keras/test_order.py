"""The order of inputs and outputs that a Keras model declares is the order in the file."""

import keras
import numpy as np
import pytest
import tf_keras
from support import litert
from support.tflite_files import numbers

import litesmith
from litesmith import compat as lite

EACH_KERAS = pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras3", "keras2"])
SPEED = numbers(16, 2) * 100
ANGLE = numbers(16, 2, seed=1)


def driver(k, as_dicts=False, names=("speed", "angle")):
    """Neither its inputs nor its outputs are in alphabetical order."""
    speed, angle = (k.Input((2,), name=name) for name in names)
    throttle = k.layers.Subtract(name="throttle")([k.layers.Rescaling(0.01)(speed), angle])
    brake = k.layers.Rescaling(3.0, name="brake")(angle)
    if as_dicts:
        return k.Model({"speed": speed, "angle": angle}, {"throttle": throttle, "brake": brake})
    return k.Model([speed, angle], [throttle, brake])


def assert_right_by_position(model, tolerance=1e-5):
    interpreter = litert.interpreter(model)
    for details, x in zip(interpreter.get_input_details(), (SPEED, ANGLE), strict=True):
        interpreter.set_tensor(details["index"], x[:1])
    interpreter.invoke()
    expected = (SPEED / 100 - ANGLE, ANGLE * 3)
    for details, y in zip(interpreter.get_output_details(), expected, strict=True):
        actual = interpreter.get_tensor(details["index"])
        np.testing.assert_allclose(actual, y[:1], rtol=0, atol=tolerance)


@EACH_KERAS
@pytest.mark.parametrize("suffix", ["", ".keras", ".h5"], ids=["live", "keras", "h5"])
@pytest.mark.parametrize("as_dicts", [False, True], ids=["lists", "dicts"])
def test_the_declared_order_is_kept(k, suffix, as_dicts, tmp_path, out):
    source = driver(k, as_dicts)
    if suffix:
        source.save(tmp_path / f"m{suffix}")
        source = tmp_path / f"m{suffix}"
    result = litesmith.convert(source, out)
    assert list(result.signatures["serving_default"].inputs) == ["speed", "angle"]
    assert_right_by_position(out)


@EACH_KERAS
@pytest.mark.parametrize("names", [("Speed", "Angle"), ("z.speed-0", "9angle")])
def test_names_that_are_no_python_identifiers(k, names, out):
    litesmith.convert(driver(k, names=names), out)
    assert_right_by_position(out)


@EACH_KERAS
def test_compat_keeps_the_order_of_dicts(k):
    converter = lite.TFLiteConverter.from_keras_model(driver(k, as_dicts=True))
    assert converter.get_input_arrays() == ["speed", "angle"]
    assert_right_by_position(converter.convert())


@EACH_KERAS
def test_calibration_by_position_follows_it(k, out):
    result = litesmith.convert(driver(k), out, quantize="int8", calibration=[[SPEED, ANGLE]])
    assert result.warnings == []
    assert_right_by_position(out, 0.05)


def test_an_order_that_the_user_gives_comes_first(out):
    result = litesmith.convert(driver(keras), out, inputs="angle,speed")
    assert list(result.signatures["serving_default"].inputs) == ["angle", "speed"]
