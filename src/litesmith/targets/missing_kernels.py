"""Exact replacements for uses of an operator that LiteRT's kernels do not cover."""

from __future__ import annotations

from collections.abc import Callable

from litesmith import nn, ops
from litesmith.ir import Op, Operation, Value
from litesmith.ir.types import BOOL, FLOAT32, is_integer
from litesmith.nn import functions
from litesmith.rewrite import Effect, Outcome, RuleSet
from litesmith.targets.target import Target

rules = RuleSet()

_ON_INTEGERS: dict[Op, Callable[..., Value]] = {
    ops.absolute: lambda x: x if x.dtype.kind == "u" else ops.maximum(x, -x),
    ops.sign: lambda x: ops.clip(x, -1 if x.dtype.kind == "i" else 0, 1),
    ops.square: lambda x: x * x,
    ops.squared_difference: lambda x, y: ops.square(x - y),
    ops.relu: lambda x: ops.maximum(x, 0),
    ops.relu6: lambda x: ops.clip(x, 0, 6),
}


@rules.add(ops.erf, ops.erfc, effect=Effect.ROUNDING)
def expand_error_function(root: Operation[Op], x: Value) -> Outcome:
    """erf and erfc have no kernel, so they become approximations in plain arithmetic."""
    if x.dtype != FLOAT32:
        return None
    return functions.erf(x) if root.op == ops.erf else functions.erfc(x)


@rules.add(*_ON_INTEGERS)
def expand_on_integers(root: Operation[Op], *operands: Value, target: Target) -> Outcome:
    """abs, sign, squares and ReLUs on integers without a kernel become arithmetic and clamps."""
    is_missing = is_integer(operands[0].dtype) and target.missing_dtype(root) is not None
    return _ON_INTEGERS[root.op](*operands) if is_missing else None


@rules.add(ops.MatMul)
def expand_integer_matmul(root: Operation[ops.MatMul], x: Value, y: Value) -> Outcome:
    """An integer matrix product has no kernel, so it becomes a broadcast product and a sum."""
    if not is_integer(x.dtype):
        return None
    rows = ops.move_axis(x, -1, -2) if root.op.transpose_x else x
    columns = y if root.op.transpose_y else ops.move_axis(y, -1, -2)
    return ops.reduce_axes("sum", ops.expand_dims(rows, -2) * ops.expand_dims(columns, -3), [-1])


@rules.add(ops.ArgReduce)
def expand_wide_arg_reduce(root: Operation[ops.ArgReduce], x: Value, *, target: Target) -> Outcome:
    """An argmax or argmin of wide integers without a kernel becomes a search for the extreme."""
    if not is_integer(x.dtype) or x.dtype.itemsize < 4 or target.missing_dtype(root) is None:
        return None
    best = ops.reduce_axes("max" if root.op.kind == "arg_max" else "min", x, [root.op.axis], True)
    return ops.ArgReduce("arg_max", root.op.axis, root.op.dtype)(ops.equal(x, best))


@rules.add(ops.Unstack)
def expand_wide_unstack(root: Operation[ops.Unstack], x: Value, *, target: Target) -> Outcome:
    """An unstack of integers or strings that the kernel does not take becomes slices."""
    if x.dtype == BOOL or target.missing_dtype(root) is None or x.dtype.kind not in "iuO":
        return None
    return [ops.take(x, root.op.axis, index) for index in range(root.op.count)]


@rules.add(ops.Reverse)
def reverse_one_axis_at_a_time(root: Operation[ops.Reverse], x: Value) -> Outcome:
    """A reverse of several axes becomes one for each, as the kernel does not take every set."""
    for axis in root.op.axes:
        x = ops.Reverse((axis,))(x)
    return x


@rules.add(ops.TransposedConv)
def transposed_conv_3d(
    root: Operation[ops.TransposedConv], x: Value, weights: Value, *rest: Value
) -> Outcome:
    """A 3-D transposed convolution gets its own kernel, which orders the weights differently."""
    if x.rank != 5 or isinstance(op := root.op, ops.TransposedConv3D):
        return None
    kernel = ops.TransposedConv3D(op.strides, op.dilations, op.padding)
    return kernel(x, ops.move_axis(weights, 0, -2), *rest)


@rules.add(ops.SpaceToBatch)
def expand_space_to_batch(root: Operation[ops.SpaceToBatch], x: Value, paddings: Value) -> Outcome:
    """A space-to-batch of a rank that the kernel lacks becomes a pad, reshapes and a transpose."""
    block = root.op.block
    return None if _has_block_kernel(x, block) else space_to_batch(x, block, paddings)


def _has_block_kernel(x: Value, block: ops.Ints) -> bool:
    return x.rank == len(block) + 2 and len(block) in (1, 2)


def space_to_batch(x: Value, block: ops.Ints, paddings: Value) -> Value:
    count = len(block)
    padded = nn.pad(x, [(0, 0), *_margins(paddings), *[(0, 0)] * (x.rank - count - 1)])
    batch, *sizes = ops.sizes_of(padded)
    outer = [size // step for size, step in zip(sizes, block, strict=False)]
    split = [size for pair in zip(outer, block, strict=True) for size in pair]
    blocks = ops.reshape(padded, [batch, *split, ops.size_product(sizes[count:])])
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), 2 * count + 1]
    grown = ops.size_product([batch, *block])
    return ops.reshape(ops.transpose(blocks, order), [grown, *outer, *sizes[count:]])


@rules.add(ops.BatchToSpace)
def expand_batch_to_space(root: Operation[ops.BatchToSpace], x: Value, crops: Value) -> Outcome:
    """A batch-to-space of a rank that the kernel lacks becomes reshapes, a transpose and a crop."""
    block = root.op.block
    return None if _has_block_kernel(x, block) else batch_to_space(x, block, crops)


def batch_to_space(x: Value, block: ops.Ints, crops: Value) -> Value:
    count = len(block)
    batch, *sizes = ops.sizes_of(x)
    batch = batch // ops.size_product(block)
    inner = sizes[count:]
    blocks = ops.reshape(x, [*block, batch, *sizes[:count], ops.size_product(inner)])
    order = [count, *(axis for i in range(count) for axis in (count + 1 + i, i)), 2 * count + 1]
    grown = [size * step for size, step in zip(sizes, block, strict=False)]
    whole = ops.reshape(ops.transpose(blocks, order), [batch, *grown, *inner])
    margins = _margins(crops)
    starts = [0, *(before for before, _ in margins), *[0] * len(inner)]
    kept = [size - before - after for size, (before, after) in zip(grown, margins, strict=True)]
    return ops.Window()(whole, ops.vector(starts), ops.vector([batch, *kept, *inner]))


def _margins(pairs: Value) -> list[tuple[ops.Size, ops.Size]]:
    flat = ops.as_sizes(pairs)
    return list(zip(flat[::2], flat[1::2], strict=True))
