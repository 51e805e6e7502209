"""Convolutional networks in ONNX, in float and quantized, on the real accelerator."""

import numpy as np
import pytest
from support import gpu, litert
from support.gpu_networks import NetworkMaker
from support.onnx_models import converted, model_of, numbers, session_of
from support.tflite_files import edited

import litesmith

pytestmark = gpu.needed


def errors_of(cases, **options):
    """For each model and its input, the largest error as a share of the largest answer."""
    files = {
        name: (converted(model, target="gpu", **options), [x]) for name, (model, x) in cases.items()
    }
    errors = {}
    for name, outputs in gpu.run_each(files).items():
        assert not isinstance(outputs, str), (name, outputs)
        model, x = cases[name]
        pairs = zip(outputs, session_of(model).run(None, {"x0": x}), strict=True)
        errors[name] = max(np.abs(a - b).max() / max(np.abs(b).max(), 0.05) for a, b in pairs)
    return errors


def test_random_networks():
    cases = {}
    for seed in range(40):
        model, (feed,) = NetworkMaker(seed).graph()
        cases[seed] = model, feed["x0"]
    assert [seed for seed, error in errors_of(cases).items() if not error < 3e-4] == []


@pytest.mark.parametrize("stride", [1, 2])
def test_a_quantized_pointwise_filter_keeps_its_groups(stride):
    text = f"""g (float[2, 8, 4, 5] x0) => (float[2, 6, ?, ?] y) {{
        c = Conv <group = 2, strides = [{stride}, {stride}]> (x0, w)
        y = Relu(c)
    }}"""
    x = numbers(2, 8, 4, 5)
    cases = {"conv": (model_of(text, w=numbers(6, 4, 1, 1)), x)}
    assert errors_of(cases, quantize="int8", calibration=[{"x0": x}])["conv"] < 0.03


def test_a_wide_layer_with_only_its_weights_quantized():
    text = """g (float[1, 7, 200] x0) => (float[1, 7, 301] y) {
        w = DequantizeLinear <axis = 1> (levels, scales)
        y = MatMul(x0, w)
    }"""
    levels = (numbers(200, 301) * 30).astype(np.int8)
    model = model_of(text, levels=levels, scales=abs(numbers(301)) + np.float32(0.1))
    assert len(converted(model, target="gpu")) < 1.2 * levels.size
    assert errors_of({"dense": (model, numbers(1, 7, 200))})["dense"] < 1e-4


def test_an_integer_dense_layer_that_flattens_its_input(tmp_path):
    text = "g (float[1, 2, 3, 4] x0) => (float[1, 5] y) {rows = Flatten(x0) y = MatMul(rows, w)}"
    x = numbers(1, 2, 3, 4)
    model = model_of(text, w=numbers(24, 5))
    content = converted(model, quantize="int8", io_type="int8", calibration=[{"x0": x}])

    def drop_reshape(root):
        reshape, dense = root.subgraphs[0].operators
        dense.inputs = [reshape.inputs[0], *dense.inputs[1:]]
        dense.builtinOptions.keepNumDims = False
        root.subgraphs[0].operators = [dense]

    source = tmp_path / "flattening.tflite"
    source.write_bytes(edited(content, drop_reshape))
    result = litesmith.convert(source, tmp_path / "gpu.tflite", target="gpu")
    levels = (x * 100).astype(np.int8)
    (actual,) = gpu.run(result.path.read_bytes(), [levels])
    np.testing.assert_allclose(actual, litert.runner(source)(x0=levels)["y"], atol=1)
