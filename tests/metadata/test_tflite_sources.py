"""A .tflite file that has metadata already: showing it, and changing parts of it."""

import json

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as tflite
from support import command, litert
from support.metadata import (
    COLORS,
    attached,
    color_classifier,
    json_file,
    label_file,
    raw_metadata,
    subgraph,
    tensors,
    unit,
)

import litesmith
from litesmith.formats.tflite.metadata.encoding import encode


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    folder.mkdir()
    for name, text in {"en": "red\ngreen\nblue", "de": "rot\ngrün\nblau", "card": "x"}.items():
        (folder / name).write_text(text, "utf-8")
    labels = [{"name": name, "type": "TENSOR_AXIS_LABELS", "locale": name} for name in ("en", "de")]
    image = {"name": "photo", "description": "a\x1b[2J", "stats": {"max": [1], "min": [0]}}
    document = subgraph([image], [{"associated_files": labels}])
    document |= {"name": "Colors", "author": "us", "associated_files": [{"name": "card"}]}
    arguments = {"metadata": json_file(folder, document), "normalize": (0, 255)}
    return litesmith.convert(color_classifier(folder), folder / "in.tflite", **arguments).path


def with_entry(source, name, data):
    """Gives the file this metadata entry alone, and no attached files."""
    root = litert.unpacked(source)
    root.metadata = [tflite.MetadataT(name, len(root.buffers))]
    root.buffers.append(tflite.BufferT(np.frombuffer(data, np.uint8)))
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), b"TFL3")
    source.write_bytes(builder.Output())


def test_inspect_shows_it(source, capsys):
    assert command.run("inspect", source) == 0
    text = capsys.readouterr().out
    for line in ("name: Colors", "std: 255.0", r"a\x1b[2J", "15 bytes, 3 labels: red, green, blue"):
        assert line in text
    assert command.run("inspect", source, "--json") == 0
    files = json.loads(capsys.readouterr().out)["attached_files"]
    assert files[0] == {"name": "card", "size": 1}
    assert files[2] == {"name": "en", "size": 15, "labels": COLORS}


def test_inspect_shows_none_for_a_model_without(tmp_path, out):
    model = color_classifier(tmp_path)
    for each in (model, litesmith.convert(model, out).path):
        description = litesmith.inspect(each)
        assert (description["metadata"], description["attached_files"]) == (None, [])


def test_what_inspect_prints_can_be_given_back(source, tmp_path, out):
    file = json_file(tmp_path, litesmith.inspect(source)["metadata"])
    litesmith.convert(source, out, metadata=file)  # its files are attached, and not on disk
    assert (raw_metadata(out), attached(out)) == (raw_metadata(source), attached(source))


@pytest.mark.parametrize("arguments", [{}, {"optimize": False}, {"quantize": "fp16"}])
def test_new_labels_replace_only_the_labels(source, tmp_path, out, arguments):
    litesmith.convert(source, out, labels=label_file(tmp_path, list("rgb")), **arguments)
    assert attached(out) == {"card": b"x", "labels.txt": b"r\ng\nb\n"}
    assert tensors(out, "input") == tensors(source, "input")
    assert litesmith.inspect(out)["metadata"]["author"] == "us"


def test_a_new_normalization_replaces_the_old_one_and_its_range(source, out):
    litesmith.convert(source, out, normalize=(127.5, 127.5))
    (image,) = tensors(out, "input")
    assert image["process_units"] == [unit("Normalization", mean=[127.5], std=[127.5])]
    assert image["stats"] == {"max": [1], "min": [-1]}
    assert attached(out) == attached(source)


def test_json_replaces_field_by_field_and_null_removes(source, tmp_path, out):
    document = subgraph([{"description": "new"}]) | {"author": None, "associated_files": None}
    litesmith.convert(source, out, metadata=json_file(tmp_path, document))
    assert tensors(out, "input") == [tensors(source, "input")[0] | {"description": "new"}]
    kept = litesmith.inspect(out)["metadata"].keys()
    assert kept == {"name", "subgraph_metadata", "min_parser_version"}
    assert attached(out).keys() == {"en", "de"}


def test_damaged_metadata_is_reported_and_can_be_replaced(source, out):
    with_entry(source, b"TFLITE_METADATA", raw_metadata(source)[:40])
    assert litesmith.inspect(source)["warnings"] == ["TFLITE_METADATA is damaged"]
    (warning,) = litesmith.convert(source, out, normalize=(0, 255)).warnings
    assert "so it is replaced" in warning
    assert tensors(out, "input")[0]["name"] == "image"


def test_metadata_for_other_tensors_is_dropped_with_a_warning(source, out):
    with_entry(source, b"TFLITE_METADATA", encode(subgraph(outputs=[{}, {}])))
    (warning,) = litesmith.convert(source, out, normalize=(0, 255)).warnings
    assert "dropped the source's metadata for 2 outputs" in warning
    assert tensors(out, "output") == [{"name": "scores"}]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        (b"TFLITE_METADATA", encode({"min_parser_version": "1.10.0"}), "has version 1.10.0"),
        (b"model_control_dependencies", bytes(12), "cannot be changed"),
    ],
)
def test_a_change_that_would_lose_something_is_refused(source, out, name, data, message):
    with_entry(source, name, data)
    with pytest.raises(litesmith.ConversionError, match=message):
        litesmith.convert(source, out, normalize=(0, 255))
    assert litesmith.convert(source, out).size
