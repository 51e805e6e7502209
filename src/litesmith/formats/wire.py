"""Looks into a protocol buffer without parsing it: at its first fields, or for large tensors.

A parser would hold a tensor's bytes twice, so they are taken out first. In their stead comes a
field that says where in the file they are.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from google.protobuf.message import DecodeError

from litesmith.diagnostics.errors import require
from litesmith.formats.files import AGAIN, read_part
from litesmith.ir import Array

PLACE_FIELD = 1000  # our own: an offset and a length
LARGE = 1 << 14  # bytes; a smaller field is not worth opening
MAX_DEPTH = 100  # protobuf's limit
LEADING_FIELDS = 256  # how many `leading_fields` looks at
_FIXED_WIDTHS = {1: 8, 5: 4}

# For each message, the fields that lead to tensors. An empty name marks the bytes themselves.
Ways = Mapping[str, Mapping[int, str]]
# By number, the first value of each field that is an integer or has a length.
Fields = Mapping[int, int | memoryview]


def leading_fields(data: memoryview) -> Fields:
    """As far as the bytes make sense. A field that passes their end is cut short."""
    fields: dict[int, int | memoryview] = {}
    at = 0
    with suppress(IndexError, DecodeError):
        for _ in range(LEADING_FIELDS):
            tag, at = _varint(data, at)
            if tag < 8 or tag & 7 not in (0, 2):
                break
            number, at = _varint(data, at)
            if tag & 7 == 0:
                fields.setdefault(tag >> 3, number)
            else:
                fields.setdefault(tag >> 3, data[at : at + number])
                at += number
    return fields


def inner_fields(fields: Fields, number: int) -> Fields:
    """The leading fields of the message in this field, if there is one."""
    value = fields.get(number)
    return leading_fields(value) if isinstance(value, memoryview) else {}


def slimmed(data: memoryview, ways: Ways, kind: str) -> bytes:
    try:
        return _slim(data, range(len(data)), ways, kind, 0)
    except LookupError:
        raise DecodeError from None


def left_in(file: Path, place: Sequence[int]) -> tuple[int, Callable[[], Array]]:
    """How many bytes there are, and a way to read them. The model itself may have set the field."""
    is_inside = len(place) == 2 and sum(place) <= file.stat().st_size
    require(is_inside, "a tensor's bytes are scattered", AGAIN)
    return place[1], partial(read_part, file, *place)


def _slim(data: memoryview, span: range, ways: Ways, kind: str, depth: int) -> bytes:
    pieces: list[bytes | memoryview] = []
    fields = ways[kind]
    at = span.start
    copied = span.start
    end = span.stop
    while at < end:
        field_start = at
        tag, at = _varint(data, at)
        if tag & 7 not in (0, 2):
            at += _FIXED_WIDTHS[tag & 7]
            continue
        length, at = _varint(data, at)
        if tag & 7 == 2:
            number = tag >> 3
            body = at
            at = at + length
            if length >= LARGE and number in fields and at <= end and depth < MAX_DEPTH:
                if fields[number]:
                    inner = _slim(data, range(body, at), ways, fields[number], depth + 1)
                else:
                    number = PLACE_FIELD
                    inner = _encoded(body) + _encoded(length)
                header = _encoded(number << 3 | 2) + _encoded(len(inner))
                pieces += [data[copied:field_start], header, inner]
                copied = at
    if at > end:
        raise DecodeError
    return b"".join([*pieces, data[copied:end]])


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at = at + 1
        number |= (byte & 127) << shift
        if byte < 128:
            return number, at
    raise DecodeError


def _encoded(number: int) -> bytes:
    groups = [number >> shift & 127 for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([group | 128 for group in groups[:-1]] + groups[-1:])
