"""Verifying accepts a quantized file that is as good as its mode allows, and no broken one."""

import flatbuffers
import numpy as np
import onnx
import pytest
from support import litert
from support.onnx_models import model_of, numbers

import litesmith
from litesmith.verification import bounds
from litesmith.verification.comparison import differences

SAMPLES = {"x": numbers(12, 64)}
NETWORK = """g (float[1, 64] x) => (float[1, 256] y) {
    a = MatMul(x, first)
    b = Relu(a)
    y = MatMul(b, second)
}"""


def save(path, factor=1.0):
    second = numbers(64, 256) * np.float32(factor)
    onnx.save(model_of(NETWORK, first=numbers(64, 64), second=second), path)
    return path


@pytest.fixture
def source(tmp_path):
    return save(tmp_path / "model.onnx")


def double_a_scale(path):
    """Corrupt the scales of the last layer's weights, and those of its bias to match."""
    root = litert.unpacked(path)
    for tensor in root.subgraphs[0].tensors:
        if tensor.shape[0] == 256 and tensor.quantization:
            tensor.quantization.scale = tensor.quantization.scale * 2
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())


@pytest.mark.parametrize(
    ("mode", "bound"),
    [
        ("fp16", bounds.FLOAT16),
        ("dynamic", bounds.INT8_WEIGHTS),
        ("int16x8", bounds.INT8_WEIGHTS),
        ("int8", bounds.INT8_ACTIVATIONS),
        ("int4", bounds.INT4_WEIGHTS),
    ],
)
def test_the_narrowest_type_chooses_the_bound(mode, bound, source, out):
    result = litesmith.convert(source, out, quantize=mode, calibration=SAMPLES, verify=True)
    assert f"it is quantized, so {bound} passed" in result.verification.caveats


def test_a_file_passes_by_its_noise_unless_a_tolerance_is_given(source, tmp_path, out):
    litesmith.convert(save(tmp_path / "other.onnx", 1.15), out, quantize="int4")
    assert litesmith.verify(source, out, data=SAMPLES).error > 0.1
    with pytest.raises(litesmith.MismatchError):
        litesmith.verify(source, out, data=SAMPLES, tolerance=0.1)


@pytest.mark.parametrize("mode", ["dynamic", "int8"])
def test_a_corrupted_scale_fails(mode, source, out):
    litesmith.convert(source, out, quantize=mode, calibration=SAMPLES)
    double_a_scale(out)
    with pytest.raises(litesmith.MismatchError, match=r"(?s)root mean square.*--max-error"):
        litesmith.verify(source, out, data=SAMPLES)


@pytest.mark.parametrize(("mode", "factor"), [("fp16", 1.03), ("int4", 1.6)])
def test_weights_that_are_off_by_more_than_their_rounding_fail(mode, factor, source, tmp_path, out):
    litesmith.convert(save(tmp_path / "other.onnx", factor), out, quantize=mode)
    with pytest.raises(litesmith.MismatchError):
        litesmith.verify(source, out, data=SAMPLES)


def admits(bound, actual, expected):
    (found,) = differences([{"y": actual}], [{"y": expected}], pooled=True)
    return bound.admits(found)


def test_one_wrong_element_does_not_hide_among_many():
    expected = np.ones(1000)
    assert not admits(bounds.INT8_ACTIVATIONS, np.append(expected[1:], 0), expected)


def test_a_few_labels_may_differ_unless_a_tolerance_is_given():
    labels = np.arange(20)
    assert admits(bounds.INT8_ACTIVATIONS, labels.clip(1), labels)
    assert not admits(bounds.INT8_ACTIVATIONS, labels.clip(10), labels)
    assert not admits(bounds.Bound(0.5), labels.clip(1), labels)
