"""A folder's weights, in one safetensors file or several. Rows are read only when needed."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import check_fetched, read_json, read_part
from litesmith.ir import Array, Constant, Type
from litesmith.ir.rows import ReadByRows
from litesmith.ir.types import FLOAT32

INDEX = "model.safetensors.index.json"
MAX_HEADER_BYTES = 100_000_000  # the format's own limit
DOWNLOAD_HINT = "download the model's files again"
_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_PICKLES = ("pytorch_model*.bin", "*.pth", "*.pt", "*.ckpt")


class Entry(NamedTuple):
    file: Path
    dtype: str
    shape: tuple[int, ...]
    offset: int

    def rows(self, start: int, stop: int) -> Array:
        """These rows, or these elements of a vector, in float32."""
        dtype = np.dtype(_DTYPES[self.dtype])
        length = math.prod(self.shape[1:]) * dtype.itemsize
        data = read_part(self.file, self.offset + start * length, (stop - start) * length)
        stored = data.view(dtype).reshape(stop - start, *self.shape[1:])
        if self.dtype != "BF16":
            return stored.astype(FLOAT32, copy=False)
        bits: Array = np.left_shift(stored, 16, dtype=np.uint32)  # it is a float32's upper half
        return bits.view(FLOAT32)

    def constant(self, start: int, stop: int) -> Constant:
        require(
            self.dtype in _DTYPES,
            f"{self.file} holds weights of the type {self.dtype}, so it is quantized already",
            "convert the float model that it was made from, with --quantize",
        )
        type = Type(FLOAT32, (stop - start, *self.shape[1:]))
        return ReadByRows(type, lambda first, last: self.rows(start + first, start + last))


def entries_in(folder: Path) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for file in _files(folder):
        for name, entry in _entries_of(file).items():
            if name in entries:
                message = f"both {entries[name].file.name} and {file.name} hold the tensor '{name}'"
                raise Refusal(message, "keep only one model's weights in the folder")
            entries[name] = entry
    return entries


def _files(folder: Path) -> list[Path]:
    """The index names files, and only those that lie in the folder are taken for them."""
    found = {path.name: path for path in folder.iterdir() if path.suffix.lower() == ".safetensors"}
    if "model.safetensors" in found:
        return [found["model.safetensors"]]
    if (folder / INDEX).exists():
        weight_map = read_json(folder / INDEX).get("weight_map")
        if not isinstance(weight_map, dict):
            raise Refusal(f"{folder / INDEX} has no weight_map", DOWNLOAD_HINT)
        names = sorted({str(name) for name in weight_map.values()})
        for name in names:
            require(name in found, f"{folder} lacks the shard {name}", DOWNLOAD_HINT)
        return [found[name] for name in names]
    if not found and any(next(folder.glob(pattern), None) for pattern in _PICKLES):
        hint = (
            "if you trust it, save it as safetensors: "
            "AutoModelForCausalLM.from_pretrained(folder).save_pretrained(folder)"
        )
        raise Refusal(f"{folder} has only pickled weights, and a pickle can run code", hint)
    require(found, f"{folder} has no .safetensors file", DOWNLOAD_HINT)
    return sorted(found.values())


def _entries_of(file: Path) -> dict[str, Entry]:
    """The file starts with its header's length, and that header in JSON."""
    require(file.is_file(), f"{file} is no file, or a link to a missing one", DOWNLOAD_HINT)
    check_fetched(file)
    size = file.stat().st_size
    with file.open("rb") as opened:
        length = int.from_bytes(opened.read(8), "little")
        require(length <= MAX_HEADER_BYTES, f"{file} is no safetensors file", DOWNLOAD_HINT)
        require(8 + length <= size, f"{file} is truncated", DOWNLOAD_HINT)
        text = opened.read(length)
    try:
        header = json.loads(text)
        header.pop("__metadata__", None)
        return {name: _entry(file, name, each, 8 + length, size) for name, each in header.items()}
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise Refusal(f"the header of {file} is damaged", DOWNLOAD_HINT) from None


def _entry(file: Path, name: str, fields: Mapping[str, Any], base: int, size: int) -> Entry:
    start, end = map(int, fields["data_offsets"])
    entry = Entry(file, str(fields["dtype"]), tuple(map(int, fields["shape"])), base + start)
    require(base + end <= size, f"{file} is truncated, in the tensor '{name}'", DOWNLOAD_HINT)
    if entry.dtype in _DTYPES:
        length = math.prod(entry.shape) * np.dtype(_DTYPES[entry.dtype]).itemsize
        message = f"the bytes of '{name}' in {file} do not fit its shape"
        require(start >= 0 and end - start == length, message, DOWNLOAD_HINT)
    return entry
