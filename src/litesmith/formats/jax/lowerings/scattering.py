"""The general scatter: blocks combine with a tensor, at starts that another tensor holds."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from litesmith import ops
from litesmith.formats.jax.expressions import arguments_and_results
from litesmith.formats.jax.lowerings.gathering import (
    Axes,
    coordinates_of,
    is_whole,
    narrowed,
    start_indices,
)
from litesmith.formats.jax.lowerings.reductions import reduction_in
from litesmith.formats.jax.lowerings.registry import Call, lowers
from litesmith.ir import Value, constant
from litesmith.ir.types import BOOL, INT32
from litesmith.nn import scatter as rows_by_index
from litesmith.nn.grids import arange, column, number
from litesmith.ops import regions
from litesmith.ops.operands import is_all

_REDUCTIONS = {"prod": "mul", "max": "max", "min": "min", "any": "max", "all": "min"}


@lowers("scatter")
def scatter(
    *operands: Value,
    node: Call,
    update_window_dims: Axes,
    inserted_window_dims: Axes,
    scattered_dims_to_operand_dims: Axes,
    index_vector_dim: int,
    input_batching_dims: Axes = (),
    scatter_indices_batching_dims: Axes = (),
) -> list[Value]:
    """As in XLA, a block that does not wholly fit is dropped."""
    count = len(operands) // 2
    inputs, updates = node.promoted(operands[:count]), node.promoted(operands[count + 1 :])
    indices = operands[count]
    x, first = inputs[0], updates[0]
    if 0 in x.shape or 0 in first.shape:
        return list(inputs)
    batch_axes = [axis for axis in range(first.rank) if axis not in update_window_dims]
    batch = [ops.size_of(first, axis) for axis in batch_axes]
    lacking = {*inserted_window_dims, *input_batching_dims}
    kept = [axis for axis in range(x.rank) if axis not in lacking]
    spans = dict(zip(kept, (ops.size_of(first, at) for at in update_window_dims), strict=True))
    sizes = [spans.get(axis, 1) for axis in range(x.rank)]
    coordinates = start_indices(indices, index_vector_dim)
    given = dict(zip(scattered_dims_to_operand_dims, coordinates, strict=True))
    fits = _all_fit(x, given, sizes)
    starts = {
        axis: given.get(axis, number(0))
        for axis, size in enumerate(sizes)
        if axis not in input_batching_dims and (axis in lacking or not is_whole(x, axis, size))
    }
    if all(size == 1 for size in batch):
        blocks = [ops.reshape(update, sizes) for update in updates]
        return _with_block(inputs, blocks, starts, ops.reshape(fits, []), node)
    paired = {
        axis: own - (own > index_vector_dim)
        for axis, own in zip(input_batching_dims, scatter_indices_batching_dims, strict=True)
    }
    windows = {axis: spans[axis] for axis in starts if axis in spans}
    places = coordinates_of(starts, paired, windows, batch)
    fits = ops.expand_dims(fits, *range(fits.rank, fits.rank + len(windows)))
    ids = ops.broadcast_to(ops.select(fits, _flat(x, places), -1), [*batch, *windows.values()])
    rest = [axis for axis in kept if axis not in windows]
    order = [*batch_axes, *(update_window_dims[kept.index(axis)] for axis in (*windows, *rest))]
    moved = [ops.transpose(each, [*places, *rest]) for each in inputs]
    results = combined_rows(
        [_as_rows(each, len(rest)) for each in moved],
        ops.reshape(ids, [-1]),
        [_as_rows(ops.transpose(update, order), len(rest)) for update in updates],
        node,
    )
    back = [[*places, *rest].index(axis) for axis in range(x.rank)]
    return [ops.transpose(ops.reshape(y, ops.sizes_of(moved[0])), back) for y in results]


def _all_fit(x: Value, starts: dict[int, Value], sizes: Sequence[ops.Size]) -> Value:
    tests = [(i >= 0) & (i <= ops.size_of(x, axis) - sizes[axis]) for axis, i in starts.items()]
    return reduce(ops.logical_and, tests) if tests else constant(True)


def _flat(x: Value, places: dict[int, Value]) -> Value:
    """Return the index into these axes, once they are flattened."""
    flat = None
    for axis, place in places.items():
        flat = place if flat is None else flat * ops.size_of(x, axis) + place
    return number(0) if flat is None else flat


def _as_rows(x: Value, row_rank: int) -> Value:
    return ops.regroup(x, [x.rank - row_rank, *[1] * row_rank])


def _overwrites(node: Call, region: int = 0) -> bool:
    arguments, results = arguments_and_results(node.regions[region])
    return results == arguments[len(results) :]


def _with_block(
    inputs: Sequence[Value], blocks: list[Value], starts: dict[int, Value], fits: Value, node: Call
) -> list[Value]:
    """A single block is a slice update."""
    x, sizes = inputs[0], ops.sizes_of(blocks[0])
    corner: list[ops.Size] = [0] * x.rank
    olds = list(inputs)
    for axis, start in starts.items():
        corner[axis] = ops.as_size(ops.clip(start, 0, ops.size_of(x, axis) - sizes[axis]))
        olds = [narrowed(old, axis, corner[axis], sizes[axis]) for old in olds]
    news = [ops.broadcast_to(new, sizes) for new in node.map(0, [*olds, *blocks])]
    if not is_all(fits, True):
        news = [ops.select(fits, new, old) for new, old in zip(news, olds, strict=True)]
    if not starts:
        return news
    pairs = zip(inputs, news, strict=True)
    return [ops.UpdateSlice()(each, new, ops.vector(corner)) for each, new in pairs]


def combined_rows(
    inputs: list[Value], ids: Value, updates: list[Value], node: Call, region: int = 0
) -> list[Value]:
    """Combine each row of `updates` with the row that its id names, unless that is negative."""
    if _overwrites(node, region):
        return _overwritten(inputs, ids, updates)
    kind = reduction_in(node.regions[region], inputs[0].dtype)
    if kind is None:
        return _in_rounds(inputs, ids, updates, node, region)
    dtype = INT32 if inputs[0].dtype == BOOL else inputs[0].dtype
    x, new = ops.cast(inputs[0], dtype), ops.cast(updates[0], dtype)
    if kind == "sum":
        return [x + ops.SegmentReduce("segment_sum")(new, ids, number(ops.size_of(x, 0)))]
    y = rows_by_index.combine(x, column(ids), new, reduction=_REDUCTIONS[kind])
    return [ops.cast(y, inputs[0].dtype)]


def _overwritten(inputs: Sequence[Value], ids: Value, updates: Sequence[Value]) -> list[Value]:
    pairs = zip(inputs, updates, strict=True)
    return [rows_by_index.overwrite_along(x, ids, new, axis=0) for x, new in pairs]


def _in_rounds(
    inputs: list[Value], ids: Value, updates: list[Value], node: Call, region: int
) -> list[Value]:
    """Each round gives every row the first of the updates that still wait for it."""
    count = number(ops.size_of(inputs[0], 0))
    positions = arange(ops.size_of(ids, 0))
    places = ops.maximum(ids, 0)

    def step(state: list[Value]) -> list[Value]:
        waiting, *rows = state
        firsts = ops.SegmentReduce("segment_min")(positions, waiting, count)
        is_due = ops.equal(ops.Gather()(firsts, places), positions)
        results = node.map(region, [*(ops.Gather()(x, places) for x in rows), *updates])
        news = [ops.broadcast_to(y, ops.sizes_of(updates[0])) for y in results]
        rows = _overwritten(rows, ops.select(is_due, waiting, -1), news)
        return [ops.select(is_due, -1, waiting), *rows]

    def any_waits(state: list[Value]) -> Value:
        return ops.reduce_axes("any", state[0] >= 0, [0])

    return regions.while_loop(any_waits, step, [ids, *inputs])[1:]
