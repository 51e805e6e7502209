"""Constants, which belong to no graph, and what is known of other small tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import cast

import numpy as np

from litesmith.diagnostics.locations import UNKNOWN
from litesmith.ir.graph import Value
from litesmith.ir.types import (
    FLOAT32,
    INT32,
    STRING,
    UNIT_SCALE,
    Array,
    DType,
    Quantization,
    Type,
    dtype_name,
    static_shape,
)

SMALL = 64  # up to this many elements, constants compare by content and sizes are followed
KEPT = 1 << 12  # up to this many, they are computed at once and stay in memory
LARGE = 1 << 10  # from this many on, they count as weights, and their origins are followed
_NUMPY = (np.ndarray, np.generic)


class Origin:
    """Weights as the source model stores them. Whatever is folded from them remembers this."""

    __slots__ = ("size", "stored_as")

    def __init__(self, size: int, stored_as: str) -> None:
        self.size = size
        self.stored_as = stored_as  # the name of an element type


class Constant(Value):
    """A tensor known before the model runs: an array, or a way to get one.

    Large ones are produced anew on each read, so that few are in memory at a time.
    `deferred_folds` counts the operations that a read has to evaluate.
    """

    __slots__ = ("_key", "_source", "deferred_folds", "location", "origins", "size")
    keeps_users = False

    def __init__(
        self, type: Type, source: Array | Callable[[], Array], deferred_folds: int = 0
    ) -> None:
        super().__init__(type)
        self._source = source
        self._key: Hashable = None
        self.size: int = math.prod(type.shape)  # type: ignore[arg-type]
        self.deferred_folds = deferred_folds
        self.location = UNKNOWN  # the operations that were folded to make it
        self.origins: tuple[Origin, ...] = ()
        if self.size >= LARGE:
            self.origins = (Origin(self.size, dtype_name(type.dtype)),)

    @property
    def is_vector(self) -> bool:
        return self.size in self.shape

    def made_from(self, *sources: Constant) -> Constant:
        """Note that this holds the weights of those sources, changed or rearranged."""
        if self.origins:
            # A vector that is spread over a matrix, as a scale is, does not count.
            counted = [x for x in sources if not x.is_vector or x.size >= self.size]
            inherited = dict.fromkeys(origin for x in counted for origin in x.origins)
            self.origins = tuple(inherited) or self.origins
        return self

    def is_from(self, stored_as: str) -> bool:
        return bool(self.origins) and all(each.stored_as == stored_as for each in self.origins)

    @property
    def array(self) -> Array:
        if isinstance(self._source, np.ndarray):
            return self._source
        array = self._source()
        if array.size <= KEPT:
            self._source = array = array.copy()  # a view would hold on to all that it is part of
        return array

    @property
    def key(self) -> Hashable:
        if self._key is None and self.size <= SMALL:
            array = self.array
            self._key = self.type, (tuple(array.flat) if self.dtype == STRING else array.tobytes())
        return self._key or self


class BlockQuantized(Constant):
    """A matrix of integers with a scale for each block of consecutive elements in a row.

    `scales` is float16 [rows, blocks]. The type has a unit scale, which only marks it as quantized,
    so nothing but a dense layer's kernel may read this constant.
    """

    __slots__ = ("scales",)

    def __init__(self, levels: Constant, scales: Constant) -> None:
        super().__init__(Type(levels.dtype, levels.shape, UNIT_SCALE), lambda: levels.array)
        self.scales = scales

    @property
    def block_size(self) -> int:
        return self.size // self.scales.size

    @property
    def key(self) -> Hashable:
        return self  # equal levels may have different scales


def constant(
    data: object, dtype: DType | None = None, quantization: Quantization | None = None
) -> Constant:
    """Python numbers become int32 or float32 unless `dtype` says otherwise."""
    array = np.asarray(data, dtype)
    if dtype is None and not isinstance(data, _NUMPY):
        if array.dtype.kind == "i" or array.size == 0:
            array = np.asarray(data, INT32)
        elif array.dtype.kind == "f":
            array = array.astype(FLOAT32)
    return Constant(Type(array.dtype, array.shape, quantization), array)


def is_small(type: Type) -> bool:
    return type.is_static and cast(int, type.size) <= SMALL


def known_elements(value: Value) -> Array:
    """What is known of a small integer tensor: an object array of dimensions and Nones."""
    if isinstance(value, Constant):
        return value.array.astype(object)
    if value.known is not None:
        return value.known
    return np.full(static_shape(value.shape), None)
