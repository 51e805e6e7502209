"""A max pool is right below -10,000, the accelerator's floor, and an ordinary one stays a pool."""

import io

import numpy as np
import pytest
import tensorflow as tf
from support import gpu, graphs
from support.graphs import tensor, weights
from support.tflite_files import from_tensorflow

import litesmith
from litesmith import nn, ops
from litesmith.compile import stages
from litesmith.compile.compilation import Compilation
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Model, Type, constant
from litesmith.ir.types import FLOAT32, INT32
from litesmith.options import Options

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 7, 6, 3)).astype("f")
KEPT = np.broadcast_to(np.arange(7)[:, None, None] < 3, (2, 7, 6, 1)).copy()
LOW = X * 1e3 - 5e4


def conv(x):
    return ops.Conv((1, 1), (1, 1), "same")(x, weights(3, 3, 3, 3), weights(3))


def pool(x, window=(2, 2), strides=(2, 2), padding="valid"):
    return nn.max_pool(x, window=window, strides=strides, padding=padding)


def padded_pool(x):
    rank = x.rank - 2
    return pool(x, [3] * rank, [2] * rank, [(1, 1)] * rank)


def hidden(kept):
    return 1 - ops.cast(kept, FLOAT32)


def compiled(graph):
    model = Model({"serving_default": graph})
    compilation = Compilation(Options(target_name="gpu"))
    compilation.run(model)
    return stages.finish(model, compilation)


LOW_CASES = {
    "selected infinity": (lambda x, k: pool(ops.select(k, conv(x), -np.inf)), X, KEPT),
    "added fill": (lambda x, k: pool(ops.relu(conv(x)) + hidden(k) * -1e9), X, KEPT),
    "subtracted fill": (lambda x, k: pool(conv(x) - hidden(k) * 1e4), X, KEPT),
    "constant mask": (lambda x: pool(conv(x) + constant(np.where(KEPT, 0, -1e9), FLOAT32)), X),
    "mask as input": (lambda x, m: pool(conv(x) + m), X, np.where(KEPT, 0, -1e9).astype("f")),
    "log of a mask": (lambda x, k: pool(conv(x) + ops.log(ops.cast(k, FLOAT32))), X, KEPT),
    "min pool": (lambda x, k: -pool(-ops.select(k, ops.relu(conv(x)), np.inf)), X, KEPT),
    "only border": (lambda x: pool(conv(x), padding=[(2, 2), (0, 2)]), X),
    "same": (lambda x: pool(x, (3, 4), (2, 1), "same"), LOW),
    "gaps": (lambda x: pool(x, (1, 2), (3, 3)), LOW),
    "padded": (padded_pool, LOW),
    "twice": (lambda x: padded_pool(padded_pool(x)), LOW),
    "line": (padded_pool, LOW[0]),
    "whole line": (lambda x: pool(x, [6], [6]), LOW[0]),
    "volume": (lambda x: ops.squeeze(pool(ops.expand_dims(x, 0), [2] * 3, [2] * 3), 0), LOW),
    "integers": (padded_pool, LOW.astype(INT32)),
}


@gpu.needed
def test_numbers_below_the_floor():
    expected = {}
    files = {}
    for name, (function, *inputs) in LOW_CASES.items():
        graph = graphs.build(function, *(Type(x.dtype, x.shape) for x in inputs))
        with np.errstate(all="ignore"):
            (expected[name],) = graphs.evaluate(graph, inputs)
        write(compiled(graph), file := io.BytesIO())
        files[name] = file.getvalue(), inputs
    for name, outputs in gpu.run_each(files).items():
        assert not isinstance(outputs, str), (name, outputs)
        assert abs(expected[name]).max() > 1e4, name
        np.testing.assert_allclose(outputs[0], expected[name], 1e-6, 1e-5, err_msg=name)


def normalized(x):
    centered = x - ops.reduce_axes("mean", x, [1, 2], True)
    variance = ops.reduce_axes("mean", ops.square(centered), [1, 2], True)
    return centered * ops.rsqrt(variance + 1e-5) * weights(3)


ORDINARY = {
    "convolution": lambda x: pool(conv(x)),
    "relu": lambda x: padded_pool(ops.relu(x)),
    "relu after": lambda x: ops.relu(pool(x)),
    "leaky": lambda x: padded_pool(ops.LeakyRelu(0.1)(conv(x))),
    "swish twice": lambda x: padded_pool(padded_pool(conv(x) * ops.sigmoid(conv(x)))),
    "residual": lambda x: pool(ops.concat([conv(conv(x)) + conv(x), ops.relu(x)], 3)),
    "norm": lambda x: pool(ops.LeakyRelu(0.1)(normalized(conv(x)))),
    "softplus": lambda x: pool(nn.softplus(conv(x))),
    "log of power": lambda x: pool(ops.log(ops.square(x) + 1e-6)),
    "line": lambda x: padded_pool(ops.regroup(conv(x), [1, 2, 1])),
    "heat map": lambda x: pool(ops.sigmoid(x), (3, 3), (1, 1), "same"),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_pool_is_left_as_it_is(name):
    program = compiled(graphs.build(ORDINARY[name], tensor(1, 8, 8, 3)))
    pools = [each for each in program.operators if each.name == "MAX_POOL_2D"]
    assert len(pools) == (2 if "twice" in name else 1)


def test_a_dynamic_size_leaves_the_pool_with_a_warning():
    with collecting_warnings() as warnings:
        program = compiled(graphs.build(pool, tensor(1, "height", 8, 3)))
    assert [each.name for each in program.operators] == ["MAX_POOL_2D"]
    assert any("gives -10,000 for anything lower: give --shape" in each for each in warnings)


@gpu.needed
def test_a_tflite_source(tmp_path):
    source = tmp_path / "source.tflite"
    source.write_bytes(from_tensorflow(lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"), LOW.shape))
    result = litesmith.convert(source, tmp_path / "gpu.tflite", target="gpu")
    (actual,) = gpu.run(result.path.read_bytes(), [LOW])
    np.testing.assert_array_equal(actual, tf.nn.max_pool2d(LOW, 3, 2, "SAME"))


def test_a_quantized_range_below_the_floor_is_refused(tmp_path):
    def samples():
        yield [LOW]

    source = tmp_path / "source.tflite"
    settings = {"optimizations": [tf.lite.Optimize.DEFAULT], "representative_dataset": samples}
    function = lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID")  # noqa: E731
    source.write_bytes(from_tensorflow(function, LOW.shape, **settings))
    with pytest.raises(litesmith.ConversionError, match="gives -10,000 for anything lower"):
        litesmith.convert(source, tmp_path / "gpu.tflite", target="gpu")
