"""The metadata and attached files that a .tflite source has."""

from __future__ import annotations

from typing import Any

from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.notices import warn
from litesmith.formats.tflite.metadata import ENTRY_NAME
from litesmith.formats.tflite.metadata.decoding import decode
from litesmith.formats.tflite.metadata.labels import LABEL_TYPES, label_lines
from litesmith.formats.tflite.metadata.schema import Table, tables_of
from litesmith.program.source_file import SourceFile


def stored_document(file: SourceFile) -> Table | None:
    """Raises Refusal if it is damaged."""
    entries = [data for name, data in file.metadata if name == ENTRY_NAME]
    return decode(entries[0].array.tobytes()) if entries else None


def stored_metadata(file: SourceFile) -> dict[str, Any]:
    """The keys that `inspect` adds for it."""
    try:
        document = stored_document(file)
    except Refusal as refusal:
        warn(refusal.message)
        document = None
    named = tables_of("AssociatedFile", document or {})
    label_names = {each.get("name") for each in named if each.get("type") in LABEL_TYPES}
    attached = []
    for member, data in file.attachments:
        entry = {"name": member.filename, "size": len(data)}
        if member.filename in label_names:
            entry["labels"] = label_lines(data.decode("utf-8-sig", errors="replace"))
        attached.append(entry)
    return {"metadata": document, "attached_files": attached}
