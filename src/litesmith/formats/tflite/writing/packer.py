"""Flatbuffer tables and vectors, with a hole for each constant's bytes.

A flatbuffer grows from back to front, so a thing is known by its distance from the end. What a
model has thousands of is packed whole, since flatbuffers.Builder takes several calls for each
field. The rest is packed by the generated schema, into the same builder.
"""

from __future__ import annotations

import struct
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import flatbuffers
import numpy as np

from litesmith.formats.tflite.schema import schema
from litesmith.formats.tflite.spellings import Builtin
from litesmith.formats.tflite.writing.forms import Form, form_of
from litesmith.ir import Constant, Quantization

LAST_BYTE_SIZED_CODE = 127


class Hole(NamedTuple):
    """The fields that wait for a constant's bytes, by their distance from the flatbuffer's end."""

    constant: Constant
    buffer: int
    choice: int  # in its owner: which buffer it uses
    link: int  # in its own buffer: how far ahead its vector is, or else its offset and size
    is_vector: bool


class Packer:
    def __init__(self, by_offset: bool) -> None:
        """With `by_offset`, the tensors' bytes lie outside the flatbuffer."""
        self.builder: Any = flatbuffers.Builder(1 << 16)
        self.codes: dict[tuple[str, int, str], int] = {}
        self.holes: list[Hole] = []
        self._by_offset = by_offset
        self._shared: dict[Hashable, int] = {}
        self.buffers = [self.table("Buffer")]

    def table(self, kind: str, **fields: int | None) -> int:
        return self._table(kind, fields)[0]

    def tables(self, links: Sequence[int]) -> int:
        first = self._start_of(4 * len(links))
        gaps = [first - 4 * index - link for index, link in enumerate(links)]
        return self._prepend(struct.pack(f"<{len(links) + 1}I", len(links), *gaps))

    def ints(self, numbers: Sequence[int]) -> int:
        key = tuple(numbers)
        if key not in self._shared:
            self._shared[key] = self._prepend(struct.pack(f"<I{len(key)}i", len(key), *key))
        return self._shared[key]

    def text(self, text: str | bytes) -> int:
        data = text.encode() if isinstance(text, str) else text
        return self._prepend(b"%b%b\0" % (len(data).to_bytes(4, "little"), data))

    def options(self, builtin: Builtin) -> int:
        key = (builtin.options_type, *builtin.options.items())
        if key not in self._shared:
            options = getattr(schema, f"{builtin.options_type}OptionsT")()
            for name, value in builtin.options.items():
                assert hasattr(options, name), name
                setattr(options, name, value)
            self._shared[key] = options.Pack(self.builder)
        return self._shared[key]

    def quantization(self, quantization: Quantization) -> int:
        scales, zero_points, axis = quantization
        table = schema.QuantizationParametersT()
        table.scale, table.zeroPoint = np.array(scales, "<f4"), np.array(zero_points, "<i8")
        table.quantizedDimension = axis
        return int(table.Pack(self.builder))

    def operator_code(self, name: str, version: int, custom_name: str) -> int:
        table = schema.OperatorCodeT()
        table.builtinCode = getattr(schema.BuiltinOperator, name)
        table.deprecatedBuiltinCode = min(table.builtinCode, LAST_BYTE_SIZED_CODE)
        table.version = version
        table.customCode = custom_name or None
        return int(table.Pack(self.builder))

    def with_data(self, kind: str, value: Constant, fields: Mapping[str, int | None]) -> int:
        """A tensor or a metadata entry, and its buffer. LiteRT finds no metadata by offset."""
        is_vector = kind == "Metadata" or not self._by_offset
        number = len(self.buffers)
        blanks = {"Data": 1} if is_vector else {"Offset": 1, "Size": 1}
        buffer, form = self._table("Buffer", blanks)
        link = buffer - min(form.places.values())
        self.buffers.append(buffer)
        table, form = self._table(kind, {**fields, "Buffer": number})
        self.holes.append(Hole(value, number, table - form.places["Buffer"], link, is_vector))
        return table

    def _table(self, kind: str, fields: Mapping[str, int | None]) -> tuple[int, Form]:
        """Fields that are None or 0 are left out, so they must have 0 as their default."""
        given = {name: value for name, value in fields.items() if value}
        form = form_of(kind, *given)
        vtable = self._shared.get(form.vtable) or self._prepend(form.vtable)
        self._shared[form.vtable] = vtable
        start = self._start_of(form.packing.size, form.alignment)
        values = [
            start - place - given[name] if name in form.links else given[name]
            for name, place in form.places.items()
        ]
        return self._prepend(form.packing.pack(vtable - start, *values), form.alignment), form

    def _start_of(self, size: int, alignment: int = 4) -> int:
        """Where something of this size would start, if it came next."""
        end: int = len(self.builder.Bytes) - self.builder.head + size
        return end + -end % alignment

    def _prepend(self, data: bytes, alignment: int = 4) -> int:
        builder = self.builder
        start = self._start_of(len(data), alignment)
        if start > len(builder.Bytes) or alignment > builder.minalign:
            builder.Prep(alignment, len(data))  # makes room, and notes the alignment
        head = builder.head = len(builder.Bytes) - start
        builder.Bytes[head : head + len(data)] = data
        return start
