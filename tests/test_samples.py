"""The data for --data and --calibration: every form that is taken, and every cause of a refusal."""

import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorflow as tf
from support import command
from support.onnx_models import model_of, numbers
from support.saved_models import saved_functions

import litesmith
from litesmith import compat as lite
from litesmith import samples
from litesmith.compile import stages
from litesmith.diagnostics.errors import Refusal
from litesmith.options import Options

X = numbers(6, 4)


def onnx_file(folder, text, **constants):
    onnx.save(model_of(text, **constants), folder / "model.onnx")
    return folder / "model.onnx"


def read(data, source):
    with tempfile.TemporaryDirectory() as scratch:
        return list(samples.read(data, stages.read(source, Options()), Path(scratch)))


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    signature = (lambda x: x @ numbers(4, 3), tf.TensorSpec([None, 4], name="x"))
    return saved_functions(tmp_path_factory.mktemp("dense") / "m", serving_default=signature)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    specs = [tf.TensorSpec([None, 4], name=name) for name in ("speed", "angle")]
    signature = (lambda speed, angle: (speed - angle) @ numbers(4, 3), *specs)
    return saved_functions(tmp_path_factory.mktemp("pair") / "m", serving_default=signature)


def with_one(value):
    x = X.astype(np.float64)
    x[2, 1] = value
    return x


def refusal_by(way, source, arrays, out, capsys):
    """What each way of giving data says of these arrays."""
    if way in ("--data", "--calibration"):
        np.savez(out.with_name("data.npz"), **arrays)
        flags = ["--verify"] if way == "--data" else ["--quantize", "int8"]
        arguments = [source, "-o", out, *flags, way, out.with_name("data.npz")]
        assert command.run("convert", *arguments) == 1
        return capsys.readouterr().err
    if way == "iterable":
        with pytest.raises(litesmith.ConversionError) as caught:
            litesmith.convert(source, out, quantize="int8", calibration=iter([arrays]))
        return str(caught.value)
    converter = lite.TFLiteConverter.from_saved_model(source)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: iter([[arrays[name] for name in sorted(arrays)]])
    with pytest.raises(lite.ConverterError) as caught:
        converter.convert()
    return str(caught.value)


EACH_WAY = pytest.mark.parametrize("way", ["--data", "--calibration", "iterable", "compat"])


@EACH_WAY
@pytest.mark.parametrize(
    ("x", "words"),
    [
        (X * np.nan, "the data for 'x' is all NaN"),
        (X * 0, "the samples are all zero"),
        (X * np.inf, "holds infinities, and nothing finite"),
        (with_one(-np.inf), "the data for 'x' holds infinities in sample 3"),
        (with_one(np.nan), "the data for 'x' holds NaN in sample 3"),
        (with_one(1e300), "too large for float32"),
        (X[:0], "the data holds no samples"),
    ],
    ids=["nan", "zero", "infinite", "one infinity", "one nan", "overflow", "empty"],
)
def test_useless_values_are_named(way, x, words, dense, out, capsys):
    assert words in refusal_by(way, dense, {"x": x}, out, capsys)
    assert not out.exists()


@EACH_WAY
def test_unequal_counts_are_named(way, pair, out, capsys):
    said = refusal_by(way, pair, {"speed": X, "angle": X[:4]}, out, capsys)
    assert "unequal counts of samples: 4 for 'angle', 6 for 'speed'" in said


@pytest.mark.parametrize("batch", ["1", "N"])
def test_unequal_counts_for_a_fixed_or_a_shared_batch(batch, tmp_path):
    text = f"g (float[{batch},4] a, float[{batch},4] b) => (y) {{ y = Add(a, b) }}"
    with pytest.raises(Refusal, match="unequal counts of samples: 6 for 'a', 1 for 'b'"):
        read({"a": X, "b": X[:1]}, onnx_file(tmp_path, text))


def test_first_axes_that_may_differ_are_one_sample(tmp_path, out):
    text = "g (float[N,4] a, float[M,4] b) => (y) { y = Gemm<transB=1>(a, b) }"
    data = {"a": X, "b": X[:2]}
    result = litesmith.convert(onnx_file(tmp_path, text), out, verify=True, data=data)
    assert result.verification.runs == 1
    assert "taken as one sample" in result.warnings[0]


def test_a_generator_that_is_used_up(dense, out):
    rows = (row for row in X)
    with pytest.raises(litesmith.ConversionError, match="can be read only once"):
        litesmith.convert(dense, out, quantize="dynamic", calibration=rows, verify=True, data=rows)


def test_one_input_of_zeros_is_only_a_warning(tmp_path, out):
    text = "g (float[N,4] x, float[N,4] h, int64[N] segment) => (y, z) "
    source = onnx_file(tmp_path, text + "{ y = Add(x, h) z = Identity(segment) }")
    data = {"x": X, "h": X * 0, "segment": np.zeros(6, int)}
    (warning,) = litesmith.convert(source, out, verify=True, data=data).warnings
    assert "the data for 'h' is all zero" in warning


def test_a_model_that_takes_infinities_is_verified_on_them(tmp_path, out):
    source = onnx_file(tmp_path, "g (float[N,4] x) => (y) { y = Relu(x) }")
    result = litesmith.convert(source, out, verify=True, data=with_one(-np.inf))
    assert result.warnings == ["the data for 'x' holds infinities"]
    assert result.verification.runs == 6


def test_nan_for_an_integer_input(tmp_path):
    source = onnx_file(tmp_path, "g (int32[N,4] x) => (y) { y = Neg(x) }")
    with pytest.raises(Refusal, match="holds NaN, which int32"):
        read(with_one(np.nan), source)


@pytest.mark.parametrize(
    ("shape", "sizes", "words", "axes"),
    [
        ("N,3,8,8", (5, 8, 8, 3), "looks like NHWC, .* which is NCHW", (-1, -3)),
        ("1,3,H,W", (5, 1, 6, 8, 3), "looks like NHWC, .* which is NCHW", (-1, -3)),
        ("1,3,6,8", (6, 8, 3), "looks like NHWC, .* which is NCHW", (-1, -3)),
        ("3,6,8", (5, 6, 8, 3), "looks like NHWC, .* which is NCHW", (-1, -3)),
        ("1,8,8,3", (5, 3, 8, 8), "looks like NCHW, .* which is NHWC", (-3, -1)),
        ("N,2,4,6,8", (5, 4, 6, 8, 2), "looks like NDHWC, .* which is NCDHW", (-1, -4)),
        ("N,2,9", (5, 9, 2), "as between NCW and NWC", (-1, -2)),
    ],
)
def test_the_other_layout_is_named_and_the_advice_works(shape, sizes, words, axes, tmp_path, out):
    source, x = (
        onnx_file(tmp_path, f"g (float[{shape}] x) => (y) {{ y = Neg(x) }}"),
        numbers(*sizes),
    )
    with pytest.raises(litesmith.ConversionError, match=words) as caught:
        litesmith.convert(source, out, verify=True, data={"x": x})
    assert f"numpy.moveaxis(data, {axes[0]}, {axes[1]})" in caught.value.errors[0].hint
    assert len(read(np.moveaxis(x, *axes), source)) == (5 if sizes[0] == 5 else 1)


def assert_holds_x(found):
    assert np.array_equal([sample.feed["x"] for sample in found], X[:, None])


@pytest.mark.parametrize(
    "data",
    [X, tf.constant(X), {"images": X}, list(X), [[row[None]] for row in X], lambda: X],
    ids=["array", "tensor", "any name", "rows", "lists", "function"],
)
def test_one_input_takes_any_single_array(data, dense):
    assert_holds_x(read(data, dense))


@pytest.mark.parametrize("name", ["x.npy", "X.NPY", "x.npz", "x"])
@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_file_goes_by_its_content(name, save, dense, tmp_path):
    with (tmp_path / name).open("wb") as file:
        save(file, X)
    assert_holds_x(read(tmp_path / name, dense))


def test_an_npy_file_on_the_command_line(dense, pair, tmp_path, out, capsys):
    np.save(tmp_path / "x.npy", X)
    flags = ["-o", out, "--quantize", "int8", "--calibration", tmp_path / "x.npy"]
    assert command.run("convert", dense, *flags) == 0
    assert "on 6 samples" in capsys.readouterr().out
    assert command.run("convert", pair, *flags) == 1
    assert "x.npy: a sample has 1 array, but the model takes 2" in capsys.readouterr().err


@pytest.mark.parametrize(("save", "suffix"), [(np.savez, ".npz"), (np.save, ".npy")])
def test_a_folder_is_read_in_natural_order_without_hidden_files(save, suffix, dense, tmp_path):
    for number, row in enumerate(X, 8):
        save(tmp_path / f"{number}{suffix}", row[None])
        (tmp_path / f"._{number}{suffix}").write_bytes(b"\0\5\x16\7Mac OS X")
    (tmp_path / f"old{suffix}").mkdir()
    assert_holds_x(read(tmp_path, dense))


def test_labels_beside_npz_files_and_macos_members_are_left_alone(dense, tmp_path):
    np.savez(tmp_path / "data.npz", X)
    with zipfile.ZipFile(tmp_path / "data.npz", "a") as archive:
        archive.writestr("__MACOSX/._arr_0.npy", b"\0\5\x16\7")
    np.save(tmp_path / "labels.npy", np.arange(6))
    assert_holds_x(read(tmp_path, dense))


def test_an_array_of_objects_is_never_unpickled(dense, tmp_path, out):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    np.save(tmp_path / "x.npy", np.array([Trap()]))
    with pytest.raises(litesmith.ConversionError, match="of plain arrays"):
        litesmith.convert(dense, out, verify=True, data=tmp_path / "x.npy")
    assert not (tmp_path / "unpickled").exists()


def test_samples_by_position_say_which_order_was_taken(pair, out):
    options = {"quantize": "dynamic", "calibration": [[X, X * 2]]}
    assert "taken as angle, speed" in litesmith.convert(pair, out, **options).warnings[0]
    assert "taken as angle, speed" in litesmith.verify(pair, out, data=[[X, X * 2]]).caveats[0]
    converter = lite.TFLiteConverter.from_saved_model(pair)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[X, X * 2]]
    with pytest.warns(UserWarning, match="taken as angle, speed"):
        converter.convert()


def test_an_order_that_is_given_needs_no_warning(pair, tmp_path, out):
    options = {"quantize": "int8", "calibration": [[X, X * 2]]}
    assert litesmith.convert(pair, out, inputs="speed,angle", **options).warnings == []
    source = onnx_file(tmp_path, "g (float[N,4] b, float[N,4] a) => (y) { y = Sub(a, b) }")
    assert litesmith.convert(source, out, **options).warnings == []


def test_silence_at_the_start_does_not_stand_for_the_calibration_data(dense, out):
    data = np.concatenate([np.zeros((20, 4)), X])
    result = litesmith.convert(dense, out, quantize="int8", calibration=data, verify=True)
    assert result.verification.error > 0
