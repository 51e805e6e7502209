"""Modes for single layers, --max-error, and what is reported."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from support import command, litert
from support.onnx_models import model_of, numbers, session_of

import litesmith

X = numbers(32, 64)
DATA = {"x": X}
# One large weight in each column leaves few levels for the others, which alone matter.
SPIKY = np.concatenate([np.full((1, 64), 300, np.float32), numbers(63, 64)])


def touchy():
    first = numbers(64, 64, seed=1) * (np.arange(64) > 0) / 4
    return model_of(
        """g (float[n, 64] x) => (float[n, 16] y) {
            [calm] a = MatMul(x, first)
            [bend] b = Tanh(a)
            [spiky] c = MatMul(b, second)
            [shrink] d = Mul(c, eighth)
            [squash] e = Tanh(d)
            [last] y = MatMul(e, third)
        }""",
        first=np.float32(first),
        second=SPIKY,
        eighth=np.float32(1 / 8),
        third=numbers(64, 16),
    )


@pytest.fixture
def source(tmp_path):
    onnx.save(touchy(), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def dense_layers(path):
    """The types of each dense layer's input and weights, and the number of the weights' scales."""
    names = {v: k.lower() for k, v in vars(litert.schema.TensorType).items() if k.isupper()}
    (graph,) = litert.unpacked(path).subgraphs
    pairs = zip(graph.operators, litert.operators(path), strict=True)
    layers = [[graph.tensors[i] for i in x.inputs[:2]] for x, n in pairs if n == "FULLY_CONNECTED"]
    return [f"{names[x.type]}*{names[w.type]}" for x, w in layers], [w for _, w in layers]


def answers(path):
    return litert.runner(path)(x=X)["y"], session_of(touchy()).run(None, DATA)[0]


@pytest.mark.parametrize(
    ("mode", "others"), [("dynamic", "float32*int8"), ("int8", "int8*int8"), ("int4", None)]
)
def test_max_error_steps_back_only_the_worst_layer(mode, others, source, out):
    plain = litesmith.convert(source, out, quantize=mode, calibration=DATA)
    assert plain.quantization.layers[0].name == "spiky"
    assert "--max-error" in plain.warnings[-1]
    bound = 0.1 if others else 0.04
    result = litesmith.convert(source, out, quantize=mode, calibration=DATA, max_error=bound)
    litert.assert_same(*answers(out), bound)
    assert result.quantization.kept_float == ["spiky"]
    assert result.quantization.modes["spiky"] == "fp16"
    if others:
        assert dense_layers(out)[0] == [others, "float32*float32", others]
    else:
        assert "dynamic" in result.quantization.modes.values()


def test_each_layer_has_its_own_mode(source, out, tmp_path):
    np.savez(tmp_path / "data.npz", **DATA)
    flags = "--quantize int8 --layer-mode *=int4 --layer-mode calm=int16x8 --keep-float sp*y"
    flags = [*flags.split(), "--calibration", tmp_path / "data.npz"]
    assert command.run("convert", source, "-o", out, *flags) == 0
    assert dense_layers(out)[0] == ["int16*int8", "float32*float32", "float32*int4"]
    litert.assert_same(*answers(out), 0.15)


def test_a_pattern_does_not_match_what_was_folded_into_a_layer(tmp_path, out):
    text = """g (float[n, 64] x) => (float[n, 64] y) {
        [block_norm] a = LayerNormalization(x, gain)
        [dense] b = MatMul(a, w)
        [scale_after] y = Mul(b, gain)
    }"""
    onnx.save(model_of(text, gain=numbers(64), w=numbers(64, 64)), source := tmp_path / "m.onnx")
    for pattern, expected in (("norm", "int8"), ("after", "int8"), ("dense", "float32")):
        result = litesmith.convert(source, out, quantize="dynamic", keep_float=pattern)
        assert dense_layers(out)[0] == [f"float32*{expected}"]
        assert any("folded" in each for each in result.warnings) == (pattern == "after")


@pytest.mark.parametrize("mode", ["dynamic", "int8"])
def test_per_tensor(mode, source, out):
    calibration = DATA if mode == "int8" else None
    options = {"quantize": mode, "calibration": calibration, "keep_float": "spiky"}
    litesmith.convert(source, out, per_tensor=True, **options)
    first, _, last = dense_layers(out)[1]
    assert len(first.quantization.scale) == len(last.quantization.scale) == 1
    litert.assert_same(*answers(out), 0.05)


def test_integer_only_names_what_cannot_be(tmp_path, out):
    text = "g (float[n, 64] x) => (float[n, 64] y) { a = MatMul(x, w) [wave] y = Sin(a) }"
    onnx.save(model_of(text, w=numbers(64, 64)), source := tmp_path / "m.onnx")
    with pytest.raises(litesmith.ConversionError, match="no int8 kernel") as caught:
        litesmith.convert(source, out, quantize="int8", calibration=DATA, integer_only=True)
    assert [problem.node for problem in caught.value.errors] == ["wave"]


def test_the_figures_are_those_of_the_file(source, out, tmp_path):
    options = {"calibration": {"x": numbers(40, 64)}, "report": tmp_path / "report.json"}
    options |= {"quantize": "int4", "keep_float": "spiky", "data": DATA}
    cost = litesmith.convert(source, out, **options).quantization
    actual, expected = answers(out)
    lengths = np.linalg.norm(actual, axis=1) * np.linalg.norm(expected, axis=1)
    ratio = np.square(expected).sum() / np.square(actual - expected).sum()
    assert (cost.measured_on, cost.samples) == ("data", len(X))
    assert cost.error == pytest.approx(abs(actual - expected).max() / abs(expected).max(), 1e-3)
    assert cost.cosines["y"] == pytest.approx(np.mean((actual * expected).sum(1) / lengths), 1e-3)
    assert cost.decibels["y"] == pytest.approx(10 * np.log10(ratio), abs=0.01)
    assert cost.top_class["y"] == np.mean(actual.argmax(1) == expected.argmax(1)) < 1
    assert json.loads(options["report"].read_text())["quantization"]["cosines"] == cost.cosines


def test_samples_that_are_held_out_are_not_calibrated_on(source, out):
    x = X.copy()
    x[4] *= 50
    cost = litesmith.convert(source, out, quantize="int8", calibration={"x": x}, io_type="int8")
    assert (cost.quantization.measured_on, cost.quantization.samples) == ("held out", 4)
    assert litert.interpreter(out).get_input_details()[0]["quantization"][0] < 2.01 / 255


def test_a_slow_mode_is_named(source, out):
    result = litesmith.convert(source, out, quantize="int16x8", calibration=DATA)
    assert "int16x8 will be slower than float" in result.warnings[0]


def test_quantizing_imports_no_framework(source, out, tmp_path):
    np.savez(tmp_path / "data.npz", **DATA)
    program = f"""
import sys, litesmith
litesmith.convert({str(source)!r}, {str(out)!r}, quantize="int8", calibration="data.npz")
print(*sys.modules)"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert b"litesmith.quantize.planning" in done.stdout.split()
    assert not {b"onnx", b"tensorflow", b"litert_quantizer"} & set(done.stdout.split())
