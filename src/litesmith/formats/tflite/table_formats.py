"""The byte layout of a flatbuffer table with given fields, learned from the generated schema."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from litesmith.kernels.schema import schema

# The struct codes for the types that flatbuffers.Builder has methods for.
_CODES = {"Bool": "?", "Int8": "b", "Uint8": "B", "Int32": "i", "Uint32": "I", "Uint64": "Q"}
_CODES |= {"Int16": "h", "Uint16": "H", "Int64": "q", "Float32": "f", "Float64": "d"}
_LINK = "UOffsetTRelative"


class TableFormat(NamedTuple):
    """A table starts with the distance to its vtable, which says where each field is."""

    packing: struct.Struct
    alignment: int
    vtable: bytes
    offsets: dict[str, int]  # in the order of `packing`
    links: frozenset[str]  # the fields that point at something


class Field(NamedTuple):
    name: str  # as an attribute of the generated object
    slot: int
    code: str  # for struct, or "" if the field points at something


class _Recorder:
    """Stands in for a flatbuffers.Builder, to see what a generated function would add."""

    def __init__(self) -> None:
        self.slot_count = 0
        self.slot = 0
        self.type = ""

    def StartObject(self, count: int) -> None:
        self.slot_count = count

    def __getattr__(self, method: str) -> Callable[..., None]:
        return partial(self._note, method.removeprefix("Prepend").removesuffix("Slot"))

    def _note(self, type: str, slot: int, *_: object) -> None:
        self.slot = slot
        self.type = type


@cache
def slot_count(kind: str) -> int:
    """How many fields the installed schema knows for this kind of table."""
    recorder = _Recorder()
    getattr(schema, f"{kind}Start")(recorder)
    return recorder.slot_count


@cache
def fields_of(kind: str) -> list[Field]:
    """The fields that the installed schema knows for this kind of table."""
    fields = []
    for name in vars(getattr(schema, f"{kind}T")()):
        recorder = _Recorder()
        getattr(schema, f"{kind}Add{name[0].upper()}{name[1:]}")(recorder, 0)
        code = "" if recorder.type == _LINK else _CODES[recorder.type]
        fields.append(Field(name, recorder.slot, code))
    return fields


@cache
def table_format(kind: str, *names: str) -> TableFormat:
    """The format of this kind of table when it has just these fields."""
    fields = {name: _Recorder() for name in names}
    for name, recorder in fields.items():
        getattr(schema, f"{kind}Add{name}")(recorder, 0)
    codes = {name: "I" if f.type == _LINK else _CODES[f.type] for name, f in fields.items()}
    alignment = max([4, *map(struct.calcsize, codes.values())])
    layout = f"<i{alignment - 4}x"
    offsets = {}
    slots = [0] * (1 + max((f.slot for f in fields.values()), default=-1))
    # With the widest fields first, none needs padding before it.
    for name in sorted(names, key=lambda name: -struct.calcsize(codes[name])):
        offsets[name] = struct.calcsize(layout)
        slots[fields[name].slot] = offsets[name]
        layout += codes[name]
    packing = struct.Struct(f"{layout}{-struct.calcsize(layout) % alignment}x")
    vtable = struct.pack(f"<{2 + len(slots)}H", 4 + 2 * len(slots), packing.size, *slots)
    links = frozenset(name for name, f in fields.items() if f.type == _LINK)
    return TableFormat(packing, alignment, vtable, offsets, links)
