"""The bytes of a .litertlm file: a header that lists sections, and then the sections."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import flatbuffers

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import DAMAGED_HINT, read_part

MAGIC = b"LITERTLM"
VERSION = (1, 0, 0)  # later versions only add what is not written here
BLOCK = 1 << 14  # the header fits in one, and each section starts at one, so that it can be mapped
_PREAMBLE = struct.Struct("<8s3I4xQ")  # the magic, the version, and the end of the header
_STRING_VALUE = 9  # a member of the union of values


class Kind(IntEnum):
    MODEL = 3
    SENTENCEPIECE_TOKENIZER = 4
    SETTINGS = 5
    TOKENIZER = 6
    WEIGHTS = 7


class Section(NamedTuple):
    kind: int
    start: int
    end: int
    items: Mapping[str, str]


def write_container(
    file: BinaryIO, contents: Mapping[Kind, Callable[[BinaryIO], object]], items: Mapping[str, str]
) -> None:
    """Each function writes its section where the file stands. `items` describe the model's."""
    sections = []
    file.write(bytes(BLOCK))
    for kind, write in contents.items():
        file.write(bytes(-file.tell() % BLOCK))
        start = file.tell()
        write(file)
        end = file.seek(0, os.SEEK_END)
        sections.append(Section(kind, start, end, items if kind is Kind.MODEL else {}))
    header = _header(sections)
    file.seek(0)
    file.write(_PREAMBLE.pack(MAGIC, *VERSION, _PREAMBLE.size + len(header)) + header)


def _header(sections: Sequence[Section]) -> bytes:
    builder = flatbuffers.Builder()
    system = _table(builder, _pairs(builder, {"converter": "Litesmith"}))
    listed = _table(builder, _vector(builder, [_section(builder, each) for each in sections]))
    builder.Finish(_table(builder, system, listed))
    return bytes(builder.Output())


def _section(builder: Any, section: Section) -> int:
    items = _pairs(builder, section.items)
    builder.StartObject(4)
    builder.PrependUOffsetTRelativeSlot(0, items, 0)
    builder.PrependUint64Slot(1, section.start, 0)
    builder.PrependUint64Slot(2, section.end, 0)
    builder.PrependUint8Slot(3, section.kind, 0)
    return int(builder.EndObject())


def _pairs(builder: Any, items: Mapping[str, str]) -> int:
    pairs = []
    for name, text in items.items():
        key = builder.CreateString(name)
        value = _table(builder, builder.CreateString(text))
        builder.StartObject(3)
        builder.PrependUOffsetTRelativeSlot(0, key, 0)
        builder.PrependUint8Slot(1, _STRING_VALUE, 0)
        builder.PrependUOffsetTRelativeSlot(2, value, 0)
        pairs.append(builder.EndObject())
    return _vector(builder, pairs)


def _table(builder: Any, *links: int) -> int:
    builder.StartObject(len(links))
    for slot, link in enumerate(links):
        builder.PrependUOffsetTRelativeSlot(slot, link, 0)
    return int(builder.EndObject())


def _vector(builder: Any, links: Sequence[int]) -> int:
    builder.StartVector(4, len(links), 4)
    for link in reversed(links):
        builder.PrependUOffsetTRelative(link)
    return int(builder.EndVector())


def read_sections(path: Path) -> list[Section]:
    size = path.stat().st_size
    head = read_part(path, 0, min(size, BLOCK)).tobytes()
    damaged = Refusal(f"{path} is truncated or damaged", DAMAGED_HINT)
    try:
        magic, major, *_ = _PREAMBLE.unpack_from(head)
        require(magic == MAGIC, f"{path} is no .litertlm file", DAMAGED_HINT)
        message = f"{path} has version {major} of the container, not {VERSION[0]}"
        require(major == VERSION[0], message, "upgrade Litesmith")
        listed = _Table(head, _PREAMBLE.size).table(1)
        sections = [
            Section(each.number(3, "B"), each.number(1, "Q"), each.number(2, "Q"), _items(each))
            for each in listed.tables(0)
        ]
    except (struct.error, TypeError, ValueError):
        raise damaged from None
    if not all(0 < section.start <= section.end <= size for section in sections):
        raise damaged
    return sections


def _items(section: _Table) -> dict[str, str]:
    texts = [pair for pair in section.tables(0) if pair.number(1, "B") == _STRING_VALUE]
    return {pair.text(0): pair.table(2).text(0) for pair in texts}


class _Table:
    """A flatbuffer's table, found through the link to it. Its fields go by their slots."""

    def __init__(self, data: bytes, link: int) -> None:
        self._data = data
        self._view = flatbuffers.table.Table(data, link + struct.unpack_from("<I", data, link)[0])

    def number(self, slot: int, code: str) -> int:
        offset = self._offset(slot)
        return offset and struct.unpack_from(f"<{code}", self._data, self._view.Pos + offset)[0]

    def text(self, slot: int) -> str:
        return str(self._view.String(self._view.Pos + self._offset(slot)), errors="replace")

    def table(self, slot: int) -> _Table:
        return _Table(self._data, self._view.Pos + self._offset(slot))

    def tables(self, slot: int) -> list[_Table]:
        offset = self._offset(slot)
        count = offset and self._view.VectorLen(offset)
        return [_Table(self._data, self._view.Vector(offset) + 4 * i) for i in range(count)]

    def _offset(self, slot: int) -> int:
        return int(self._view.Offset(4 + 2 * slot))
