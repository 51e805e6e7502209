"""Moves a transpose past its neighbour, to where it merges or is not needed."""

from __future__ import annotations

import math
from itertools import pairwise, product

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Shape, Value, dims
from litesmith.rewrite import Outcome, RuleSet

rules = RuleSet()


@rules.add(ops.Transpose)
def transposes_around_reshape(root: Operation[ops.Transpose], x: Value) -> Outcome:
    """Two transposes merge across a reshape, if the first keeps the reshaped axes together.

    Before:  transpose(reshape(transpose(x)))
    After:   transpose(reshape(x))
    """
    match x:
        case Value(ops.Reshape(), [Value(ops.Transpose(order), [source]) as transposed, _]):
            if x.is_shared or transposed.is_shared or 0 in x.shape:
                return None
        case _:
            return None
    runs = _runs_in_source_order(order, transposed.shape, x.shape)
    if not runs:
        return None
    sizes: list[ops.Size] = []
    axes: list[int] = []
    for run, new in runs:
        parts = x.shape[new.start : new.stop]
        fixed = [size for size in parts if isinstance(size, int)]
        if len(parts) - len(fixed) > 1:
            return None
        whole = ops.size_product(ops.size_of(source, axis) for axis in run)
        rest = whole // math.prod(fixed) if math.prod(fixed) > 1 else whole
        sizes += [size if isinstance(size, int) else rest for size in parts]
        axes += new
    return ops.transpose(ops.reshape(source, sizes), map(axes.index, root.op.permutation))


@rules.add(ops.Transpose)
def pad_after_transpose(root: Operation[ops.Transpose], x: Value) -> Outcome:
    """Padding moves past a transpose to the convolution or the pool that may absorb it."""
    match x:
        case Value(ops.Pad(), [source, Constant() as amounts, filler]) if not x.is_shared:
            if all(isinstance(user.op, ops.Sliding) for user in root.result.users):
                return ops.Pad()(root.op(source), amounts.array[list(root.op.permutation)], filler)
    return None


@rules.add(ops.Slice)
def index_instead_of_transpose(root: Operation[ops.Slice], x: Value) -> Outcome:
    """A transpose is needless if it only moves an axis that is then indexed, and axes of size 1."""
    first, *others = root.op.index
    if not isinstance(x.op, ops.Transpose) or not isinstance(first, int):
        return None
    (source,) = x.inputs
    indexed, *rest = x.op.permutation
    long_axes = [axis for axis in rest if source.shape[axis] != 1]
    if long_axes != sorted(long_axes) or any(each != ops.WHOLE for each in others):
        return None
    if not all(isinstance(user.op, ops.Slice) for user in x.users):
        return None
    order = [sorted(rest).index(axis) for axis in rest]
    return ops.transpose(ops.take(source, indexed, first), order)


@rules.add(ops.Reshape)
def reshapes_around_transpose(root: Operation[Op], x: Value, shape: Value) -> Outcome:
    """Two reshapes merge across a transpose that keeps the reshaped axes together.

    Before:  reshape(transpose(reshape(x)))
    After:   transpose(reshape(x))
    """
    match x:
        case Value(ops.Transpose(order), [Value(ops.Reshape(), [source, _]) as flat]):
            if x.is_shared or flat.is_shared or 0 in x.shape:
                return None
        case _:
            return None
    runs = _runs_in_source_order(order, x.shape, root.result.shape)
    if not runs:
        return None
    axes = [axis for _, new in runs for axis in new]
    sizes = ops.as_sizes(shape)
    reshaped = ops.reshape(source, [sizes[axis] for axis in axes])
    return ops.transpose(reshaped, map(axes.index, range(len(axes))))


def _runs_in_source_order(
    order: tuple[int, ...], transposed: Shape, reshaped: Shape
) -> list[tuple[tuple[int, ...], range]]:
    """Pairs each run of a transpose's source axes with the axes that a reshape then makes of it.

    The list is empty if the reshape merges axes that were not neighbours in the source.
    """
    runs = [(order[old.start : old.stop], new) for old, new in _equal_runs(transposed, reshaped)]
    is_separated = any(b != a + 1 for run, _ in runs for a, b in pairwise(run))
    return [] if is_separated else sorted(runs, key=lambda pair: pair[0])


def _equal_runs(old: Shape, new: Shape) -> list[tuple[range, range]]:
    """Pairs runs of axes of two shapes that hold equally many elements. Empty if that fails."""
    runs = []
    start = 0
    first = 0
    while start < len(old) or first < len(new):
        # The shortest runs are tried first, apart from the pair of empty ones.
        stops = product(range(start, len(old) + 1), range(first, len(new) + 1))
        for stop, last in sorted(stops, key=sum)[1:]:
            if dims.product(old[start:stop]) == dims.product(new[first:last]):
                break
        else:
            return []
        runs.append((range(start, stop), range(first, last)))
        start = stop
        first = last
    return runs
