"""`--verify --target gpu`, on the real accelerator."""

import numpy as np
import onnx
import pytest
from support import command, gpu
from support.onnx_models import ints, model_of, numbers

import litesmith
from litesmith import ops
from litesmith.diagnostics.errors import ConversionError, MismatchError
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Builder, Graph, Model, Type
from litesmith.ir.types import FLOAT32
from litesmith.program import build_program
from litesmith.verification import accelerator
from litesmith.verification.accelerator import find_accelerator

DENSE = "g (float[1,8] x) => (y) { p = MatMul(x, w) y = Tanh(p) }"
FOUND = []


@pytest.fixture(autouse=True)
def driver(monkeypatch):
    for name, value in gpu.VARIABLES.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(accelerator, "find_accelerator", find_once)


def find_once(scratch):
    """Saves each test a process."""
    if not FOUND:
        FOUND.append(find_accelerator(scratch))
    return FOUND[0]


def saved(out, text, **constants):
    onnx.save(model_of(text, **constants), source := out.with_suffix(".onnx"))
    return source


def verified(out, text, constants=(), **options):
    source = saved(out, text, **dict(constants))
    return litesmith.convert(source, out, target="gpu", verify=True, **options).verification


def verified_unfitted(out, text, constants=(), **options):
    """The file is made for the CPU, so nothing keeps it from the accelerator's faults."""
    source = saved(out, text, **dict(constants))
    litesmith.convert(source, out)
    return litesmith.verify(source, out, target="gpu", **options)


@gpu.needed
def test_the_summary_gives_the_device_and_both_errors(out, capsys):
    source = saved(out, DENSE, w=numbers(8, 8))
    assert command.run("convert", source, "-o", out, "--target", "gpu", "--verify") == 0
    said = capsys.readouterr().out
    assert "on the GPU accelerator (llvmpipe" in said
    assert "in float32 and" in said
    assert "in float16" in said


@gpu.needed
def test_the_verify_command_takes_the_target_and_the_fallback(out, capsys):
    text = "g (float[1,8] x) => (y) { t = Tanh(x) y = Slice(t, start, stop, axis, step) }"
    source = saved(out, text, start=ints(6), stop=ints(0), axis=ints(1), step=ints(-2))
    litesmith.convert(source, out)
    assert command.run("verify", source, out, "--allow-cpu-fallback") == 2
    assert command.run("verify", source, out, "--target", "gpu", "--allow-cpu-fallback") == 0
    assert "operators to the CPU" in capsys.readouterr().out


def test_the_fallback_goes_with_calibration_and_with_finding_a_mismatch(out):
    options = {"target": "gpu", "allow_cpu_fallback": True}
    source = saved(out, DENSE, w=numbers(8, 8))
    litesmith.convert(source, out, quantize="int8", calibration={"x": numbers(16, 8)}, **options)
    litesmith.convert(source, out, **options)
    with pytest.raises(MismatchError):
        litesmith.verify(saved(out, DENSE, w=numbers(8, 8, seed=1)), out, **options)


def test_without_an_accelerator_it_says_how_to_get_one(out, monkeypatch):
    monkeypatch.setattr(accelerator, "find_accelerator", find_accelerator)
    monkeypatch.setenv("VK_ICD_FILENAMES", str(out.with_suffix(".json")))
    result = verified(out, DENSE, {"w": numbers(8, 8)})
    assert result.accelerator is None
    assert result.float16_error is None
    assert result.error < 1e-5
    assert "on the CPU only" in result.caveats[0]
    assert "mesa-lavapipe" in result.caveats[0]


def test_other_targets_start_no_accelerator(out, monkeypatch):
    monkeypatch.setattr(accelerator, "find_accelerator", None)
    result = litesmith.convert(saved(out, DENSE, w=numbers(8, 8)), out, verify=True)
    assert result.verification.accelerator is None


@gpu.needed
def test_a_fault_of_the_accelerator_is_told_from_a_wrong_conversion(out):
    with pytest.raises(MismatchError, match=r"right on the CPU, but on the GPU .* in float32"):
        verified_unfitted(out, "g (float[1,8] x) => (y) { y = LeakyRelu<alpha=3.0>(x) }")


@gpu.needed
def test_a_wrong_file_is_not_blamed_on_the_accelerator(out):
    litesmith.convert(saved(out, DENSE, w=numbers(8, 8)), out, target="gpu")
    with pytest.raises(MismatchError) as caught:
        litesmith.verify(saved(out, DENSE, w=numbers(8, 8, seed=1)), out, target="gpu")
    assert "GPU" not in str(caught.value)


@gpu.needed
def test_an_abort_is_a_failure_and_not_our_end(out):
    with pytest.raises(MismatchError, match=r"fails on the GPU .* Check failed"):
        verified_unfitted(out, "g (float[1,1,4,4] x) => (y) { y = MatMul(x, x) }")


@gpu.needed
def test_operators_on_the_cpu_fail_unless_they_are_allowed(out):
    text = "g (float[1,8] x) => (y) { t = Tanh(x) y = Slice(t, start, stop, axis, step) }"
    constants = {"start": ints(6), "stop": ints(0), "axis": ints(1), "step": ints(-2)}
    with pytest.raises(MismatchError, match="does not take all of it"):
        verified_unfitted(out, text, constants)
    result = verified_unfitted(out, text, constants, allow_cpu_fallback=True)
    assert any("operators to the CPU" in caveat for caveat in result.caveats)


@gpu.needed
def test_an_overflow_in_float16_fails_and_names_its_tensor(out):
    text = "g (float[1,8] x) => (y) { p = Add(x, c) [growth] e = Mul(p, p) y = Sqrt(e) }"
    with pytest.raises(MismatchError, match=r"but in float16.* infinite or NaN.* 'growth' reaches"):
        verified(out, text, {"c": np.float32(300)}, data=np.ones((1, 8), np.float32))
    assert not out.exists()


# Near 1,024 float16 has steps of 1, and near 256 of 1/4.
CANCELLING = "g (float[1,256] x) => (y) { t = Add(x, c) r = Abs(t) y = Sub(r, c) }"


@gpu.needed
def test_a_large_error_in_float16_is_a_caveat_and_a_larger_one_fails(out):
    result = verified(out, CANCELLING, {"c": np.float32(256)})
    assert result.error < 1e-4
    assert 0.05 < result.float16_error < 0.2
    assert any(caveat.startswith("FLOAT16 LOSES ACCURACY") for caveat in result.caveats)
    with pytest.raises(MismatchError, match=r"but in float16.* is off by"):
        verified(out, CANCELLING, {"c": np.float32(2048)})


@gpu.needed
def test_int64_and_bool_inputs_and_outputs(out):
    text = """g (int64[1,4] n, bool[1,4] keep, float[1,4] x) => (y, twice, positive) {
        t = Tanh(x) y = Where(keep, x, t) twice = Add(n, n) positive = Greater(x, zero) }"""
    result = verified(out, text, {"zero": np.float32(0)})
    assert result.accelerator
    assert 0 < result.float16_error < 1e-3


def test_data_beyond_int32_is_refused(out):
    with pytest.raises(ConversionError, match="'n' does not fit the converted model's int32"):
        verified(out, "g (int64[1] n) => (y) { y = Add(n, n) }", data=ints(1 << 40))


@gpu.needed
def test_a_table_that_fits_the_gpu_only_in_float16(out):
    table = np.tile(numbers(2, 1024), (16500, 1))  # its buffers end at 128 MiB
    result = verified(out, "g (int32[4] ids) => (y) { y = Gather(w, ids) }", {"w": table})
    assert 0 < result.float16_error < 1e-3
    assert "too large to try there in float32: RESOURCE_EXHAUSTED" in result.caveats[1]


@gpu.needed
def test_dynamic_sizes(out):
    result = verified_unfitted(out, "g (float[n,8] x) => (y) { y = Tanh(x) }")
    assert result.runs == 2
    assert 0 < result.float16_error < 2e-3


@gpu.needed
@pytest.mark.parametrize(
    "options", [{"quantize": "fp16"}, {"quantize": "int8", "io_type": "int8"}], ids=["fp16", "int8"]
)
def test_quantized_files(options, out):
    if "io_type" in options:
        options = {**options, "calibration": numbers(32, 8)}
    result = verified(out, DENSE, {"w": numbers(8, 8)}, **options)
    assert result.accelerator
    assert 0 < result.float16_error < 0.05


@gpu.needed
def test_a_quantized_source_may_differ_by_levels(out):
    text = "g (float[1,64] x) => (y) { p = MatMul(x, w) t = Relu(p) y = MatMul(t, w) }"
    source = saved(out, text, w=numbers(64, 64))
    litesmith.convert(source, out, quantize="int8", io_type="int8", calibration=numbers(32, 64))
    result = litesmith.verify(out, out, target="gpu")
    assert 0 < result.float16_error < 0.05
    assert any("integer layers in float" in caveat for caveat in result.caveats)


@gpu.needed
def test_each_signature_is_tried(out):
    graphs = {"first": Graph(), "second": Graph()}
    for graph, shift in zip(graphs.values(), (1, 12), strict=True):
        with Builder(graph):
            graph.set_outputs(["y"], [ops.exp(graph.add_input("x", Type(FLOAT32, (1, 8))) + shift)])
    with out.open("w+b") as file:
        write(build_program(Model(graphs)), file)
    with pytest.raises(MismatchError, match="but in float16"):
        litesmith.verify(out, out, target="gpu")
