"""Unpacks a .tflite file into the objects of LiteRT's generated schema, without their slow code.

That code looks each field of each table up in the vtable. Tables share a few vtables, so here each
of those is decoded once. No object refers to the file afterwards, which would keep it open.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from litesmith.ir import Array
from litesmith.kernels.generated import installed_fields, schema, slot_count

UNKNOWN_OPTIONS = object()  # stands for options that are newer than the schema, wholly or in part

# What the fields that point at something hold. Any other is rare, and left to the generated code.
_TABLE_LISTS = {
    "Model.operatorCodes": "OperatorCode",
    "Model.subgraphs": "SubGraph",
    "Model.buffers": "Buffer",
    "Model.metadata": "Metadata",
    "Model.signatureDefs": "SignatureDef",
    "SignatureDef.inputs": "TensorMap",
    "SignatureDef.outputs": "TensorMap",
    "SubGraph.tensors": "Tensor",
    "SubGraph.operators": "Operator",
}
_INTEGER_LISTS = {
    *("SubGraph.inputs", "SubGraph.outputs", "Tensor.shape", "Tensor.shapeSignature"),
    *("Operator.inputs", "Operator.outputs", "Operator.intermediates"),
}
_ARRAYS = {
    "Model.metadataBuffer": "<i4",
    "Operator.customOptions": "u1",
    "QuantizationParameters.min": "<f4",
    "QuantizationParameters.max": "<f4",
    "QuantizationParameters.scale": "<f4",
    "QuantizationParameters.zeroPoint": "<i8",
    "ReshapeOptions.newShape": "<i4",
}
_TEXTS = {
    "Model.description",
    "SubGraph.name",
    "Tensor.name",
    "TensorMap.name",
    "SignatureDef.signatureKey",
}
_OPTION_KINDS = {
    "builtinOptions": {n: k for k, n in vars(schema.BuiltinOptions).items() if k[0] != "_" and n},
    "builtinOptions2": {n: k for k, n in vars(schema.BuiltinOptions2).items() if k[0] != "_" and n},
}
_NEWER_SLOTS = 8  # how many slots past the schema's are searched for a field
_unsigned_at = struct.Struct("<I").unpack_from
_signed_at = struct.Struct("<i").unpack_from


class _Layout(NamedTuple):
    """The fields of the tables with one vtable, each with its name and its offset in the table."""

    make: Callable[[], Any]
    scalars: list[tuple[str, int, Callable[[memoryview, int], tuple[Any, ...]]]]
    links: list[tuple[str, int, Callable[[int], Any]]]
    options: list[tuple[str, int]]
    rare: list[str]
    absent_lists: list[str]
    has_newer_fields: bool


def unpack(content: memoryview) -> Any:
    """Return the `ModelT`. Its vectors of tables, indices and sizes are lists, even if absent.

    A buffer's `data` is the range of the file that holds it. Damage raises a ValueError, a
    struct.error or whatever the generated code raises.
    """
    unpacker = _Unpacker(content)
    try:
        return unpacker.table("Model", _unsigned_at(content, 0)[0])
    finally:
        unpacker.layouts.clear()  # they refer back to it, and the cycle would keep the file open


class _Unpacker:
    def __init__(self, content: memoryview) -> None:
        self.layouts: dict[tuple[str, int], _Layout] = {}
        self._content = content
        # Each listed table takes at least its offset's 4 bytes, unless damage makes lists overlap.
        self._tables_left = len(content) // 4

    def table(self, kind: str, position: int) -> Any:
        content = self._content
        make, scalars, links, options, rare, absent_lists, _ = self._layout(kind, position)
        table = make()
        for name, offset, unpack_from in scalars:
            setattr(table, name, unpack_from(content, position + offset)[0])
        for name, offset, read in links:
            link = position + offset
            setattr(table, name, read(link + _unsigned_at(content, link)[0]))
        for name, offset in options:
            if number := getattr(table, f"{name}Type"):
                setattr(table, name, self._options(name, number, position + offset))
        for name in absent_lists:
            setattr(table, name, [])
        if rare:
            generated = type(table).InitFromBuf(content, position)
            for name in rare:
                setattr(table, name, _detached(getattr(generated, name)))
        return table

    def _layout(self, kind: str, position: int) -> _Layout:
        key = kind, position - _signed_at(self._content, position)[0]
        if key not in self.layouts:
            self.layouts[key] = self._decode_vtable(*key)
        return self.layouts[key]

    def _decode_vtable(self, kind: str, vtable: int) -> _Layout:
        if vtable < 0:  # struct would count from the end
            raise ValueError
        (size,) = struct.unpack_from("<H", self._content, vtable)
        known = slot_count(kind)
        count = min(max((size - 3) // 2, 0), known + _NEWER_SLOTS)
        offsets = struct.unpack_from(f"<{count}H", self._content, vtable + 4)
        layout = _Layout(getattr(schema, f"{kind}T"), [], [], [], [], [], any(offsets[known:]))
        for name, (slot, code, _) in installed_fields(kind).items():
            field = f"{kind}.{name}"
            offset = offsets[slot] if slot < count else 0
            if not offset:
                if field in _TABLE_LISTS or field in _INTEGER_LISTS:
                    layout.absent_lists.append(name)
            elif code:
                layout.scalars.append((name, offset, struct.Struct(f"<{code}").unpack_from))
            elif name in _OPTION_KINDS:
                layout.options.append((name, offset))
            elif read := self._reader(field):
                layout.links.append((name, offset, read))
            else:
                layout.rare.append(name)
        return layout

    def _reader(self, field: str) -> Callable[[int], Any] | None:
        if field in _TABLE_LISTS:
            return partial(self._tables, _TABLE_LISTS[field])
        if field in _INTEGER_LISTS:
            return self._integers
        if field in _ARRAYS:
            return partial(self._array, _ARRAYS[field])
        if field in _TEXTS:
            return self._text
        if field == "Tensor.quantization":
            return partial(self.table, "QuantizationParameters")
        return self._range if field == "Buffer.data" else None

    def _options(self, union: str, number: int, link: int) -> Any:
        kind = _OPTION_KINDS[union].get(number)
        position = link + _unsigned_at(self._content, link)[0]
        if kind is None or self._layout(kind, position).has_newer_fields:
            return UNKNOWN_OPTIONS
        return self.table(kind, position)

    def _tables(self, kind: str, position: int) -> list[Any]:
        (count,) = _unsigned_at(self._content, position)
        self._tables_left -= count
        if self._tables_left < 0:
            raise ValueError
        offsets = struct.unpack_from(f"<{count}I", self._content, position + 4)
        return [self.table(kind, position + 4 * i + offset) for i, offset in enumerate(offsets, 1)]

    def _integers(self, position: int) -> list[int]:
        (count,) = _unsigned_at(self._content, position)
        return list(struct.unpack_from(f"<{count}i", self._content, position + 4))

    def _array(self, dtype: str, position: int) -> Array:
        (count,) = _unsigned_at(self._content, position)
        return np.frombuffer(self._content, dtype, count, position + 4).copy()

    def _range(self, position: int) -> range:
        start = position + 4
        end = start + _unsigned_at(self._content, position)[0]
        if end > len(self._content):
            raise ValueError
        return range(start, end)

    def _text(self, position: int) -> bytes:
        span = self._range(position)
        return self._content[span.start : span.stop].tobytes()


def _detached(field: Any) -> Any:
    """A field from the generated code, with copies in place of its views of the file."""
    if isinstance(field, np.ndarray):
        return field.copy()
    if isinstance(field, list):
        return [_detached(each) for each in field]
    if hasattr(field, "Pack"):
        for name, inner in vars(field).items():
            setattr(field, name, _detached(inner))
    return field
