"""Checks on a model's files, and reading them without holding them in memory."""

from __future__ import annotations

import io
import json
import mmap
import os
from pathlib import Path
from typing import Any

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.ir import Array

DAMAGED_HINT = "copy or export the model again"
LFS_POINTER = b"version https://git-lfs"
MAX_JSON_BYTES = 256 << 20
MAPPED_BYTES = 1 << 22  # from here on, mapping is faster than reading


def link_chain(path: Path) -> list[Path]:
    """Return the path of a file that exists, and then each path that its links lead through."""
    chain = [path]
    while chain[-1].is_symlink():
        chain.append(chain[-1].parent / chain[-1].readlink())
    return chain


def check_fetched(file: Path) -> None:
    with file.open("rb") as opened:
        if opened.read(len(LFS_POINTER)) == LFS_POINTER:
            raise Refusal(f"{file} is a Git LFS pointer, not the data", "fetch it: git lfs pull")


def check_readable(path: Path) -> None:
    require(path.exists(), f"{path} does not exist", "check the path")
    require(path.is_file(), f"{path} is no regular file", "give a model's file")
    require(path.stat().st_size, f"{path} is empty", DAMAGED_HINT)
    check_fetched(path)


def read_json(path: Path) -> dict[str, Any]:
    """A JSON object, in any of the Unicode encodings."""
    check_readable(path)
    message = f"{path} exceeds {MAX_JSON_BYTES >> 20} MB"
    require(path.stat().st_size <= MAX_JSON_BYTES, message, DAMAGED_HINT)
    try:
        fields = json.loads(path.read_bytes())
    except (RecursionError, ValueError) as error:
        raise Refusal(f"{path} is no valid JSON: {error}", f"mend it, or {DAMAGED_HINT}") from None
    require(isinstance(fields, dict), f"{path} holds no JSON object", DAMAGED_HINT)
    return dict(fields)


def mapped(path: Path) -> Array:
    """Return a file's bytes, which are read only as far as they are looked at."""
    check_readable(path)
    with path.open("rb") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


def read_part(path: Path, offset: int, size: int) -> Array:
    """Read or map a range of a file. Its memory is freed, and the file closed, with the array."""
    with io.FileIO(path) as file:
        if offset + size > file.seek(0, os.SEEK_END):
            raise Refusal(f"{path} became shorter while it was being read", "convert it again")
        if size >= MAPPED_BYTES:
            return np.asarray(np.memmap(file, np.uint8, "r", offset, size))
        file.seek(offset)
        return np.frombuffer(file.read(size), np.uint8)
