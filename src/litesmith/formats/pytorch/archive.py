"""A .pt2 file: a zip archive with the program as JSON, and each tensor's bytes as they lay."""

from __future__ import annotations

import json
import math
import struct
import zipfile
import zlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import DAMAGED_HINT, read_part
from litesmith.formats.pytorch.spelling import with_users_spelling
from litesmith.formats.pytorch.tensor_types import TensorMeta
from litesmith.ir import Array, Builder, Constant, Graph, Type, Value
from litesmith.ir.types import FLOAT32

SCHEMA_VERSION = 8  # the major one, which changes when old readers would go wrong
MAX_JSON_BYTES = 1 << 30
EXPORT_AGAIN = (
    "with torch 2.9 or newer, export it again: "
    'torch.export.save(torch.export.export(model.eval(), example_inputs), "model.pt2")'
)
_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and the extra field
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError)


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as archive:
            members = archive.infolist()
        # Everything lies in one folder, named after the file as it was first saved.
        marks = [each.filename for each in members if each.filename.endswith("/archive_format")]
        root = min(marks, key=len).removesuffix("archive_format") if marks else ""
        self._members = {
            each.filename.removeprefix(root): each
            for each in members
            if each.filename.startswith(root)
        }
        self._name = self._model_name()
        self.program = self._json(f"models/{self._name}.json")
        self._check_version()
        self.program["graph_module"] = with_users_spelling(self.program["graph_module"])
        self._entries = self._weight_entries("weights") | self._weight_entries("constants")
        self._constants: dict[Hashable, Value] = {}

    def tensor(self, name: str) -> Value:
        """A parameter, buffer or constant. Tied ones give the same value."""
        require(name in self._entries, f"{self.path} lacks the tensor '{name}'", DAMAGED_HINT)
        folder, entry = self._entries[name]
        if entry.get("use_pickle") or not entry.get("tensor_meta"):
            raise Refusal(
                f"'{name}' is pickled, as tensor subclasses are, and a pickle can run code",
                "make it a plain tensor before exporting; for quantized weights, use --quantize",
            )
        meta = TensorMeta(entry["tensor_meta"])
        member = self._member(f"data/{folder}/{entry['path_name']}")
        key = self.storage_of(name), meta.stored_as, *map(tuple, _layout(meta))
        if key not in self._constants:
            self._constants[key] = self._constant(name, member, meta)
        return self._constants[key]

    def array(self, name: str) -> Array:
        with Builder(Graph()):  # in which narrow floats are widened
            value = self.tensor(name)
        assert isinstance(value, Constant)
        return value.array

    def storage_of(self, name: str) -> str:
        """Tensors that share their memory have the same one."""
        folder, entry = self._entries.get(name, ("", {"path_name": name}))
        return f"{folder}/{entry['path_name']}"

    def _constant(self, name: str, member: zipfile.ZipInfo, meta: TensorMeta) -> Value:
        sizes, strides, (offset,) = _layout(meta)
        is_bfloat16 = meta.stored_as == "bfloat16"
        dtype = np.dtype("<u2" if is_bfloat16 else meta.stored_as)
        spans = ((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
        extent = 1 + sum(spans) if math.prod(sizes) else 0
        fits = min([offset, *sizes, *strides]) >= 0
        if not fits or (extent and (offset + extent) * dtype.itemsize > member.file_size):
            raise Refusal(f"the bytes of '{name}' do not fit its shape {sizes}", DAMAGED_HINT)

        def read() -> Array:
            data = self._bytes(member, offset * dtype.itemsize, extent * dtype.itemsize)
            steps = [stride * dtype.itemsize for stride in strides]
            array = np.lib.stride_tricks.as_strided(data.view(dtype), sizes, steps, writeable=False)
            # A bfloat16 is the upper half of a float32.
            return (array.astype(np.uint32) << 16).view(FLOAT32) if is_bfloat16 else array

        stored = Constant(Type(FLOAT32 if is_bfloat16 else dtype, tuple(sizes)), read)
        return ops.cast(stored, meta.dtype)

    def _bytes(self, member: zipfile.ZipInfo, offset: int, size: int) -> Array:
        if not size:
            return np.empty(0, np.uint8)
        if member.compress_type != zipfile.ZIP_STORED:  # it was zipped again by another tool
            with self._opened() as archive, archive.open(member) as file:
                file.seek(offset)
                return np.frombuffer(file.read(size), np.uint8)
        header = read_part(self.path, member.header_offset, _LOCAL_HEADER.size)
        start = member.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(header.data))
        return read_part(self.path, start + offset, size)

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except _DAMAGED:
            raise Refusal(f"{self.path} is truncated or damaged", DAMAGED_HINT) from None

    def _member(self, name: str) -> zipfile.ZipInfo:
        require(name in self._members, f"{self.path} lacks its part {name}", DAMAGED_HINT)
        return self._members[name]

    def _read(self, name: str) -> bytes:
        member = self._member(name)
        message = f"{name} in {self.path} exceeds 1 GB"
        require(member.file_size <= MAX_JSON_BYTES, message, "export a smaller part of the model")
        with self._opened() as archive:
            return archive.read(member)

    def _json(self, name: str) -> Any:
        try:
            return json.loads(self._read(name))
        except (RecursionError, ValueError):
            raise Refusal(f"{name} in {self.path} is no valid JSON", DAMAGED_HINT) from None

    def _model_name(self) -> str:
        paths = [Path(name) for name in self._members]
        is_old = any(path.name == "serialized_exported_program.json" for path in paths)
        if is_old or "data/weights/model.pt" in self._members:
            message = f"{self.path} is from before torch 2.9, so its weights are pickled"
            raise Refusal(f"{message}, and a pickle can run code", EXPORT_AGAIN)
        names = [p.stem for p in paths if p.parent.name == "models" and p.suffix == ".json"]
        hint = "save the program itself with torch.export.save, not a compiled package"
        require(names, f"{self.path} holds no exported program", hint)
        hint = "save each in a file of its own, and give them as first=a.pt2 second=b.pt2"
        require(len(names) == 1, f"{self.path} holds {len(names)} programs", hint)
        return names[0]

    def _check_version(self) -> None:
        version = self.program["schema_version"]["major"]
        if version != SCHEMA_VERSION:
            message = f"{self.path} has the schema version {version}, not {SCHEMA_VERSION}"
            raise Refusal(message, "upgrade Litesmith, or export with torch 2.9 to 2.13")
        is_little = "byteorder" not in self._members or self._read("byteorder") == b"little"
        require(is_little, f"{self.path} is big-endian", "save it on a little-endian machine")

    def _weight_entries(self, folder: str) -> dict[str, tuple[str, dict[str, Any]]]:
        entries = self._json(f"data/{folder}/{self._name}_{folder}_config.json")["config"]
        return {name: (folder, entry) for name, entry in entries.items()}


def _layout(meta: TensorMeta) -> tuple[list[int], list[int], list[int]]:
    return meta.example_sizes, meta.example_strides, [meta.example_offset]
