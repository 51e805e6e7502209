"""The zip archive of label files that may be appended to a .tflite file."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import BinaryIO

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import DAMAGED_HINT

MAX_BYTES = 1 << 29


def read_attachments(path: Path) -> list[tuple[zipfile.ZipInfo, bytes]]:
    if not zipfile.is_zipfile(path):
        return []
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            require(size <= MAX_BYTES, f"the files appended to {path} exceed 512 MB")
            return [(member, archive.read(member)) for member in archive.infolist()]
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        raise Refusal(f"the zip archive at the end of {path} is damaged", DAMAGED_HINT) from None


def append_attachments(file: BinaryIO, members: Sequence[tuple[zipfile.ZipInfo, bytes]]) -> None:
    file.seek(0, 2)
    with zipfile.ZipFile(file, "w") as archive:
        for member, data in members:
            archive.writestr(copy(member), data)
