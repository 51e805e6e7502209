"""`--target`, on the real runtimes where there are any, and `-o model.h`."""

import shutil
import subprocess
from pathlib import Path

import pytest
import tensorflow as tf
from support import gpu, litert, other_runtimes
from support.tflite_files import from_tensorflow, numbers

import litesmith

EXAMPLE = Path(__file__).parents[1] / "examples" / "figures_model"
IMAGE = (2, 7, 6, 3)


def converted(function, shape, folder, target):
    concrete = tf.function(function, autograph=False).get_concrete_function(
        tf.TensorSpec(shape, name="x")
    )
    (folder / "m.pb").write_bytes(concrete.graph.as_graph_def().SerializeToString())
    return litesmith.convert(folder / "m.pb", folder / "m.tflite", target=target)


def integers(x):
    return tf.cast(x * 9, tf.int32)


def deep(x):
    return tf.reshape(x, [2, 7, 2, 3, 3, 1])


CASES = {
    "deep broadcast": lambda x: deep(x) * numbers(2, 1, 1, 3, 3, 2) - numbers(7, 2, 1, 1, 1),
    "deep moves": lambda x: tf.transpose(deep(x), [4, 2, 0, 5, 3, 1])[::-1, ..., 1:],
    "wide stride": lambda x: tf.nn.conv2d(x, numbers(2, 2, 3, 4), 4, "SAME"),
    "layers": lambda x: tf.nn.conv2d_transpose(x, numbers(3, 3, 3, 3), [2, 14, 12, 3], 2),
    "dense": lambda x: tf.nn.log_softmax(tf.tensordot(x, numbers(3, 5), 1)),
    "gelu": lambda x: tf.nn.gelu(x * 3) + tf.nn.gelu(x * 2, True),
    "powers": lambda x: x**5 + (x + 2) ** -2 + abs(x) ** 1.7,
    "sign and clamp": lambda x: tf.sign(x) * tf.clip_by_value(x * 2, -1, 1),
    "tile": lambda x: tf.tile(x, [2, 1, 1, 13]),
    "any": lambda x: tf.reduce_any(x > 0.8, 1),
    "one hot": lambda x: tf.one_hot(integers(x[0]), 4, axis=1),
    "integer division": lambda x: integers(x) // 4 + integers(x) % -3,
    "integer choice": lambda x: tf.where(x > 0.5, -integers(x), 2),
    "pooled squares": lambda x: tf.sqrt(tf.nn.avg_pool2d(tf.square(x), 2, 2, "SAME")),
    "padded flags": lambda x: tf.pad(x[0, 0] > 0, [[1, 0], [0, 2]]),
    "parts": lambda x: tf.unstack(tf.math.l2_normalize(x, -1), axis=1)[2][:, 0],
    "lookup": lambda x: tf.gather(numbers(9, 4), integers(x[0] * x[0])),
    "broadcast": lambda x: tf.concat([tf.broadcast_to(x[:1], IMAGE), x], 0),
}


@other_runtimes.needed
@pytest.mark.parametrize("target", ["tflite-2.14", "micro"])
@pytest.mark.parametrize("name", CASES)
def test_on_the_real_runtime(name, target, tmp_path):
    function, x = CASES[name], numbers(*IMAGE)
    ((actual,),) = other_runtimes.run(
        target, converted(function, IMAGE, tmp_path, target).path, [[x]]
    )
    litert.assert_same(actual, function(tf.constant(x)).numpy())


def test_merged_axes_cost_no_reshapes_around_a_unary_operator(tmp_path):
    shift = numbers(2, 3, 3, 1)

    def function(x):
        return tf.reshape(tf.exp(deep(x) + shift) * shift, IMAGE)

    result, x = converted(function, IMAGE, tmp_path, "gpu"), numbers(*IMAGE)
    assert litert.operators(result.path) == ["RESHAPE", "ADD", "EXP", "MUL", "RESHAPE"]
    (actual,) = litert.runner(result.path)(x=x).values()
    litert.assert_same(actual, function(tf.constant(x)).numpy())


@gpu.needed
def test_on_the_real_gpu(tmp_path):
    x = numbers(*IMAGE)
    functions = {name: each for name, each in CASES.items() if not name.startswith("deep")}
    files = {
        name: (converted(function, IMAGE, tmp_path, "gpu").path.read_bytes(), [x])
        for name, function in functions.items()
    }
    for name, outputs in gpu.run_each(files).items():
        assert not isinstance(outputs, str), (name, outputs)
        litert.assert_same(outputs[0], functions[name](tf.constant(x)).numpy())


@pytest.mark.parametrize(
    ("target", "function", "words", "code"),
    [
        (
            "gpu",
            lambda x: tf.bitwise.bitwise_xor(integers(x), 5),
            "cannot run BITWISE_XOR",
            "ERROR_GPU_NOT_COMPATIBLE",
        ),
        ("gpu", deep, "at most 4 axes", "ERROR_GPU_NOT_COMPATIBLE"),
        ("micro", lambda x: tf.math.top_k(x)[0], "cannot run TOPK_V2", "UNKNOWN"),
        ("micro", lambda x: tf.argmax(x, 1), "its result must be int32", "UNKNOWN"),
    ],
)
def test_what_remains_is_a_located_error(target, function, words, code, tmp_path):
    with pytest.raises(litesmith.ConversionError, match=words) as caught:
        converted(function, IMAGE, tmp_path, target)
    (problem,) = caught.value.errors
    assert problem.node
    assert problem.code.name == code


def test_the_operators_of_a_tflite_source_are_checked_too(tmp_path, out):
    settings = {"optimizations": [tf.lite.Optimize.DEFAULT]}
    source = tmp_path / "in.tflite"
    source.write_bytes(from_tensorflow(lambda x: x @ numbers(64, 64), (1, 64), **settings))
    with pytest.raises(litesmith.ConversionError, match="float inputs with quantized weights"):
        litesmith.convert(source, out, target="micro")
    with pytest.raises(litesmith.ConversionError, match="only version 10, not 12"):
        litesmith.convert(source, out, target="tflite-2.14")


def test_micro_fixes_the_batch_and_asks_for_other_sizes(tmp_path):
    result = converted(tf.tanh, (None, 3), tmp_path, "micro")
    assert result.signatures["serving_default"].inputs == {"x": "float32[1,3]"}
    assert "the batch is fixed at 1" in result.warnings[0]
    with pytest.raises(litesmith.ConversionError, match="--shape x="):
        converted(tf.tanh, (None, None), tmp_path, "micro")


PROGRAM = """
#include <stdio.h>
#include "2 figures.h"
int main(void) {
  fwrite(model_2_figures_data, 1, model_2_figures_size, stdout);
  return (int)((size_t)model_2_figures_data % 16);
}
"""


@pytest.mark.parametrize("compiler", ["cc", "c++"])
def test_a_header_compiles_to_the_same_bytes(compiler, tmp_path, out):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    header = litesmith.convert(EXAMPLE, tmp_path / "2 figures.h").path.read_text()
    litesmith.convert(EXAMPLE, out, target="micro")
    assert f"_OPERATOR_COUNT {len(set(litert.operators(out)))}\n" in header
    assert "(resolver).AddConv2D();" in header
    assert "(resolver).AddFullyConnected();" in header
    (tmp_path / "main.c").write_text(PROGRAM)
    subprocess.run([compiler, "-Wall", "-Werror", "main.c"], cwd=tmp_path, check=True)
    shown = subprocess.run([tmp_path / "a.out"], capture_output=True, check=True).stdout
    assert shown == out.read_bytes()


@pytest.mark.parametrize(("target", "mode"), [("micro", "fp16"), ("tflite-2.14", "int4")])
def test_a_mode_that_the_target_lacks_is_named_as_the_cause(target, mode, tmp_path, out):
    source = tmp_path / "in.tflite"
    source.write_bytes(from_tensorflow(lambda x: x @ numbers(64, 64), (1, 64)))
    with pytest.raises(litesmith.ConversionError, match="choose another --quantize mode"):
        litesmith.convert(source, out, target=target, quantize=mode)
