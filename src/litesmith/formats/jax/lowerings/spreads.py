"""Broadcasts that are put off, since StableHLO writes one before nearly every operator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from litesmith import ops
from litesmith.formats.jax.module import has_stand_in, held_as
from litesmith.ir import DType, Value
from litesmith.nn.normalization import at_least_float32


@dataclass(frozen=True)
class Spread:
    """`compact`, broadcast to `sizes`. Only axes that it lacks, or that are surely 1, stretch."""

    compact: Value
    sizes: Sequence[ops.Size]

    @property
    def rank(self) -> int:
        return len(self.sizes)


Item = Value | Spread


def dense(item: Item) -> Value:
    if isinstance(item, Value):
        return item
    x = item.compact
    own = [*[1] * (item.rank - x.rank), *ops.sizes_of(x)]
    sizes = [wanted if size == 1 else size for size, wanted in zip(own, item.sizes, strict=True)]
    if sizes == own:
        return ops.reshape(x, own)
    repeats = [1 if size is old else size for size, old in zip(sizes, own, strict=True)]
    if not x.type.is_static and all(isinstance(count, int) for count in repeats):
        return ops.Tile()(ops.reshape(x, own), ops.vector(repeats))  # which computes no sizes
    return ops.broadcast_to(x, sizes)


def elementwise(function: Callable[..., Value], items: Sequence[Item]) -> Item:
    """The operands are equally shaped, except that a condition or a bound may be a scalar."""
    y = function(*(item.compact if isinstance(item, Spread) else item for item in items))
    rank = max(item.rank for item in items)
    if any(isinstance(item, Value) and item.rank == rank for item in items):
        return y
    return Spread(y, next(item.sizes for item in items if isinstance(item, Spread) and item.rank))


def sizes_of(item: Item) -> list[ops.Size]:
    return list(item.sizes) if isinstance(item, Spread) else ops.sizes_of(item)


def spread(compact: Value, sizes: Sequence[ops.Size]) -> Item:
    return Spread(compact, sizes) if sizes else compact


def wide_dtype(dtype: DType) -> DType:
    return held_as(dtype) if has_stand_in(dtype) else at_least_float32(dtype)


def widened(x: Value) -> Value:
    return ops.cast(x, wide_dtype(x.dtype))
