"""Reads just enough of a file to tell what kind of file it is."""

from __future__ import annotations

import codecs
import mmap
import re
from functools import cached_property
from pathlib import Path

from litesmith.formats.wire import Fields, leading_fields

HEAD_BYTES = 1 << 16
# Keras writes a model's description before its weights, but the description may be long.
HDF5_HEAD_BYTES = 1 << 23
# For each version of HDF5's superblock, where it states the size of the file.
_HDF5_SIZE_OFFSETS = {b"\0": 40, b"\1": 44, b"\2": 28, b"\3": 28}


def decode(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, or the UTF-16 with a byte order mark that Windows PowerShell writes."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", errors)


class Content:
    """Each view of the file is computed on first use, and reads only the pages that it needs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.data: bytes | mmap.mmap = b""
        if path.stat().st_size:
            with path.open("rb") as file:
                self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.head = self.data[:HEAD_BYTES]

    @cached_property
    def text(self) -> str:
        return decode(self.head, errors="replace")

    @cached_property
    def uncommented_text(self) -> str:
        """The text from its first word on, as a text protocol buffer's parser sees it."""
        return re.sub("#.*", "", self.text).lstrip()

    @property
    def is_binary(self) -> bool:
        """Whether the start of the file has bytes that no text would."""
        # The last character may have been cut in two.
        return "\0" in self.text or "\N{REPLACEMENT CHARACTER}" in self.text[:-1]

    @cached_property
    def fields(self) -> Fields:
        """The first fields of the file as a protocol buffer."""
        return leading_fields(memoryview(self.data))

    @property
    def is_zip(self) -> bool:
        return self.head.startswith((b"PK\3\4", b"PK\5\6"))

    @cached_property
    def zip_members(self) -> list[str] | None:
        """The names in a zip archive. None for another file, or if the listing is damaged."""
        if not self.is_zip:
            return None
        import zipfile

        try:
            with zipfile.ZipFile(self.path) as archive:
                return archive.namelist()
        except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError):
            return None

    def has_member(self, *endings: str) -> bool:
        return any(name.endswith(endings) for name in self.zip_members or ())

    @property
    def is_hdf5(self) -> bool:
        return self.head.startswith(b"\x89HDF\r\n\x1a\n")

    @property
    def is_truncated_hdf5(self) -> bool:
        if not self.is_hdf5:
            return False
        offset = _HDF5_SIZE_OFFSETS.get(self.head[8:9], 0)
        return int.from_bytes(self.head[offset : offset + 8], "little") > len(self.data)

    def has_hdf5_name(self, pattern: bytes) -> bool:
        """Whether a group or an attribute near the start has such a name."""
        return self.is_hdf5 and bool(re.search(pattern, memoryview(self.data)[:HDF5_HEAD_BYTES]))
