"""Slices and reversals."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import Constant, Value
from litesmith.ir.types import INT32_MAX, normalize_axis
from litesmith.nn import scatter
from litesmith.ops.operands import array_of, axes_of


class Entry(NamedTuple):
    """What a strided slice does to one axis of its input. None is an open end."""

    start: ops.Size | None = None
    stop: ops.Size | None = None
    step: ops.Size = 1
    drops_axis: bool = False


@lowers("Slice")
def slice_(x: Value, starts: Value, sizes: Value) -> Value:
    return ops.Window()(x, ops.vector(starts), ops.vector(sizes))


@lowers("StridedSlice")
def strided_slice(x: Value, *bounds: Value, node: Node) -> Value:
    entries, new_axes = _entries(node, x.rank, *(ops.as_sizes(_narrowed(b)) for b in bounds))
    op = ops.StridedSlice(
        tuple(axis for axis, entry in enumerate(entries) if entry.start is None),
        tuple(axis for axis, entry in enumerate(entries) if entry.stop is None),
        tuple(axis for axis, entry in enumerate(entries) if entry.drops_axis),
    )
    columns = zip(*(entry[:3] for entry in entries), strict=True) if entries else [(), (), ()]
    vectors = [ops.vector([0 if size is None else size for size in column]) for column in columns]
    if len(arrays := [v.array for v in vectors if isinstance(v, Constant)]) == len(vectors):
        sliced = ops.subscript(x, dict(enumerate(op.index(*arrays))))
    else:
        sliced = op(x, *vectors)
    return ops.expand_dims(sliced, *new_axes) if new_axes else sliced


@lowers("TensorStridedSliceUpdate")
def update_slice(x: Value, *rest: Value, node: Node) -> Value:
    *bounds, new = rest
    entries, new_axes = _entries(node, x.rank, *(ops.as_sizes(_narrowed(b)) for b in bounds))
    old = strided_slice(x, *bounds, node=node)
    new = ops.broadcast_to(new, ops.shape_of(old))
    if not x.rank or not all(isinstance(entry.step, int) and entry.step == 1 for entry in entries):
        flat = ops.reshape(x, [-1])
        places = ops.reshape(ops.Range()(0, ops.size_of(flat, 0), 1), ops.shape_of(x))
        places = ops.reshape(strided_slice(places, *bounds, node=node), [-1, 1])
        return ops.reshape(scatter.overwrite(flat, places, ops.reshape(new, [-1])), ops.shape_of(x))
    dropped = [axis for axis, entry in enumerate(entries) if entry.drops_axis]
    starts = ops.vector([0 if entry.start is None else entry.start for entry in entries])
    starts = ops.select(starts < 0, starts + ops.shape_of(x), starts)
    return ops.UpdateSlice()(x, ops.expand_dims(ops.squeeze(new, *new_axes), *dropped), starts)


def _narrowed(bounds: Value) -> Value:
    """Bounds beyond 32 bits mean an end of the axis, and must not wrap."""
    bounds = ops.saturate(bounds)
    return ops.maximum(bounds, -INT32_MAX) if isinstance(bounds, Constant) else bounds


def _entries(
    node: Node, rank: int, starts: list[ops.Size], stops: list[ops.Size], steps: list[ops.Size]
) -> tuple[list[Entry], list[int]]:
    """An entry for each input axis, and where the result has new axes."""
    require(len(starts) == len(stops) == len(steps), "the slice's bounds differ in length")
    ellipsis, new_axis, shrink, open_start, open_stop = (
        {index for index in range(len(starts)) if node[f"{name}_mask"] >> index & 1}
        for name in ("ellipsis", "new_axis", "shrink_axis", "begin", "end")
    )
    unnamed = rank - len(set(range(len(starts))) - ellipsis - new_axis)
    require(len(ellipsis) <= 1, "the slice has more than one ellipsis")
    require(unnamed >= 0, f"the slice has more indices than the {rank} axes of its input")
    entries: list[Entry] = []
    new_axes: list[int] = []
    for index, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        if index in ellipsis:
            entries += [Entry()] * unnamed
        elif index in new_axis:
            new_axes.append(len(new_axes) + sum(not entry.drops_axis for entry in entries))
        elif index in shrink:
            entries.append(Entry(start, 0, 1, drops_axis=True))
        else:
            first = None if index in open_start else start
            last = None if index in open_stop else stop
            entries.append(Entry(first, last, step))
    return entries + [Entry()] * (rank - len(entries)), new_axes


@lowers("ReverseV2")
def reverse(x: Value, axes: Value) -> Value:
    return ops.Reverse(axes_of(axes, x.rank))(x)


@lowers("Reverse")
def reverse_by_flags(x: Value, flags: Value) -> Value:
    require(flags.shape == (x.rank,), "there must be one flag for each axis")
    return ops.Reverse(tuple(np.flatnonzero(array_of(flags, "the flags")).tolist()))(x)


@lowers("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, node: Node) -> Value:
    axes = (normalize_axis(node[name], x.rank) for name in ("seq_dim", "batch_dim"))
    return ops.ReverseSequence(*axes)(x, lengths)
