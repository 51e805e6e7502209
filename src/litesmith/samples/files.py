"""Samples in NumPy's files."""

from __future__ import annotations

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.interface import natural_order
from litesmith.ir import Array
from litesmith.samples.pieces import LazyArray, in_stream

_SAVE = "save an array for each input with numpy.savez"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError)
_HEADER_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}
_CHUNK_BYTES = 1 << 16


def files_at(path: Path) -> list[Path]:
    """The file itself, or a folder's files with 2.npz before 10.npz."""
    require(path.exists(), f"{path} does not exist", "check the path")
    if not path.is_dir():
        return [path]
    visible = [file for file in path.iterdir() if not (_is_hidden(file.name) or file.is_dir())]
    for suffix in (".npz", ".npy"):  # beside .npz files, an .npy is likely to hold labels
        if files := [file for file in visible if file.suffix.lower() == suffix]:
            return sorted(files, key=lambda file: (natural_order(file.name), file.name))
    raise Refusal(f"{path} holds no .npz file, and no .npy file", _SAVE)


@contextmanager
def opened(file: Path) -> Iterator[dict[str, Array | LazyArray] | Array | LazyArray]:
    """The arrays can be read inside the block. The content tells an .npz from an .npy file."""
    refusal = Refusal(f"{file} is no .npz file of plain arrays, and no .npy file", _SAVE)
    members: list[IO[bytes]] = []
    content: dict[str, Array | LazyArray] | Array | LazyArray
    with ExitStack() as cleanup:
        stream = cleanup.enter_context(file.open("rb"))
        try:
            if _is_npy(stream):
                content = _array(stream, file.stat().st_size)
            else:
                archive = cleanup.enter_context(zipfile.ZipFile(stream))
                content = {}
                for info in archive.infolist():
                    if not _is_junk(info.filename):
                        members.append(cleanup.enter_context(archive.open(info)))
                        name = info.filename.removesuffix(".npy")
                        content[name] = _array(members[-1], info.file_size)
        except (*_DAMAGE, TokenError, ValueError):
            raise refusal from None
        try:
            yield content
            for member in members:
                while member.read(_CHUNK_BYTES):
                    pass  # a member's checksum is compared only at its end
        except _DAMAGE:
            raise refusal from None


def _is_npy(stream: IO[bytes]) -> bool:
    start = stream.read(len(npy.MAGIC_PREFIX))
    stream.seek(0)
    return start == npy.MAGIC_PREFIX


def _array(stream: IO[bytes], size: int) -> Array | LazyArray:
    """An array is loaded whole unless its rows lie one after another as plain bytes."""
    if not _is_npy(stream):
        return np.asarray(stream.read())  # as numpy.load treats an archive's other members
    if read_header := _HEADER_READERS.get(npy.read_magic(stream)):
        shape, is_fortran, dtype = read_header(stream)
        needed = math.prod(shape) * dtype.itemsize
        if shape and min(shape) > 0 and needed and not (is_fortran or dtype.hasobject):
            if stream.tell() + needed > size:
                raise EOFError
            return in_stream(stream, shape, dtype)
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _is_hidden(name: str) -> bool:
    return name.startswith(".")


def _is_junk(member: str) -> bool:
    """macOS puts a ._ file beside each one that it zips."""
    return PurePosixPath(member).name.startswith("._") or member.startswith("__MACOSX/")
