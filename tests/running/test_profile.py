import json

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from support import command, gpu
from support.finished import edit, saved
from support.graphs import build, tensor, weights
from support.onnx_models import converted, ints, model_of, numbers

from litesmith import ops
from litesmith.cli.profile_text import profile_text
from litesmith.ir.types import STRING
from litesmith.profiling import measuring, steps
from litesmith.runtimes import calls, operators
from litesmith.runtimes.profiler import DELEGATED, OPERATOR, Event


@pytest.fixture
def profile(capsys, monkeypatch):
    monkeypatch.setattr(measuring, "TIMED_SECONDS", 0)
    monkeypatch.setattr(steps, "PROFILED_SECONDS", 0)

    def measured(*arguments):
        assert command.run("profile", *arguments, "--json") == 0
        return json.loads(capsys.readouterr().out)

    return measured


def network(x):
    wide = ops.FullyConnected()(x, weights(512, 256), weights(512))
    return ops.tanh(ops.power(wide, wide))


def test_a_signature_at_a_given_size(profile, out):
    saved(out, first=build(lambda x: -x, (3,)), second=build(network, ("batch", 256)))
    found = profile(out, "--signature", "second", "--shape", "x0=64,256", "--threads", 2)
    (model,) = found["models"]
    dense, power, tanh = model["operators"]
    assert model["partitions"] == 2
    assert [x["outside_xnnpack"] for x in (dense, tanh)] == [None, None]
    assert [x["live_bytes"] for x in (dense, power)] == [64 * 768 * 4, 64 * 1024 * 4]
    assert dense["seconds"] > 0
    assert power["seconds"] > 0
    assert model["peak_memory"] > 512 * 256 * 4
    assert model["warnings"] == []
    assert f"POW at {power['name']}: XNNPACK has no kernel for it" in profile_text(found)


def test_two_files_are_compared(profile, out, tmp_path):
    strings = build(lambda x: ops.reshape(x, [2, 1]), tensor(2, dtype=STRING))
    found = profile(saved(out, build(network, (1, 256))), saved(tmp_path / "b.tflite", strings))
    assert [model["warnings"] for model in found["models"]] == [[], []]
    assert [model["runs"] for model in found["models"]] == [calls.MIN_ROUNDS] * 2
    for quartiles, verdict in ((0.5, 0.9), "faster"), ((0.9, 1.1), "no clear"), ((2, 3), "slower"):
        found["latency_ratio"] |= {"lower_quartile": quartiles[0], "upper_quartile": quartiles[1]}
        assert verdict in profile_text(found)


def test_a_padding_counts_as_part_of_its_convolution(profile, out):
    def padded(x):
        wider = ops.Pad()(x, [[0, 0], [1, 1], [1, 1], [0, 0]], 0.0)
        return ops.Conv((1, 1), (1, 1), "valid")(wider, weights(32, 3, 3, 8), weights(32))

    found = profile(saved(out, build(padded, (1, 64, 64, 8))))
    assert [each["seconds"] is None for each in found["models"][0]["operators"]] == [True, False]
    assert "100.0%" in profile_text(found)


def with_svdf(root):
    """Turn the first dense layer of the last signature into an SVDF of rank 1."""
    graph = root.subgraphs[-1]
    layer = graph.operators[0]
    x, features, bias = layer.inputs
    root.buffers.append(schema.BufferT(np.ones((512, 4), np.float32).ravel().view(np.uint8)))
    times = len(graph.tensors)
    graph.tensors.append(schema.TensorT([512, 4], buffer=len(root.buffers) - 1))
    graph.tensors.append(schema.TensorT([8, 512 * 4], isVariable=True))
    code = schema.BuiltinOperator.SVDF
    root.operatorCodes.append(schema.OperatorCodeT(code, builtinCode=code))
    layer.opcodeIndex = len(root.operatorCodes) - 1
    layer.inputs = [x, features, times, bias, times + 1]
    layer.builtinOptionsType = schema.BuiltinOptions.SVDFOptions
    layer.builtinOptions = schema.SVDFOptionsT(rank=1)


@pytest.mark.parametrize(("key", "first"), [("plain", "FULLY_CONNECTED"), ("state", "SVDF")])
def test_a_file_with_state_in_a_tensor_has_times(profile, out, key, first):
    edit(saved(out, plain=build(network, (8, 256)), state=build(network, (8, 256))), with_svdf)
    (model,) = profile(out, "--signature", key)["models"]
    assert model["warnings"] == []
    assert [x["operator"] for x in model["operators"]] == [first, "POW", "TANH"]
    assert all(x["seconds"] > 0 for x in model["operators"][:2])


def test_fused_lstms_have_times(profile, out, tmp_path):
    text = """g (float[20,1,16] x) => (float[20,1,16] z) {
        a = LSTM <hidden_size = 16> (x, w, r)
        y = Squeeze (a, axes)
        b = LSTM <hidden_size = 16> (y, r, w)
        z = Squeeze (b, axes)
    }"""
    constants = {"w": numbers(1, 64, 16), "r": numbers(1, 64, 16, seed=1), "axes": ints(1)}
    out.write_bytes(converted(model_of(text, **constants), rnn="fused"))
    (model,) = profile(out)["models"]
    layers = [x for x in model["operators"] if x["operator"] == "UNIDIRECTIONAL_SEQUENCE_LSTM"]
    assert [x["seconds"] > 0 for x in layers] == [True, True]


def test_the_files_take_turns(monkeypatch):
    monkeypatch.setattr(calls, "tick", lambda: None)
    monkeypatch.setattr(calls, "WARM_SECONDS", 0)
    order = []
    calls._interleaved([lambda: order.append("a"), lambda: order.append("b")], seconds=0)
    assert "".join(order) == "ab" * (calls.MIN_ROUNDS + 1)


def test_events_go_to_the_operator_before_the_next_marker():
    kernel = Event(DELEGATED, 0, 0, 5)
    loop = [Event(OPERATOR, 2, 0, 40), Event(OPERATOR, 1, 1, 20), kernel]
    events = [kernel, kernel, Event(OPERATOR, 1, 0, 1), *loop, Event(OPERATOR, 3, 0, 1)]
    assert operators._between_markers(events, {1, 3}, callers={(0, 2)}) == [10, 25]
    with pytest.raises(RuntimeError, match="more steps"):
        operators._between_markers(events[:-1], {1, 3}, callers=())


def test_a_variable_is_seen_inside_its_partition(tmp_path, out):
    import tensorflow as tf

    import litesmith
    from litesmith.runtimes.entry import Call

    module = tf.Module()
    module.last = tf.Variable([[0.0, 0.0]])

    def step(x):
        y = x + module.last
        module.last.assign(tf.tanh(y))
        return y * 2

    module.step = tf.function(step, [tf.TensorSpec([1, 2])], autograph=False)
    tf.saved_model.save(module, str(tmp_path / "m"), module.step)
    litesmith.convert(tmp_path / "m", out)
    assert operators.delegation(Call(str(out), "", 0, [])) == (1, [0])  # which is CALL_ONCE


@gpu.needed
def test_the_gpu(profile, out, monkeypatch):
    for name, value in gpu.VARIABLES.items():
        monkeypatch.setenv(name, value)
    found = profile(saved(out, build(ops.tanh, (1, 4, 4, 4))), "--target", "gpu")
    assert "takes every operator" in profile_text(found)


def test_wrong_usage(out, tmp_path, capsys):
    saved(out, build(ops.tanh, (3,)))
    assert command.run("profile", out, "--threads", 0) == 2
    np.save(tmp_path / "x.npy", np.ones((2, 5)))
    assert command.run("profile", out, "--data", tmp_path / "x.npy") == 1
    assert "does not fit" in capsys.readouterr().err
