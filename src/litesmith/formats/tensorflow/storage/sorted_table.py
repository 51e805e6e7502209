"""The sorted string table that indexes a checkpoint."""

from __future__ import annotations

from collections.abc import Iterator

import google_crc32c

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import DAMAGED_HINT

FOOTER_SIZE = 48
MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
PLAIN = 0
SNAPPY = 1  # some builds of TensorFlow compress blocks
MAX_EXPANSION = 32  # more than Snappy can reach
DAMAGED = "the checkpoint's index is damaged or truncated"


def masked(crc: int) -> int:
    """Return a checksum as TensorFlow stores it: rotated, and with a constant added."""
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def read_table(data: bytes) -> dict[bytes, bytes]:
    require(len(data) >= FOOTER_SIZE and data.endswith(MAGIC), DAMAGED, DAMAGED_HINT)
    try:
        # The footer gives the offset and size of the metadata, and then of the index of blocks.
        _, _, offset, size, _ = read_varints(data, len(data) - FOOTER_SIZE, 4)
        entries: dict[bytes, bytes] = {}
        for _, handle in _entries(_block(data, offset, size)):
            offset, size, _ = read_varints(handle, 0, 2)
            entries.update(_entries(_block(data, offset, size)))
    except IndexError:
        raise Refusal(DAMAGED, DAMAGED_HINT) from None
    return entries


def read_varints(data: bytes, position: int, count: int) -> list[int]:
    """Return `count` numbers, and then the position after them."""
    numbers = []
    for _ in range(count):
        number = 0
        for shift in range(0, 70, 7):
            byte = data[position]
            position += 1
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        numbers.append(number)
    return [*numbers, position]


def _block(data: bytes, offset: int, size: int) -> bytes:
    end = offset + size
    checksum = int.from_bytes(data[end + 1 : end + 5], "little")
    require(masked(google_crc32c.value(data[offset : end + 1])) == checksum, DAMAGED, DAMAGED_HINT)
    require(data[end] in (PLAIN, SNAPPY), DAMAGED, DAMAGED_HINT)
    return data[offset:end] if data[end] == PLAIN else _decompressed(data[offset:end])


def _decompressed(block: bytes) -> bytes:
    import cramjam

    require(read_varints(block, 0, 1)[0] <= MAX_EXPANSION * len(block), DAMAGED, DAMAGED_HINT)
    try:
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError:
        raise Refusal(DAMAGED, DAMAGED_HINT) from None


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield a block's keys and values. Each key shares a prefix with the one before it."""
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)  # restart points follow
    key = b""
    position = 0
    while position < end:
        shared, unshared, length, position = read_varints(block, position, 3)
        key = key[:shared] + block[position : position + unshared]
        position += unshared + length
        yield key, block[position - length : position]
