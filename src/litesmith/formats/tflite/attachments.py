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
UNIX = 3  # as the system that made a member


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


def new_attachment(name: str, data: bytes) -> tuple[zipfile.ZipInfo, bytes]:
    """It is not compressed, since readers use it in place, and says nothing of when or where."""
    member = zipfile.ZipInfo(name)
    member.create_system = UNIX
    member.external_attr = 0o644 << 16
    return member, data


def append_attachments(file: BinaryIO, members: Sequence[tuple[zipfile.ZipInfo, bytes]]) -> None:
    file.seek(0, 2)
    with zipfile.ZipFile(file, "w") as archive:
        for member, data in members:
            archive.writestr(copy(member), data)
