"""The general gather: slices of any shape, at starts that another tensor holds."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from litesmith import nn, ops
from litesmith.formats.jax.lowerings.registry import HARMLESS, lowers
from litesmith.ir import Constant, Value
from litesmith.ir.types import static
from litesmith.nn.grids import arange

Axes = Sequence[int]


def start_indices(indices: Value, index_vector_dim: int) -> list[Value]:
    """Return one int32 tensor for each coordinate."""
    if index_vector_dim == indices.rank:
        return [ops.saturate(indices)]
    count = static(indices.shape[index_vector_dim], "the number of coordinates")
    if count == 1:
        return [ops.saturate(ops.squeeze(indices, index_vector_dim))]
    return [ops.saturate(ops.take(indices, index_vector_dim, index)) for index in range(count)]


def is_whole(x: Value, axis: int, size: ops.Size) -> bool:
    known = size if isinstance(size, int) else None if size.known is None else size.known.item()
    return bool(known == x.shape[axis])


@lowers("gather", "dynamic_gather")
def gather_slices(
    x: Value,
    indices: Value,
    computed_sizes: Value | None = None,
    *,
    offset_dims: Axes,
    collapsed_slice_dims: Axes,
    start_index_map: Axes,
    index_vector_dim: int,
    operand_batching_dims: Axes = (),
    start_indices_batching_dims: Axes = (),
    slice_sizes: Sequence[ops.Size] = (),
    clamps: bool = True,
) -> Value:
    """A start moves back as far as its slice needs to fit."""
    sizes = list(slice_sizes) if computed_sizes is None else ops.as_sizes(computed_sizes)
    batch = [size for axis, size in enumerate(ops.sizes_of(indices)) if axis != index_vector_dim]
    given = dict(zip(start_index_map, start_indices(indices, index_vector_dim), strict=True))
    starts = {}
    for axis, size in enumerate(sizes):
        if axis in operand_batching_dims or is_whole(x, axis, size):
            continue
        start = given.get(axis)
        if start is not None and clamps:
            start = ops.clip(start, 0, ops.size_of(x, axis) - size)
        if start is None or not batch:
            x = narrowed(x, axis, 0 if start is None else ops.as_size(start), size)
        else:
            starts[axis] = start
    paired = {
        axis: own - (own > index_vector_dim)
        for axis, own in zip(operand_batching_dims, start_indices_batching_dims, strict=True)
    }
    windows = {axis: sizes[axis] for axis in starts if axis not in collapsed_slice_dims}
    y, labels = _picked(x, starts, paired, windows, batch)
    # Of the result's axes, those of the batch are labelled by negative numbers.
    y = ops.squeeze(y, *(at for at, label in enumerate(labels) if label in collapsed_slice_dims))
    labels = [label for label in labels if label not in collapsed_slice_dims]
    offsets = iter(sorted(label for label in labels if label >= 0))
    batch_labels = iter(range(-len(batch), 0))
    wanted = [next(offsets if at in offset_dims else batch_labels) for at in range(len(labels))]
    return ops.transpose(y, map(labels.index, wanted))


@lowers("jax.gather_or_nan")
def gather_or_nan(
    x: Value, indices: Value, is_valid: Value, *, last_index: int, gather: Mapping[str, Any]
) -> Value:
    """In a table of weights, an id out of range stops the run instead of giving NaN."""
    settings = {name: item for name, item in gather.items() if name not in HARMLESS}
    axes = settings["start_index_map"]
    is_lookup = isinstance(x, Constant) and not isinstance(indices, Constant) and len(axes) == 1
    if is_lookup and x.shape[axes[0]] == last_index + settings["slice_sizes"][axes[0]] > 1:
        return gather_slices(x, indices, **settings, clamps=False)
    return ops.select(is_valid, gather_slices(x, indices, **settings), math.nan)


def narrowed(x: Value, axis: int, start: ops.Size, size: ops.Size) -> Value:
    if isinstance(start, int) and isinstance(size, int):
        return ops.take(x, axis, ops.Span(start, start + size))
    return nn.narrow(x, axis=axis, start=start, size=size)


def _picked(
    x: Value,
    starts: dict[int, Value],
    paired: dict[int, int],
    windows: dict[int, ops.Size],
    batch: list[ops.Size],
) -> tuple[Value, list[int]]:
    """Return the slices, and for each of their axes that of `x`, or else that of the batch.

    `paired` has the batch's axis for each axis of `x` that goes with one. `windows` has the size of
    each indexed axis that the result keeps.
    """
    batch_labels = list(range(-len(batch), 0))
    axes = list(range(x.rank))
    if not (starts or paired):
        sizes = [*batch, *ops.sizes_of(x)]
        return ops.broadcast_to(x, sizes) if batch else x, batch_labels + axes
    coordinates = coordinates_of(starts, paired, windows, batch)
    new_labels = [*batch_labels, *windows]
    count = len(paired)
    if len(starts) == 1 and sorted(paired.items()) == [(axis, axis) for axis in range(count)]:
        (axis,) = starts
        labels = [*new_labels[:count], *axes[count:axis], *new_labels[count:], *axes[axis + 1 :]]
        return ops.Gather(axis, count)(x, coordinates[axis]), labels
    rest = [axis for axis in axes if axis not in coordinates]
    sizes = [*batch, *windows.values()]
    points = ops.stack([ops.broadcast_to(each, sizes) for each in coordinates.values()], -1)
    return ops.GatherNd()(ops.transpose(x, [*coordinates, *rest]), points), new_labels + rest


def coordinates_of(
    starts: dict[int, Value],
    paired: dict[int, int],
    windows: dict[int, ops.Size],
    batch: Sequence[ops.Size],
) -> dict[int, Value]:
    """Return the index into each axis, as a tensor that broadcasts to [*batch, *windows]."""
    rank = len(batch) + len(windows)

    def counting(size: ops.Size, place: int) -> Value:
        return ops.expand_dims(arange(size), *range(1, rank - place))

    coordinates = {axis: counting(batch[own], own) for axis, own in paired.items()}
    for axis, start in starts.items():
        coordinates[axis] = ops.expand_dims(start, *range(start.rank, start.rank + len(windows)))
    for place, (axis, size) in enumerate(windows.items(), len(batch)):
        if size != 1:
            steps = counting(size, place)
            coordinates[axis] = coordinates[axis] + steps if axis in coordinates else steps
    return dict(sorted(coordinates.items()))
