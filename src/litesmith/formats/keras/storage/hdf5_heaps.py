"""Checks an HDF5 file's heaps as the library reads them, since a damaged one makes it hang."""

from __future__ import annotations

import struct
from typing import Any

from litesmith.formats.keras.storage.regions import RegionFile

# A global heap holds strings. It and each object in it have such a header: an index, and a size.
_GLOBAL_SIGNATURE = b"GCOL\1"
_GLOBAL_HEADER = struct.Struct("<H6xQ")
# A local heap holds a group's names. It gives its data's size, first free block and address.
_LOCAL_SIGNATURE = b"HEAP\0"
_LOCAL_HEADER = struct.Struct("<8xQQQ")
_NEXT_FREE_BLOCK = struct.Struct("<Q")
_NO_FREE_BLOCK = 1


class HeapCheckingFile(RegionFile):
    def readinto(self, buffer: Any, /) -> int:
        start = self.tell()
        count = super().readinto(buffer)
        signature = bytes(memoryview(buffer)[: min(count, len(_GLOBAL_SIGNATURE))])
        if signature == _GLOBAL_SIGNATURE:
            self._check_objects(start)
        elif signature == _LOCAL_SIGNATURE:
            self._check_free_list(start)
        self.seek(start + count)
        return count

    def _check_objects(self, heap: int) -> None:
        end = heap + self._fields(_GLOBAL_HEADER, heap)[1]
        position = heap + _GLOBAL_HEADER.size
        while position + _GLOBAL_HEADER.size <= end:
            index, size = self._fields(_GLOBAL_HEADER, position)
            # The free space has the index 0, and its size includes its header.
            step = _GLOBAL_HEADER.size + size + -size % 8 if index else size
            position += step
            if not step or position > end:
                raise ValueError("a heap of strings is malformed")

    def _check_free_list(self, heap: int) -> None:
        size, block, address = self._fields(_LOCAL_HEADER, heap)
        seen = set()
        while block != _NO_FREE_BLOCK and block < size:
            if block in seen:
                raise ValueError("a heap of names is malformed")
            seen.add(block)
            (block,) = self._fields(_NEXT_FREE_BLOCK, address + block)

    def _fields(self, layout: struct.Struct, position: int) -> tuple[int, ...]:
        data = bytearray(layout.size)
        self.seek(position)
        super().readinto(data)
        return layout.unpack(data)
