"""Writes a .tflite file: the flatbuffer, then the constants' bytes, streamed one at a time.

The bytes are ordinary flatbuffer vectors, laid out behind the tables that point to them. Only past
a flatbuffer's limit are they given by offset, which microcontroller runtimes silently misread.
"""

from __future__ import annotations

import struct
from collections.abc import Hashable
from typing import BinaryIO

import google_crc32c
import numpy as np

from litesmith.diagnostics.errors import require
from litesmith.diagnostics.progress import tracked
from litesmith.filesystem.appender import Appender
from litesmith.formats.tflite.writing.packer import Placeholder
from litesmith.formats.tflite.writing.tables import pack
from litesmith.formats.tflite.writing.weights import byte_count, bytes_of
from litesmith.ir import Array
from litesmith.program import Program

ALIGNMENT = 16
SPARE_BYTES = 16  # XNNPACK may read this far past the end of a tensor
MAX_FLATBUFFER_BYTES = (1 << 31) - 1
MAX_ELEMENTS = (1 << 31) - 1  # LiteRT's kernels count them in 32 bits
SHORT = 256  # bytes; up to here a vector is its own key
CHUNK = 1 << 24  # bytes that are compared at a time


def write(program: Program, file: BinaryIO, allows_offsets: bool = True) -> None:
    """`file` must stand at its end, and be open for reading too."""
    if program.file.unchanged:
        import shutil

        with program.file.unchanged.open("rb") as source:
            shutil.copyfileobj(source, file)
        return
    head, placeholders = pack(program)
    if not _fits(head, placeholders):
        require(allows_offsets, "a microcontroller's model cannot pass 2 GB", "use a smaller one")
        largest = max((buffer.size for buffer in program.buffers), default=0)
        require(largest <= MAX_ELEMENTS, f"a constant has {largest:,} elements", "split it")
        head, placeholders = pack(program, by_offset=True)
    start = file.tell()
    file.write(head)
    placeholders.sort(key=lambda placeholder: not placeholder.is_vector)
    with Appender(file) as appender:
        _fill(head, placeholders, _Vectors(file, appender, start))
    file.write(bytes(SPARE_BYTES))
    file.seek(start)
    file.write(head)
    if program.file.attachments:
        from litesmith.formats.tflite.attachments import append_attachments

        append_attachments(file, program.file.attachments)


def _fits(head: bytearray, placeholders: list[Placeholder]) -> bool:
    sizes = (
        byte_count(each) + 2 * ALIGNMENT
        for each in {placeholder.constant for placeholder in placeholders}
    )
    return len(head) + sum(sizes) + 2 * ALIGNMENT + SPARE_BYTES <= MAX_FLATBUFFER_BYTES


def _fill(head: bytearray, placeholders: list[Placeholder], vectors: _Vectors) -> None:
    """Append each constant's bytes, and point its placeholder at them.

    If equal bytes were written before, the tensor shares that buffer, and its own stays empty.
    """
    empty, _ = vectors.add(np.empty(0, np.uint8), 0)
    for placeholder in tracked(placeholders, "writing"):
        position, owner = vectors.add(bytes_of(placeholder.constant), placeholder.buffer)
        link = len(head) - placeholder.data_field
        is_own = owner == placeholder.buffer
        struct.pack_into("<I", head, len(head) - placeholder.buffer_field, owner)
        if placeholder.is_vector:
            struct.pack_into("<I", head, link, (position if is_own else empty) - 4 - link)
        else:
            extent = (position, byte_count(placeholder.constant)) if is_own else (0, 0)
            struct.pack_into("<QQ", head, link, *extent)


class _Vectors:
    """Appends byte vectors to a file, each after its length. Equal ones are stored once."""

    def __init__(self, file: BinaryIO, appender: Appender, origin: int) -> None:
        """Positions count from `origin`, where the model starts."""
        self._file = file
        self._appender = appender
        self._origin = origin
        self._end = file.tell() - origin
        self._written: dict[Hashable, list[tuple[int, int]]] = {}

    def add(self, data: Array, buffer: int) -> tuple[int, int]:
        """Returns where the bytes start, and the index of the first buffer that held them."""
        size = len(data)
        key = data.tobytes() if size <= SHORT else (size, google_crc32c.value(data))
        candidates = self._written.setdefault(key, [])
        for position, owner in candidates:
            if size <= SHORT or self._holds(position, data):
                return position, owner
        gap = -(self._end + 4) % ALIGNMENT
        position = self._end + gap + 4
        length = struct.pack("<I", size % (1 << 32))  # unused if by offset
        self._appender.append(memoryview(bytes(gap) + length))
        self._appender.append(data.data)
        self._end = position + size
        candidates.append((position, buffer))
        return position, buffer

    def _holds(self, position: int, data: Array) -> bool:
        self._appender.wait()
        self._file.seek(self._origin + position)
        chunks = (data[start : start + CHUNK] for start in range(0, len(data), CHUNK))
        is_same = all(self._file.read(len(chunk)) == chunk.tobytes() for chunk in chunks)
        self._file.seek(self._origin + self._end)
        return is_same
