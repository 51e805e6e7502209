"""Reshapes, transposes, slices and joins that do nothing, or that undo each other."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value, constant
from litesmith.ops.operands import integers, is_all
from litesmith.passes.views import is_pointwise, moves_no_data, rearranged
from litesmith.rewrite import Outcome, RuleSet

rules = RuleSet()

MAX_POINTWISE_CHAIN = 8  # operators between two reshapes
MAX_FLATTENED_PARTS = 8


@rules.add(ops.Reshape, ops.BroadcastTo, ops.Tile, ops.Pad, ops.MirrorPad, ops.Window, ops.Resize)
def unchanged_shape(root: Operation[Op], x: Value, *_: Value) -> Outcome:
    """A reshape, broadcast, tile, pad, window or resize that keeps the shape does nothing."""
    return x if root.result.shape == x.shape else None


@rules.add(ops.Reshape)
def merge_reshapes(root: Operation[Op], x: Value, shape: Value) -> Outcome:
    """Only the last of several reshapes matters."""
    match x:
        case Value(ops.Reshape(), [source, _]):
            return ops.reshape(source, shape)
        case Value(ops.BroadcastTo(), [source, _]) if source.rank == 0:
            if root.result.type.is_static:
                return ops.broadcast_to(source, ops.sizes_of(root.result))
    return None


@rules.add(ops.Reshape)
def pointwise_between_reshapes(root: Operation[Op], x: Value, shape: Value) -> Outcome:
    """Two reshapes merge across elementwise operators whose other operands are scalars."""
    chain: list[tuple[Op, list[Value]]] = []
    while (
        x.producer and is_pointwise(x.op) and not x.is_shared and len(chain) < MAX_POINTWISE_CHAIN
    ):
        source, *numbers = x.inputs
        if source.shape != x.shape or any(number.rank for number in numbers):
            return None
        chain.append((x.producer.op, numbers))
        x = source
    if not chain or not isinstance(x.op, ops.Reshape):
        return None
    x = x.inputs[0]
    for op, numbers in reversed(chain):
        x = op(x, *numbers)
    return ops.reshape(x, shape)


@rules.add(ops.Transpose)
def merge_transposes(root: Operation[ops.Transpose], x: Value) -> Outcome:
    """Two transposes are one, or none."""
    order = root.op.permutation
    match x:
        case Value(ops.Transpose(first), [source]):
            return ops.transpose(source, [first[axis] for axis in order])
    return ops.transpose(x, order)


@rules.add(ops.Transpose)
def transpose_as_reshape(root: Operation[ops.Transpose], x: Value) -> Outcome:
    """A transpose that moves only axes of size 1 is a reshape."""
    return rearranged(root.op, x) if moves_no_data(root.op, x) else None


@rules.add(ops.Window)
def window_as_slice(root: Operation[Op], x: Value, starts: Value, sizes: Value) -> Outcome:
    """A window with constant starts and sizes is a plain slice."""
    if not (isinstance(starts, Constant) and isinstance(sizes, Constant)):
        return None
    spans = [
        ops.Span(start, None if size == -1 else start + size)
        for start, size in zip(integers(starts, "a start"), integers(sizes, "a size"), strict=True)
    ]
    return ops.subscript(x, dict(enumerate(spans)))


@rules.add(ops.StridedSlice)
def constant_slice_bounds(root: Operation[ops.StridedSlice], x: Value, *bounds: Value) -> Outcome:
    """A strided slice with constant bounds is a plain slice."""
    arrays = [bound.array for bound in bounds if isinstance(bound, Constant)]
    return ops.subscript(x, dict(enumerate(root.op.index(*arrays)))) if len(arrays) == 3 else None


@rules.add(ops.Slice)
def whole_slice(root: Operation[ops.Slice], x: Value) -> Outcome:
    """A slice that takes everything is its input, or a reshape."""
    pairs = zip(root.op.index, x.shape, strict=True)
    if all(entry == ops.WHOLE or (isinstance(entry, int) and size == 1) for entry, size in pairs):
        dropped = [axis for axis, entry in enumerate(root.op.index) if entry != ops.WHOLE]
        return ops.squeeze(x, *dropped)
    return ops.subscript(x, dict(enumerate(root.op.index)))


@rules.add(ops.Slice)
def slice_of_stack(root: Operation[ops.Slice], x: Value) -> Outcome:
    """An element of a stack is what was stacked there."""
    match x:
        case Value(ops.Stack(axis), parts) if isinstance(part := root.op.index[axis], int):
            rest = root.op.index[:axis] + root.op.index[axis + 1 :]
            return ops.subscript(parts[part], dict(enumerate(rest)))
    return None


@rules.add(ops.Unstack, ops.Split, ops.SplitSizes)
def parts_of_join(root: Operation[ops.Unstack | ops.Split | ops.SplitSizes], x: Value) -> Outcome:
    """Splitting what was just joined gives the parts back."""
    join = ops.Stack if isinstance(root.op, ops.Unstack) else ops.Concat
    if x.op == join(root.op.axis):
        if [part.shape for part in x.inputs] == [part.shape for part in root.outputs]:
            return x.inputs
    if len(root.outputs) == 1:
        return ops.squeeze(x, root.op.axis) if join is ops.Stack else x
    return None


@rules.add(ops.Stack, ops.Concat)
def join_of_parts(root: Operation[ops.Stack | ops.Concat], *parts: Value) -> Outcome:
    """Joining what was just split gives the whole back."""
    source = parts[0].producer
    kinds = (ops.Unstack,) if isinstance(root.op, ops.Stack) else (ops.Split, ops.SplitSizes)
    if source and isinstance(source.op, kinds) and source.op.axis == root.op.axis:
        return source.inputs[0] if source.outputs == list(parts) else None
    return None


@rules.add(ops.Stack)
def stack_of_one(root: Operation[ops.Stack], *parts: Value) -> Outcome:
    """Stacking one tensor is a reshape."""
    return ops.expand_dims(parts[0], root.op.axis) if len(parts) == 1 else None


@rules.add(ops.Concat)
def flatten_concat(root: Operation[ops.Concat], *parts: Value) -> Outcome:
    """A concatenation drops its empty parts, and absorbs inner ones that nothing else reads."""
    flat: list[Value] = []
    for part in parts:
        is_inner = part.op == root.op and not part.is_shared
        if is_inner and len(parts) + len(part.inputs) <= MAX_FLATTENED_PARTS:
            flat += part.inputs
        elif part.shape[root.op.axis] != 0:
            flat.append(part)
    return ops.concat(flat or [parts[0]], root.op.axis)


@rules.add(ops.Reverse)
def reversed_twice(root: Operation[Op], x: Value) -> Outcome:
    """Reversing the same axes twice changes nothing."""
    return x.inputs[0] if x.op == root.op else None


@rules.add(ops.Reverse)
def reverse_of_one(root: Operation[ops.Reverse], x: Value) -> Outcome:
    """An axis of size 1 is its own reverse."""
    axes = tuple(axis for axis in root.op.axes if x.shape[axis] != 1)
    return ops.Reverse(axes)(x) if axes else x


@rules.add(ops.Reduce)
def reduce_of_one(root: Operation[ops.Reduce], x: Value) -> Outcome:
    """Reducing axes of size 1 is a reshape."""
    if any(x.shape[axis] != 1 for axis in root.op.axes):
        return None
    return x if root.op.keep_dims else ops.squeeze(x, *root.op.axes)


@rules.add(ops.Pad)
def merge_pads(root: Operation[Op], x: Value, amounts: Value, filler: Value) -> Outcome:
    """Two paddings with the same value are one."""
    match x:
        case Value(ops.Pad(), [source, Constant() as first, same]) if same.key == filler.key:
            if isinstance(amounts, Constant) and not x.is_shared:
                return ops.Pad()(source, ops.cast(first, amounts.dtype) + amounts, filler)
    return None


@rules.add(ops.SpaceToBatch, ops.BatchToSpace)
def block_of_one(
    root: Operation[ops.SpaceToBatch | ops.BatchToSpace], x: Value, margins: Value
) -> Outcome:
    """Blocks of size 1 move nothing between space and batch."""
    return x if set(root.op.block) <= {1} and is_all(margins, 0) else None


@rules.add(ops.Transpose, ops.Reshape)
def move_quantized_weights(root: Operation[Op], x: Value, *rest: Value) -> Outcome:
    """Quantized weights are transposed or reshaped once, before they are dequantized."""
    match x:
        case Value(ops.Dequantize(old) as dequantize, [Constant() as stored]):
            axis = 0
            if len(old.scales) > 1 and isinstance(root.op, ops.Transpose):
                axis = root.op.permutation.index(old.axis)
            elif len(old.scales) > 1 and (old.axis, x.shape[:1]) != (0, root.result.shape[:1]):
                if old.axis != x.rank - 1 or root.result.shape[-1:] != x.shape[-1:]:
                    return None
                axis = root.result.rank - 1
            if isinstance(result := root.op(stored, *rest), Constant):
                new = old._replace(axis=axis)
                return type(dequantize)(new)(
                    constant(result.array, quantization=new).made_from(result)
                )
    return None
