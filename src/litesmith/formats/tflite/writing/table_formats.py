"""The byte layout of a flatbuffer table with given fields."""

from __future__ import annotations

import struct
from functools import cache
from typing import NamedTuple

from litesmith.kernels.schema import fields_of


class TableFormat(NamedTuple):
    """A table starts with the distance to its vtable, which says where each field is."""

    packing: struct.Struct
    alignment: int
    vtable: bytes
    offsets: dict[str, int]  # in the order of `packing`
    links: frozenset[str]  # the fields that point at something


@cache
def table_format(kind: str, *names: str) -> TableFormat:
    """The format of this kind of table when it has just these fields."""
    fields = {name: fields_of(kind)[name] for name in names}
    codes = {name: field.code or "I" for name, field in fields.items()}
    alignment = max([4, *map(struct.calcsize, codes.values())])
    layout = f"<i{alignment - 4}x"
    offsets = {}
    slots = [0] * (1 + max((field.slot for field in fields.values()), default=-1))
    # With the widest fields first, none needs padding before it.
    for name in sorted(names, key=lambda name: -struct.calcsize(codes[name])):
        offsets[name] = struct.calcsize(layout)
        slots[fields[name].slot] = offsets[name]
        layout += codes[name]
    packing = struct.Struct(f"{layout}{-struct.calcsize(layout) % alignment}x")
    vtable = struct.pack(f"<{2 + len(slots)}H", 4 + 2 * len(slots), packing.size, *slots)
    vtable += bytes(len(vtable) % 4)
    links = frozenset(name for name, field in fields.items() if not field.code)
    return TableFormat(packing, alignment, vtable, offsets, links)
