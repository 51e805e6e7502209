"""The members of a .keras file, or of the folder that it was unzipped into."""

from __future__ import annotations

import os
import struct
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from lzma import LZMAError
from pathlib import Path

from litesmith.diagnostics.errors import require
from litesmith.formats.files import DAMAGED_HINT, MAX_JSON_BYTES
from litesmith.formats.keras.storage.errors import damaged
from litesmith.formats.keras.storage.regions import Region

_CHUNK_BYTES = 1 << 20
# Trained weights hardly compress, and a configuration does so about 50 times.
_MAX_RATIO = 200
_ALWAYS_UNPACKED_BYTES = 64 << 20
_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends in the lengths of the two fields after it
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, LZMAError, struct.error, EOFError, OSError)


def is_plausible_size(size: int, packed_size: int) -> bool:
    return size <= _ALWAYS_UNPACKED_BYTES + _MAX_RATIO * packed_size


class Folder:
    """Names are looked up among the files that are there, so none can lead out of the folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        files = (*path.iterdir(), *path.glob("assets/**/vocabulary.txt"))
        self._files = {_with_slashes(str(file.relative_to(path))): file for file in files}

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def read(self, name: str) -> bytes:
        region = self.region(name)
        _check_text_size(region.name, region.size)
        return region.file.read_bytes()

    def region(self, name: str) -> Region:
        require(name in self, f"{self.path} lacks {name}", DAMAGED_HINT)
        file = self._files[name]
        if name.startswith("assets/") and file.is_file() and not file.stat().st_size:
            return Region(file, 0, 0, str(file))
        return Region.whole(file)


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as archive:
            self._members = {_with_slashes(each.filename): each for each in archive.infolist()}
        size = sum(member.file_size for member in self._members.values())
        message = f"{path} would unpack to {size >> 20:,} MB, far more than its size can hold"
        hint = "if you trust it, unzip it and give the folder"
        require(is_plausible_size(size, path.stat().st_size), message, hint)

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def read(self, name: str) -> bytes:
        _check_text_size(f"{name} in {self.path}", self._member(name).file_size)
        return b"".join(self._chunks(name))

    def region(self, name: str) -> Region:
        member = self._member(name)
        if member.compress_type != zipfile.ZIP_STORED:
            return self._unpacked(name)
        size = sum(map(len, self._chunks(name)))  # reading it through compares its checksum
        with self.path.open("rb") as file:
            file.seek(member.header_offset)
            lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            return Region(self.path, file.tell() + sum(lengths), size, str(self.path))

    def _unpacked(self, name: str) -> Region:
        """Return a temporary file, which lasts for as long as a weight refers to it."""
        import tempfile

        descriptor, temporary = tempfile.mkstemp(prefix="litesmith-")
        region = Region(Path(temporary), 0, 0, str(self.path))
        weakref.finalize(region, region.file.unlink, missing_ok=True)
        with os.fdopen(descriptor, "wb") as file:
            region.size = sum(map(file.write, self._chunks(name)))
        return region

    def _member(self, name: str) -> zipfile.ZipInfo:
        if name not in self._members:
            raise damaged(self.path, f"it lacks {name}")
        return self._members[name]

    def _chunks(self, name: str) -> Iterator[bytes]:
        with self._opened() as archive, archive.open(self._member(name)) as member:
            while chunk := member.read(_CHUNK_BYTES):
                yield chunk

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except (*_ZIP_ERRORS, RuntimeError, ValueError) as error:
            raise damaged(self.path, error) from None


def _with_slashes(name: str) -> str:
    return name.replace("\\", "/")


def _check_text_size(name: str, size: int) -> None:
    require(size <= MAX_JSON_BYTES, f"{name} exceeds {MAX_JSON_BYTES >> 20} MB", DAMAGED_HINT)
