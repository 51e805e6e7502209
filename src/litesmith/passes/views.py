"""Views of a tensor with its axes permuted or regrouped, and how operators work in each view.

Both kinds of view have the same methods, which `transpose_cancellation` calls.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Constant, Op, Operation, Shape, Value
from litesmith.nn.blocks import moved_starts

Rearrangement = ops.Transpose | ops.Reshape
_ONE_AXIS = (ops.Concat, ops.Split, ops.SplitSizes, ops.Cumsum)


def is_pointwise(op: Op | None) -> bool:
    """Whether each element of the result depends only on the operands' elements at its index."""
    if isinstance(op, ops.Quantize | ops.Dequantize):
        return len(op.quantization.scales) == 1
    return isinstance(op, ops.Elementwise | ops.Select | ops.LeakyRelu | ops.Cast)


def data_of(operation: Operation[Op]) -> Sequence[Value]:
    """The operands that change with the view, unlike sizes, indices and weights."""
    if isinstance(operation.op, ops.UpdateSlice):
        return operation.inputs[:2]
    all_are_data = is_pointwise(operation.op) or isinstance(operation.op, ops.Concat)
    return operation.inputs if all_are_data else operation.inputs[:1]


def rearranged(op: Op, x: Value, *shape: Value) -> Value:
    """A transpose or reshape of `x`, merged with one of the same kind that made `x`."""
    if isinstance(op, ops.Transpose):
        if isinstance(x.op, ops.Transpose):
            order = tuple(x.op.permutation[axis] for axis in op.permutation)
            return rearranged(ops.Transpose(order), *x.inputs)
        if not moves_no_data(op, x):
            return ops.transpose(x, op.permutation)
        sizes = [x.shape[axis] for axis in op.permutation]
        shape = (ops.vector([size if isinstance(size, int) else -1 for size in sizes]),)
    return ops.reshape(x.inputs[0] if isinstance(x.op, ops.Reshape) else x, *shape)


def moves_no_data(op: ops.Transpose, x: Value) -> bool:
    """Whether the transpose moves only axes of size 1, and so is a reshape to constant sizes."""
    order = [axis for axis in op.permutation if x.shape[axis] != 1]
    return order == sorted(order) and ops.constant_sizes(x.shape) is not None


class Permuted(NamedTuple):
    """A view of tensors with their axes in another order."""

    order: tuple[int, ...]

    @staticmethod
    def family(x: Value) -> object:
        """A key that is equal for values that can share a view."""
        return x.rank

    @staticmethod
    def admits(operation: Operation[Op]) -> bool:
        """Whether the operation can work in a view of this kind."""
        op = operation.op
        (x, *rest) = operation.inputs
        if isinstance(op, ops.Pad | ops.MirrorPad | ops.Tile):
            return isinstance(rest[0], Constant)
        if isinstance(op, ops.Gather):
            return op.batch_dims == 0 and rest[0].rank <= 1
        others = (ops.Reduce, ops.ArgReduce, ops.Slice, ops.Reverse, ops.ShapeOf, *_ONE_AXIS)
        return is_pointwise(op) or (isinstance(op, (*others, ops.UpdateSlice)) and x.rank > 1)

    @classmethod
    def across(cls, rearrangement: Operation[Op], is_after: bool) -> Permuted | None:
        """The view on the far side of a rearrangement that comes after a cluster, or before it."""
        if not isinstance(rearrangement.op, ops.Transpose):
            return None
        return cls(
            rearrangement.op.permutation if is_after else _inverse(rearrangement.op.permutation)
        )

    def enter(self, x: Value) -> Value:
        """The value in this view."""
        if x.type.size == 1 and x.rank < len(self.order):
            return x
        if x.rank < len(self.order):
            x = ops.expand_dims(x, *range(len(self.order) - x.rank))
        return rearranged(ops.Transpose(self.order), x)

    def leave(self, x: Value, _: Value) -> Value:
        """A value of this view, back in its original form."""
        return rearranged(ops.Transpose(_inverse(self.order)), x)

    def carry(self, operation: Operation[Op], operands: list[Value]) -> list[Value]:
        """Build the operation in this view. A result of another rank keeps its original form."""
        op = operation.op
        new_axis = self.order.index
        (x, *rest) = operands
        dropped: Sequence[int] = ()
        match op:
            case ops.ShapeOf():
                return [ops.vector([ops.size_of(x, new_axis(axis)) for axis in range(x.rank)])]
            case ops.Pad() | ops.MirrorPad() | ops.Tile():
                rest[0] = ops.Gather()(rest[0], self.order)
            case ops.UpdateSlice():
                rest[1] = moved_starts(rest[1], self.order)
            case ops.Slice(index):
                dropped = [axis for axis, entry in enumerate(index) if isinstance(entry, int)]
                op = ops.Slice(tuple(index[axis] for axis in self.order))
            case ops.Reduce() | ops.Reverse():
                dropped = op.axes if operation.result.rank < x.rank else ()
                op = replace(op, axes=tuple(sorted(map(new_axis, op.axes))))
            case (
                ops.Gather()
                | ops.ArgReduce()
                | ops.Concat()
                | ops.Split()
                | ops.SplitSizes()
                | ops.Cumsum()
            ):
                dropped = [op.axis] if operation.result.rank < x.rank else ()
                op = replace(op, axis=new_axis(op.axis))
        results = op.results(x, *rest)
        if not dropped:
            return results
        kept = [axis for axis in self.order if axis not in dropped]
        return [rearranged(ops.Transpose(_inverse(kept)), *results)]


class Regrouped(NamedTuple):
    """A view of tensors with the same last axis, and other leading axes."""

    leading: Shape

    @staticmethod
    def family(x: Value) -> object:
        return x.shape[:-1] if x.rank else None

    @staticmethod
    def admits(operation: Operation[Op]) -> bool:
        op = operation.op
        result = operation.result
        if isinstance(op, ops.Reduce):
            return op.axes == (result.rank - 1,) and op.keep_dims
        if not (is_pointwise(op) or isinstance(op, ops.AlongLastAxis | ops.FullyConnected)):
            if not isinstance(op, _ONE_AXIS) or op.axis != result.rank - 1:
                return False
        is_joined = isinstance(op, ops.Concat)
        return result.rank > 0 and all(
            (x.rank and x.shape[:-1] == result.shape[:-1]) or (_is_one_row(x) and not is_joined)
            for x in data_of(operation)
        )

    @classmethod
    def across(cls, rearrangement: Operation[Op], is_after: bool) -> Regrouped | None:
        near = rearrangement.inputs[0] if is_after else rearrangement.result
        far = rearrangement.result if is_after else rearrangement.inputs[0]
        keeps_rows = near.shape[-1:] == far.shape[-1:] and far.rank and 0 not in far.shape
        if (
            isinstance(rearrangement.op, ops.Reshape)
            and keeps_rows
            and far.rank <= max(near.rank, 4)
        ):
            return cls(far.shape[:-1]) if isinstance(far.shape[-1], int) else None
        return None

    def enter(self, x: Value) -> Value:
        if _is_one_row(x):
            return ops.reshape(x, [-1]) if x.rank > 1 else x
        return _reshaped(x, (*self.leading, x.shape[-1]))

    def leave(self, x: Value, old: Value) -> Value:
        return _reshaped(x, old.shape)

    def carry(self, operation: Operation[Op], operands: list[Value]) -> list[Value]:
        op = operation.op
        if isinstance(op, ops.Reduce):
            op = replace(op, axes=(len(self.leading),))
        elif isinstance(op, _ONE_AXIS):
            op = replace(op, axis=len(self.leading))
        return op.results(*operands)


def _is_one_row(x: Value) -> bool:
    """Whether `x` is a scalar or one constant row, which broadcasts alike in every view."""
    return x.rank == 0 or (isinstance(x, Constant) and set(x.shape[:-1]) <= {1})


def _reshaped(x: Value, shape: Shape) -> Value:
    """`x` in this shape. Refuses if that would take arithmetic on sizes while the model runs."""
    source = x.inputs[0] if isinstance(x.op, ops.Reshape) else x
    if source.shape == shape:
        return source
    sizes = ops.constant_sizes(shape)
    if sizes is not None:
        return ops.reshape(source, sizes)
    old = [size for size in source.shape if size != 1]
    new = [size for size in shape if size != 1]
    require(old == new, "the new shape would have to be computed")
    return ops.reshape(
        source, [1 if s == 1 else ops.size_of(source, source.shape.index(s)) for s in shape]
    )


def _inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))
