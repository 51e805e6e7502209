"""--labels, --normalize and --metadata: what they write, and what they refuse."""

import json
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from support import command
from support.metadata import (
    COLORS,
    attached,
    color_classifier,
    json_file,
    label_file,
    saved,
    subgraph,
    tensors,
    two_heads,
    unit,
)

import litesmith
from litesmith import ConversionError, UsageError
from litesmith.compile.compilation import Compilation

AXIS = "TENSOR_AXIS_LABELS"


@pytest.fixture
def model(tmp_path):
    return color_classifier(tmp_path)


@pytest.fixture
def no_passes(monkeypatch):
    monkeypatch.setattr(Compilation, "run", lambda *_: pytest.fail("the slow work has started"))


def test_the_flags_write_metadata_and_a_stored_file(model, tmp_path, out):
    flags = ["--labels", label_file(tmp_path), "--normalize", "127.5,128", "--verify"]
    assert command.run("convert", model, "-o", out, *flags, "--report", tmp_path / "r.json") == 0
    (image,) = tensors(out, "input")
    assert image["process_units"] == [unit("Normalization", mean=[127.5], std=[128])]
    assert image["content"]["content_properties"] == {"color_space": "RGB"}
    files = [{"name": "labels.txt", "type": AXIS}]
    assert tensors(out, "output") == [{"name": "scores", "associated_files": files}]
    assert attached(out) == {"labels.txt": b"red\ngreen\nblue\n"}
    with zipfile.ZipFile(out) as archive:
        (member,) = archive.infolist()
    assert (member.compress_type, member.date_time[0]) == (zipfile.ZIP_STORED, 1980)
    assert '"normalize"' in (tmp_path / "r.json").read_text()


@pytest.mark.parametrize(
    "content",
    [
        b"red\ngreen\nblue",
        b"\xef\xbb\xbfred\r\ngreen\r\nblue\r\n\r\n",
        b"red \rgreen\rblue\r \n",
        "red\r\ngreen\r\nblue\r\n".encode("utf-16"),
    ],
)
def test_labels_as_editors_save_them_give_equal_bytes(model, tmp_path, out, content):
    clean = litesmith.convert(model, tmp_path / "clean.tflite", labels=label_file(tmp_path))
    (tmp_path / "a=b.TXT").write_bytes(content)
    assert command.run("convert", model, "-o", out, "--labels", tmp_path / "a=b.TXT") == 0
    assert out.read_bytes() == clean.path.read_bytes()


def test_a_blank_label_keeps_its_class(model, tmp_path, out):
    (tmp_path / "labels").write_text("\n\na\u2028b\n", "utf-8")
    litesmith.convert(model, out, labels=tmp_path / "labels")
    assert litesmith.inspect(out)["attached_files"][0]["labels"] == ["", "", "a\u2028b"]


@pytest.mark.parametrize(
    "given", ["1,2,3,4,4,4", "[1, 2, 3], [4, 4, 4]", ([1, 2, 3], 4), np.array([[1, 2, 3], [4] * 3])]
)
def test_each_channel_may_have_its_own_mean_and_std(model, out, given):
    litesmith.convert(model, out, normalize=given)
    units = [unit("Normalization", mean=[1, 2, 3], std=[4, 4, 4])]
    assert tensors(out, "input")[0]["process_units"] == units


@pytest.mark.parametrize(
    "given", ["", "1", "1,2,3", "a,b", "0,0", "0,-1", "nan,1", "0,1e40", 5, ([1, 2], [1, 2, 3])]
)
def test_a_senseless_normalization_is_refused_without_the_model(out, given):
    with pytest.raises(UsageError, match="MEAN,STD"):
        litesmith.convert("absent.onnx", out, normalize=given)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "cannot read"), (b" \n", "has no labels"), (b"gr\xfcn", "no text in UTF-8")],
)
def test_a_bad_label_file_is_refused_without_the_model(tmp_path, out, content, message):
    if content:
        (tmp_path / "labels").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        litesmith.convert("absent.onnx", out, labels=tmp_path / "labels")


@pytest.mark.parametrize("arguments", [{"labels": COLORS}, {"metadata": {"name": "x"}}])
def test_content_in_place_of_a_path_is_wrong_usage(out, arguments):
    with pytest.raises(UsageError, match="takes a file's path"):
        litesmith.convert("absent.onnx", out, **arguments)


@pytest.mark.parametrize("quantize", [None, "dynamic"])
@pytest.mark.usefixtures("no_passes")
def test_what_does_not_fit_the_model_is_refused_before_the_passes(model, tmp_path, out, quantize):
    def refused(message, source=model, document=None, **arguments):
        metadata = document and json_file(tmp_path, document)
        with pytest.raises(ConversionError, match=re.escape(message)):
            litesmith.convert(source, out, quantize=quantize, metadata=metadata, **arguments)

    three = label_file(tmp_path)
    four = label_file(tmp_path, ["background", *COLORS])
    masks = saved(tmp_path / "m.onnx", "g (float[1,3,8,8] x) => (float[1,3,8,8] y) {y = Relu(x)}")
    pair = saved(tmp_path / "p.onnx", "g (float[2] a, float[2] b) => (float[2] y) {y = Add(a, b)}")
    refused("gives 4 labels, but 'scores' is float32[", labels=four)
    refused("no output has 4 scores", two_heads(tmp_path), labels=four)
    refused("--labels color=FILE", two_heads(tmp_path, 3), labels=three)
    refused("did you mean 'scores'", labels={"score": three})
    refused("--channels-last", masks, labels=three)
    refused("--channels-last", masks, normalize=(0, 255))
    refused("is for 2 channels", normalize="1,2,3,4")
    refused("cannot tell its input", pair, normalize=(0, 1))
    refused("describes 2 outputs, but the model has 1", document=subgraph(outputs=[{}, {}]))
    refused(
        "'absent.txt', which is missing", document={"associated_files": [{"name": "absent.txt"}]}
    )
    refused("1 dimension name, but", document=subgraph(inputs=[{"dimension_names": ["a"]}]))
    refused("no tensor's name", document=subgraph(input_tensor_groups=[{"tensor_names": ["a"]}]))
    files = [{"name": four.name, "type": AXIS}]
    refused("has 4 labels", document=subgraph(outputs=[{"associated_files": files}]))
    assert not out.exists()


def test_labels_find_their_output_by_count_or_by_name(tmp_path, out):
    shades = label_file(tmp_path, ["dark", "light"])
    litesmith.convert(two_heads(tmp_path), out, labels=shades)
    assert ["associated_files" in each for each in tensors(out, "output")] == [False, True]
    flags = ["--labels", f"shade={label_file(tmp_path, list('abc'))}", "--labels"]
    assert (
        command.run("convert", two_heads(tmp_path, 3), "-o", out, *flags, label_file(tmp_path)) == 0
    )
    names = [each["associated_files"][0]["name"] for each in tensors(out, "output")]
    assert [attached(out)[name] for name in names] == [b"red\ngreen\nblue\n", b"a\nb\nc\n"]
    assert command.run("convert", two_heads(tmp_path), *flags[2:], shades, "--labels", "other") == 2


def test_an_output_of_class_numbers_gets_labels_for_its_values(tmp_path, out):
    text = "g (float[1,3] x) => (int64[1,1] y) {y = ArgMax<axis=1>(x)}"
    litesmith.convert(saved(tmp_path / "m.onnx", text), out, labels=label_file(tmp_path))
    assert tensors(out, "output")[0]["associated_files"][0]["type"] == "TENSOR_VALUE_LABELS"


def test_the_normalization_finds_the_image_among_the_inputs(tmp_path, out):
    text = "g (float[1] gain, float[1,4,4,1] x) => (float[1,4,4,1] y) {y = Mul(x, gain)}"
    litesmith.convert(saved(tmp_path / "m.onnx", text), out, normalize=(0, 255))
    gain, image = tensors(out, "input")
    assert gain == {"name": "gain"}
    assert image["content"]["content_properties"] == {"color_space": "GRAYSCALE"}


def test_json_may_name_some_tensors_in_any_order(tmp_path, out):
    document = subgraph(outputs=[{"name": "shade", "description": "second"}])
    litesmith.convert(two_heads(tmp_path), out, metadata=json_file(tmp_path, document))
    assert [each.get("description") for each in tensors(out, "output")] == [None, "second"]


def test_the_flags_win_over_json(model, tmp_path, out):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/read.me").write_bytes(b"as it is\r\n")
    (tmp_path / "old.txt").write_text("one\n")
    threshold = unit("ScoreThresholding", global_score_threshold=0.5)
    inputs = [{"process_units": [unit("Normalization", mean=[1], std=[2]), threshold]}]
    outputs = [{"associated_files": [{"name": "old.txt", "type": AXIS}]}]
    document = subgraph(inputs, outputs) | {"min_parser_version": "7.0.0"}
    file = json_file(tmp_path, document | {"associated_files": [{"name": "notes/read.me"}]})
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes() + b"\r\n")
    litesmith.convert(model, out, metadata=file, labels=label_file(tmp_path), normalize=(3, 4))
    units = [unit("Normalization", mean=[3], std=[4]), threshold]
    assert tensors(out, "input")[0]["process_units"] == units
    assert attached(out) == {"labels.txt": b"red\ngreen\nblue\n", "notes/read.me": b"as it is\r\n"}
    assert litesmith.inspect(out)["metadata"]["min_parser_version"] == "1.0.0"


@pytest.mark.parametrize("name", ["../private", "{}/private", "link", "a/../../private", "a\0b"])
def test_json_reaches_no_file_outside_its_folder(model, tmp_path, out, name):
    (tmp_path / "private").write_text("not for the model")
    (tmp_path / "inner/a").mkdir(parents=True)
    (tmp_path / "inner/link").symlink_to(tmp_path / "private")
    file = json_file(tmp_path / "inner", {"associated_files": [{"name": name.format(tmp_path)}]})
    with pytest.raises(UsageError, match=r"outside this file's folder|no portable file name"):
        litesmith.convert(model, out, metadata=file)


def test_a_link_to_json_finds_the_files_beside_its_target(model, tmp_path, out):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/notes").write_text("here")
    file = json_file(tmp_path / "real", {"associated_files": [{"name": "notes"}]})
    (tmp_path / "link.json").symlink_to(file)
    litesmith.convert(model, out, metadata=tmp_path / "link.json")
    assert attached(out) == {"notes": b"here"}


def test_no_output_replaces_these_inputs(model, tmp_path, out):
    file = json_file(tmp_path, {"name": "mine"})
    with pytest.raises(UsageError, match="would overwrite an input"):
        litesmith.convert(model, out, metadata=file, report=file)
    assert json.loads(file.read_text()) == {"name": "mine"}


@pytest.mark.parametrize("target", ["tflite-2.14", "micro", "gpu"])
def test_every_target_gets_the_metadata(tmp_path, out, target):
    model = color_classifier(tmp_path, "1,8,8,3")
    litesmith.convert(model, out, target=target, labels=label_file(tmp_path))
    assert litesmith.inspect(out)["attached_files"][0]["labels"] == COLORS


def test_a_plain_conversion_imports_none_of_it(model, out):
    script = (
        "import sys, litesmith; litesmith.convert(*sys.argv[1:]);"
        "assert not [m for m in sys.modules if m.startswith('litesmith') and 'metadata' in m]"
    )
    subprocess.run([sys.executable, "-c", script, model, out], check=True)
