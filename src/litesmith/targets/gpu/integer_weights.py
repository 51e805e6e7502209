"""Integer weights in the forms that the accelerator reads rightly.

It unpacks float16 weights when it loads them. But to dequantize integers is an operator like any
other: it needs four axes, and its result is a computed filter, which few layers take.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from litesmith import ops
from litesmith.ir import Builder, Constant, Graph, Op, Operation, Shape, Type, Use, Value, constant
from litesmith.ir.types import static_shape
from litesmith.kernels import unwrapped
from litesmith.rewrite import RuleSet
from litesmith.targets.gpu import faults
from litesmith.targets.gpu.limits import MAX_RANK

rules = RuleSet()

_POINTWISE = ops.Conv((1, 1), (1, 1), "valid")


@rules.add_for_graph
def dense_as_pointwise_conv(graph: Graph) -> Iterator[dict[Value, Value]]:
    """A dense layer on dequantized weights becomes a 1x1 convolution, which can read them."""
    for operation in graph.operations():
        op = operation.op
        if isinstance(unwrapped(op), ops.FullyConnected) and not isinstance(op, ops.Quantized):
            x, weights, bias = operation.inputs
            levels = _levels_of(weights)
            if levels is not None and x.rank == operation.result.rank == MAX_RANK:
                Builder.current().location = operation.location
                outputs, inputs = levels.shape
                filter = _dequantized(levels, (outputs, 1, 1, inputs), (0, 3))
                yield {operation.result: _rewrapped(op, _POINTWISE)(x, filter, bias)}


@rules.add_for_graph
def dequantize_for_reader(graph: Graph) -> Iterator[dict[Use, Value]]:
    """Integer weights are dequantized in four axes, or stored as floats where that will not do."""
    for operation in graph.operations():
        Builder.current().location = operation.location
        for position, x in enumerate(operation.inputs):
            if (levels := _levels_of(x)) is None:
                continue
            if x.rank == 0 or _needs_a_constant(operation, position):
                yield {Use(operation, position): reals_of(levels)}
            elif x.rank < MAX_RANK:
                image = dequantized_in_four_axes(levels)
                yield {Use(operation, position): ops.reshape(image, static_shape(x.shape))}


@rules.add_for_graph
def widen_grouped_filter(graph: Graph) -> Iterator[dict[Value, Value]]:
    """The GPU ignores the groups of a quantized 1x1 filter, so that gains a column of zeros."""
    for operation in graph.operations():
        conv = unwrapped(operation.op)
        if isinstance(operation.op, ops.Quantized) and isinstance(conv, ops.Conv):
            x, weights, bias = operation.inputs
            if isinstance(weights, Constant) and faults.loses_groups(x, weights):
                Builder.current().location = operation.location
                # For a window of two, "same" pads only the end.
                padded = _rewrapped(operation.op, replace(conv, dilations=(1, 1), padding="same"))
                yield {operation.result: padded(x, _with_column_of_zeros(weights), bias)}


def reals_of(levels: Constant) -> Constant:
    assert levels.type.quantization
    return constant(ops.Dequantize(levels.type.quantization).evaluate(levels.array))


def dequantized_in_four_axes(levels: Constant) -> Value:
    added = MAX_RANK - levels.rank
    return _dequantized(levels, (1,) * added + levels.shape, tuple(range(added, MAX_RANK)))


def _dequantized(levels: Constant, shape: Shape, new_axes: tuple[int, ...]) -> Value:
    """The weights with further axes of size 1. `new_axes` says where each of theirs goes."""
    quantization = levels.type.quantization
    assert quantization
    if len(quantization.scales) > 1:
        quantization = quantization._replace(axis=new_axes[quantization.axis])
    type = Type(levels.dtype, shape, quantization)
    reshaped = Constant(type, lambda: levels.array.reshape(static_shape(shape)))
    return ops.Dequantize(quantization)(reshaped)


def _levels_of(x: Value) -> Constant | None:
    match x:
        case Value(ops.Dequantize(), [Constant() as levels]) if levels.type.quantization:
            return levels
    return None


def _needs_a_constant(reader: Operation[Op], position: int) -> bool:
    op = unwrapped(reader.op)
    if isinstance(op, ops.Conv | ops.DepthwiseConv) and position == 1:
        return reader.inputs[0].shape[-1] != reader.inputs[1].shape[-1]  # groups, or a multiplier
    return position > 0 and (isinstance(op, ops.Weighted) or op == ops.prelu)


def _with_column_of_zeros(weights: Constant) -> Constant:
    assert weights.type.quantization
    zeros = np.array(weights.type.quantization.zero_points, weights.dtype).reshape(-1, 1, 1, 1)
    levels = np.concatenate(np.broadcast_arrays(weights.array, zeros), 2)
    return Constant(weights.type.with_shape(levels.shape), lambda: levels)


def _rewrapped(old: Op, layer: Op) -> Op:
    """The layer with the fused activation and the quantization of the old one."""
    if isinstance(old, ops.Quantized | ops.Activated):
        return replace(old, op=_rewrapped(old.op, layer))
    return layer
