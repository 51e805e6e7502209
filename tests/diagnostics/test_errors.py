import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import json_format
from support.command import run
from support.litert import assert_same, runner
from support.text_graphs import const, node, placeholder, write_graph
from tensorflow.compiler.mlir.lite.metrics import converter_error_data_pb2
from tensorflow.core.framework import graph_debug_info_pb2

import litesmith
from litesmith import ops
from litesmith.compile import passes as pipeline
from litesmith.formats.tensorflow.lowerings import LOWERINGS
from litesmith.rewrite import Effect, Rule

DEBUG_FILE = "debug/saved_model_debug_info.pb"


class Factorizer(tf.Module):
    @tf.function
    def orthogonal(self, h):
        return tf.linalg.qr(h)[0]  # the first fault

    @tf.function(input_signature=[tf.TensorSpec([None, 3, 3], name="x")])
    def __call__(self, x):
        q = self.orthogonal(tf.nn.relu(x, name="encoder/active"))
        with tf.name_scope("decoder"):
            factor = tf.linalg.sqrtm(q + 1)  # the second fault
            return tf.transpose(tf.linalg.sqrtm(factor), tf.argsort(factor[0, 0]))


def line_of(comment):
    lines = Path(__file__).read_text().splitlines()
    return next(number for number, text in enumerate(lines, 1) if text.endswith(f"# {comment}"))


def save(folder, debug):
    module, options = Factorizer(), tf.saved_model.SaveOptions(save_debug_info=debug)
    tf.saved_model.save(module, str(folder / "model"), module.__call__, options)
    return folder / "model"


def failure(*arguments, **options):
    with pytest.raises(litesmith.ConversionError) as caught:
        litesmith.convert(*arguments, **options)
    return caught.value


def test_all_problems_and_no_consequences_in_one_run(tmp_path, out):
    error = failure(save(tmp_path, debug=False), out)
    assert [(e.operator, e.node, e.operands) for e in error.errors] == [
        ("tf.Qr", "Qr", ("float32[?,3,3]",)),
        ("tf.MatrixSquareRoot", "decoder/MatrixSquareRoot", ("float32[?,3,3]",)),
        ("tf.MatrixSquareRoot", "decoder/MatrixSquareRoot_1", ("float32[?,3,3]",)),
    ]
    text = str(error)
    assert len(text.encode()) < 2000
    assert text.count("error:") == 2
    assert text.count("save_debug_info=True") == 1
    for part in (
        "in layer decoder",
        "orthogonal <- __call__",
        "also at: decoder/MatrixSquareRoot_1",
    ):
        assert part in text


def test_the_suggested_cut_converts(tmp_path, out):
    model = save(tmp_path, debug=False)
    flag = shlex.split(re.search(r"--outputs .*", failure(model, out).errors[0].hint)[0])
    assert flag == ["--outputs", "encoder/active"]
    assert run("convert", model, "-o", out, *flag) == 0
    x = np.arange(-4, 5, dtype=np.float32).reshape(1, 3, 3)
    assert_same(runner(out)(x=x)["encoder/active"], np.maximum(x, 0))


def as_older_layout(file):
    new = graph_debug_info_pb2.GraphDebugInfo.FromString(file.read_bytes())
    old = graph_debug_info_pb2.GraphDebugInfo(files=new.files)
    for key, trace in new.name_to_trace_id.items():
        for frame_id in reversed(new.traces_by_id[trace].frame_id):
            frame = new.frames_by_id[frame_id]
            old.traces[key].file_line_cols.add(file_index=frame.file_index, line=frame.line)
    file.write_bytes(old.SerializeToString())


@pytest.mark.parametrize("layout", ["newer", "older"])
def test_errors_lead_with_the_users_line(tmp_path, out, layout):
    model = save(tmp_path, debug=True)
    if layout == "older":
        as_older_layout(model / DEBUG_FILE)
    text = str(failure(model, out))
    assert text.splitlines()[1].endswith(f"--> {__file__}:{line_of('the first fault')}")
    assert "| return tf.linalg.qr(h)[0]" in text
    assert f"{__file__}:{line_of('the second fault')}" in text
    assert "site-packages" not in text
    assert "save_debug_info" not in text
    assert len(text.encode()) < 2000


def test_only_python_sources_are_shown(tmp_path, out):
    model = save(tmp_path, debug=True)
    (tmp_path / "private.txt").write_text("not for the terminal\n" * 100)
    (tmp_path / "link.py").symlink_to(tmp_path / "private.txt")
    info = graph_debug_info_pb2.GraphDebugInfo.FromString((model / DEBUG_FILE).read_bytes())
    info.files[list(info.files).index(__file__)] = str(tmp_path / "link.py")
    (model / DEBUG_FILE).write_bytes(info.SerializeToString())
    text = str(failure(model, out))
    assert "link.py:" in text
    assert "not for the terminal" not in text


def test_a_damaged_debug_file_does_not_hide_the_error(tmp_path, out):
    model = save(tmp_path, debug=True)
    (model / DEBUG_FILE).write_bytes(b"\xff" * 9)
    assert "tf.Qr" in str(failure(model, out))


def test_the_reports_errors_are_converter_error_data(tmp_path, out):
    report = tmp_path / "report.json"
    assert run("convert", save(tmp_path, debug=True), "-o", out, "--report", report) == 1
    content = json.loads(report.read_text())
    data = converter_error_data_pb2.ConverterErrorData
    entries = [json_format.ParseDict(entry, data()) for entry in content["errors"]]
    assert (content["version"], content["converted"]) == (1, False)
    assert [entry.operator.name for entry in entries] == [
        "tf.Qr",
        "tf.MatrixSquareRoot",
        "tf.MatrixSquareRoot",
    ]
    first = entries[0]
    assert (first.error_code, first.subcomponent) == (data.ERROR_NEEDS_FLEX_OPS, "read")
    assert first.location.type == data.CALLSITELOC
    call = first.location.call[0]
    assert (call.name, call.source.filename) == ("Qr", __file__)
    assert call.source.line == line_of("the first fault")
    assert not re.search(r'""|\{\}|\[\]|null', json.dumps(content["errors"]))


def test_problems_of_later_passes_are_found_in_the_same_run(tmp_path, out):
    graph = write_graph(
        tmp_path,
        placeholder("z", 2, dtype="DT_COMPLEX128"),
        node("odd", "MadeUp", "z"),
        node("after", "Neg", "odd"),
        node("sine", "Sin", "z"),
    )
    found = [(e.operator, e.code.name, e.stage) for e in failure(graph, out).errors]
    assert found == [
        ("tf.MadeUp", "ERROR_NEEDS_CUSTOM_OPS", "read"),
        ("tf.Sin", "ERROR_NEEDS_FLEX_OPS", "check-kernels"),
    ]


def test_an_unsupported_use_says_what_exactly(tmp_path, out):
    axes = placeholder("axes", 1, dtype="DT_INT32")
    graph = write_graph(tmp_path, placeholder("x", 2, 3), axes, node("sum", "Sum", "x", "axes"))
    (problem,) = failure(graph, out).errors
    assert "the axes must be a constant" in problem.message
    assert problem.operands == ("float32[2,3]", "int32[1]")
    assert problem.to_json()["location"] == {"type": "NAMELOC", "call": [{"name": "sum"}]}


@pytest.mark.parametrize("stage", ["read", "optimize"])
def test_an_internal_error_names_its_pass_and_node(tmp_path, out, capsys, monkeypatch, stage):
    def broken(*_):
        raise KeyError("oops")

    if stage == "read":
        monkeypatch.setitem(LOWERINGS, "Mul", broken)
    else:
        rule = Rule("broken", (ops.mul,), Effect.EXACT, False, broken)
        monkeypatch.setattr(pipeline, "PASSES", [pipeline.Pass("optimize", "", lambda _: [rule])])
    parts = placeholder("x", 2), const("c", "float_val: 2"), node("twice", "Mul", "x", "c")
    command = ["convert", write_graph(tmp_path, *parts), "-o", out]
    assert run(*command) == 1
    message = capsys.readouterr().err
    assert f"internal error in the pass '{stage}'" in message
    assert "node: twice" in message
    assert "Traceback" not in message
    assert run(*command, "--debug") == 1
    assert "in broken" in capsys.readouterr().err
