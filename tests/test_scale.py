"""Large models and many conversions, with the limits scaled down where they can be."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest
import tensorflow as tf
from support import litert
from support.onnx_models import model_of, numbers
from support.saved_models import saved_functions

import litesmith
from litesmith.filesystem import appender
from litesmith.formats import files
from litesmith.formats.tensorflow.storage import files as tensorflow_files
from litesmith.formats.tensorflow.transforms import freezing
from litesmith.formats.tflite.writing import writer
from litesmith.ir import threads

SIZE, COUNT = 512, 12
MATRIX_BYTES = 4 * SIZE * SIZE
MATRICES = [numbers(SIZE, SIZE, seed=seed) / 16 for seed in range(COUNT)]
X = numbers(2, SIZE)
KINDS = ["saved", "frozen.pb", "inline.onnx", "external.onnx", "model.tflite"]


def layers(x, matrices=MATRICES):
    for matrix in matrices:
        x = tf.tanh(x @ matrix)
    return x


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The same layers in every format."""
    folder, spec = tmp_path_factory.mktemp("models"), tf.TensorSpec([None, SIZE], name="x")
    kept = [tf.Variable(matrix) for matrix in MATRICES]
    saved_functions(folder / "saved", *kept, serving_default=(lambda x: layers(x, kept), spec))
    graph = tf.function(lambda x: layers(x)).get_concrete_function(spec).graph.as_graph_def()
    (folder / "frozen.pb").write_bytes(graph.SerializeToString())
    steps = "".join(f" m{i} = MatMul (t{i}, w{i}) t{i + 1} = Tanh (m{i})" for i in range(COUNT))
    text = f"g (float[n,{SIZE}] x) => (float[n,{SIZE}] t{COUNT}) {{ t0 = Identity (x) {steps} }}"
    model = model_of(text, **{f"w{i}": matrix for i, matrix in enumerate(MATRICES)})
    onnx.save(model, folder / "inline.onnx")
    onnx.save(model, folder / "external.onnx", save_as_external_data=True, location="weights")
    litesmith.convert(folder / "saved", folder / "model.tflite")
    return folder


def assert_right(path, tolerance=1e-5):
    for kernels in litert.KERNEL_SETS:
        (y,) = litert.runner(path, kernels=kernels)(x=X).values()
        litert.assert_same(y, layers(X), tolerance)


@pytest.mark.parametrize("quantize", [None, "dynamic"])
@pytest.mark.parametrize("kind", KINDS)
def test_memory_follows_the_largest_tensor(models, out, monkeypatch, kind, quantize):
    litesmith.convert(models / kind, out, quantize=quantize)  # imports what it needs
    monkeypatch.setattr(files, "MAPPED_BYTES", 1 << 40)  # mapped bytes would go uncounted
    monkeypatch.setattr(appender, "BATCH_BYTES", MATRIX_BYTES // 8)  # as small beside a real one
    tracemalloc.start()
    litesmith.convert(models / kind, out, quantize=quantize)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5 * MATRIX_BYTES
    assert_right(out, 0.1 if quantize else 1e-5)


@pytest.mark.parametrize("quantize", [None, "dynamic"])
@pytest.mark.parametrize("kind", KINDS)
def test_mapping_and_threads_change_no_byte(models, out, monkeypatch, kind, quantize):
    expected = litesmith.convert(models / kind, out, quantize=quantize).path.read_bytes()
    monkeypatch.setattr(files, "MAPPED_BYTES", 1)
    monkeypatch.setattr(threads, "THREADED_BYTES", 1)
    monkeypatch.setattr(tensorflow_files, "MOSTLY_WEIGHTS", 1 << 40)
    assert litesmith.convert(models / kind, out, quantize=quantize).path.read_bytes() == expected


def test_signatures_that_differ_only_in_a_large_constant_are_both_kept(tmp_path, out):
    spec = tf.TensorSpec([None, SIZE], name="x")
    first, second = MATRICES[:6], [*MATRICES[:5], MATRICES[6]]
    signatures = {"serving_default": first, "other": second}
    saved_functions(
        tmp_path / "saved",
        serving_default=(lambda x: layers(x, first), spec),
        other=(lambda x: layers(x, second), spec),
    )
    litesmith.convert(tmp_path / "saved", out)
    for key, matrices in signatures.items():
        litert.assert_same(litert.runner(out, key)(x=X)["output_0"], layers(X, matrices))


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(writer, "MAX_FLATBUFFER_BYTES", 3 * MATRIX_BYTES)


def test_past_the_limit_weights_are_given_by_offset(models, out, tmp_path, low_limit):
    litesmith.convert(models / "saved", out)
    buffers = [b for b in litert.unpacked(out).buffers if b.size]
    assert [b.size for b in buffers].count(MATRIX_BYTES) == COUNT
    assert all(b.data is None and b.offset % 16 == 0 for b in buffers)
    assert_right(out)
    assert_right(litesmith.convert(out, tmp_path / "again.tflite", quantize="fp16").path, 5e-3)


def test_past_the_limit_metadata_stays_inside(tmp_path, out, low_limit):
    spec = tf.TensorSpec([None, SIZE], name="x")
    function = tf.function(lambda x: layers(x)).get_concrete_function(spec)
    source = tmp_path / "theirs.tflite"
    source.write_bytes(
        tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module()).convert()
    )
    litesmith.convert(source, out)

    def metadata(path):
        model = litert.unpacked(path)
        return {each.name: bytes(model.buffers[each.buffer].data) for each in model.metadata}

    raised = {b"min_runtime_version": b"2.14.0".ljust(16, b"\0")}  # for the offsets
    assert metadata(out) == metadata(source) | raised != raised


@pytest.mark.parametrize(("name", "target"), [("a.tflite", "micro"), ("a.h", "litert")])
def test_past_the_limit_microcontrollers_are_refused(models, tmp_path, low_limit, name, target):
    with pytest.raises(litesmith.ConversionError, match="cannot pass 2 GB"):
        litesmith.convert(models / "saved", tmp_path / name, target=target)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("mode", "tolerance"), [("int4", 0.3), ("int8", 0.15)])
def test_past_the_limit_a_model_is_still_calibrated(models, out, monkeypatch, mode, tolerance):
    monkeypatch.setattr(writer, "MAX_FLATBUFFER_BYTES", MATRIX_BYTES // 2)
    litesmith.convert(models / "saved", out, quantize=mode, calibration={"x": X})
    assert any(buffer.offset for buffer in litert.unpacked(out).buffers)
    assert_right(out, tolerance)


def test_past_the_limit_freezing_reads_no_weights(models, tmp_path, monkeypatch):
    monkeypatch.setattr(freezing, "MAX_MESSAGE_BYTES", 3 * MATRIX_BYTES)
    monkeypatch.delattr(freezing, "change_to_constant")
    with pytest.raises(litesmith.ConversionError, match="exceeds protobuf's 2 GB"):
        litesmith.transform(models / "saved", tmp_path / "out.pb")


def test_conversions_in_threads_agree_and_leave_nothing_behind(models, tmp_path):
    def convert(number):
        output = tmp_path / f"{number % 20}.tflite"
        return hash(litesmith.convert(models / KINDS[number % 5], output).path.read_bytes())

    def convert_many():
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(convert, range(20)))

    def own_objects():
        gc.collect()
        return sum(str(type(x).__module__).startswith("litesmith") for x in gc.get_objects())

    expected = [convert(number) for number in range(5)] * 4
    objects, open_files = own_objects(), len(list(Path("/dev/fd").iterdir()))
    gc.disable()  # files must close without its help
    try:
        assert convert_many() == expected
        assert len(list(Path("/dev/fd").iterdir())) <= open_files
    finally:
        gc.enable()
    assert own_objects() <= objects


@pytest.mark.parametrize("was_enabled", [True, False])
def test_the_collector_is_left_as_it_was(models, out, was_enabled):
    (gc.enable if was_enabled else gc.disable)()
    try:
        litesmith.convert(models / "saved", out)
        with pytest.raises(litesmith.ConversionError):
            litesmith.convert(models / "missing", out)
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()
