"""A document to the bytes of its flatbuffer."""

from __future__ import annotations

from typing import Any

import flatbuffers
import numpy as np

from litesmith.formats.tflite.metadata.schema import ENUMS, FIELDS, IDENTIFIER, ROOT, SCALARS, Table

DATA_ALIGNMENT = 16  # custom metadata holds flatbuffers, which are read in place
_BUILDER_TYPES = {"int": "Int32", "uint": "Uint32", "float": "Float32"}


def encode(document: Table) -> bytes:
    """The order of a table's keys makes no difference."""
    builder = flatbuffers.Builder()
    builder.Finish(_table(builder, ROOT, document), IDENTIFIER)
    return bytes(builder.Output())


def _table(builder: Any, kind: str, table: Table) -> int:
    fields = [field for field in FIELDS[kind].values() if field.name in table]
    # Whatever a table points to must be finished before the table starts.
    links = {}
    for field in fields:
        type = field.type_in(table)
        if field.is_vector:
            links[field] = _vector(builder, type, table[field.name])
        elif type == "string" or type in FIELDS:
            links[field] = _linked(builder, type, table[field.name])
    builder.StartObject(len(FIELDS[kind]))
    for field in fields:
        value = table[field.name]
        if field in links:
            builder.PrependUOffsetTRelativeSlot(field.slot, links[field], 0)
        elif field.declared in ENUMS:
            number = value if isinstance(value, int) else ENUMS[field.declared].index(value)
            builder.PrependUint8Slot(field.slot, number, 0)
        else:
            prepend = getattr(builder, f"Prepend{_BUILDER_TYPES[field.declared]}Slot")
            prepend(field.slot, float(value) if field.declared == "float" else value, 0)
    return int(builder.EndObject())


def _linked(builder: Any, type: str, value: Any) -> int:
    return int(builder.CreateString(value)) if type == "string" else _table(builder, type, value)


def _vector(builder: Any, type: str, values: list[Any]) -> int:
    if type == "ubyte":
        builder.Prep(DATA_ALIGNMENT, len(values))
    if type in SCALARS:
        return int(builder.CreateNumpyVector(np.array(values, f"<{SCALARS[type]}")))
    links = [_linked(builder, type, value) for value in values]
    builder.StartVector(4, len(links), 4)
    for link in reversed(links):
        builder.PrependUOffsetTRelative(link)
    return int(builder.EndVector())
