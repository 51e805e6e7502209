"""Puts what the user asked for into a program's metadata and attached files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.notices import collecting_warnings, warn
from litesmith.diagnostics.wording import counted
from litesmith.formats.tflite.attachments import new_attachment
from litesmith.formats.tflite.metadata import ENTRY_NAME, images, labels, schema
from litesmith.formats.tflite.metadata.encoding import encode
from litesmith.formats.tflite.metadata.merging import SUBGRAPHS, merged
from litesmith.formats.tflite.metadata.schema import Table
from litesmith.formats.tflite.metadata.stored import stored_document
from litesmith.formats.tflite.metadata.tensors import INPUTS, OUTPUTS, Described, described
from litesmith.ir import Graph, Model, constant
from litesmith.options.metadata import MetadataRequest
from litesmith.program import Program
from litesmith.program.source_file import SourceFile


class _Metadata(NamedTuple):
    document: Table
    files: dict[str, bytes]  # those that are new
    obsolete: set[str]  # the source's files that the document no longer names


def check_fit(model: Model, request: MetadataRequest) -> None:
    """Refuse what does not fit a model that was only read, before the slow work on it."""
    key = next(iter(model.graphs), None)
    if key is not None and not model.problems.get(key):
        with collecting_warnings():  # the final types decide which of them are due
            _metadata(model.graphs[key], model.source_file, request)


def with_metadata(program: Program, request: MetadataRequest) -> Program:
    file = program.file
    document, files, obsolete = _metadata(program.subgraphs[0].graph, file, request)
    entry = constant(np.frombuffer(encode(document), np.uint8))
    entries = [(name, data) for name, data in file.metadata if name != ENTRY_NAME]
    dropped = obsolete | files.keys()
    attachments = [each for each in file.attachments if each[0].filename not in dropped]
    attachments += [new_attachment(name, data) for name, data in sorted(files.items())]
    file = replace(file, metadata=[*entries, (ENTRY_NAME, entry)], attachments=attachments)
    return program._replace(file=file)


def _metadata(graph: Graph, file: SourceFile | None, request: MetadataRequest) -> _Metadata:
    source = _source_document(file) if file else {}
    document = merged(source, request.document, graph)
    subgraph = document[SUBGRAPHS][0]
    inputs = described(graph, subgraph, INPUTS)
    outputs = described(graph, subgraph, OUTPUTS)
    if request.normalization:
        images.normalize(inputs, request.normalization)
    new_labels = labels.assign_labels(request.labels, outputs)
    named = _file_names(document)
    attached = {member.filename: data for member, data in file.attachments} if file else {}
    files = {
        name: data
        for name, data in request.files.items()
        if name in named and data != attached.get(name)
    }
    for name in sorted(named & _file_names(request.document) - files.keys() - attached.keys()):
        raise Refusal(f"--metadata names '{name}', which is missing", "put it beside the JSON file")
    if request.document:
        _check_tensors(inputs, subgraph.get("input_tensor_groups", []), files)
        _check_tensors(outputs, subgraph.get("output_tensor_groups", []), files)
    for table, lines in new_labels:
        table["name"] = _unused_name(named)
        named.add(table["name"])
        files[table["name"]] = labels.label_bytes(lines)
    for caveat in images.mediapipe_caveats(inputs, outputs):
        warn(caveat)
    document["min_parser_version"] = schema.min_parser_version(document)
    return _Metadata(document, files, _file_names(source) - named)


def _source_document(file: SourceFile) -> Table:
    try:
        document = stored_document(file) or {}
    except Refusal as refusal:
        warn(f"the source's {refusal.message}, so it is replaced")
        return {}
    version = document.get("min_parser_version", "")
    require(
        schema.version_numbers(version) <= schema.version_numbers(schema.NEWEST_VERSION),
        f"the source's metadata has version {version}, of which a change would lose parts",
        "leave out --labels, --normalize and --metadata, and it is kept as it is",
    )
    return document


def _check_tensors(
    tensors: list[Described], groups: list[Table], files: Mapping[str, bytes]
) -> None:
    names = [tensor.metadata.get("name", "") for tensor in tensors]
    for group in groups:
        for name in group.get("tensor_names", ()):
            message = f"a tensor group of the metadata has '{name}', which is no tensor's name"
            require(name in names, message, f"choose from {', '.join(names)}")
    for tensor in tensors:
        images.check_channel_count(tensor)
        axes = len(tensor.metadata.get("dimension_names", ()))
        if axes and tensor.type.shape:
            message = f"the metadata has {counted(axes, 'dimension name')}, but {tensor}"
            require(axes == len(tensor.type.shape), message, "give one for each axis")
        for file in labels.label_files(tensor.metadata):
            if file["type"] == labels.AXIS_LABELS and file.get("name") in files:
                labels.check_label_count(tensor, file["name"], files[file["name"]].count(b"\n"))


def _file_names(document: Table) -> set[str]:
    return {file["name"] for file in schema.tables_of("AssociatedFile", document) if "name" in file}


def _unused_name(taken: set[str]) -> str:
    """Not the name on disk, so that equal labels give an equal model."""
    names = ("labels.txt" if number == 1 else f"labels_{number}.txt" for number in count(1))
    return next(name for name in names if name not in taken)
