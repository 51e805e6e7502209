"""Files from ONNX Runtime's `quantize_dynamic`, compared with ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantType, quantize_dynamic
from support import litert, other_runtimes
from support.onnx_models import check, converted, model_of, numbers, session_of

import litesmith

NOISE = 0.02
DENSE = """g (float[n, 5, 48] x) => (float[n, 5, 40] y) {
    product = MatMul(x, w)
    sum = Add(product, b)
    y = Relu(sum)
}"""
X = numbers(2, 5, 48)
PATTERN = """g (float[3, 300] x) => (float[3, 4] y {outputs}) {{
    levels, scale, zero = DynamicQuantizeLinear(x)
    sums = MatMulInteger(levels, w, {zero}, w_zero)
    floats = Cast <to = 1> (sums)
    factor = Mul(w_scale, {scale})
    y = Mul(factor, floats)
}}"""


def quantized(model, folder, **options):
    quantize_dynamic(model, folder / "model.onnx", **options)
    return onnx.load(folder / "model.onnx")


def dense(folder, shift=0.0, **options):
    weights = numbers(48, 40) * np.linspace(0.5, 1, 40, dtype=np.float32) + np.float32(shift)
    return quantized(model_of(DENSE, w=weights, b=numbers(40)), folder, **options)


def pattern(zero="zero", scale="scale", outputs="", **constants):
    weights = (numbers(300, 4) * 100).astype(np.int8)
    defaults = {"w": weights, "w_zero": np.int8(0), "w_scale": np.float32(0.01)}
    text = PATTERN.format(zero=zero, scale=scale, outputs=outputs)
    return model_of(text, **defaults | constants)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dense_layer_is_one_kernel(per_channel, tmp_path):
    model = dense(tmp_path, per_channel=per_channel)
    assert check(model, {"x": X}, {"x": X[:1]}, tolerance=NOISE) == ["FULLY_CONNECTED"]


@pytest.mark.parametrize("shift", [0, 0.6, -0.6, 2])
@pytest.mark.parametrize("per_channel", [False, True])
def test_unsigned_weights_with_any_zero_point(shift, per_channel, tmp_path):
    model = dense(tmp_path, shift, weight_type=QuantType.QUInt8, per_channel=per_channel)
    assert "ROUND" not in check(model, {"x": X}, tolerance=NOISE)


@pytest.mark.parametrize(("lowest", "is_hybrid"), [(1, True), (0, False)])
@pytest.mark.parametrize("zero", [0, 30, 128, 255])
def test_the_correction_for_a_zero_point_is_exact(zero, lowest, is_hybrid):
    """Whole numbers from -128 to 127 in each row leave neither runtime anything to round."""
    random = np.random.default_rng(0)
    x = random.integers(-128, 128, (3, 300)).astype(np.float32)
    x[:, :2] = -128, 127
    weights = random.integers(lowest, 256, (300, 4)).astype(np.uint8)
    weights[:2] = [[lowest], [255]]
    operators = check(pattern(w=weights, w_zero=np.uint8(zero)), {"x": x})
    assert ("DEQUANTIZE" not in operators) == is_hybrid


@pytest.mark.parametrize("shift", [0, 0.5])
@pytest.mark.parametrize(
    ("attributes", "filters", "size", "is_hybrid"),
    [
        ("pads = [1, 0, 1, 2]", (12, 8, 3, 3), (9, 9), True),
        ("pads = [2, 2, 2, 2], dilations = [2, 2]", (12, 8, 3, 3), (9, 9), True),
        ("strides = [2]", (12, 8, 3), (9,), True),
        ("group = 8", (8, 1, 3, 3), (9, 9), False),
        ("group = 2", (12, 4, 3, 3), (9, 9), False),
        ("group = 1", (12, 8, 2, 2, 2), (4, 4, 4), False),
    ],
)
def test_convolutions(attributes, filters, size, is_hybrid, shift, tmp_path):
    x = numbers(2, 8, *size)
    result = ", ".join("abcde"[: x.ndim])
    text = (
        f"g (float{list(x.shape)} x) => (float[{result}] y) {{y = Conv <{attributes}> (x, w, b)}}"
    )
    weights = numbers(*filters) * np.float32(0.9) + np.float32(shift)
    weights[0].flat[0] = shift - 1  # the extremes are in different channels
    weights[1].flat[0] = shift + 1
    model = model_of(text, w=weights, b=numbers(filters[0]))
    model = quantized(model, tmp_path, weight_type=QuantType.QUInt8)
    operators = check(model, {"x": x}, tolerance=NOISE)
    assert "ROUND" not in operators
    assert ("DEQUANTIZE" not in operators) == is_hybrid


def test_a_table_stays_in_eight_bits(tmp_path):
    text = "g (int64[3] x) => (float[3, 64] y) { y = Gather(table, x) }"
    model = quantized(model_of(text, table=numbers(200, 64) + np.float32(0.4)), tmp_path)
    check(model, {"x": np.int64([0, 199, -2])})
    assert len(converted(model)) < 200 * 64 * 1.5


@pytest.mark.parametrize(
    "changes",
    [
        {"zero": "other", "other": np.uint8(7)},
        {"scale": "other", "other": np.float32(0.5)},
        {"w_scale": np.float32([[1], [2], [3]])},
        {"w_scale": np.float32(-1)},
    ],
)
def test_anything_but_the_whole_pattern_stays_exact(changes):
    assert "ROUND" in check(pattern(**changes), {"x": numbers(3, 300)})


@pytest.mark.parametrize(("outputs", "count"), [("", 0), (", int32[3, 4] sums", 1)])
def test_only_sums_that_remain_are_warned_of(outputs, count, tmp_path):
    model = pattern(outputs=outputs)
    check(model, {"x": numbers(3, 300)}, tolerance=NOISE)
    onnx.save(model, tmp_path / "model.onnx")
    result = litesmith.convert(tmp_path / "model.onnx", tmp_path / "out.tflite")
    assert sum("16,777,216" in warning for warning in result.warnings) == count


def test_disabling_keeps_the_arithmetic_of_onnx_runtime(tmp_path):
    assert "ROUND" in check(dense(tmp_path), {"x": X}, disable="dynamic-kernels")


def test_verify_accepts_the_rounding_noise(tmp_path):
    dense(tmp_path)
    result = litesmith.convert(tmp_path / "model.onnx", tmp_path / "out.tflite", verify=True)
    assert 0 < result.verification.error < NOISE


@other_runtimes.needed
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("target", ["tflite-2.14", "micro"])
def test_other_targets(target, per_channel, tmp_path):
    model = dense(tmp_path, per_channel=per_channel)
    out = tmp_path / "out.tflite"
    out.write_bytes(converted(model, target=target, shapes={"x": X.shape}))
    assert ("DEQUANTIZE" in litert.operators(out)) == (target == "micro")
    (expected,) = session_of(model).run(None, {"x": X})
    ((actual,),) = other_runtimes.run(target, out, [[X]])
    litert.assert_same(actual, expected, NOISE)


@other_runtimes.needed
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("target", ["tflite-2.14", "micro"])
def test_unsigned_weights_on_other_targets(target, per_channel, tmp_path):
    model = dense(tmp_path, 0.6, weight_type=QuantType.QUInt8, per_channel=per_channel)
    out = tmp_path / "out.tflite"
    out.write_bytes(converted(model, target=target, shapes={"x": X.shape}))
    (expected,) = session_of(model).run(None, {"x": X})
    ((actual,),) = other_runtimes.run(target, out, [[X]])
    litert.assert_same(actual, expected, NOISE)


def test_micro_refuses_to_dequantize_by_channel(tmp_path):
    model = dense(tmp_path, per_channel=True)
    with pytest.raises(litesmith.ConversionError, match="one scale for the whole tensor"):
        converted(model, target="micro", disable="scale_channels_apart")
