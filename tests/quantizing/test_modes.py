"""Each mode of --quantize, and what is said about its cost."""

import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import command, litert, other_runtimes
from support.quantizable import IMAGE, SAMPLES, answer, error, network, operand_types, save
from support.tflite_files import from_tensorflow, numbers

import litesmith

EXAMPLES = Path(__file__).parents[2] / "examples"
DATA = {"x": SAMPLES}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save(tmp_path_factory.mktemp("model"), network)


@pytest.mark.parametrize(
    ("mode", "weights", "activations", "share", "tolerance"),
    [
        ("fp16", "float32 float32 float32", "float32", 0.58, 1e-3),
        ("dynamic", "int8 float32 int8", "float32", 0.45, 0.02),
        ("int8", "int8 int8 int8", "int8", 0.4, 0.05),
        ("int16x8", "int8 int8 int8", "int16", 0.4, 0.02),
        ("int4", "int8 float32 int4", "float32", 0.36, 0.15),
    ],
)
def test_mode(model, mode, weights, activations, share, tolerance, out):
    size = litesmith.convert(model, out).size
    result = litesmith.convert(model, out, quantize=mode, calibration=DATA, data=DATA)
    layers = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
    assert [operand_types(out, layer, 1)[0] for layer in layers] == weights.split()
    assert operand_types(out, "CONV_2D", 0) == [activations]
    assert result.size < size * share
    assert result.signatures["serving_default"].inputs == {"x": "float32[?,8,8,4]"}
    assert list(litert.runner(out)(x=SAMPLES)) == ["output_0"]
    assert not any(buffer.offset for buffer in litert.unpacked(out).buffers)
    for kernels in litert.KERNEL_SETS:
        assert 0 < error(out, network, kernels=kernels) < tolerance
    assert result.quantization.error == pytest.approx(error(out, network), rel=0.3)


def test_an_activation_between_layers_is_integer_too(model, out):
    litesmith.convert(model, out, quantize="int8", calibration=DATA)
    assert operand_types(out, "LEAKY_RELU", 0) == ["int8"]


@pytest.mark.parametrize(
    ("mode", "io_type", "types"),
    [
        ("int8", "int8", "int8 int8"),
        ("int8", "uint8, float32", "uint8 float32"),
        ("int16x8", "int16", "int16 int16"),
    ],
)
def test_integer_inputs_and_outputs(model, mode, io_type, types, out):
    result = litesmith.convert(model, out, quantize=mode, calibration=DATA, io_type=io_type)
    signature = result.signatures["serving_default"]
    assert signature.inputs == {"x": f"{types.split()[0]}[?,8,8,4]"}
    assert signature.outputs == {"output_0": f"{types.split()[1]}[?,16]"}
    assert (litert.operators(out)[0] == "QUANTIZE") == ("uint8" in types)
    assert error(out, network) < 0.05


def test_an_embedding_is_looked_up_as_integers(tmp_path, out):
    def lookup(ids):
        return tf.gather(numbers(100, 64), ids)

    litesmith.convert(save(tmp_path / "m", lookup, [None], tf.int32), out, quantize="dynamic")
    assert operand_types(out, "GATHER", 0) == ["int8"]
    assert error(out, lookup, np.arange(100, dtype=np.int32)) < 1 / 250


@pytest.mark.parametrize("mode", ["fp16", "dynamic"])
def test_weights_that_do_not_fit_stay_float(mode, tmp_path, out):
    matrix = numbers(64, 64)
    matrix[0, 0] = 1e5 if mode == "fp16" else np.inf
    result = litesmith.convert(
        save(tmp_path / "m", lambda x: x @ matrix, (1, 64)), out, quantize=mode
    )
    assert litert.operators(out) == ["FULLY_CONNECTED"]
    assert "nothing was quantized" in result.warnings[0]


def recurrent(x):
    def step(state, row):
        return tf.tanh(state @ numbers(32, 32) / 4 + row)

    rows = tf.transpose(tf.reshape(x, [2, 8, 32]) @ numbers(32, 32, seed=1) / 4, [1, 0, 2])
    return tf.scan(step, rows, tf.zeros([2, 32]))[-1] @ numbers(32, 32, seed=2)


@pytest.mark.parametrize(
    ("mode", "rnn"),
    [
        ("int8", "while"),
        ("int8", "unroll"),
        ("dynamic", "while"),
        ("fp16", "while"),
        ("int4", "while"),
    ],
)
def test_recurrent_models(mode, rnn, tmp_path, out):
    source = save(tmp_path / "m", recurrent, (2, 8, 8, 4))
    litesmith.convert(source, out, quantize=mode, calibration=DATA, rnn=rnn)
    assert ("WHILE" in litert.operators(out)) == (rnn == "while")
    assert (set(operand_types(out, "FULLY_CONNECTED", 0)) == {"int8"}) == (mode == "int8")
    assert mode == "fp16" or "float32" not in operand_types(out, "FULLY_CONNECTED", 1)
    assert error(out, recurrent, SAMPLES[:2]) < (0.3 if mode == "int4" else 0.08)


@pytest.mark.parametrize("mode", ["dynamic", "int8"])
def test_a_tflite_source_with_float16_weights_and_labels(mode, tmp_path, out):
    settings = {"optimizations": [tf.lite.Optimize.DEFAULT], "supported_types": [tf.float16]}
    source = tmp_path / "in.tflite"
    source.write_bytes(from_tensorflow(network, IMAGE, **settings))
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr("labels.txt", "cat")
    litesmith.convert(source, out, quantize=mode, calibration=[[x[None]] for x in SAMPLES])
    assert operand_types(out, "FULLY_CONNECTED", 1) == ["int8"]
    assert zipfile.ZipFile(out).read("labels.txt") == b"cat"
    assert error(out, network) < 0.05


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--quantize int8", 1, "--quantize int8 needs data"),
        ("--quantize dynamic --keep-float stam", 1, "did you mean 'stem'"),
        ("--quantize dynamic --io-type int8", 2, "goes with --quantize int8"),
        ("--quantize dynamic --max-error 0.1", 2, "needs --calibration"),
        ("--quantize dynamic --layer-mode stem", 2, "write --layer-mode PATTERN=MODE"),
        ("--quantize dynamic --layer-mode stem=int3", 2, "there is no layer mode 'int3'"),
        ("--quantize dynamic --layer-mode stem=int8", 2, "needs --calibration"),
        ("--quantize dynamic --integer-only", 2, "goes with --quantize int8 or int16x8"),
        ("--per-tensor", 2, "need --quantize"),
        ("--keep-float stem", 2, "need --quantize"),
        ("--io-type int8", 1, "cannot be int8: it has no range"),
        ("--quantize int8 --calibration nowhere.npz", 1, "nowhere.npz does not exist"),
    ],
)
def test_refusals(model, flags, code, words, out, capsys):
    assert command.run("convert", model, "-o", out, *flags.split()) == code
    assert words in capsys.readouterr().err
    assert not out.exists()


@other_runtimes.needed
def test_dynamic_on_the_old_runtime(model, out):
    litesmith.convert(model, out, quantize="dynamic", target="tflite-2.14")
    ((actual,),) = other_runtimes.run("tflite-2.14", out, [[SAMPLES]])
    litert.assert_same(actual, network(SAMPLES).numpy(), 0.03)


@other_runtimes.needed
def test_the_demo_in_int8_on_a_microcontroller(out, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(EXAMPLES)])
    import figures

    images, labels = figures.draw(2000, seed=1)
    litesmith.convert(EXAMPLES / "figures_model", out)
    exact = np.mean(answer(out, images).argmax(1) == labels)
    samples = {"image": figures.draw(200, seed=2)[0]}
    litesmith.convert(
        EXAMPLES / "figures_model", out, quantize="int8", calibration=samples, target="micro"
    )
    assert operand_types(out, "CONV_2D", 0) == ["int8"] * 3
    scores = other_runtimes.run("micro", out, [[image[None]] for image in images])
    accuracy = np.mean(np.concatenate([score for (score,) in scores]).argmax(1) == labels)
    print(f"float {exact:.2%}, int8 on tflite-micro {accuracy:.2%}")
    assert accuracy >= exact - 0.01


def test_trained_ranges_in_part_of_a_calibrated_model(tmp_path, out):
    def rounded(x):
        return tf.quantization.fake_quant_with_min_max_args(x, -4.0, 4.0)

    def partly_trained(x):
        x = rounded(tf.nn.relu(rounded(rounded(x) + rounded(tf.tanh(x)))))
        return network(x)

    source = save(tmp_path / "m", partly_trained)
    litesmith.convert(source, out, quantize="int8", calibration=DATA)
    assert operand_types(out, "ADD", 0) + operand_types(out, "CONV_2D", 0) == ["int8"] * 2
    assert error(out, partly_trained) < 0.05


@pytest.mark.parametrize(("first", "second"), [("fp16", "dynamic"), ("dynamic", "int8")])
def test_a_compact_source_is_verified_as_loosely_as_a_float_one(model, first, second, out):
    source = litesmith.convert(model, out.with_name("in.tflite"), quantize=first).path
    result = litesmith.convert(source, out, quantize=second, calibration=DATA, verify=True)
    assert 1e-3 < result.verification.error < 0.1


def test_an_integer_source_is_not_quantized_again(model, out):
    options = {"quantize": "int8", "calibration": lambda: ([x[None]] for x in SAMPLES)}
    source = litesmith.convert(model, out.with_name("in.tflite"), **options).path
    with pytest.raises(litesmith.ConversionError, match="quantized already"):
        litesmith.convert(source, out, **options)


@pytest.mark.parametrize(("data", "words"), [([{"x": [[1, 2], [3]]}], "ragged"), (3, "no samples")])
def test_data_that_is_no_array(model, data, words, out):
    with pytest.raises(litesmith.ConversionError, match=words):
        litesmith.convert(model, out, quantize="dynamic", calibration=data)


def test_a_bound_that_integer_inputs_cannot_meet(model, out):
    with pytest.raises(litesmith.ConversionError, match="raise it, or leave out --io-type"):
        litesmith.convert(
            model, out, quantize="int8", calibration=DATA, io_type="int8", max_error=1e-6
        )
