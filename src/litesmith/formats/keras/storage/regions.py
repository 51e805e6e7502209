"""A range of bytes in a file, so that a member of an archive is read where it lies."""

from __future__ import annotations

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from litesmith.formats.files import check_readable, read_part
from litesmith.ir import Array


@dataclass(eq=False)
class Region:
    file: Path
    start: int
    size: int
    name: str  # what messages call it

    @staticmethod
    def whole(file: Path) -> Region:
        check_readable(file)
        return Region(file, 0, file.stat().st_size, str(file))

    def read(self, offset: int, size: int) -> Array:
        return read_part(self.file, self.start + offset, size)


class RegionFile(io.RawIOBase):
    """A region, open as if it were a whole file."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self._position = 0
        self._file = region.file.open("rb")

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._region.size}
        self._position = origins[whence] + offset
        return self._position

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        remaining = self._region.size - self._position
        if self._position < 0 or remaining <= 0:
            return 0
        self._file.seek(self._region.start + self._position)
        count = self._file.readinto(memoryview(buffer)[:remaining])
        self._position += count
        return count

    def close(self) -> None:
        self._file.close()
        super().close()
