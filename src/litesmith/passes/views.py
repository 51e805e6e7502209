"""Two other ways to see a tensor, and how each operator works on what is seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Constant, Op, Operation, Shape, Value

Mover = ops.Transpose | ops.Reshape
_ONE_AXIS = (ops.Concat, ops.Split, ops.SplitSizes, ops.Cumsum)


def is_pointwise(op: Op | None) -> bool:
    if isinstance(op, ops.Quantize | ops.Dequantize):
        return len(op.quantization.scales) == 1
    return isinstance(op, ops.Elementwise | ops.Select | ops.LeakyRelu | ops.Cast)


def data_of(operation: Operation[Op]) -> Sequence[Value]:
    is_all = is_pointwise(operation.op) or isinstance(operation.op, ops.Concat)
    return operation.inputs if is_all else operation.inputs[:1]


def moved(op: Op, x: Value, *shape: Value) -> Value:
    """A transpose or reshape of x, merged with one that made x."""
    if isinstance(op, ops.Transpose):
        if isinstance(x.op, ops.Transpose):
            order = tuple(x.op.permutation[axis] for axis in op.permutation)
            return moved(ops.Transpose(order), *x.inputs)
        if not moves_no_data(op, x):
            return ops.transpose(x, op.permutation)
        shape = (
            ops.vector(
                [size if isinstance(size := x.shape[a], int) else -1 for a in op.permutation]
            ),
        )
    return ops.reshape(x.inputs[0] if isinstance(x.op, ops.Reshape) else x, *shape)


def moves_no_data(op: ops.Transpose, x: Value) -> bool:
    """And a constant can spell the new shape."""
    order = [axis for axis in op.permutation if x.shape[axis] != 1]
    return order == sorted(order) and ops.constant_sizes(x.shape) is not None


class Permuted(NamedTuple):
    """The axes in another order."""

    order: tuple[int, ...]

    @staticmethod
    def family(x: Value) -> object:
        """Values of one family can be seen the same way."""
        return x.rank

    @staticmethod
    def admits(operation: Operation[Op]) -> bool:
        op = operation.op
        (x, *rest) = operation.inputs
        if isinstance(op, ops.Pad | ops.MirrorPad | ops.Tile):
            return isinstance(rest[0], Constant)
        if isinstance(op, ops.Gather):
            return op.batch_dims == 0 and rest[0].rank <= 1
        others = (ops.Reduce, ops.ArgReduce, ops.Slice, ops.Reverse, ops.ShapeOf, *_ONE_AXIS)
        return is_pointwise(op) or (isinstance(op, others) and x.rank > 1)

    @classmethod
    def across(cls, mover: Operation[Op], is_ahead: bool) -> Permuted | None:
        """The view that a mover after (or before) a region offers."""
        if not isinstance(mover.op, ops.Transpose):
            return None
        return cls(mover.op.permutation if is_ahead else _inverse(mover.op.permutation))

    def enter(self, x: Value) -> Value:
        if x.type.size == 1 and x.rank < len(self.order):
            return x
        if x.rank < len(self.order):
            x = ops.expand_dims(x, *range(len(self.order) - x.rank))
        return moved(ops.Transpose(self.order), x)

    def leave(self, x: Value, _: Value) -> Value:
        return moved(ops.Transpose(_inverse(self.order)), x)

    def carry(self, operation: Operation[Op], operands: list[Value]) -> list[Value]:
        """Results of another rank than the operands' are given as they were."""
        op = operation.op
        place = self.order.index
        (x, *rest) = operands
        dropped: Sequence[int] = ()
        match op:
            case ops.ShapeOf():
                return [ops.vector([ops.size_of(x, place(axis)) for axis in range(x.rank)])]
            case ops.Pad() | ops.MirrorPad() | ops.Tile():
                rest[0] = ops.Gather()(rest[0], self.order)
            case ops.Slice(index):
                dropped = [axis for axis, entry in enumerate(index) if isinstance(entry, int)]
                op = ops.Slice(tuple(index[axis] for axis in self.order))
            case ops.Reduce() | ops.Reverse():
                dropped = op.axes if operation.result.rank < x.rank else ()
                op = replace(op, axes=tuple(sorted(map(place, op.axes))))
            case (
                ops.Gather()
                | ops.ArgReduce()
                | ops.Concat()
                | ops.Split()
                | ops.SplitSizes()
                | ops.Cumsum()
            ):
                dropped = [op.axis] if operation.result.rank < x.rank else ()
                op = replace(op, axis=place(op.axis))
        results = op.results(x, *rest)
        if not dropped:
            return results
        kept = [axis for axis in self.order if axis not in dropped]
        return [moved(ops.Transpose(_inverse(kept)), *results)]


class Regrouped(NamedTuple):
    """The same rows, under other leading axes."""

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
    def across(cls, mover: Operation[Op], is_ahead: bool) -> Regrouped | None:
        near, far = (mover.inputs[0], mover.result)[:: 1 if is_ahead else -1]
        keeps_rows = near.shape[-1:] == far.shape[-1:] and far.rank and 0 not in far.shape
        if isinstance(mover.op, ops.Reshape) and keeps_rows and far.rank <= max(near.rank, 4):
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
    """And so stands beside the rows of any view."""
    return x.rank == 0 or (isinstance(x, Constant) and set(x.shape[:-1]) <= {1})


def _reshaped(x: Value, shape: Shape) -> Value:
    source = x.inputs[0] if isinstance(x.op, ops.Reshape) else x
    if source.shape == shape:
        return source
    sizes = ops.constant_sizes(shape)
    if sizes is not None:
        return ops.reshape(source, sizes)
    old, new = ([size for size in each if size != 1] for each in (source.shape, shape))
    require(old == new, "the new shape would have to be computed")
    return ops.reshape(
        source, [1 if s == 1 else ops.size_of(source, source.shape.index(s)) for s in shape]
    )


def _inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))
