"""What a file for a microcontroller leaves out, its budget, and its C code."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import command, litert
from support.onnx_models import model_of, numbers

import litesmith
from examples import figures
from litesmith import compat
from litesmith.cli.summary import summary

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "figures_model"
TEXT = """m (float[1, 8] x) => (float[1, 8] y) {
    [first] a = MatMul(x, w)
    [bend] b = Tanh(a)
    [second] c = MatMul(b, v)
    [wave] y = Sin(c)
}"""
INT8 = {"quantize": "int8", "calibration": {"x": numbers(16, 8)}}


@pytest.fixture
def source(tmp_path):
    onnx.save(model_of(TEXT, w=numbers(8, 8), v=numbers(8, 8) ** 2), tmp_path / "in.onnx")
    return tmp_path / "in.onnx"


def test_only_inputs_and_outputs_keep_their_names(source, out):
    litesmith.convert(source, out, target="micro")
    root = litert.unpacked(out)
    assert [each.name for each in root.subgraphs[0].tensors if each.name] == [b"x", b"y"]
    assert not (root.description or root.metadata or root.subgraphs[0].name)
    x = numbers(1, 8)
    expected = np.sin(np.tanh(x @ numbers(8, 8)) @ numbers(8, 8) ** 2)
    litert.assert_same(litert.runner(out)(x=x)["y"], expected)
    litesmith.convert(source, out, target="micro", keep_names=True)
    assert b"bend" in [each.name for each in litert.unpacked(out).subgraphs[0].tensors]


@pytest.mark.parametrize("target", ["litert", "micro"])
def test_equal_vectors_are_stored_once_and_aligned(target, source, tmp_path, out):
    litesmith.convert(source, tmp_path / "first.tflite", **INT8)
    litesmith.convert(tmp_path / "first.tflite", out, target=target)
    for path in (tmp_path / "first.tflite", out):
        content = np.frombuffer(path.read_bytes(), np.uint8)
        graph = litert.schema.Model.GetRootAs(content.data).Subgraphs(0)
        tables = [graph.Tensors(index).Quantization() for index in range(graph.TensorsLength())]
        vectors = [each.ZeroPointAsNumpy() for each in tables if each]
        offsets = [vector.ctypes.data - content.ctypes.data for vector in vectors]
        assert len(set(offsets)) == len({vector.tobytes() for vector in vectors}) < len(vectors)
        assert not any(offset % 8 for offset in offsets)


def test_the_summary_and_the_reports_give_the_budget(source, tmp_path, out):
    litesmith.convert(source, out, target="micro", report=tmp_path / "r.html", **INT8)
    result = litesmith.convert(source, tmp_path / "m.cc", report=tmp_path / "r.json", **INT8)
    flash = out.stat().st_size
    assert result.size == result.budget.flash == flash
    lines = summary(result).splitlines()
    assert f"flash      {flash:,} bytes" in lines
    assert "arena      64 bytes of activations" in lines
    assert "float      1 SIN" in lines
    assert f"m.cc and {tmp_path / 'm.h'}, " in lines[-1]
    budget = json.loads((tmp_path / "r.json").read_text())["budget"]
    assert (budget["flash"], budget["activations"]) == (flash, 64)
    assert budget["float_operators"] == [{"operator": "SIN", "layer": "wave"}]
    assert "64 bytes of activations" in (tmp_path / "r.html").read_text()
    assert litesmith.convert(source, out).budget is None


@pytest.mark.parametrize("name", ["m.tflite", "m.h", "m.cc"])
@pytest.mark.parametrize("kind", ["flash", "arena"])
def test_one_byte_over_a_limit_fails_and_leaves_earlier_output(kind, name, source, tmp_path):
    def convert(**options):
        return litesmith.convert(source, tmp_path / name, target="micro", **options)

    budget = convert(keep_names=True).budget
    limit = budget.flash if kind == "flash" else budget.activations
    convert(keep_names=True, **{f"max_{kind}": limit})
    convert()
    earlier = {path: path.read_bytes() for path in tmp_path.iterdir()}
    report = tmp_path / "r.json"
    with pytest.raises(litesmith.ConversionError, match=f"which is 1 over --max-{kind}"):
        convert(keep_names=True, report=report, **{f"max_{kind}": limit - 1})
    content = json.loads(report.read_text())
    assert (content["converted"], content["budget"]["flash"]) == (False, budget.flash)
    report.unlink()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == earlier


def test_other_targets_have_a_size_but_no_arena(source, out):
    with pytest.raises(litesmith.ConversionError, match="over --max-flash"):
        litesmith.convert(source, out, max_flash=100)
    with pytest.raises(litesmith.UsageError, match="add --target micro"):
        litesmith.convert(source, out, max_arena=100)


PROGRAM = """
#include <stdio.h>
#include "my model.h"
static const int shape[] = MY_MODEL_INPUT_0_SHAPE;
static MY_MODEL_INPUT_0_TYPE input[MY_MODEL_INPUT_0_ELEMENTS];
int main(void) {
  printf("%s|%d %d %d %d|%d %d|%.9g %d|%g %d|%d\\n", MY_MODEL_INPUT_0_NAME,
         MY_MODEL_INPUT_0_RANK, shape[0], shape[1], (int)sizeof input,
         MY_MODEL_ACTIVATION_BYTES, MY_MODEL_VARIABLE_COUNT,
         MY_MODEL_INPUT_0_SCALE, MY_MODEL_INPUT_0_ZERO_POINT,
         MY_MODEL_OUTPUT_0_SCALE, MY_MODEL_OUTPUT_0_ZERO_POINT, MY_MODEL_OUTPUT_COUNT);
  fwrite(my_model_data, 1, my_model_size, stdout);
  return (int)((size_t)my_model_data % 16);
}
"""
AWKWARD_NAME = 'x"*/\\??/é1'


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A file whose int8 input has that name."""
    model = model_of(TEXT, w=numbers(8, 8), v=numbers(8, 8) ** 2)
    model.graph.input[0].name = model.graph.node[0].input[0] = AWKWARD_NAME
    onnx.save(model, source := tmp_path_factory.mktemp("awkward") / "in.onnx")
    samples = {AWKWARD_NAME: numbers(16, 8) + 0.5}
    options = {"quantize": "int8", "calibration": samples, "io_type": "int8,float32"}
    return litesmith.convert(source, source.with_suffix(".tflite"), target="micro", **options).path


@pytest.mark.skipif(not (shutil.which("cc") and shutil.which("c++")), reason="needs compilers")
@pytest.mark.parametrize(
    ("suffix", "language"),
    [(".c", "c"), (".c", "c++"), (".cc", "c"), (".cpp", "c++"), (".h", "c"), (".h", "c++")],
)
def test_the_code_compiles_and_describes_the_model(suffix, language, awkward, tmp_path, out):
    budget = litesmith.convert(awkward, out, target="micro").budget
    litesmith.convert(awkward, tmp_path / f"my model{suffix}")
    (tmp_path / "main.txt").write_text(PROGRAM)
    files = [] if suffix == ".h" else [f"my model{suffix}"]
    flags = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-trigraphs"]
    arguments = ["cc", *flags, *files, "-x", language, "main.txt"]
    subprocess.run(arguments, cwd=tmp_path, check=True)
    shown = subprocess.run([tmp_path / "a.out"], capture_output=True, check=True).stdout
    line, _, content = shown.partition(b"\n")
    assert content == out.read_bytes()
    scale, zero_point = litert.interpreter(out).get_input_details()[0]["quantization"]
    figures = f"2 1 8 8|{budget.activations} 0|{scale:.9g} {zero_point}|1 0|1"
    assert line.decode() == f"{AWKWARD_NAME}|{figures}"


@pytest.mark.parametrize("has_earlier", [False, True])
def test_a_source_and_its_header_come_together_or_not_at_all(
    has_earlier, source, tmp_path, monkeypatch
):
    if has_earlier:
        litesmith.convert(source, tmp_path / "m.cc", keep_names=True)
    earlier = {path: path.read_bytes() for path in tmp_path.iterdir()}
    rename = Path.replace

    def failing(path, target):
        if target.name == "m.h":
            raise PermissionError(13, "Permission denied")
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(litesmith.ConversionError, match=r"m\.h"):
        litesmith.convert(source, tmp_path / "m.cc")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == earlier


def test_a_header_that_cannot_be_written_stops_the_source_too(source, tmp_path):
    (tmp_path / "m.h").mkdir()
    with pytest.raises(litesmith.UsageError, match=r"m\.h is a folder"):
        litesmith.convert(source, tmp_path / "m.cc")
    with pytest.raises(litesmith.UsageError, match="C cannot include"):
        litesmith.convert(source, tmp_path / 'a"b.cc')
    assert not list(tmp_path.glob("*.cc"))


def test_a_source_replaces_only_a_header_of_ours(source, tmp_path):
    header = tmp_path / "app.h"
    header.write_text("int precious;")
    with pytest.raises(litesmith.UsageError, match=r"app\.h, which Litesmith did not write"):
        litesmith.convert(source, tmp_path / "app.cc")
    assert header.read_text() == "int precious;"
    assert not (tmp_path / "app.cc").exists()
    litesmith.convert(source, header)
    header.write_text("// A licence.\n" + header.read_text(), "utf-8-sig", newline="\r\n")
    assert litesmith.convert(source, tmp_path / "app.cc").header == header
    assert "extern const" in header.read_text()


@pytest.mark.parametrize("name", ["M.CC", "m.c++", "m.cxx", "M.H", "m.hh", "m.hxx"])
def test_every_suffix_of_c_gives_code(name, source, tmp_path):
    result = litesmith.convert(source, tmp_path / name)
    assert "_data[] = {" in result.path.read_text()
    assert (result.header is None) == (".h" in name.lower())


def test_no_hint_names_a_mode_that_the_target_lacks(source, out):
    for target, has_hint in (("litert", True), ("micro", False)):
        with pytest.raises(litesmith.ConversionError, match="needs data") as caught:
            litesmith.convert(source, out, target=target, quantize="int8")
        assert ("--quantize dynamic" in str(caught.value)) == has_hint


def test_the_converter_has_a_target(out):
    converter = compat.TFLiteConverter.from_saved_model(EXAMPLE)
    converter.target = "micro"
    with pytest.warns(UserWarning, match="the batch is fixed at 1"):
        content = converter.convert()
    assert content == litesmith.convert(EXAMPLE, out, target="micro").path.read_bytes()
    converter.target = "mikro"
    with pytest.raises(litesmith.UsageError, match="there is no --target 'mikro'"):
        converter.convert()


def test_the_manuals_command_writes_the_names_that_its_code_uses(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "microcontrollers.md").read_text()
    line = re.search(r"^litesmith (.*?)\n```", page, re.DOTALL | re.MULTILINE)[1]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    np.savez("samples.npz", image=figures.draw(200, seed=2)[0])
    assert command.run(*line.replace("\\", "").split()) == 0
    used = set(re.findall(r"\b(?:FIGURES_\w+|figures_data)", page))
    assert used
    assert used <= set(re.findall(r"\w+", Path("figures.h").read_text()))
