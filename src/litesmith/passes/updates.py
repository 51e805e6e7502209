"""Slice updates that in-place assignments leave: nested ones, repeated ones, and reads of them."""

from __future__ import annotations

from itertools import pairwise

from litesmith import ops
from litesmith.ir import Constant, Dim, Op, Operation, Value
from litesmith.nn.blocks import known_starts, moved_starts
from litesmith.rewrite import Outcome, RuleSet

rules = RuleSet()

MAX_JOINED_UPDATES = 16
# For each axis: the places that a slice or an update covers, or None for all of a dynamic axis.
Box = list[range | None]


@rules.add(ops.Slice)
def slice_of_update(root: Operation[ops.Slice], x: Value) -> Outcome:
    """A slice of just what was written is that block, and one beside it reads the old tensor."""
    if not isinstance(x.op, ops.UpdateSlice):
        return None
    old, block, _ = x.inputs
    written = _written_box(x)
    read = _read_box(root.op, x)
    if written is None or read is None:
        return None
    if read == written:
        return ops.squeeze(block, *_dropped_axes(root.op))
    pairs = zip(read, written, strict=True)
    if any(a and b and (a.stop <= b.start or b.stop <= a.start) for a, b in pairs):
        return root.op(old)
    return None


@rules.add(ops.UpdateSlice)
def overwritten_update(root: Operation[Op], x: Value, block: Value, starts: Value) -> Outcome:
    """Of two updates of one block, only the second matters."""
    match x:
        case Value(ops.UpdateSlice(), [old, first, same]) if same.key == starts.key:
            return root.op(old, block, starts) if first.shape == block.shape else None
    return None


@rules.add(ops.UpdateSlice)
def nested_update(root: Operation[Op], x: Value, block: Value, _: Value) -> Outcome:
    """Updating a slice and writing that back is one update."""
    updated = block.inputs[0] if isinstance(block.op, ops.Reshape) else block
    match updated:
        case Value(ops.UpdateSlice(), [Value(ops.Slice() as taken, [source]), new, starts]):
            box = _written_box(root.result)
            if source is not x or box is None or box != _read_box(taken, x):
                return None
        case _:
            return None
    dropped = _dropped_axes(taken)
    kept = [axis for axis in range(x.rank) if axis not in dropped]
    if updated.shape != tuple(block.shape[axis] for axis in kept):
        return None
    for axis, start, length in zip(kept, known_starts(starts), new.shape, strict=True):
        # An update that does not fit moves back, which must end at the same place in both.
        if block.shape[axis] != x.shape[axis] and not _fits(start, length, block.shape[axis]):
            return None
    moved = moved_starts(starts, [kept.index(a) if a in kept else None for a in range(x.rank)])
    offsets = [places.start if places else 0 for places in box]
    return root.op(x, ops.expand_dims(new, *dropped), moved + offsets)


@rules.add(ops.UpdateSlice)
def updates_as_concat(root: Operation[Op], *_: Value) -> Outcome:
    """Updates that fill a tensor side by side are a concatenation."""
    x = root.result
    parts: list[tuple[range, Value]] = []
    axes = set()
    while isinstance(x.op, ops.UpdateSlice) and len(parts) < MAX_JOINED_UPDATES:
        box = _written_box(x)
        x, block, _starts = x.inputs
        axes |= {axis for axis in range(x.rank) if block.shape[axis] != x.shape[axis]}
        if box is None or len(axes) != 1:
            return None
        (axis,) = axes
        parts.append((box[axis] or range(0), block))
        parts.sort(key=lambda part: part[0].start)
        is_gapless = all(a.stop == b.start for (a, _), (b, _) in pairwise(parts))
        if is_gapless and (parts[0][0].start, parts[-1][0].stop) == (0, x.shape[axis]):
            return ops.concat([block for _, block in parts], axis)
    return None


def _written_box(updated: Value) -> Box | None:
    _, block, starts = updated.inputs
    if not isinstance(starts, Constant):
        return None
    box: Box = []
    for start, length, size in zip(starts.array.tolist(), block.shape, updated.shape, strict=True):
        if length == size:
            box.append(range(size) if isinstance(size, int) else None)
        elif isinstance(length, int) and _fits(start, length, size):
            box.append(range(start, start + length))
        else:
            return None
    return box


def _read_box(op: ops.Slice, x: Value) -> Box | None:
    box: Box = []
    for entry, size in zip(op.index, x.shape, strict=True):
        if not isinstance(size, int):
            if entry != ops.WHOLE:
                return None
            box.append(None)
        elif isinstance(entry, int):
            box.append(range(entry % size, entry % size + 1))
        elif entry.step == 1:
            box.append(range(size)[slice(*entry)])
        else:
            return None
    return box


def _dropped_axes(op: ops.Slice) -> list[int]:
    return [axis for axis, entry in enumerate(op.index) if isinstance(entry, int)]


def _fits(start: int | None, length: Dim, size: Dim) -> bool:
    if start is None or not isinstance(length, int) or not isinstance(size, int):
        return False
    return 0 <= start <= size - length
