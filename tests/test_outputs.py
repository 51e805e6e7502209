"""Where outputs go, and what they may replace."""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from support.command import run
from support.onnx_models import one_node
from support.text_graphs import node, placeholder, write_graph

import litesmith
from litesmith.formats.tflite.writing import writer
from litesmith.verification import verdict

EXAMPLE = Path(__file__).parents[1] / "examples" / "figures_model"
ONNX = one_node("Relu", [2, 3]).SerializeToString()


@pytest.fixture
def graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_graph(tmp_path, placeholder("x", 3), node("y", "Relu", "x"))


@pytest.mark.parametrize(
    ("words", "name", "held"),
    [
        ("convert -o", "other.onnx", "an ONNX model"),
        ("convert -o", "other.tflite", "an ONNX model"),
        ("convert -o", "other.pb", "a GraphDef"),
        ("convert -o", "other.gguf", "a GGUF file"),
        ("convert -o", "other.h", "a .tflite model"),
        ("convert --report", "other.json", "a TensorFlow.js layers model"),
        ("convert --report", "other.html", "a .tflite model"),
        ("transform -o", "other.pb", "an ONNX model"),
        ("transform -o", "other.pb", "a SavedModel"),
        ("transform -o", "other.pb", "a .tflite model"),
    ],
)
def test_a_model_of_another_format_is_not_replaced(graph, out, capsys, words, name, held):
    content = {
        "an ONNX model": ONNX,
        "a GraphDef": graph.read_bytes(),
        "a GGUF file": b"GGUF\3\0\0\0",
        "a TensorFlow.js layers model": b'{"modelTopology": {}}',
        "a SavedModel": (EXAMPLE / "saved_model.pb").read_bytes(),
        "a .tflite model": litesmith.convert(graph, out).path.read_bytes(),
    }[held]
    Path(name).write_bytes(content)
    assert run(*words.split(), name, graph) == 2
    assert f"the output {name} exists, and is {held}" in capsys.readouterr().err
    assert Path(name).read_bytes() == content


WEIGHTS = np.linspace(-1, 1, 64, dtype=np.float32).tobytes()
PARTS = {
    "other.onnx.data": WEIGHTS,
    "other.ONNX_DATA": WEIGHTS,
    "other.onnx_data_1": WEIGHTS,
    "model.ckpt.data-00000-of-00002": WEIGHTS,
    "group1-shard1of2.bin": WEIGHTS,
    "renamed_index": (EXAMPLE / "variables/variables.index").read_bytes(),
    "model.safetensors.index.json": b'{"metadata": {"total_size": 8}, "weight_map": {"w": "a"}}',
    "keras.json": b'{"module": "keras", "class_name": "Sequential", "config": {}}',
    "graph.json": b'{\r\n "node": [{"name": "x", "op": "Placeholder"}]}',
    "flatc.json": b'{\n  "version": 3,\n  "operator_codes": []}',
    **{
        f"onnx.{form}": onnx.serialization.registry.get(form).serialize_proto(
            onnx.load_from_string(ONNX)
        )
        for form in ("json", "textproto", "onnxtxt")
    },
}


@pytest.mark.parametrize("flag", ["-o", "--report"])
@pytest.mark.parametrize("name", PARTS)
def test_a_part_or_a_text_form_of_another_model_is_not_replaced(graph, capsys, name, flag):
    Path(name).write_bytes(PARTS[name])
    assert run("convert", graph, flag, name) == 2
    assert f"the output {name} exists, and is" in capsys.readouterr().err
    assert Path(name).read_bytes() == PARTS[name]


def save_with_external_data(location):
    text = '<ir_version: 8, opset_import: ["": 17]> g(float[3] x) => (float[3] y) {y = Add(x, w)}'
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2, 3]), "w"))
    onnx.save(model, "other.onnx", save_as_external_data=True, location=location, size_threshold=0)


@pytest.mark.parametrize("name", ["weights.bin", "w" * 200], ids=["short", "long"])
def test_external_data_of_any_name_is_not_replaced(graph, capsys, name):
    save_with_external_data(name)
    assert run("convert", graph, "-o", name) == 2
    assert "is the external data of other.onnx" in capsys.readouterr().err
    assert run("convert", "other.onnx", "-o", name) == 2
    assert "would overwrite the model" in capsys.readouterr().err
    assert run("convert", name) == 1
    assert "give other.onnx" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("scratch.bin", WEIGHTS),
        ("scratch.data", WEIGHTS),
        ("scratch.index", WEIGHTS),
        ("scratch.onnx.data", b""),
        ("scratch.onnx_data", b"some notes"),
        ("scratch.json", b'{"graph": {"title": "loss"}, "ir_version": 1}'),
    ],
)
def test_a_scratch_file_and_then_the_earlier_output_are_replaced(graph, name, content):
    save_with_external_data("weights.bin")
    Path(name).write_bytes(content)
    for _ in range(2):
        assert run("convert", "other.onnx", "-o", name) == 0
        assert Path(name).read_bytes()[4:8] == b"TFL3"


@pytest.mark.parametrize(
    "words",
    [
        "convert -o out.onnx --report report.json",
        "convert -o out.h --report report.html",
        "transform -o out.pb",
        "transform -o out.pbtxt",
    ],
)
def test_an_earlier_output_is_replaced_and_keeps_its_permissions(graph, words):
    outputs = [Path(word) for word in words.split()[2::2]]
    assert run(*words.split(), graph) == 0
    for mode in (0o640, 0o755, 0o444):
        for output in outputs:
            output.chmod(mode)
        earlier = outputs[0].stat()
        assert run(*words.split(), graph) == 0
        assert not os.path.samestat(outputs[0].stat(), earlier)
        assert {stat.S_IMODE(output.stat().st_mode) for output in outputs} == {mode}


def test_a_new_output_has_the_usual_permissions_and_a_private_one_a_private_draft(
    graph, out, monkeypatch
):
    litesmith.convert(graph, out)
    assert out.stat().st_mode == graph.stat().st_mode
    out.chmod(0o600)
    modes, bytes_of = set(), writer.bytes_of

    def watching(value):
        modes.update(stat.S_IMODE(draft.stat().st_mode) for draft in Path().glob(".*.part"))
        return bytes_of(value)

    monkeypatch.setattr(writer, "bytes_of", watching)
    litesmith.convert(graph, out)
    assert modes == {0o600}


@pytest.mark.parametrize(
    ("file", "given", "expected"),
    [
        ("net.onnx", "net.onnx", "net.tflite"),
        ("net", "net", "net.tflite"),
        ("net.v2.ONNX", "net.v2.ONNX", "net.v2.tflite"),
        ("net_1.0_224", "net_1.0_224", "net_1.0_224.tflite"),
        ("net.onnx (1)", "net.onnx (1)", "net (1).tflite"),
        ("a/net.onnx", "a/net.onnx", "net.tflite"),
        ("a.v2/net.onnx", "a.v2/", "a.v2.tflite"),
        ("net.onnx", ".", "here.tflite"),
        ("a/net.onnx", "a/..", "here.tflite"),
        ("a/saved_model.pb", "a/saved_model.pb", "a.tflite"),
        ("net.tflite", "net.tflite", "net.optimized.tflite"),
        ("here.tflite", ".", "here.optimized.tflite"),
    ],
)
def test_the_output_is_named_after_the_model(file, given, expected, tmp_path, monkeypatch):
    source = tmp_path / "here" / file
    source.parent.mkdir(parents=True)
    source.write_bytes(ONNX)
    monkeypatch.chdir(tmp_path / "here")
    assert run("convert", given) == 0
    assert Path(expected).read_bytes()[4:8] == b"TFL3"
    assert source.read_bytes() == ONNX


def test_a_tflite_source_is_not_overwritten_by_default(graph):
    source = litesmith.convert(graph).path
    earlier = source.stat()
    assert litesmith.convert(source).path == source.with_suffix(".optimized.tflite")
    assert os.path.samestat(source.stat(), earlier)


def test_a_live_model_needs_an_output():
    with pytest.raises(litesmith.UsageError, match="give an output"):
        litesmith.convert(SimpleNamespace(trainable_weights=[]))


def test_a_full_temporary_folder_is_named_however_the_failure_shows(graph, capsys, monkeypatch):
    def crashing(*_, **__):
        raise RuntimeError("a framework's own words")

    monkeypatch.setattr(verdict, "Harness", crashing)
    assert run("convert", graph, "--verify") == 1
    assert "temporary folder" not in capsys.readouterr().err
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    assert run("convert", graph, "--verify") == 1
    assert f"the temporary folder is full: {tempfile.gettempdir()}" in capsys.readouterr().err


def test_the_version_is_printed_without_heavy_imports():
    arguments = [sys.executable, "-X", "importtime", "-m", "litesmith", "--version"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert result.stdout == f"litesmith {version('litesmith')}\n"
    assert "numpy" not in result.stderr
    assert "importlib.metadata" not in result.stderr
