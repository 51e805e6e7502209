"""Large constants stay in their files while a graph is edited."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from support.transforming import evaluate, load, nodes, ops_of, save_graph, transformed, v1

import litesmith
from litesmith.formats.tensorflow.storage import files

X = np.linspace(-1, 1, 80, dtype=np.float32)[None]


def matrix(seed, size=80):
    return np.random.default_rng(seed).uniform(-0.1, 0.1, (size, size)).astype(np.float32)


def layers():
    x = v1.placeholder(tf.float32, [1, 80], "x")
    x = tf.tanh(x @ tf.transpose(matrix(0)) * X[0])
    x = tf.tanh(tf.function(lambda y: y @ matrix(1))(x))
    tf.identity(tf.tanh(x @ matrix(1)) @ matrix(2), "y")


@pytest.mark.parametrize("passes", [(), ("none",), ("mark-dynamic", "infer-shapes")])
@pytest.mark.parametrize("name", ["out.pb", "out.pbtxt"])
def test_the_result_is_the_same_as_with_weights_in_memory(passes, name, tmp_path, monkeypatch):
    source = save_graph(tmp_path, layers)
    results = []
    for limit in (files.MOSTLY_WEIGHTS, 0):
        monkeypatch.setattr(files, "MOSTLY_WEIGHTS", limit)
        litesmith.transform(source, tmp_path / name, passes=passes or None)
        results.append((tmp_path / name).read_bytes())
    assert results[0] == results[1]


def test_weights_in_the_file_are_folded_and_shared(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOSTLY_WEIGHTS", 0)
    source = save_graph(tmp_path, layers)
    result = transformed(source)
    sizes = [n.attr["value"].tensor.ByteSize() for n in nodes(result).values() if n.op == "Const"]
    assert sum(size > matrix(0).nbytes for size in sizes) == 3
    assert {"Transpose", "Mul"}.isdisjoint(ops_of(result))
    expected = evaluate(load(source), "y", x=X)
    np.testing.assert_allclose(evaluate(result, "y", x=X), expected, atol=1e-6)


GROWTH = """
import re, sys, litesmith
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
litesmith.transform(sys.argv[1], sys.argv[3])
before = peak()
litesmith.transform(sys.argv[2], sys.argv[3])
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_follows_the_largest_tensor(tmp_path):
    def save(size):
        module = tf.Module()
        module.weights = [tf.Variable(matrix(seed, size)) for seed in range(10)]

        def run(x):
            for seed, weights in enumerate(module.weights, 10):
                x = tf.tanh(x @ weights * matrix(0, size)[0]) @ matrix(seed, size)
            return x

        signature = tf.function(run).get_concrete_function(tf.TensorSpec([1, size]))
        tf.saved_model.save(module, str(tmp_path / str(size)), signature)
        return tmp_path / str(size)

    output = tmp_path / "out.pb"
    growth = subprocess.check_output([sys.executable, "-c", GROWTH, save(8), save(1024), output])
    assert output.stat().st_size > 20 * matrix(0, 1024).nbytes
    assert int(growth) < output.stat().st_size / 2
