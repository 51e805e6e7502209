"""The class names that a finished file's metadata gives its outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.notices import warn
from litesmith.formats.tflite.attachments import read_attachments
from litesmith.formats.tflite.metadata import ENTRY_NAME
from litesmith.formats.tflite.metadata.decoding import decode
from litesmith.formats.tflite.metadata.labels import AXIS_LABELS, label_files, label_lines
from litesmith.formats.tflite.metadata.tensors import OUTPUTS
from litesmith.formats.tflite.reading.file import File


class Labels(NamedTuple):
    names: list[str]
    are_for_scores: bool  # if not, the output's elements are indices into them


def output_labels(file: File, subgraph: int, outputs: Sequence[str]) -> dict[str, Labels]:
    """`outputs` are the names of the subgraph's, in its order."""
    entries = [file.data_of(each) for each in file.model.metadata if each.name == ENTRY_NAME]
    try:
        document = decode(entries[0].array.tobytes()) if entries else {}
    except Refusal as refusal:
        warn(refusal.message)
        return {}
    described = document.get("subgraph_metadata", [])[subgraph : subgraph + 1]
    if not described:
        return {}
    attached = {member.filename: data for member, data in read_attachments(file.path)}
    found = {}
    for name, tensor in zip(outputs, described[0].get(OUTPUTS, ()), strict=False):
        for labels in label_files(tensor)[:1]:
            if data := attached.get(labels.get("name", "")):
                lines = label_lines(data.decode("utf-8-sig", errors="replace"))
                found[name] = Labels(lines, labels["type"] == AXIS_LABELS)
    return found
