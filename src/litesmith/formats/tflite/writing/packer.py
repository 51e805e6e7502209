"""Flatbuffer tables and vectors, with a placeholder for each constant's bytes.

A flatbuffer grows from back to front, so a table or vector is identified by its distance from the
end. flatbuffers.Builder takes several Python calls for each field, which is slow for a model's
thousands of tables, so each is packed with one `struct.pack`. Every piece is a multiple of four
bytes long.
"""

from __future__ import annotations

import struct
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from litesmith.formats.tflite.writing.table_formats import TableFormat, table_format
from litesmith.ir import Constant, Quantization
from litesmith.kernels.schema import ENUMERATIONS, fields_of

LAST_BYTE_SIZED_CODE = 127
LARGEST_ALIGNMENT = 8


class Placeholder(NamedTuple):
    """The fields that wait for a constant's bytes, by their distance from the flatbuffer's end."""

    constant: Constant
    buffer: int
    buffer_field: int  # of the tensor or metadata entry: the index of the buffer that it uses
    data_field: int  # of the buffer: how far ahead its vector is, or else its offset and size
    is_vector: bool


class Packer:
    def __init__(self, by_offset: bool) -> None:
        """With `by_offset`, the tensors' bytes lie outside the flatbuffer."""
        self._pieces: list[bytes] = []  # the last one first
        self._size = 0
        self.codes: dict[tuple[str, int, str], int] = {}  # indices by builtin, version and name
        self.placeholders: list[Placeholder] = []
        self._by_offset = by_offset
        self._shared: dict[Hashable, int] = {}  # what is equal is packed once
        self.buffers = [self.table("Buffer")]

    def finish(self, root: int, identifier: bytes) -> bytearray:
        """Return the flatbuffer whose root is this table."""
        self._align(0, LARGEST_ALIGNMENT)
        self._prepend(struct.pack("<I4s", self._size + 8 - root, identifier))
        return bytearray().join(reversed(self._pieces))

    def record(self, record: Any) -> int:
        """Pack an object of LiteRT's generated schema, with all that it points at."""
        import flatbuffers

        builder = flatbuffers.Builder()
        table: int = record.Pack(builder)
        builder.Finish(table)
        self._align(0, LARGEST_ALIGNMENT)
        end = self._size
        self._prepend(bytes(builder.Output()[4:]))  # without its link to the root
        return end + table

    def table(self, kind: str, **fields: int | None) -> int:
        """Fields that are None or 0 are left out, so they must have 0 as their default."""
        return self._table(kind, {name: value for name, value in fields.items() if value})[0]

    def _table_with_defaults(self, kind: str, **fields: Any) -> int:
        declared = fields_of(kind)
        given = {
            name: value if declared[name].code else self._text_or_ints(value)
            for name, value in fields.items()
            if value is not None and not (declared[name].code and value == declared[name].default)
        }
        return self._table(kind, given)[0]

    def _text_or_ints(self, value: str | bytes | Sequence[int]) -> int:
        return self.text(value) if isinstance(value, str | bytes) else self.ints(value)

    def tables(self, links: Sequence[int]) -> int:
        """Pack a vector of tables that are packed already."""
        first = self._size + 4 * len(links)
        gaps = [first - 4 * index - link for index, link in enumerate(links)]
        return self._prepend(struct.pack(f"<{len(links) + 1}I", len(links), *gaps))

    def ints(self, numbers: Sequence[int]) -> int:
        key = tuple(numbers)
        if key not in self._shared:
            self._shared[key] = self._prepend(struct.pack(f"<I{len(key)}i", len(key), *key))
        return self._shared[key]

    def text(self, text: str | bytes) -> int:
        data = text.encode() if isinstance(text, str) else text
        return self._vector(len(data), data + b"\0")

    def name(self, name: str | bytes | None) -> int | None:
        """Pack a name that may be left out."""
        return self.text(name) if name else None

    def numbers(self, numbers: Any, dtype: str) -> int | None:
        """Pack a vector of any element type, unless it is None."""
        if numbers is None:
            return None
        array = np.asarray(numbers, dtype)
        return self._vector(len(array), array.tobytes(), max(array.itemsize, 4))

    def options(self, kind: str, fields: Mapping[str, Any]) -> int:
        key = (kind, *fields, *map(_hashable, fields.values()))
        if key not in self._shared:
            self._shared[key] = self._table_with_defaults(kind, **fields)
        return self._shared[key]

    def recorded_options(self, record: Any, fields: Mapping[str, Any]) -> int:
        """Pack the options of a .tflite source's operator, with these values in its fields."""
        key = (type(record).__name__, *fields, *map(_hashable, fields.values()))
        if key not in self._shared:
            changed = copy(record)
            vars(changed).update(fields)
            self._shared[key] = self.record(changed)
        return self._shared[key]

    def quantization(self, quantization: Quantization) -> int:
        scales, zero_points, axis = quantization
        return self._quantization(scales, zero_points, axis)

    def recorded_quantization(self, record: Any) -> int:
        """Pack the quantization table of a .tflite source's tensor."""
        if record.details:
            return self.record(record)
        return self._quantization(
            record.scale, record.zeroPoint, record.quantizedDimension, record.min, record.max
        )

    def _quantization(
        self, scales: Any, zero_points: Any, axis: int, lows: Any = None, highs: Any = None
    ) -> int:
        fields = {
            "min": self.numbers(lows, "<f4"),
            "max": self.numbers(highs, "<f4"),
            "scale": self.numbers(scales, "<f4"),
            "zeroPoint": self.numbers(zero_points, "<i8"),
            "quantizedDimension": axis,
        }
        key = ("QuantizationParameters", *fields.values())
        if key not in self._shared:
            self._shared[key] = self.table("QuantizationParameters", **fields)
        return self._shared[key]

    def blockwise(self, scales: int, block_size: int) -> int:
        """Pack a quantization whose scales are in the tensor with the index `scales`."""
        kind = "BlockwiseQuantization"
        # An index of -1 says that there are no zero points.
        details = self._table_with_defaults(
            kind, scales=scales, zeroPoints=-1, blockSize=block_size
        )
        number = ENUMERATIONS["QuantizationDetails"][kind]
        return self.table("QuantizationParameters", detailsType=number, details=details)

    def operator_code(self, name: str, version: int, custom_name: str) -> int:
        code = _builtin_code(name)
        return self._table_with_defaults(
            "OperatorCode",
            builtinCode=code,
            deprecatedBuiltinCode=min(code, LAST_BYTE_SIZED_CODE),
            version=version,
            customCode=custom_name or None,
        )

    def with_data(self, kind: str, value: Constant, fields: Mapping[str, int | None]) -> int:
        """Pack a tensor or a metadata entry, and a buffer with a placeholder for its bytes."""
        is_vector = kind == "Metadata" or not self._by_offset  # LiteRT finds no metadata by offset
        number = len(self.buffers)
        # Any value but 0 reserves the field. The writer fills in the real one.
        blanks = {"data": 1} if is_vector else {"offset": 1, "size": 1}
        buffer, format = self._table("Buffer", blanks)
        data_field = buffer - min(format.offsets.values())
        self.buffers.append(buffer)
        given = {name: value for name, value in fields.items() if value}
        table, format = self._table(kind, given | {"buffer": number})
        buffer_field = table - format.offsets["buffer"]
        self.placeholders.append(Placeholder(value, number, buffer_field, data_field, is_vector))
        return table

    def _table(self, kind: str, given: Mapping[str, int]) -> tuple[int, TableFormat]:
        format = table_format(kind, *given)
        packing, alignment, vtable_bytes, offsets, links = format
        vtable = self._shared.get(vtable_bytes)
        if vtable is None:
            vtable = self._shared[vtable_bytes] = self._prepend(vtable_bytes)
        if alignment > 4:
            self._align(0, alignment)
        start = self._size + packing.size
        values = [
            start - offset - given[name] if name in links else given[name]
            for name, offset in offsets.items()
        ]
        return self._prepend(packing.pack(vtable - start, *values)), format

    def _vector(self, length: int, data: bytes, alignment: int = 4) -> int:
        """The elements are aligned, and the length lies right before them."""
        key = (length, data, alignment)
        if key not in self._shared:
            padded = data + bytes(-len(data) % 4)
            if alignment > 4:
                self._align(len(padded), alignment)
            self._shared[key] = self._prepend(length.to_bytes(4, "little") + padded)
        return self._shared[key]

    def _align(self, size: int, alignment: int) -> None:
        """Pad, so that something of this size would be aligned if it came next."""
        self._prepend(bytes(-(self._size + size) % alignment))

    def _prepend(self, piece: bytes) -> int:
        self._pieces.append(piece)
        self._size += len(piece)
        return self._size


def _hashable(value: Any) -> Hashable:
    """An option as a key. As text, 0.0 differs from -0.0."""
    if isinstance(value, np.ndarray | list):
        return tuple(np.asarray(value).tolist())
    return repr(value) if isinstance(value, float) else value


def _builtin_code(name: str) -> int:
    codes = ENUMERATIONS["BuiltinOperator"]
    if name not in codes:  # a .tflite source has it, and it is newer than our table
        from litesmith.kernels.generated import members_of

        codes = members_of("BuiltinOperator")
    return codes[name]
