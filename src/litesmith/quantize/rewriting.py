"""The rules that apply a plan.

Each planned operation becomes its integer kernel, between a Quantize and a Dequantize. Where two
such operations meet, `requantize` removes the pair between them.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from litesmith import ops
from litesmith.ir import Array, Constant, Op, Operation, Value, constant
from litesmith.ir.types import BOOL, FLOAT32, INT8
from litesmith.kernels import Integers, unwrapped
from litesmith.quantize import layers, lstm, rescaling
from litesmith.quantize.integer_kernels import MAX_RANK, becomes_product, integers_of
from litesmith.quantize.plan import Plan
from litesmith.quantize.ranges import INT16, UINT8, Encoding, spanning
from litesmith.quantize.scales import constant_range
from litesmith.rewrite import Effect, Miss, Outcome, RuleSet

rules = RuleSet()


def quantized(x: Value, encoding: Encoding) -> Value:
    return ops.Quantize(*encoding)(x)


def dequantized(levels: Value) -> Value:
    assert levels.type.quantization
    return ops.Dequantize(levels.type.quantization)(levels)


def _levels_behind(x: Value) -> Value | None:
    """Return the integers behind a dequantized value, if they have one scale."""
    match x:
        case Value(ops.Dequantize(quantization), [source]) if len(quantization.scales) == 1:
            return source if source.type.quantization == quantization else None
    return None


@rules.add(ops.Quantize, effect=Effect.ROUNDING)
def requantize(root: Operation[ops.Quantize], x: Value) -> Outcome:
    """Going from one scale to another needs no floats."""
    op = root.op
    source = x if x.type.quantization else _levels_behind(x)
    if source is None or len(op.quantization.scales) > 1:
        return None
    if (source.dtype, source.type.quantization) == (op.dtype, op.quantization):
        return source
    if isinstance(source, Constant) and source.type.quantization:
        return op(ops.Dequantize(source.type.quantization).evaluate(source.array))
    if {source.dtype, op.dtype} == {INT16, UINT8}:
        return Miss("no kernel converts between int16 and uint8")
    factor = rescaling.largest_scale(source) / op.quantization.scales[0]
    if factor > rescaling.MAX_REQUANTIZING_FACTOR:
        return Miss("the kernel would overflow between scales that are so far apart")
    return op(source)


@rules.add(Op)
def choose_among_integers(root: Operation[Op], *operands: Value, plan: Plan) -> Outcome:
    """Moving or picking elements works on their integer levels too."""
    encodings = plan.encodings.get(root)
    if encodings is None or integers_of(root) is not Integers.SELECTS:
        return None
    op = ops.Quantized(root.op, *encodings.result) if isinstance(root.op, ops.Pad) else root.op
    results = op.results(quantized(operands[0], encodings.result), *operands[1:])
    return [dequantized(each) for each in results]


@rules.add(ops.ArgReduce, ops.ShapeOf)
def find_among_integers(root: Operation[Op], x: Value) -> Outcome:
    """The position of the largest number, and the shape, are found on the integer levels."""
    source = _levels_behind(x)
    if source is None or (isinstance(root.op, ops.ArgReduce) and source.dtype == INT16):
        return None
    return root.op(source)


@rules.add(ops.Quantize)
def quantize_before_moving(root: Operation[ops.Quantize], x: Value) -> Outcome:
    """A quantization moves before a reshape or a transpose, which then has fewer bytes to move."""
    if isinstance(x.op, ops.Reshape | ops.Transpose | ops.Squeeze | ops.ExpandDims):
        if not x.is_shared and x.dtype == FLOAT32 and len(root.op.quantization.scales) == 1:
            return x.op(root.op(x.inputs[0]), *x.inputs[1:])
    return None


@rules.add(ops.Quantize)
def select_levels(root: Operation[ops.Quantize], x: Value, *, plan: Plan) -> Outcome:
    """A mask that is cast to float and quantized selects between the levels of 1 and 0."""
    if not plan.recipe.wants_integers:
        return None
    match x:
        case Value(ops.Cast(), [mask]) if mask.dtype == BOOL and x.dtype == FLOAT32:
            if len(root.op.quantization.scales) == 1 and mask.rank <= MAX_RANK:
                levels = [root.op(constant(number, FLOAT32)) for number in (1, 0)]
                return ops.Quantized(ops.Select(), root.op.dtype, root.op.quantization)(
                    mask, *levels
                )
    return None


@rules.add(ops.Quantize)
def fill_with_integers(root: Operation[ops.Quantize], x: Value) -> Outcome:
    """A buffer that is filled with a constant and then quantized is filled with its level."""
    match x:
        case Value(ops.BroadcastTo() as fill, [Constant() as number, shape]):
            is_plain = root.op.dtype == INT8 and len(root.op.quantization.scales) == 1
            if is_plain and number.dtype == FLOAT32:
                return fill(root.op(number), shape)
    return None


@rules.add(ops.ShapeOf)
def shape_without_filling(root: Operation[Op], x: Value) -> Outcome:
    """The shape of a filled buffer is the one that was asked for, so it needs no float buffer."""
    match x:
        case Value(ops.BroadcastTo(), [number, shape]) if number.rank == 0:
            return shape if shape.type == root.result.type else None
    return None


@rules.add(Op, effect=Effect.ROUNDING)
def integer_kernel(root: Operation[Op], *operands: Value, plan: Plan) -> Outcome:
    """With trained or measured ranges on both sides, an operator runs on integers."""
    encodings = plan.encodings.get(root)
    if encodings is None:
        return Miss(plan.reasons[root]) if root in plan.reasons else None
    if integers_of(root) is Integers.SELECTS:
        return None
    if isinstance(unwrapped(root.op), ops.Weighted):
        return _integer_layer(root, plan)
    if isinstance(root.op, ops.SequenceLstm):
        sequence = quantized(operands[0], encodings.operands[0])
        return dequantized(lstm.integer_lstm(root, sequence, plan))
    levels = list(operands)
    for position, encoding in encodings.operands.items():
        levels[position] = quantized(operands[position], encoding)
    if becomes_product(root):
        return _integer_product(root, levels[0], encodings.result)
    return _on_integers(root.op, levels, encodings.result)


def _on_integers(op: Op, operands: list[Value], result: Encoding) -> Value:
    return dequantized(ops.Quantized(op, *rescaling.reachable(op, operands, result))(*operands))


def _integer_product(root: Operation[Op], levels: Value, result: Encoding) -> Value:
    other = levels
    if root.op != ops.square:
        factor = constant(-1, FLOAT32) if root.op == ops.neg else 1 / root.inputs[1]
        assert isinstance(factor, Constant)
        other = quantized(factor, spanning(constant_range(factor), result.dtype))
    op = replace(root.op, op=ops.mul) if isinstance(root.op, ops.Activated) else ops.mul
    return _on_integers(op, [levels, other], result)


def _integer_layer(layer: Operation[Op], plan: Plan) -> Value:
    x, _, _, *rest = layer.inputs
    encodings = plan.encodings[layer]
    before = plan.equalized_inputs.get(layer)
    after = plan.equalized_results.get(layer)
    adjustments = layers.Adjustments(
        input_scales=before.scales if before else None,
        output_scales=after.scales if after else None,
        input_means=plan.input_means.get(layer),
        is_by_channel=plan.is_by_channel(layer),
    )
    weights, bias = layers.integer_parameters(layer, encodings.operands[0], adjustments)
    levels = quantized(_divided(x, before.scales) if before else x, encodings.operands[0])
    y = _on_integers(layer.op, [levels, weights, bias, *rest], encodings.result)
    return y * after.scales if after else y


def _divided(x: Value, scales: Array) -> Value:
    """If the layer before has just multiplied by the same scales, neither step is needed."""
    match x:
        case Value(ops.mul, [source, Constant() as factor]) if np.array_equal(factor.array, scales):
            return source
    return x * (1 / scales)
