"""The frameworks hold a source's weights once, and still answer as for the file itself."""

import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import tensorflow as tf
from support.onnx_models import model_of, numbers, session_of
from support.saved_models import saved_functions

from litesmith.formats.tensorflow.storage import files
from litesmith.options import Options
from litesmith.runtimes import onnxruntime, tensorflow

v1 = tf.compat.v1
X = numbers(1, 80)
W = numbers(80, 80) / 8
ORDER = np.random.default_rng(0).integers(0, 80, 5000)
SIZE, COUNT = 1024, 20
# Its arguments are a runtime, an output and models. It prints by how much each makes it grow.
GROWTH = f"""
import importlib, pathlib, sys, numpy
from litesmith.options import Options
from litesmith.runtimes.calls import _peak_resident_bytes as peak
runtime = importlib.import_module("litesmith.runtimes." + sys.argv[1])
feeds = [dict(x=numpy.ones((1, {SIZE}), "float32"))]
for path in sys.argv[3:]:
    pathlib.Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    runtime.answers(path, Options(outputs=sys.argv[2].split()), feeds)
    print(peak() - before)
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")


def copies(folder, runtime, output, *paths):
    command = [sys.executable, "-c", GROWTH, runtime, output, *paths]
    said = subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout
    return max(map(int, said.split())) / (4 * SIZE * SIZE * COUNT)


@on_linux
def test_tensorflow_does_not_multiply_constants(tmp_path):
    def layers(x):
        for seed in range(COUNT):
            x = tf.tanh(x @ numbers(SIZE, SIZE, seed=seed))
        return x

    spec = tf.TensorSpec([1, SIZE], name="x")
    saved_functions(tmp_path / "saved", serving_default=(layers, spec))
    graph = tf.function(layers).get_concrete_function(spec).graph.as_graph_def()
    (tmp_path / "frozen.pb").write_bytes(graph.SerializeToString())
    assert copies(tmp_path, "tensorflow", "", tmp_path / "frozen.pb", tmp_path / "saved") < 3


@on_linux
def test_onnx_runtime_does_not_copy_weights_for_a_further_output(tmp_path):
    steps = " ".join(f"t{i + 1} = MatMul (t{i}, w{i})" for i in range(COUNT))
    text = f"g (float[1,{SIZE}] x) => (float[1,{SIZE}] t{COUNT}) {{ t0 = Neg (x) {steps} }}"
    weights = {f"w{i}": numbers(SIZE, SIZE, seed=i) for i in range(COUNT)}
    onnx.save(model_of(text, **weights), tmp_path / "model.onnx")
    assert copies(tmp_path, "onnxruntime", f"t{COUNT - 1}", tmp_path / "model.onnx") < 1.6


@pytest.fixture
def in_a_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOSTLY_WEIGHTS", 0)
    (tmp_path / "worker").mkdir()
    monkeypatch.chdir(tmp_path / "worker")


def branching(x):
    """Large constants in a loop, in both branches, as integers, and under an in-place kernel."""
    _, x = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.tanh(y @ -tf.abs(W))), (0, x))
    x = tf.cond(tf.reduce_sum(x) > 0, lambda: x @ W, lambda: x @ W.T)
    return tf.gather(x, ORDER, axis=1, name="y")


def assert_answers(path, **options):
    _, runs = tensorflow.answers(str(path), Options(**options), [{"x": X}, {"x": -X}])
    for x, run in zip((X, -X), runs, strict=True):
        np.testing.assert_allclose(*run.values(), branching(x), atol=1e-5)


@pytest.mark.usefixtures("in_a_worker")
@pytest.mark.parametrize("jit_compile", [False, True])
def test_constants_in_functions(tmp_path, jit_compile):
    inner = tf.function(branching, jit_compile=jit_compile)
    signature = (lambda x: inner(x), tf.TensorSpec([1, 80], name="x"))
    saved_functions(tmp_path / "saved", serving_default=signature)
    assert_answers(tmp_path / "saved")


@pytest.mark.usefixtures("in_a_worker")
@pytest.mark.parametrize("name", ["frozen.pb", "trained.meta"])
def test_constants_in_the_control_flow_of_tensorflow_1(tmp_path, name):
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph, v1.Session() as session:
            branching(v1.placeholder(tf.float32, [1, 80], "x"))
            (tmp_path / "frozen.pb").write_bytes(graph.as_graph_def().SerializeToString())
            session.run(v1.Variable(1.0).initializer)
            v1.train.Saver().save(session, str(tmp_path / "trained"))
    finally:
        v1.enable_control_flow_v2()
    assert_answers(tmp_path / name, outputs=["y"])


@pytest.mark.parametrize("is_partly_external", [False, True])
def test_onnx_weights_wherever_they_lie(tmp_path, is_partly_external):
    model = model_of(
        """g (float[1,80] x) => (float[1,80] y) {
            k = Constant <value = float {0}> ()
            a = MatMul (x, k)
            b = MatMul (a, w)
            c = LeakyRelu <alpha = 0.0> (b)
            d = Softmax <axis = 0> (c)
            e = Add (c, d)
            y = If (yes) <
                then_branch = one () => (float[1,80] p) { p = MatMul (e, inner) },
                else_branch = other () => (float[1,80] q) { q = Neg (e) }
            >
        }""",
        w=W,
        yes=True,
    )
    model.graph.node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(W.T))
    listed = onnx.helper.make_tensor("inner", onnx.TensorProto.FLOAT, W.shape, -W.ravel())
    model.graph.node[-1].attribute[0].g.initializer.append(listed)
    (expected,) = session_of(model).run(None, {"x": X})
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=is_partly_external, location="weights")
    shutil.copy(path, tmp_path / "dots..onnx")
    os.link(shutil.copy(path, tmp_path / "copy.onnx"), tmp_path / "hard.onnx")
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "model.onnx").symlink_to(path)
    for name in ("model.onnx", "links/model.onnx", "dots..onnx", "hard.onnx"):
        _, (run,) = onnxruntime.answers(str(tmp_path / name), Options(), [{"x": X}])
        np.testing.assert_allclose(run["y"], expected, atol=1e-5)


def test_onnx_shape_inference_can_read_a_long_list_of_sizes(tmp_path):
    text = """g (float[5000] x) => (float[5000] y) {
        parts = SplitToSequence (x, sizes)
        y = ConcatFromSequence <axis = 0> (parts)
    }"""
    onnx.save(model_of(text, sizes=np.ones(5000, np.int64)), tmp_path / "model.onnx")
    x = numbers(5000)
    _, (run,) = onnxruntime.answers(str(tmp_path / "model.onnx"), Options(), [{"x": x}])
    np.testing.assert_array_equal(run["y"], x)


@pytest.mark.usefixtures("in_a_worker")
def test_constants_that_were_placed_on_a_gpu(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([1, 80], name="x")])
    def placed(x):
        with tf.device("/GPU:0"):
            return x @ tf.constant(W)

    tf.saved_model.save(tf.Module(), str(tmp_path / "saved"), placed.get_concrete_function())
    _, (run,) = tensorflow.answers(str(tmp_path / "saved"), Options(), [{"x": X}])
    np.testing.assert_allclose(*run.values(), X @ W, atol=1e-5)


@pytest.mark.usefixtures("in_a_worker")
def test_an_onnx_runtime_that_ignores_the_folder_of_the_weights(tmp_path, monkeypatch):
    settings = onnxruntime.onnxruntime.SessionOptions
    monkeypatch.setattr(settings, "add_session_config_entry", lambda *_: None)
    model = model_of("g (float[1,80] x) => (float[1,80] y) { y = MatMul (x, w) }", w=W)
    onnx.save(model, tmp_path / "model.onnx")
    _, (run,) = onnxruntime.answers(str(tmp_path / "model.onnx"), Options(), [{"x": X}])
    np.testing.assert_allclose(run["y"], X @ W, atol=1e-5)
    assert (tmp_path / "worker").samefile(".")
