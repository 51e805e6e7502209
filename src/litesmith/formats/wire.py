"""Looks into a protocol buffer without parsing it: at its first fields, or for large tensors.

A parser would hold a tensor's bytes twice, so they are taken out first. They are replaced by a
field that says where in the file they are, and are spliced back in when the message is written.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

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


class Deferred(NamedTuple):
    """Bytes that are read or computed only when they are needed."""

    size: int
    load: Callable[[], Array]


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


def bytes_in_file(file: Path, file_range: Sequence[int]) -> Deferred:
    """Return how many bytes a tensor has left in the file, and a function that reads them."""
    # The range is checked, since a model may have set our field itself.
    is_inside = len(file_range) == 2 and sum(file_range) <= file.stat().st_size
    require(is_inside, "a tensor's bytes are scattered", DAMAGED_HINT)
    offset, length = file_range
    return Deferred(length, partial(read_part, file, offset, length))


class TensorFile:
    """A message's file. New tensors get ranges past its end, though nothing is written there."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._end = path.stat().st_size
        self._added: dict[tuple[int, ...], Deferred] = {}

    def add(self, content: Deferred) -> Sequence[int]:
        """Return the range that stands for these bytes."""
        file_range = (self._end, content.size)
        self._added[file_range] = content
        self._end += content.size
        return file_range

    def bytes_at(self, file_range: Sequence[int]) -> Deferred:
        return self._added.get(tuple(file_range)) or bytes_in_file(self._path, file_range)


def with_large_tensors(
    data: bytes, paths: TensorPaths, message: str, file: TensorFile
) -> list[memoryview | Deferred]:
    """Undo `without_large_tensors`: return the pieces of the whole message, in order."""
    range_tag = _varint(FILE_RANGE_FIELD << 3 | _LENGTH_DELIMITED)
    view = memoryview(data)

    def splice(span: range, fields: Mapping[int, str]) -> list[memoryview | Deferred]:
        pieces: list[memoryview | Deferred] = []
        copied_until = span.start
        bytes_field = next((n for n, inner in fields.items() if inner == TENSOR_BYTES), None)
        for field_start, number, body in _delimited_fields(view, span):
            if number == FILE_RANGE_FIELD and bytes_field:
                number = bytes_field
                offset, after = _read_varint(view, body.start)
                length, _ = _read_varint(view, after)
                inner: list[memoryview | Deferred] = [file.bytes_at((offset, length))]
            elif fields.get(number) and data.find(range_tag, body.start, body.stop) >= 0:
                inner = splice(body, paths[fields[number]])
            else:
                continue
            header = memoryview(_header(number, size_of(inner)))
            pieces += [view[copied_until:field_start], header, *inner]
            copied_until = body.stop
        return [*pieces, view[copied_until : span.stop]]

    return splice(range(len(data)), paths[message]) if range_tag in data else [view]


def size_of(pieces: Sequence[memoryview | Deferred]) -> int:
    return sum(each.size if isinstance(each, Deferred) else len(each) for each in pieces)


def _strip_tensors(
    data: memoryview, span: range, paths: TensorPaths, message: str, depth: int
) -> bytes:
    pieces: list[bytes | memoryview] = []
    fields = paths[message]
    copied_until = span.start
    for field_start, number, inner in _delimited_fields(data, span, LARGE):
        if number in fields and depth < MAX_DEPTH:
            if fields[number] == TENSOR_BYTES:
                number = FILE_RANGE_FIELD
                body = _varint(inner.start) + _varint(len(inner))
            else:
                body = _strip_tensors(data, inner, paths, fields[number], depth + 1)
            pieces += [data[copied_until:field_start], _header(number, len(body)), body]
            copied_until = inner.stop
    return b"".join([*pieces, data[copied_until : span.stop]])


def _delimited_fields(
    data: memoryview, span: range, least: int = 0
) -> Iterator[tuple[int, int, range]]:
    """For each field that holds at least so many bytes: its start, its number, and those bytes."""
    position = span.start
    end = span.stop
    while position < end:
        field_start = position
        tag, position = _read_varint(data, position)
        wire_type = tag & 7
        if wire_type not in (_VARINT, _LENGTH_DELIMITED):
            position += _FIXED_WIDTHS[wire_type]
            continue
        length, position = _read_varint(data, position)
        if wire_type == _LENGTH_DELIMITED:
            position += length
            if length >= least and position <= end:
                yield field_start, tag >> 3, range(position - length, position)
    if position > end:
        raise DecodeError


def _header(number: int, length: int) -> bytes:
    return _varint(number << 3 | _LENGTH_DELIMITED) + _varint(length)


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
