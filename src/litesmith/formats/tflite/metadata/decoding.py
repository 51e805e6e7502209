"""The bytes of a flatbuffer to a document. They come from a model, so no offset is trusted."""

from __future__ import annotations

import math
import struct
from typing import Any

import numpy as np

from litesmith.diagnostics.errors import Refusal
from litesmith.formats.tflite.metadata.schema import ENUMS, FIELDS, IDENTIFIER, ROOT, SCALARS, Table

# Tables and strings may be shared, which would let a small buffer stand for a huge document.
MAX_GROWTH = 16


def decode(data: bytes) -> Table:
    """Fields that are newer than our schema are left out, and such values of enums are numbers."""
    try:
        if data[4:8] != IDENTIFIER:
            raise ValueError
        document: Table = _Decoder(data).value(ROOT, 0)
    except (struct.error, ValueError):
        raise Refusal("TFLITE_METADATA is damaged") from None
    return document


class _Decoder:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._bytes_left = MAX_GROWTH * len(data)

    def value(self, type: str, position: int) -> Any:
        if type in ENUMS:
            number = self._number("B", position)
            return ENUMS[type][number] if number < len(ENUMS[type]) else number
        if type in SCALARS:
            number = self._number(SCALARS[type], position)
            return _shortest(number) if type == "float" else number
        start = position + self._number("I", position)
        if type == "string":
            return self._bytes(start + 4, self._number("I", start)).decode(errors="replace")
        return self._table(type, start)

    def _table(self, kind: str, start: int) -> Table:
        vtable = start - self._number("i", start)
        slot_count = self._number("H", vtable) // 2 - 2
        table: Table = {}
        for field in list(FIELDS[kind].values())[: max(slot_count, 0)]:
            offset = self._number("H", vtable + 4 + 2 * field.slot)
            type = field.type_in(table)
            is_known = type == field.declared or type in FIELDS
            if offset and is_known:
                read = self._vector if field.is_vector else self.value
                table[field.name] = read(type, start + offset)
        return table

    def _vector(self, type: str, position: int) -> list[Any]:
        start = position + self._number("I", position)
        count = self._number("I", start)
        if type == "ubyte":
            return list(self._bytes(start + 4, count))
        return [self.value(type, start + 4 + 4 * index) for index in range(count)]

    def _number(self, code: str, position: int) -> Any:
        return struct.unpack(f"<{code}", self._bytes(position, struct.calcsize(code)))[0]

    def _bytes(self, position: int, size: int) -> bytes:
        self._bytes_left -= size
        if position < 0 or position + size > len(self._data) or self._bytes_left < 0:
            raise ValueError
        return self._data[position : position + size]


def _shortest(number: float) -> float | str:
    """0.1 rather than 0.10000000149. JSON has no number for inf and nan, so those are strings."""
    return float(str(np.float32(number))) if math.isfinite(number) else str(number)
