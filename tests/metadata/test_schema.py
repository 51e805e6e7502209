"""The metadata's flatbuffer and its JSON form."""

import json
import random
import re

import flatbuffers
import pytest
from support import mediapipe_tasks

from litesmith import UsageError
from litesmith.diagnostics.errors import Refusal
from litesmith.formats.tflite.metadata import json_form, schema
from litesmith.formats.tflite.metadata.decoding import decode
from litesmith.formats.tflite.metadata.encoding import encode


def full(kind, numbers):
    """A table with every field, each with a value of its own, for each member of its union."""
    fields = schema.FIELDS[kind].values()
    unions = [field.name for field in fields if field.declared == schema.UNION]
    members = [{}]
    if unions:
        tag = schema.FIELDS[kind][f"{unions[0]}_type"]
        members = [{tag.name: member} for member in schema.ENUMS[tag.declared][1:]]
    for table in members:
        for field in fields:
            if field.name not in table:
                values = some(field.type_in(table), numbers)
                table[field.name] = values if field.is_vector else numbers.choice(values)
    return members


def some(type, numbers):
    if type in schema.FIELDS:
        copies = 12 if type == "TensorMetadata" else 1  # so that every kind of content is drawn
        return [table for _ in range(copies) for table in full(type, numbers)]
    if type in schema.ENUMS:
        return schema.ENUMS[type][1:]
    number = numbers.randrange(1, 250)
    values = {"string": f"é{number}", "float": number / 8, "int": -number, "uint": number << 24}
    return [values.get(type, number)] * 3


(EVERYTHING,) = full(schema.ROOT, random.Random(0))
SMALL = {"name": "n", "subgraph_metadata": full("SubGraphMetadata", random.Random(0))}
SMALL["subgraph_metadata"][0] |= {"input_tensor_metadata": [], "output_tensor_metadata": []}


def as_generated(table, kind=schema.ROOT):
    """In the spelling of generated code: camelCase, and numbers for enums."""
    result = {}
    for name, value in table.items():
        field = schema.FIELDS[kind][name]
        type = field.type_in(table)
        values = value if field.is_vector else [value]
        if type in schema.FIELDS:
            values = [as_generated(each, type) for each in values]
        elif type in schema.ENUMS:
            values = [schema.ENUMS[type].index(each) for each in values]
        key = re.sub("_(.)", lambda match: match[1].upper(), name)
        result[key] = values if field.is_vector else values[0]
    return result


def test_every_field_survives_json_and_flatbuffer():
    assert {kind for kind, _ in schema.tables_in(EVERYTHING)} == set(schema.FIELDS)
    assert decode(encode(json_form.parse(json.dumps(EVERYTHING)))) == EVERYTHING


def test_mediapipes_generated_schema_reads_every_field_alike(tmp_path):
    (tmp_path / "whole").write_bytes(encode(EVERYTHING))
    (tmp_path / "other").write_bytes(encode(EVERYTHING | {"author": "another"}))
    found = mediapipe_tasks.run(
        whole=["parse", tmp_path / "whole"],
        other=["parse", tmp_path / "other"],
        enums=["enums", *schema.ENUMS],
    )
    assert found["whole"] == as_generated(EVERYTHING) != found["other"]
    for name, values in schema.ENUMS.items():
        assert found["enums"][name] == {value: number for number, value in enumerate(values)}


@pytest.mark.parametrize("size", range(1, 20, 3))
def test_custom_data_is_aligned(size):
    data = bytes(range(200, 200 + size))
    custom = [{"name": "x" * size, "data": list(data)}]
    assert encode({"subgraph_metadata": [{"custom_metadata": custom}]}).index(data) % 16 == 0


def test_floats_come_back_as_they_were_written():
    stats = {"max": [0.1, "inf"], "min": ["-inf", "nan"]}
    document = {"subgraph_metadata": [{"input_tensor_metadata": [{"stats": stats}]}]}
    assert decode(encode(json_form.parse(json.dumps(document)))) == document


def tensor(**fields):
    return {"input_tensor_metadata": [fields]}


@pytest.mark.parametrize(
    ("subgraph", "version"),
    [
        (tensor(associated_files=[{"type": "TENSOR_AXIS_LABELS"}]), "1.0.0"),
        (tensor(associated_files=[{"type": "VOCABULARY"}]), "1.0.1"),
        (tensor(process_units=[{"options_type": "BertTokenizerOptions"}]), "1.1.0"),
        ({"output_process_units": []}, "1.1.0"),
        ({"output_tensor_groups": [{}]}, "1.2.0"),
        ({"input_process_units": [{"options_type": "RegexTokenizerOptions"}]}, "1.2.1"),
        (tensor(content={"content_properties_type": "AudioProperties"}), "1.3.0"),
        ({"associated_files": [{"type": "SCANN_INDEX_FILE"}]}, "1.4.0"),
        ({"associated_files": [{"version": "2"}]}, "1.4.1"),
        ({"custom_metadata": [{}], "input_tensor_groups": []}, "1.5.0"),
    ],
)
def test_the_parser_version_is_that_of_the_newest_part(subgraph, version):
    assert schema.min_parser_version({"version": "9", "subgraph_metadata": [subgraph]}) == version


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"nmae": "x"}, "no field subgraph_metadata[0].input_tensor_metadata[0].nmae: did you"),
        ({"processUnits": []}, "did you mean 'process_units'"),
        ({"name": 5}, "[0].name must be a string, but is 5"),
        ({"name": "\ud800"}, "name must be valid Unicode"),
        ({"stats": []}, "stats must be an object"),
        ({"stats": {"max": 1}}, "stats.max must be a list"),
        ({"stats": {"max": [1, "2"]}}, "stats.max[1] must be a number"),
        ({"stats": {"max": [1e39]}}, "fits float32"),
        ({"stats": {"max": [True]}}, "must be a number"),
        ({"content": {"range": {"min": 1.5}}}, "range.min must be an integer from -2147483648"),
        ({"content": {"content_properties": {}}}, "needs content_properties_type beside it"),
        ({"content": {"content_properties_type": "Image"}}, 'cannot be "Image"'),
        ({"associated_files": [{"name": "a", "type": "vocabulary"}]}, "mean 'VOCABULARY'"),
        ({"associated_files": [{"name": "a", "type": 7}]}, "type cannot be 7"),
        ({"associated_files": [{}]}, "associated_files[0].name is missing"),
        ({"associated_files": [None]}, "must be an object, but is null"),
        ({"process_units": [{"options_type": "NormalizationOptions"}]}, "options.mean is missing"),
    ],
)
def test_a_wrong_field_is_named(fields, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        json_form.parse(json.dumps({"subgraph_metadata": [tensor(**fields)]}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n  name: "x"}', "line 2, column 3"),
        ("", "no JSON"),
        ("[]", "must be an object"),
        ('{"name": "a", "name": "b"}', "'name' twice"),
        pytest.param("[" * 100_000, "nests too deeply", id="deep"),
    ],
)
def test_text_that_is_no_document_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        json_form.parse(text)


def test_a_damaged_buffer_is_refused_or_read():
    numbers = random.Random(0)
    data = encode(SMALL)
    refused = 0
    for _ in range(300):
        damaged = bytearray(data)
        for _ in range(3):
            damaged[numbers.randrange(len(data))] = numbers.randrange(256)
        try:
            document = decode(bytes(damaged))
        except Refusal:
            refused += 1
        else:
            assert decode(encode(document)).keys() == document.keys()
    assert 0 < refused < 300


def test_shared_tables_cannot_make_a_small_buffer_huge():
    builder = flatbuffers.Builder()
    link = builder.CreateString("name")
    for slot in (2, 2, 3):  # dimension_names, input_tensor_metadata, subgraph_metadata
        builder.StartVector(4, 1000, 4)
        for _ in range(1000):
            builder.PrependUOffsetTRelative(link)
        vector = builder.EndVector()
        builder.StartObject(4)
        builder.PrependUOffsetTRelativeSlot(slot, vector, 0)
        link = builder.EndObject()
    builder.Finish(link, schema.IDENTIFIER)
    with pytest.raises(Refusal, match="damaged"):
        decode(bytes(builder.Output()))
