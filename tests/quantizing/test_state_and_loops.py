"""Variables, loops and branches on integers."""

from typing import NamedTuple

import numpy as np
import pytest
from support import litert, other_runtimes
from support.onnx_models import converted, model_of, numbers, session_of

import litesmith

TYPES = litert.schema.TensorType
UNITS = 16


class Call(NamedTuple):
    name: str
    operands: list
    subgraph: int


def calls(content, *names):
    root = litert.unpacked(content)
    found = [
        Call(
            litert.BUILTIN_NAMES[root.operatorCodes[each.opcodeIndex].builtinCode],
            [graph.tensors[index] for index in each.inputs if index >= 0],
            number,
        )
        for number, graph in enumerate(root.subgraphs)
        for each in graph.operators or ()
        if each.inputs is not None
    ]
    return [each for each in found if each.name in names]


def types_of(content, name, position=0):
    return {each.operands[position].type for each in calls(content, name)}


def has_floats(content):
    graphs = litert.unpacked(content).subgraphs
    return any(x.type == TYPES.FLOAT32 for graph in graphs for x in graph.tensors)


# Variables.


def saved(folder, shape, **steps):
    """Each signature is a function of the variable and x, and gives its new value and y."""
    import tensorflow as tf
    from support.saved_models import saved_functions

    state = tf.Variable(tf.zeros(shape))

    def signature(step):
        def call(x):
            new, y = step(tf, state.read_value(), x)
            if new is not None:
                state.assign(new)
            return {"y": y}

        return call, tf.TensorSpec([1, 8], name="x")

    signatures = {key: signature(step) for key, step in steps.items()}
    return saved_functions(folder / "model", state, **signatures)


def push(tf, ring, x):
    ring = tf.concat([ring[1:], tf.nn.relu(x @ numbers(8, 8))], 0)
    return ring, tf.reshape(ring, [1, 32]) @ numbers(32, 8)


def peek(tf, ring, x):
    return None, tf.reshape(ring, [1, 32]) @ numbers(32, 8, seed=1) + x


def stream(count, seed=0):
    return list(numbers(count, 1, 8, seed=seed))


def answers(model, feeds):
    interpreter = litert.interpreter(model)
    return np.array([interpreter.get_signature_runner(key)(**feed)["y"] for key, feed in feeds])


def as_feeds(frames):
    return [("serving_default", {"x": x}) for x in frames]


def float_answers(source, feeds):
    return answers(litesmith.convert(source, source.with_name("float.tflite")).path, feeds)


@pytest.mark.parametrize("target", ["litert", pytest.param("micro", marks=other_runtimes.needed)])
def test_a_ring_buffer_is_int8_from_end_to_end(target, tmp_path, out):
    source = saved(tmp_path, [4, 8], serving_default=push)
    calibration = as_feeds(stream(300))
    litesmith.convert(
        source, out, quantize="int8", io_type="int8", calibration=calibration, target=target
    )
    assert not has_floats(out)
    assert not calls(out, "QUANTIZE", "DEQUANTIZE")
    interpreter = litert.interpreter(out)
    frames = [x * 0.7 for x in stream(100, seed=1)]  # within the calibrated ranges
    scale, zero = interpreter.get_input_details()[0]["quantization"]
    levels = [np.clip(np.rint(x / scale) + zero, -128, 127).astype(np.int8) for x in frames]
    if target == "micro":
        actual = np.array(other_runtimes.run(target, out, [[x] for x in levels]))[:, 0]
    else:
        actual = answers(out, as_feeds(levels))
    scale, zero = interpreter.get_output_details()[0]["quantization"]
    reals = (actual.astype(np.float32) - zero) * np.float32(scale)
    litert.assert_same(reals, float_answers(source, as_feeds(frames)), 0.05)


def test_a_running_sum_in_a_variable_stays_float(tmp_path, out):
    def accumulate(tf, total, x):
        total = total + tf.nn.relu(x @ numbers(8, 8))
        return total, total @ numbers(8, 8, seed=1)

    source = saved(tmp_path, [1, 8], serving_default=accumulate)
    litesmith.convert(source, out, quantize="int8", calibration=as_feeds(stream(40)))
    assert types_of(out, "ASSIGN_VARIABLE", 1) == {TYPES.FLOAT32}
    assert types_of(out, "FULLY_CONNECTED") == {TYPES.INT8, TYPES.FLOAT32}
    feeds = as_feeds(stream(400, seed=1))
    litert.assert_same(answers(out, feeds), float_answers(source, feeds), 0.02)


@pytest.mark.parametrize("sampled", [("push", "peek"), ("push",), ("peek",)], ids="+".join)
def test_two_signatures_share_a_variable(sampled, tmp_path, out):
    source = saved(tmp_path, [4, 8], push=push, peek=peek)
    calibration = [(key, {"x": x}) for x in stream(200) for key in sampled]
    litesmith.convert(source, out, quantize="int8", calibration=calibration)
    if len(sampled) == 2:
        assert types_of(out, "ASSIGN_VARIABLE", 1) == {TYPES.INT8}
    feeds = [(key, {"x": x}) for x in stream(30, seed=1) for key in ("push", "peek")]
    litert.assert_same(answers(out, feeds), float_answers(source, feeds), 0.05)


# Loops and branches.


def quantized(model, samples, **options):
    return converted(model, quantize="int8", calibration=samples, **options)


def assert_close(model, content, feed, tolerance=0.06):
    (expected,) = session_of(model).run(["y"], feed)
    for kernels in litert.KERNEL_SETS:
        actual = litert.runner(content, kernels=kernels)(**feed)["y"]
        litert.assert_same(actual, expected, tolerance)


def assert_converts_only_rows(content):
    """Inside a loop, nothing larger than one step's gates changes its type or its scale."""
    for each in calls(content, "QUANTIZE", "DEQUANTIZE"):
        if each.subgraph:
            (x,) = each.operands
            assert x.shapeSignature is None or -1 not in x.shapeSignature, x.name
            assert np.prod(x.shape) <= 4 * UNITS, x.name


def recurrent(kind, steps):
    rows = UNITS * {"LSTM": 4, "GRU": 3}[kind]
    return model_of(
        f"""g (float[{steps}, 1, 6] x) => (float[{steps}, 1, 1, 8] y) {{
            h = {kind} <hidden_size = {UNITS}> (x, w, r, b)
            y = MatMul(h, head)
        }}""",
        w=numbers(1, rows, 6) / 2,
        r=numbers(1, rows, UNITS) / 3,
        b=numbers(1, 2 * rows) / 4,
        head=numbers(UNITS, 8),
    )


@pytest.mark.parametrize("integer_only", [False, True], ids=["default", "integer-only"])
@pytest.mark.parametrize(("steps", "loops"), [(12, 1), (100, 2), ("n", 3)])
@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_a_recurrent_layer(kind, steps, loops, integer_only):
    model = recurrent(kind, steps)
    lengths = [7, 40, 300] if steps == "n" else [steps] * 16
    samples = [{"x": numbers(length, 1, 6, seed=seed)} for seed, length in enumerate(lengths)]
    content = quantized(model, samples, integer_only=integer_only)
    assert len(calls(content, "WHILE")) == loops
    assert types_of(content, "FULLY_CONNECTED") == {TYPES.INT8}
    assert_converts_only_rows(content)
    for feed in samples[:3]:
        assert_close(model, content, feed)


@pytest.mark.parametrize("rnn", ["while", "fused"])
def test_a_dynamic_time_axis_is_not_split_into_samples(rnn, tmp_path, out):
    source = tmp_path / "model.onnx"
    source.write_bytes(recurrent("LSTM", "n").SerializeToString())
    calibration = {"x": numbers(10, 1, 6)}
    result = litesmith.convert(source, out, quantize="int8", calibration=calibration, rnn=rnn)
    assert result.quantization.samples == 1


@other_runtimes.needed
@pytest.mark.parametrize("target", ["tflite-2.14", "micro"])
def test_a_loop_on_another_runtime(target, out):
    model = recurrent("LSTM", 12)
    samples = [{"x": numbers(12, 1, 6, seed=seed)} for seed in range(12)]
    out.write_bytes(quantized(model, samples, target=target))
    assert types_of(out, "FULLY_CONNECTED") == {TYPES.INT8}
    ((actual,),) = other_runtimes.run(target, out, [[samples[0]["x"]]])
    litert.assert_same(actual, session_of(model).run(None, samples[0])[0], 0.06)


def loop(result, first, step, suffix=""):
    """The text of a loop of n steps. `step` computes `new` from `old`, with the suffix on both."""
    return f"""{result} = Loop (n, "", {first}) <body = body{suffix} (
            int64 i{suffix}, bool go{suffix}, float[4, 8] old{suffix}
        ) => (bool on{suffix}, float[4, 8] new{suffix}) {{
            on{suffix} = Identity(go{suffix})
            {step}
        }}>"""


def looping(text):
    header = "g (float[4, 8] x, int64 n) => (float[4, 8] y)"
    return model_of(f"{header} {{ {text} }}", w=numbers(8, 8) / 2, v=numbers(8, 8, seed=1) / 2)


def counted(count):
    return [{"x": numbers(4, 8, seed=seed), "n": np.array(count)} for seed in range(12)]


def test_a_running_sum_in_a_loop_stays_float():
    model = looping("p = MatMul(x, w) " + loop("y", "x", "new = Add(old, p)"))
    assert_close(model, quantized(model, counted(3)), counted(100)[0], 0.02)


def test_a_running_sum_through_an_inner_loop_outgrows_the_samples():
    inner = loop("s", "old", "new2 = Max(old2, p)", "2")
    model = looping("p = MatMul(x, w) " + loop("y", "x", f"{inner} new = Add(s, p)"))
    assert_close(model, quantized(model, counted(3)), counted(50)[0], 0.02)


def test_nested_loops():
    inner = loop("z", "old", "p = MatMul(old2, w) s = Add(p, x) new2 = Tanh(s)", "2")
    model = looping(loop("y", "x", f"{inner} q = MatMul(z, v) new = Tanh(q)"))
    content = quantized(model, counted(3))
    assert len(calls(content, "WHILE")) == 2
    assert types_of(content, "FULLY_CONNECTED") == {TYPES.INT8}
    assert all(each.subgraph == 0 for each in calls(content, "DEQUANTIZE"))
    for count in (0, 1, 5):
        assert_close(model, content, counted(count)[0])


def test_a_loop_that_no_sample_enters():
    model = looping("p = MatMul(x, v) " + loop("y", "p", "q = MatMul(old, w) new = Add(q, x)"))
    assert_close(model, quantized(model, counted(0)), counted(4)[0])


def branching():
    return model_of(
        """g (float[4, 8] x, bool c) => (float[4, 8] y) {
            h = MatMul(x, w)
            z = If (c) <
                then_branch = a () => (float[4, 8] small) { small = MatMul(h, v) },
                else_branch = b () => (float[4, 8] large) { large = MatMul(h, u) }
            >
            y = MatMul(z, w)
        }""",
        w=numbers(8, 8),
        v=numbers(8, 8, seed=1),
        u=numbers(8, 8, seed=2) * 5,
    )


def choosing(*conditions):
    return [{"x": numbers(4, 8, seed=i), "c": np.array(c)} for i in range(6) for c in conditions]


def test_both_branches_run_on_integers():
    content = quantized(branching(), choosing(True, False))
    assert types_of(content, "FULLY_CONNECTED") == {TYPES.INT8}
    assert len(calls(content, "DEQUANTIZE")) == 1
    for feed in choosing(True, False)[:2]:
        assert_close(branching(), content, feed, 0.1)


def test_a_branch_that_no_sample_takes_is_named(tmp_path, out):
    source = tmp_path / "model.onnx"
    source.write_bytes(branching().SerializeToString())
    result = litesmith.convert(source, out, quantize="int8", calibration=choosing(True))
    assert any("no sample runs a part of 'z'" in each for each in result.warnings)


def test_a_branch_that_no_sample_takes_is_not_clipped_to_the_others_range():
    content = quantized(branching(), choosing(True))
    assert TYPES.INT8 in types_of(content, "FULLY_CONNECTED")
    for feed in choosing(True, False)[:2]:
        assert_close(branching(), content, feed)
