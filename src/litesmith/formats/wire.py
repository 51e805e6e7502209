"""Looks into a protocol buffer without parsing it: at its first fields, or for large tensors.

A parser would hold a tensor's bytes twice, so they are taken out first. They are replaced by a
field that says where in the file they are.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from google.protobuf.message import DecodeError

from litesmith.diagnostics.errors import require
from litesmith.formats.files import DAMAGED_HINT, read_part
from litesmith.ir import Array

FILE_RANGE_FIELD = 1000  # a field of our own, which holds an offset and a length
LARGE = 1 << 14  # bytes; a smaller field is not worth opening
MAX_DEPTH = 100  # protobuf's limit
LEADING_FIELDS = 256  # how many `leading_fields` looks at

# A field starts with a tag: its number, and in the lowest three bits its wire type.
_VARINT = 0
_LENGTH_DELIMITED = 2
_FIXED_WIDTHS = {1: 8, 5: 4}  # the other wire types, with their sizes in bytes

# For each message, the fields that lead to tensors, each with the name of its own message.
TensorPaths = Mapping[str, Mapping[int, str]]
TENSOR_BYTES = ""  # stands in those paths for the bytes themselves
# By number, the first value of each field that is an integer or has a length.
Fields = Mapping[int, int | memoryview]


def leading_fields(data: memoryview) -> Fields:
    """Return the first fields, as far as the bytes make sense. The last may be cut short."""
    fields: dict[int, int | memoryview] = {}
    position = 0
    with suppress(IndexError, DecodeError):
        for _ in range(LEADING_FIELDS):
            tag, position = _read_varint(data, position)
            number, wire_type = divmod(tag, 8)
            if number == 0 or wire_type not in (_VARINT, _LENGTH_DELIMITED):
                break
            value, position = _read_varint(data, position)
            if wire_type == _VARINT:
                fields.setdefault(number, value)
            else:
                fields.setdefault(number, data[position : position + value])
                position += value
    return fields


def inner_fields(fields: Fields, number: int) -> Fields:
    """Return the leading fields of the message in this field, if there is one."""
    value = fields.get(number)
    return leading_fields(value) if isinstance(value, memoryview) else {}


def without_large_tensors(data: memoryview, paths: TensorPaths, message: str) -> bytes:
    """Return a file's message with a range of the file in place of each large tensor's bytes."""
    try:
        return _strip_tensors(data, range(len(data)), paths, message, depth=0)
    except LookupError:
        raise DecodeError from None


def bytes_in_file(file: Path, file_range: Sequence[int]) -> tuple[int, Callable[[], Array]]:
    """Return how many bytes a tensor has left in the file, and a function that reads them."""
    # The range is checked, since a model may have set our field itself.
    is_inside = len(file_range) == 2 and sum(file_range) <= file.stat().st_size
    require(is_inside, "a tensor's bytes are scattered", DAMAGED_HINT)
    offset, length = file_range
    return length, partial(read_part, file, offset, length)


def _strip_tensors(
    data: memoryview, span: range, paths: TensorPaths, message: str, depth: int
) -> bytes:
    pieces: list[bytes | memoryview] = []
    fields = paths[message]
    position = span.start
    copied_until = span.start
    end = span.stop
    while position < end:
        field_start = position
        tag, position = _read_varint(data, position)
        wire_type = tag & 7
        if wire_type not in (_VARINT, _LENGTH_DELIMITED):
            position += _FIXED_WIDTHS[wire_type]
            continue
        length, position = _read_varint(data, position)
        if wire_type == _VARINT:
            continue
        number = tag >> 3
        start = position
        position += length
        if length >= LARGE and number in fields and position <= end and depth < MAX_DEPTH:
            if fields[number] == TENSOR_BYTES:
                number = FILE_RANGE_FIELD
                body = _varint(start) + _varint(length)
            else:
                inner = range(start, position)
                body = _strip_tensors(data, inner, paths, fields[number], depth + 1)
            header = _varint(number << 3 | _LENGTH_DELIMITED) + _varint(len(body))
            pieces += [data[copied_until:field_start], header, body]
            copied_until = position
    if position > end:
        raise DecodeError
    return b"".join([*pieces, data[copied_until:end]])


def _read_varint(data: memoryview, position: int) -> tuple[int, int]:
    """Return the number, and the position after it."""
    number = 0
    for shift in range(0, 70, 7):
        byte = data[position]
        position += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, position
    raise DecodeError


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)
