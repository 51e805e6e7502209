"""Merges axes until an operator fits its kernel. Above some ranks LiteRT crashes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby, pairwise

from litesmith import ops
from litesmith.ir import Op, Operation, Value
from litesmith.rewrite import Outcome, RuleSet
from litesmith.targets.target import Target

rules = RuleSet()
tidying_rules = RuleSet()


def _has_too_many_axes(root: Operation[Op], target: Target) -> bool:
    rank = max([x.rank for x in (*root.inputs, *root.outputs)])
    return rank > target.max_rank_of(root.op, root.inputs)


@rules.add(ops.Elementwise, ops.Select, ops.LeakyRelu, ops.Quantize, ops.Dequantize)
def merge_broadcast_axes(root: Operation[Op], *operands: Value, target: Target) -> Outcome:
    """An elementwise operator with too many axes for its kernel runs with adjacent ones merged."""
    if not _has_too_many_axes(root, target):
        return None
    result = root.result
    shape = reduce(ops.BroadcastShapes(), map(ops.shape_of, operands))
    full = [ops.expand_dims(x, *range(result.rank - x.rank)) for x in operands]

    def pattern(axis: int) -> object:
        """A key that adjacent axes share if each operand is full along both, or 1 along both."""
        sizes = [x.shape[axis] for x in full]
        is_broadcast_known = all(size in (1, result.shape[axis]) for size in sizes)
        return [size == 1 for size in sizes] if is_broadcast_known else axis

    lengths = [len(list(run)) for _, run in groupby(range(result.rank), pattern)]
    if len(lengths) > target.max_rank_of(root.op):
        full = [ops.broadcast_to(x, shape) for x in full]
        lengths = [result.rank]
    return ops.reshape(root.op(*(ops.regroup(x, lengths) for x in full)), shape)


@rules.add(ops.MatMul)
def merge_batch_axes(root: Operation[Op], x: Value, y: Value, *, target: Target) -> Outcome:
    """A matrix product with too many axes for its kernel runs with its batch axes merged."""
    if not _has_too_many_axes(root, target):
        return None
    batch = ops.as_sizes(ops.BroadcastShapes()(*(ops.vector(ops.sizes_of(v)[:-2]) for v in (x, y))))

    def with_one_batch_axis(matrices: Value) -> Value:
        full = ops.broadcast_to(matrices, batch + ops.sizes_of(matrices)[-2:])
        return ops.regroup(full, [len(batch), 1, 1])

    product = root.op(with_one_batch_axis(x), with_one_batch_axis(y))
    return ops.reshape(product, batch + ops.sizes_of(product)[1:])


@rules.add(ops.AlongLastAxis, ops.FullyConnected)
def merge_leading_axes(root: Operation[Op], x: Value, *rest: Value, target: Target) -> Outcome:
    """An operator along the last axis with too many axes for its kernel runs on a matrix."""
    if not _has_too_many_axes(root, target):
        return None
    result = root.op(ops.regroup(x, [x.rank - 1, 1]), *rest)
    return ops.reshape(result, [*ops.sizes_of(x)[:-1], ops.size_of(result, 1)])


@rules.add(ops.Transpose)
def merge_transposed_axes(root: Operation[ops.Transpose], x: Value, *, target: Target) -> Outcome:
    """A transpose with too many axes for its kernel merges the axes that stay adjacent."""
    if not _has_too_many_axes(root, target):
        return None
    order = root.op.permutation
    starts = [axis for i, axis in enumerate(order) if i == 0 or order[i - 1] != axis - 1]
    if len(starts) == x.rank:
        # No two axes stay neighbours. Moving one makes such a pair for the next round.
        first = [axis for axis in range(x.rank) if axis != order[1]]
        first.insert(first.index(order[0]) + 1, order[1])
        return ops.transpose(ops.transpose(x, first), map(first.index, order))
    edges = [*sorted(starts), x.rank]
    merged = ops.regroup(x, [end - start for start, end in pairwise(edges)])
    moved = ops.transpose(merged, map(edges.index, starts))
    return ops.reshape(moved, [ops.size_of(x, axis) for axis in order])


@rules.add(ops.Concat, ops.Stack)
def merge_around_join(
    root: Operation[ops.Concat | ops.Stack], *parts: Value, target: Target
) -> Outcome:
    """A concatenation or stack with too many axes for its kernel joins in three merged axes."""
    if not _has_too_many_axes(root, target):
        return None
    if isinstance(root.op, ops.Stack):
        parts = tuple(ops.expand_dims(part, root.op.axis) for part in parts)
    return _in_three_axes(root.op.axis, parts, ops.Concat(1).results)


@rules.add(ops.Split, ops.SplitSizes, ops.Cumsum)
def merge_around_axis(
    root: Operation[ops.Split | ops.SplitSizes | ops.Cumsum], x: Value, *, target: Target
) -> Outcome:
    """A split or cumulative sum with too many axes for its kernel runs in three merged axes."""
    if not _has_too_many_axes(root, target):
        return None
    return _in_three_axes(root.op.axis, [x], replace(root.op, axis=1).results)


@rules.add(ops.Reduce)
def merge_reduced_axes(root: Operation[ops.Reduce], x: Value, *, target: Target) -> Outcome:
    """A reduction with too many axes for its kernel becomes one over the rows of a matrix."""
    if not _has_too_many_axes(root, target):
        return None
    op = root.op
    kept = [axis for axis in range(x.rank) if axis not in op.axes]
    rows = ops.regroup(ops.transpose(x, [*kept, *op.axes]), [len(kept), len(op.axes)])
    sizes = [ops.size_of(x, axis) if axis in kept else 1 for axis in range(x.rank)]
    sizes = sizes if op.keep_dims else [sizes[axis] for axis in kept]
    return ops.reshape(ops.Reduce(op.kind, (1,))(rows), sizes)


@rules.add(ops.Slice)
def slice_axis_by_axis(root: Operation[ops.Slice], x: Value, *, target: Target) -> Outcome:
    """A slice with too many axes for its kernel becomes a three-axis slice for each cut axis."""
    if not _has_too_many_axes(root, target):
        return None
    for axis, entry in reversed(list(enumerate(root.op.index))):
        if entry != ops.WHOLE:
            (x,) = _in_three_axes(axis, [x], ops.Slice((ops.WHOLE, entry, ops.WHOLE)).results)
    return x


@rules.add(ops.Pad, ops.MirrorPad)
def pad_axis_by_axis(
    root: Operation[Op], x: Value, amounts: Value, *filler: Value, target: Target
) -> Outcome:
    """A pad with too many axes for its kernel becomes a three-axis pad for each padded axis."""
    if not _has_too_many_axes(root, target):
        return None
    sizes = ops.as_sizes(amounts)
    for axis in range(x.rank):
        if (pair := sizes[2 * axis : 2 * axis + 2]) != [0, 0]:
            margins = ops.reshape(ops.vector([0, 0, *pair, 0, 0]), [3, 2])
            (x,) = _in_three_axes(axis, [x], root.op.results, margins, *filler)
    return x


def _in_three_axes(
    axis: int, parts: Sequence[Value], build: Callable[..., list[Value]], *rest: Value
) -> list[Value]:
    """Build at rank 3, with all axes before `axis` merged and all those after it."""
    sizes = ops.sizes_of(parts[0])
    results = build(*(ops.regroup(x, [axis, 1, x.rank - axis - 1]) for x in parts), *rest)
    return [
        ops.reshape(x, [*sizes[:axis], *ops.sizes_of(x)[1:-1], *sizes[axis + 1 :]]) for x in results
    ]


@tidying_rules.add(ops.Reshape)
def unary_in_outer_shape(root: Operation[Op], y: Value, _: Value, *, target: Target) -> Outcome:
    """A reshape and its inverse cancel across a unary operator whose kernel takes that rank."""
    match y:
        case Value(ops.Unary() as op, [Value(ops.Reshape(), [x, _])]) if not y.is_shared:
            if x.shape == root.result.shape and x.rank <= target.max_rank_of(op):
                return op(x)
    return None
