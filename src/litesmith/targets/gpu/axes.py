"""Runs every operator on tensors of four axes, with leading sizes of 1.

The accelerator holds each tensor as [batch, height, width, channels]. It spreads fewer axes over
those in a way that breaks broadcasting, and not in the same way for constants.

Before:  sub(x[6,8], c[6,8])
After:   reshape(sub(reshape(x, [1,1,6,8]), c[1,1,6,8]), [6,8])

The reshapes between two operators cancel, so only inputs and outputs keep theirs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Shape, Value
from litesmith.ir.types import dtype_name
from litesmith.kernels import kernel_for
from litesmith.rewrite import Outcome, RuleSet
from litesmith.targets.check import is_computed
from litesmith.targets.gpu.integer_weights import dequantized_in_four_axes
from litesmith.targets.gpu.limits import DTYPES, HELD_DTYPES, MAX_RANK

rules = RuleSet()

_BROADCASTING = (ops.Elementwise, ops.Select, ops.MatMul)
_ALONG_LAST_AXIS = (ops.LeakyRelu, ops.Cast, ops.Softmax, ops.TopK, ops.FullyConnected)
_ALONG_ONE_AXIS = (ops.Concat, ops.Split, ops.SplitSizes, ops.Cumsum, ops.Gather)
_BY_AXIS = (ops.Reduce, ops.Reverse, ops.Slice, ops.Transpose, ops.Tile, ops.Pad, ops.MirrorPad)
_QUANTIZING = (ops.Quantize, ops.Dequantize)


@rules.add(ops.Reshape)
def reshape_the_source(root: Operation[Op], x: Value, _: Value) -> Outcome:
    """Reshapes in a row become one or none, so that no tensor between them has too many axes."""
    shape = root.result.shape
    if (isinstance(x.op, ops.Reshape) or x.shape == shape) and _is_reachable(shape):
        return _reshaped(x, shape)
    return None


@rules.add(
    *_BROADCASTING, *_ALONG_LAST_AXIS, *_ALONG_ONE_AXIS, *_BY_AXIS, *_QUANTIZING, ops.UpdateSlice
)
def in_four_axes(root: Operation[Op], *operands: Value) -> Outcome:
    """An operator gets leading axes of size 1 until it has four, as only then is the GPU right."""
    kernel = kernel_for(root.op, operands)
    if kernel is None or kernel.name not in DTYPES:
        return None  # it runs on the CPU, and a reshape before it would start on the GPU
    positions = _tensor_positions(root.op, operands)
    tensors = [*(operands[position] for position in positions), *root.outputs]
    if (
        not positions
        or all(x.rank == MAX_RANK for x in tensors)
        or not all(map(_can_grow, tensors))
    ):
        return None
    grown = [_with_four_axes(x) if i in positions else x for i, x in enumerate(operands)]
    results = _apply(root.op, grown, MAX_RANK - operands[positions[0]].rank)
    if results is None:
        return None
    return [_reshaped(new, old.shape) for new, old in zip(results, root.outputs, strict=True)]


def _tensor_positions(op: Op, operands: Sequence[Value]) -> list[int]:
    """The operands that get further axes. Indices, slopes and weights stay as they are."""
    first = operands[0]
    if isinstance(op, ops.Dequantize) and isinstance(first, Constant):
        return []
    if op == ops.Gather() and first.rank == 2 and not is_computed(first):
        return []  # an embedding table, which a dense layer may share
    if isinstance(op, ops.Select):
        return [i for i, x in enumerate(operands) if x.rank or is_computed(x) or i == 0]
    if isinstance(op, (*_BROADCASTING, ops.Concat)) and op != ops.prelu:
        return list(range(len(operands)))
    return [0, 1] if isinstance(op, ops.UpdateSlice) else [0]


def _apply(op: Op, operands: list[Value], added: int) -> list[Value] | None:
    """Apply the operator to operands that have gained this many axes."""
    x, *rest = operands
    match op:
        case ops.Gather() if op.batch_dims or rest[0].rank != 1:
            return None
        case ops.Concat() | ops.Split() | ops.SplitSizes() | ops.Cumsum() | ops.Gather():
            op = replace(op, axis=op.axis + added)
        case ops.Reduce():
            op = replace(op, axes=tuple(axis + added for axis in op.axes), keep_dims=True)
        case ops.Reverse():
            op = ops.Reverse(tuple(axis + added for axis in op.axes))
        case ops.Slice():
            # The span of index -1 has an open end, since a stop of 0 would make it empty.
            spans = [ops.Span(e, e + 1 or None) if isinstance(e, int) else e for e in op.index]
            return [ops.subscript(x, dict(enumerate(spans, added)))]
        case ops.Transpose():
            op = ops.Transpose((*range(added), *(axis + added for axis in op.permutation)))
        case ops.Quantize() | ops.Dequantize():
            op = _with_later_axis(op, added)
        case ops.Tile() | ops.Pad() | ops.MirrorPad():
            if not isinstance(rest[0], Constant):
                return None
            neutral = np.ones(added) if isinstance(op, ops.Tile) else np.zeros((added, 2))
            amounts = np.concatenate([neutral, rest[0].array]).astype(np.int32)
            return op.results(x, amounts, *rest[1:])
        case ops.UpdateSlice() if added:
            starts = ops.concat([ops.vector([0] * added), ops.vector(rest[1])], 0)
            return op.results(x, rest[0], starts)
    return op.results(x, *rest)


def _with_later_axis(op: ops.Quantize | ops.Dequantize, added: int) -> Op:
    if len(op.quantization.scales) == 1:
        return op
    return replace(op, quantization=op.quantization._replace(axis=op.quantization.axis + added))


def _can_grow(x: Value) -> bool:
    is_taken = dtype_name(x.dtype) in HELD_DTYPES
    return is_taken and x.rank <= MAX_RANK and (x.rank == MAX_RANK or _is_reachable(x.shape))


def _is_reachable(shape: Shape) -> bool:
    """Whether a reshape to this shape needs no computed sizes."""
    return ops.constant_sizes(shape) is not None


def _with_four_axes(x: Value) -> Value:
    added = MAX_RANK - x.rank
    match x:
        case Value(ops.Dequantize(), [Constant() as levels]) if added and levels.type.quantization:
            return dequantized_in_four_axes(levels)
    return _reshaped(x, (1,) * added + x.shape)


def _reshaped(x: Value, shape: Shape) -> Value:
    while isinstance(x.op, ops.Reshape) and (x.shape != shape or _is_reachable(shape)):
        x = x.inputs[0]
    if x.shape == shape:
        return x
    sizes = ops.constant_sizes(shape)
    assert sizes is not None
    return ops.Reshape()(x, ops.vector(sizes))
