"""Finds the module in a file. `jax.export` puts it into a FlatBuffer that has no identifier."""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

from litesmith.formats.content import Content, decode

BYTECODE = b"ML\xefR"
_PLATFORMS_FIELD = 9
_MODULE_FIELD = 13


class Artifact(NamedTuple):
    module: bytes | str  # bytecode or text
    platforms: list[str]  # that it was exported for, if the file says


def holds_module(content: Content) -> bool:
    if content.head.startswith(BYTECODE) or _exported_module(content) is not None:
        return True
    return not content.is_binary and is_module_text(content.text)


def is_module_text(text: str) -> bool:
    lines = (line.strip() for line in text.splitlines())
    # The locations of many arguments may fill all the text that is read.
    first = next((line for line in lines if re.match(r"#loc\d* = loc\(|(?!//|#).", line)), "")
    return bool(re.match(r'#loc|module\b.*\{|func\.func\b|"builtin\.module"', first))


def artifact_in(content: Content) -> Artifact:
    if (module := _exported_module(content)) is not None:
        return Artifact(bytes(module), _platforms(memoryview(content.data)))
    data = content.data[:]
    return Artifact(data if content.is_binary else decode(data, errors="replace"), [])


def _exported_module(content: Content) -> memoryview | None:
    data = memoryview(content.data)
    try:
        start, length = _vector(data, _field(data, _MODULE_FIELD))
    except struct.error:
        return None
    return data[start : start + length] if data[start : start + 4] == BYTECODE else None


def _platforms(data: memoryview) -> list[str]:
    try:
        start, count = _vector(data, _field(data, _PLATFORMS_FIELD))
        texts = [_vector(data, start + 4 * index) for index in range(min(count, 16))]
    except struct.error:
        return []
    return [str(data[at : at + min(length, 64)], errors="replace") for at, length in texts]


def _field(data: memoryview, number: int) -> int:
    """Return the position of a field of the root table."""
    (table,) = struct.unpack_from("<I", data)
    (distance,) = struct.unpack_from("<i", data, table)
    offset: int = struct.unpack_from("<H", data, max(table - distance, 0) + 4 + 2 * number)[0]
    return int(table) + offset


def _vector(data: memoryview, field: int) -> tuple[int, int]:
    """Return where the elements of a vector or a string start, and their number."""
    position = field + struct.unpack_from("<I", data, field)[0]
    return position + 4, struct.unpack_from("<I", data, position)[0]
