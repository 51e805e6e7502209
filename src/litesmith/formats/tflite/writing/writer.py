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
from litesmith.formats.tflite.carried import Envelope
from litesmith.formats.tflite.writing.packer import Hole
from litesmith.formats.tflite.writing.tables import pack
from litesmith.formats.tflite.writing.weights import byte_count, bytes_of
from litesmith.ir import Array, Model

ALIGNMENT = 16
SPARE_BYTES = 16  # XNNPACK may read this far past the end of a tensor
MAX_FLATBUFFER_BYTES = (1 << 31) - 1
MAX_ELEMENTS = (1 << 31) - 1  # LiteRT's kernels count them in 32 bits
SHORT = 256  # bytes; up to here a vector is its own key
CHUNK = 1 << 24  # bytes that are compared at a time


def write(model: Model, file: BinaryIO, allows_offsets: bool = True) -> int:
    """`file` must be empty, and open for reading too. The result counts the operators."""
    envelope: Envelope | None = model.envelope
    head, holes, operator_count = pack(model)
    if envelope and envelope.unchanged:
        import shutil

        with envelope.unchanged.open("rb") as source:
            shutil.copyfileobj(source, file)
        return operator_count
    if not _fits(head, holes):
        require(allows_offsets, "a microcontroller's model cannot pass 2 GB", "use a smaller one")
        largest = max(hole.constant.size for hole in holes)
        require(largest <= MAX_ELEMENTS, f"a constant has {largest:,} elements", "split it")
        head, holes, _ = pack(model, by_offset=True)
    file.write(head)
    _fill(head, sorted(holes, key=lambda hole: not hole.is_vector), _Vectors(file))
    file.write(bytes(SPARE_BYTES))
    file.seek(0)
    file.write(head)
    if envelope and envelope.attachments:
        from litesmith.formats.tflite.writing.attachments import append_attachments

        append_attachments(file, envelope.attachments)
    return operator_count


def _fits(head: bytearray, holes: list[Hole]) -> bool:
    sizes = (byte_count(each) + 2 * ALIGNMENT for each in {hole.constant for hole in holes})
    return len(head) + sum(sizes) + 2 * ALIGNMENT + SPARE_BYTES <= MAX_FLATBUFFER_BYTES


def _fill(head: bytearray, holes: list[Hole], vectors: _Vectors) -> None:
    """A hole whose bytes are there already takes that buffer, and leaves its own empty."""
    empty, _ = vectors.add(np.empty(0, np.uint8), 0)
    for hole in tracked(holes, "writing"):
        position, owner = vectors.add(bytes_of(hole.constant), hole.buffer)
        link = len(head) - hole.link
        is_own = owner == hole.buffer
        struct.pack_into("<I", head, len(head) - hole.choice, owner)
        if hole.is_vector:
            struct.pack_into("<I", head, link, (position if is_own else empty) - 4 - link)
        else:
            extent = (position, byte_count(hole.constant)) if is_own else (0, 0)
            struct.pack_into("<QQ", head, link, *extent)


class _Vectors:
    """Appends bytes to a file, each run of them after its length. Equal ones are stored once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._end = file.tell()
        self._written: dict[Hashable, list[tuple[int, int]]] = {}

    def add(self, data: Array, buffer: int) -> tuple[int, int]:
        """Where the bytes start, and the first buffer that held them."""
        size = len(data)
        key = data.tobytes() if size <= SHORT else (size, google_crc32c.value(data))
        alike = self._written.setdefault(key, [])
        for position, owner in alike:
            if size <= SHORT or self._holds(position, data):
                return position, owner
        gap = -(self._end + 4) % ALIGNMENT
        position = self._end + gap + 4
        self._file.write(bytes(gap) + struct.pack("<I", size % (1 << 32)))  # unused if by offset
        self._file.write(data.data)
        self._end = position + size
        alike.append((position, buffer))
        return position, buffer

    def _holds(self, position: int, data: Array) -> bool:
        self._file.seek(position)
        chunks = (data[start : start + CHUNK] for start in range(0, len(data), CHUNK))
        is_same = all(self._file.read(len(chunk)) == chunk.tobytes() for chunk in chunks)
        self._file.seek(self._end)
        return is_same
