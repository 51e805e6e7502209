"""Our files in MediaPipe's own tasks. Each warning about MediaPipe is shown to be due."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from support import command, mediapipe_tasks
from support.metadata import (
    color_classifier,
    json_file,
    label_file,
    saved,
    subgraph,
    two_heads,
    unit,
)

import litesmith

ROOT = Path(__file__).parents[2]
PIXEL = [51, 204, 102]
GREENISH = np.tile(PIXEL, (8, 8, 1))
EXPECTED = {"green": 0.8, "blue": 0.4, "red": 0.2}


def quantized(io_type, largest=1):
    samples = np.random.default_rng(0).uniform(0, largest, (8, 8, 8, 3)).astype(np.float32)
    samples[0] = 0
    samples[1] = largest
    return {"quantize": "int8", "calibration": {"image": samples}, "io_type": io_type}


RIGHT = {
    "float": ("N,8,8,3", {}),
    "channels_last": ("1,3,8,8", {"channels_last": True}),
    "fixed_size": ("N,H,W,3", {"shapes": {"image": "1,8,8,3"}}),
    "equal_channels": ("N,8,8,3", {"normalize": "0,0,0,255,255,255"}),
    "int8_inside": ("N,8,8,3", quantized(None)),
    "uint8": ("N,8,8,3", quantized("uint8")),
    "uint8_scores": ("N,8,8,3", quantized("float32,uint8", largest=2)),
}
# With the warning that we give, and MediaPipe's error if it has one.
WRONG = {
    "no_metadata": ("N,8,8,3", {"labels": None, "normalize": None}, "", "NormalizationOptions"),
    "only_labels": ("N,8,8,3", {"normalize": None}, "add --normalize", "NormalizationOptions"),
    "channels_first": ("1,3,8,8", {"normalize": None}, "--channels-last", "1 x 3 x 8 x 8"),
    "by_channel": ("N,8,8,3", {"normalize": "1,2,3,4,5,6"}, "differs by channel", "Per-channel"),
    "batch": ("2,8,8,3", {}, "--shape", "2 x 8 x 8 x 3"),
    "int8_input": ("N,8,8,3", quantized("int8,float32"), "--io-type uint8", "INT8"),
    "int8_output": ("N,8,8,3", quantized("float32,int8"), "--io-type uint8", "INT8"),
    "other_scale": ("N,8,8,3", quantized("uint8", largest=2), "misreads by up to 255", None),
    "unit_pixels": ("N,8,8,3", {"normalize": (0.5, 0.5)}, "multiply both by 255", None),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """By case, our warnings and what MediaPipe gave."""
    mediapipe_tasks.require()
    folder = tmp_path_factory.mktemp("mediapipe")
    usual = {"labels": label_file(folder), "normalize": (0, 255)}
    jobs = {}
    warnings = {}

    def add(name, task, source, argument, **arguments):
        result = litesmith.convert(source, folder / f"{name}.tflite", **arguments)
        jobs[name] = [task, result.path, argument]
        warnings[name] = result.warnings

    for name, (shape, arguments, *_) in (RIGHT | WRONG).items():
        add(name, "classify", color_classifier(folder, shape), GREENISH, **usual | arguments)
    add("unlabelled", "classify", color_classifier(folder), GREENISH, normalize=(0, 255))
    renamed = label_file(folder, ["rot", "grün", "blau"])
    add("relabelled", "classify", folder / "float.tflite", GREENISH, labels=renamed)
    heads = {"color": usual["labels"], "shade": label_file(folder, ["dark", "light"])}
    add("heads", "classify", two_heads(folder), GREENISH, labels=heads, normalize=(0, 255))
    segmenter = saved(folder / "s.onnx", "g (float[1,3,2,2] x) => (float[1,3,2,2] y) {y=Relu(x)}")
    quarters = 255 * np.eye(3, dtype=int)[[[0, 1], [2, 0]]]
    add("segmenter", "segment", segmenter, quarters, channels_last=True, **usual)
    add("detector", "detect", detector(folder), GREENISH, **usual, metadata=for_detector(folder))
    moods = label_file(folder, ["sad", "glad"])
    add("text", "classify_text", mood(folder), "so good", labels=moods, metadata=for_text(folder))
    return {name: (warnings[name], found) for name, found in mediapipe_tasks.run(**jobs).items()}


def detector(folder):
    """One box, whose class is the brightest channel. Its outputs are in an unusual order."""
    text = """g (float[1,8,8,3] image)
        => (float[1,1] score, float[1,1,4] location, float[1] count, float[1,1] category) {
        means = ReduceMean<keepdims=0>(image, axes)
        score = ReduceMax(means)
        best = ArgMax<axis=1>(means)
        category = Cast<to=1>(best)
        location = Mul(score, box)
        top = Reshape(score, one)
        count = Ceil(top)
    }"""
    box = np.float32([[[0, 0, 1, 1]]])
    return saved(folder / "d.onnx", text, axes=np.array([1, 2]), box=box, one=np.array([1]))


def for_detector(folder):
    box = {"index": [1, 0, 3, 2], "type": "BOUNDARIES"}
    content = {"content_properties_type": "BoundingBoxProperties", "content_properties": box}
    classes = [{"name": "replaced.txt", "type": "TENSOR_VALUE_LABELS"}]
    outputs = [
        {"name": "score"},
        {"name": "location", "content": content},
        {"name": "number of detections"},
        {"name": "category", "associated_files": classes},
    ]
    return json_file(folder, subgraph(outputs=outputs))


def mood(folder):
    text = """g (int32[1,4] ids) => (float[1,2] scores) {
        rows = Gather(table, ids)
        scores = ReduceSum<keepdims=0>(rows, axes)
    }"""
    table = np.float32([[0, 0], [0, 0], [0, 0], [1, 0], [0, 1]])
    return saved(folder / "t.onnx", text, table=table, axes=np.array([1]))


def for_text(folder):
    (folder / "words.txt").write_bytes(
        b"<PAD> 0\r\n<START> 1\r\n<UNKNOWN> 2\r\nbad 3\r\ngood 4\r\n"
    )
    words = [{"name": "words.txt", "type": "VOCABULARY"}]
    tokenizer = unit("RegexTokenizer", delim_regex_pattern=r"[^\w]+", vocab_file=words)
    return json_file(folder, subgraph(inputs=[{"process_units": [tokenizer]}]))


@pytest.mark.parametrize("name", RIGHT)
def test_the_image_classifier_gives_the_right_labels_and_scores(outcomes, name):
    warnings, found = outcomes[name]
    assert found == [pytest.approx(EXPECTED, abs=0.01)]
    assert list(found[0]) == list(EXPECTED)
    assert warnings == []


@pytest.mark.parametrize("name", WRONG)
def test_what_mediapipe_refuses_or_misreads_gets_a_warning(outcomes, name):
    *_, warning, error = WRONG[name]
    warnings, found = outcomes[name]
    assert [warning in each for each in warnings] == ([True] if warning else [])
    if error:
        assert error in found
    else:
        assert found[0]["green"] > 1.5 * EXPECTED["green"]


def test_metadata_needs_no_attached_files(outcomes):
    assert outcomes["unlabelled"] == ([], [pytest.approx({"1": 0.8, "2": 0.4, "0": 0.2})])


def test_a_relabelled_file_keeps_its_normalization(outcomes):
    assert outcomes["relabelled"][1] == [pytest.approx({"grün": 0.8, "blau": 0.4, "rot": 0.2})]


def test_each_output_has_its_own_labels(outcomes):
    assert [next(iter(head)) for head in outcomes["heads"][1]] == ["green", "light"]


def test_the_other_tasks_take_our_files(outcomes):
    assert outcomes["segmenter"] == ([], [["red", "green"], ["blue", "red"]])
    assert outcomes["detector"] == ([], [pytest.approx({"green": 0.8})])
    assert outcomes["text"] == ([], [{"glad": 1, "sad": 0}])


def test_the_manuals_example_runs(tmp_path, monkeypatch, capsys):
    mediapipe_tasks.require()
    page = (ROOT / "docs/metadata.md").read_text()
    blocks = re.findall(r"^```\w*\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    preparing, converting, running, printed, inspected, document = blocks
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    exec(preparing, {})
    assert command.run(*shlex.split(converting)[1:]) == 0
    assert mediapipe_tasks.python("-c", running) == printed
    assert command.run("inspect", "figures.tflite") == 0
    assert inspected in capsys.readouterr().out
    Path("metadata.json").write_text(document)
    litesmith.convert("figures.tflite", "described.tflite", metadata="metadata.json")
    assert litesmith.inspect("described.tflite")["metadata"]["name"] == json.loads(document)["name"]
