"""The attributes and datasets of an HDF5 file. Nothing in it can lead to another file.

h5py only finds where a dataset lies. Its low-level API does that several times faster.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count, takewhile
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5l, h5o, h5t, h5z

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.keras.storage.archive import is_plausible_size
from litesmith.formats.keras.storage.errors import damaged
from litesmith.formats.keras.storage.hdf5_heaps import HeapCheckingFile
from litesmith.formats.keras.storage.regions import Region
from litesmith.ir import Array, Constant, Type
from litesmith.ir.types import DType, dtype_named, static, static_shape

_SAVE_AGAIN = "if you trust it, load it in Keras and save it again"
# h5py turns the library's errors into these.
_HDF5_ERRORS = (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError)
# For any other filter, the library would search the machine for a plugin.
_FILTERS = (h5z.FILTER_DEFLATE, h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32, h5z.FILTER_LZF)


@contextmanager
def opened(region: Region) -> Iterator[Hdf5]:
    with HeapCheckingFile(region) as stream:
        with _reading(region):
            file = h5py.File(stream, "r")
        with file:
            yield Hdf5(file, region)


@contextmanager
def _reading(region: Region) -> Iterator[None]:
    try:
        yield
    except (*_HDF5_ERRORS, MemoryError) as error:
        raise damaged(region.name, error) from None


class Hdf5:
    """An open file. The constants that it gives can be read after it is closed."""

    def __init__(self, file: Any, region: Region) -> None:
        self._file = file
        self.region = region
        links: dict[bytes, int] = {}
        with _reading(region):
            file.id.links.visit(lambda name, link: links.update({name: link.type}), info=True)
            self.paths = [name.decode() for name in links]  # of all groups and datasets
        self._require_inside(all(kind == h5l.TYPE_HARD for kind in links.values()))

    def check_all_datasets(self) -> None:
        """For a file that Keras is to load, which would read whatever a dataset refers to."""
        with _reading(self.region):
            for path in self.paths:
                entry = h5o.open(self._file.id, path.encode())
                if isinstance(entry, h5d.DatasetID):
                    self._check_storage(entry)

    def text(self, group: str, attribute: str) -> str | None:
        with _reading(self.region):
            attributes = self._file[group or "/"].attrs
            return "".join(_strings(attributes, attribute)) if attribute in attributes else None

    def names(self, group: str, attribute: str) -> list[str] | None:
        """Return a list of names. Keras splits a long one into NAME0, NAME1 and so on."""
        with _reading(self.region):
            attributes = self._file[group or "/"].attrs
            pieces = [attribute]
            if attribute not in attributes:
                numbered = (f"{attribute}{index}" for index in count())
                pieces = list(takewhile(attributes.__contains__, numbered))
            names = [name for piece in pieces for name in _strings(attributes, piece)]
            return names if pieces else None

    def constant(self, path: str) -> Constant:
        with _reading(self.region):
            dataset = h5d.open(self._file.id, path.encode())
            shape = tuple(dataset.shape)
            stored = dataset.dtype
            offset = dataset.get_offset()  # only data in one piece, and in this file, has one
            size = math.prod(shape) * stored.itemsize
            type = Type(self._element_type(stored, path), shape)
            if offset is None:
                self._check_storage(dataset)
                if not is_plausible_size(size, min(dataset.get_storage_size(), self.region.size)):
                    raise ValueError(f"{path} is far larger than its data")
                return Constant(type, partial(_read_through_library, self.region, path, type))
            if offset + size > self.region.size or size != dataset.get_storage_size():
                self._check_storage(dataset)
                raise ValueError(f"the data of {path} does not fit its shape")
        return Constant(type, partial(_read_in_place, self.region, offset, stored, type))

    def _element_type(self, stored: DType, path: str) -> DType:
        if stored.kind == "V" and stored.itemsize == 2 and not stored.names:
            return dtype_named("bfloat16")  # HDF5 has no such type, so it is stored as opaque
        message = f"{path} in {self.region.name} holds no numbers"
        require(stored.kind in "biuf" and stored.itemsize <= 8, message, _SAVE_AGAIN)
        return np.dtype(f"{stored.kind}{stored.itemsize}")

    def _check_storage(self, dataset: Any) -> None:
        storage = dataset.get_create_plist()
        self._require_inside(
            storage.get_layout() != h5d.VIRTUAL and not storage.get_external_count()
        )
        for index in range(storage.get_nfilters()):
            if storage.get_filter(index)[0] not in _FILTERS:
                raise Refusal(f"{self.region.name} is compressed in an unknown way", _SAVE_AGAIN)

    def _require_inside(self, is_inside: bool) -> None:
        require(is_inside, f"{self.region.name} refers to other files", _SAVE_AGAIN)


def _strings(attributes: Any, name: str) -> list[str]:
    """The type is checked first, since the library crashes on reading some damaged ones."""
    attribute = attributes.get_id(name)
    if attribute.shape == (0,):  # an empty list is stored as floats
        return []
    if attribute.get_type().get_class() != h5t.STRING:
        raise ValueError(f"its {name} is no text")
    values = np.asarray(attributes[name], object).flat
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values]


def _read_in_place(region: Region, offset: int, stored: DType, type: Type) -> Array:
    data = region.read(offset, static(type.size) * stored.itemsize)
    return _typed(data.view(stored), type)


def _read_through_library(region: Region, path: str, type: Type) -> Array:
    with HeapCheckingFile(region) as stream, _reading(region), h5py.File(stream, "r") as file:
        return _typed(np.asarray(file[path][()]), type)


def _typed(stored: Array, type: Type) -> Array:
    array = stored.view(type.dtype) if stored.dtype.kind == "V" else stored
    return np.require(array, type.dtype, "A").reshape(static_shape(type.shape))
