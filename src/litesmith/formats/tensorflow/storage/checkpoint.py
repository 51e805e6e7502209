"""Tensors in a checkpoint: sharded, perhaps sliced, and read only when they are needed."""

from __future__ import annotations

import math
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from google.protobuf.message import DecodeError

from litesmith.diagnostics.errors import ConversionError, Refusal, require
from litesmith.diagnostics.problems import Problem
from litesmith.formats.files import DAMAGED_HINT, check_fetched, read_part
from litesmith.formats.tensorflow.storage.schema import BundleEntry, BundleHeader, CheckpointObjects
from litesmith.formats.tensorflow.storage.sorted_table import (
    DAMAGED,
    masked,
    read_table,
    read_varints,
)
from litesmith.formats.tensorflow.storage.tensors import read_dtype, read_static_shape
from litesmith.ir import Array, Constant, Type
from litesmith.ir.types import STRING, static_shape

OBJECT_GRAPH_KEY = b"_CHECKPOINTABLE_OBJECT_GRAPH"

Box = list[range]  # a part of a tensor: the indices along each axis


class Checkpoint:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        index = Path(f"{prefix}.index")
        require(index.is_file(), f"the variables are missing: there is no {index}", DAMAGED_HINT)
        check_fetched(index)
        self._entries = read_table(index.read_bytes())
        header = self._parse(BundleHeader, b"")
        require(header.endianness == 0, "the checkpoint is from a big-endian machine")
        self._shard_count = header.num_shards
        self._shard_sizes: dict[int, tuple[Path, int]] = {}

    def tensor(self, key: bytes, part: str = "") -> Constant:
        """Return a tensor, or a part of it.

        `part` is a saver's slice, such as `10 4 5,5:-`: the whole shape, and then for each axis
        `start,length`, or `-` for all of it.
        """
        entry = self._parse(BundleEntry, key)
        dtype = read_dtype(entry.dtype)
        shape = read_static_shape(entry.shape)
        if not entry.slices and not part:
            return self._stored(key, entry, Type(dtype, shape))
        whole = [range(size) for size in shape]
        wanted = _parse_part(part, shape) if part else whole
        pieces = [] if entry.slices else [(whole, self._stored(key, entry, Type(dtype, shape)))]
        for piece in entry.slices:
            extents = [(e.start, e.length if e.HasField("length") else -1) for e in piece.extent]
            box = _box(extents, shape)
            if _volume(_overlap(box, wanted)):
                stored = self._parse(BundleEntry, _slice_key(key, extents))
                pieces.append((box, self._stored(key, stored, Type(dtype, tuple(map(len, box))))))
        covered = sum(_volume(_overlap(box, wanted)) for box, _ in pieces)
        require(
            covered == _volume(wanted), f"the checkpoint lacks part of {_name(key)}", DAMAGED_HINT
        )
        type = Type(dtype, tuple(map(len, wanted)))
        return Constant(type, partial(_assemble, type, wanted, pieces))

    def object_keys(self) -> dict[int, bytes]:
        """Return the key of each variable's value, by its number in the model's object graph."""
        try:
            objects = CheckpointObjects.FromString(self.tensor(OBJECT_GRAPH_KEY).array.item())
        except (DecodeError, TypeError, ValueError):
            raise Refusal(DAMAGED, DAMAGED_HINT) from None
        return {
            number: saved.checkpoint_key.encode()
            for number, each in enumerate(objects.nodes)
            for saved in each.attributes
            if saved.name == "VARIABLE_VALUE"
        }

    def _parse(self, message_class: Any, key: bytes) -> Any:
        if key not in self._entries:
            raise Refusal(
                f"the checkpoint lacks {_name(key) if key else 'its header'}", DAMAGED_HINT
            )
        try:
            return message_class.FromString(self._entries[key])
        except DecodeError:
            raise Refusal(DAMAGED, DAMAGED_HINT) from None

    def _stored(self, key: bytes, entry: Any, type: Type) -> Constant:
        if entry.shard_id not in self._shard_sizes:
            path = Path(f"{self.prefix}.data-{entry.shard_id:05}-of-{self._shard_count:05}")
            require(path.is_file(), f"the variables are missing: there is no {path}", DAMAGED_HINT)
            check_fetched(path)
            self._shard_sizes[entry.shard_id] = path, path.stat().st_size
        path, available = self._shard_sizes[entry.shard_id]
        count = math.prod(static_shape(type.shape))
        fits = (
            entry.size >= count
            if type.dtype == STRING
            else entry.size == count * type.dtype.itemsize
        )
        require(fits and entry.offset >= 0, DAMAGED, DAMAGED_HINT)
        if entry.offset + entry.size > available:
            raise Refusal(f"{path} is truncated: it ends before {_name(key)} does", DAMAGED_HINT)
        return Constant(type, partial(_load, path, key, entry, type))


def _load(path: Path, key: bytes, entry: Any, type: Type) -> Array:
    data = read_part(path, entry.offset, entry.size)
    shape = static_shape(type.shape)
    checked: Any = data
    strings: list[bytes] = []
    if type.dtype == STRING:
        try:
            strings, checked = _strings(data.tobytes(), math.prod(shape))
        except (IndexError, OverflowError):
            checked = b""  # which fails the checksum
    if masked(google_crc32c.value(checked)) != entry.crc32c:
        message = f"{path} is damaged: the checksum of {_name(key)} does not match"
        raise ConversionError([Problem(message, DAMAGED_HINT)])
    elements = np.array(strings, STRING) if type.dtype == STRING else data.view(type.dtype)
    return elements.reshape(shape)


def _strings(data: bytes, count: int) -> tuple[list[bytes], bytes]:
    """Return the strings, and the bytes that their checksum covers."""
    *lengths, position = read_varints(data, 0, count)
    checked = np.array(lengths, "<u4").tobytes() + data[position:]
    # The lengths are followed by a checksum of their own, of four bytes.
    offsets = np.cumsum([position + 4, *lengths]).tolist()
    return [data[start:end] for start, end in pairwise(offsets)], checked


def _assemble(type: Type, wanted: Box, pieces: list[tuple[Box, Constant]]) -> Array:
    result = np.zeros(static_shape(type.shape), type.dtype)
    for box, piece in pieces:
        shared = _overlap(box, wanted)
        result[_within(shared, wanted)] = piece.array[_within(shared, box)]
    return result


def _parse_part(text: str, shape: tuple[int, ...]) -> Box:
    try:
        *sizes, axes = text.split()
        pairs = [axis.replace("-", "0,-1").split(",") for axis in axes.split(":")]
        extents = [(int(start), int(length)) for start, length in pairs]
        require(tuple(map(int, sizes)) == shape, "the graph and the checkpoint disagree on a shape")
    except ValueError:
        raise Refusal(f"'{text}' is no slice of a variable") from None
    return _box(extents, shape)


def _box(extents: list[tuple[int, int]], shape: tuple[int, ...]) -> Box:
    require(len(extents) == len(shape), DAMAGED, DAMAGED_HINT)
    return [
        range(size)[start : None if length < 0 else start + length]
        for (start, length), size in zip(extents, shape, strict=True)
    ]


def _overlap(a: Box, b: Box) -> Box:
    return [range(max(x.start, y.start), min(x.stop, y.stop)) for x, y in zip(a, b, strict=True)]


def _volume(box: Box) -> int:
    return math.prod(map(len, box))


def _within(inner: Box, outer: Box) -> tuple[slice, ...]:
    pairs = zip(inner, outer, strict=True)
    return tuple(slice(x.start - y.start, x.stop - y.start) for x, y in pairs)


def _slice_key(key: bytes, extents: list[tuple[int, int]]) -> bytes:
    """Return the key of one slice of a tensor, in TensorFlow's OrderedCode."""
    escaped = b"".join({0: b"\0\xff", 255: b"\xff\0"}.get(byte, bytes([byte])) for byte in key)
    rank = bytes([1, len(extents)]) if extents else b"\0"
    return b"\0" + escaped + b"\0\1" + rank + b"".join(_ordered_code(n) for e in extents for n in e)


def _ordered_code(number: int) -> bytes:
    """Encode a number so that the bytes sort as it does: a leading one for each byte."""
    if number < 0:
        return b"\x7f"  # -1, the length of a whole axis
    size = number.bit_length() // 7 + 1
    return (((1 << size) - 1) << (7 * size) | number).to_bytes(size, "big")


def _name(key: bytes) -> str:
    return f"'{key.decode(errors='replace').removesuffix('/.ATTRIBUTES/VARIABLE_VALUE')}'"
