"""An operator between a dequantization and a quantization runs on the integers themselves."""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, DType, Op, Operation, Quantization, Value, constant
from litesmith.ir.types import FLOAT32, INT8, INT32
from litesmith.kernels import FixedScale, Integers, kernel_for
from litesmith.ops.operands import is_all
from litesmith.precision.weights import kernel_of
from litesmith.rewrite import Effect, Miss, Outcome, RuleSet
from litesmith.targets.target import Target

rules = RuleSet()

UINT8 = np.dtype(np.uint8)
_NEED_RANGE = (
    Integers.ANY_SCALE,
    Integers.ANY_SCALE_IN_INT8,
    Integers.SHARED_SCALE,
    Integers.WEIGHTED,
)


def _integers(op: Op) -> Integers | FixedScale:
    """How the operator's kernel takes quantized tensors. These three uses of one stay float."""
    stays_float = isinstance(op, ops.Window | ops.StridedSlice) or op == ops.gelu_tanh
    kernel = None if stays_float else kernel_for(op)
    return kernel.integers if kernel else Integers.NONE


def needs_range(op: Op, target: Target) -> bool:
    """Whether there is an integer kernel, which must be told its result's range."""
    op = kernel_of(op)
    if _lacks_kernel(op, INT8, target):
        return False
    return op == ops.square or _integers(op) in _NEED_RANGE


def _lacks_kernel(op: Op, dtype: DType, target: Target) -> bool:
    kernel = kernel_for(op)
    mode = "int8" if dtype.itemsize == 1 else "int16x8"
    return kernel is not None and target.lacks_integer_kernel(kernel.name, mode)


def own_range(op: Op, x: Value) -> tuple[DType, Quantization] | None:
    """The range that a kernel gives its result, if its first operand is quantized."""
    source, integers = stored(x), _integers(kernel_of(op))
    if source is None or source.dtype not in (INT8, UINT8) or not source.type.quantization:
        return None
    if isinstance(integers, FixedScale):
        scale, zero_point = integers
        return source.dtype, Quantization((scale,), (zero_point + 128 * (source.dtype == UINT8),))
    return (source.dtype, source.type.quantization) if integers is Integers.INTERPOLATES else None


def stored(x: Value) -> Value | None:
    """The integers behind a dequantized value, if they have one scale."""
    match x:
        case Value(ops.Dequantize(quantization), [source]) if len(quantization.scales) == 1:
            return source if source.type.quantization == quantization else None
    return None


def _rescaled(x: Value, op: ops.Quantize) -> Value:
    if (x.dtype, x.type.quantization) == (op.dtype, op.quantization):
        return x
    if isinstance(x, Constant) and x.type.quantization:
        return op(ops.Dequantize(x.type.quantization).evaluate(x.array))
    return op(x)


@rules.add(ops.Quantize, effect=Effect.ROUNDING)
def requantize(root: Operation[ops.Quantize], x: Value) -> Outcome:
    """From one scale to another needs no floats."""
    source = x if x.type.quantization else stored(x)
    return (
        None
        if source is None or len(root.op.quantization.scales) > 1
        else _rescaled(source, root.op)
    )


@rules.add(Op)
def choose_among_integers(root: Operation[Op], *operands: Value, target: Target) -> Outcome:
    """Moving or picking elements works on their stored form too."""
    op = root.op
    if _integers(op) is not Integers.SELECTS or (x := stored(operands[0])) is None:
        return None
    quantization = x.type.quantization
    if _lacks_kernel(op, x.dtype, target) or (
        isinstance(x, Constant) and not isinstance(op, ops.Gather)
    ):
        return None
    if not quantization or (isinstance(op, ops.Pad) and not is_all(operands[2], 0)):
        return None
    kernel = ops.Quantized(op, x.dtype, quantization) if isinstance(op, ops.Pad) else op
    results = kernel.results(x, *operands[1:])
    return [ops.Dequantize(quantization)(result) for result in results]


@rules.add(ops.ArgReduce)
def find_among_integers(root: Operation[Op], x: Value) -> Outcome:
    """The largest real number has the largest level."""
    source = stored(x)
    return root.op(source) if source is not None and source.dtype.itemsize == 1 else None


@rules.add(ops.Quantize)
def quantize_before_moving(root: Operation[ops.Quantize], x: Value) -> Outcome:
    """So that the quantization meets the layer that computed the numbers."""
    if isinstance(x.op, ops.Reshape | ops.Transpose | ops.Squeeze | ops.ExpandDims):
        if not x.is_shared and x.dtype == FLOAT32 and len(root.op.quantization.scales) == 1:
            return x.op(root.op(x.inputs[0]), *x.inputs[1:])
    return None


@rules.add(ops.Quantize, effect=Effect.ROUNDING)
def integer_kernel(root: Operation[ops.Quantize], x: Value, *, target: Target) -> Outcome:
    """With trained or measured ranges on both sides, an operator runs on integers."""
    op, quantize = x.op, root.op
    if op is None or op.is_opaque or x.dtype != FLOAT32 or quantize.dtype not in (INT8, UINT8):
        return None
    if own := x.inputs and own_range(op, x.inputs[0]):
        source = x.inputs[0].inputs[0]
        return _rescaled(ops.Quantized(op, *own)(source, *x.inputs[1:]), quantize)
    if not needs_range(op, target) or len(quantize.quantization.scales) > 1:
        return None
    if x.is_shared:
        return Miss("the result is also read before it is quantized")
    kernel, integers = kernel_of(op), _integers(kernel_of(op))
    if isinstance(kernel, ops.Weighted):
        operands = _layer_operands(kernel, quantize.dtype, *x.inputs)
    elif quantize.dtype == UINT8 and integers is Integers.ANY_SCALE_IN_INT8:
        return None
    else:
        op, reals = (ops.mul, [*x.inputs] * 2) if op == ops.square else (op, list(x.inputs))
        found = [_as_levels(each, quantize.dtype) for each in reals]
        operands = [each for each in found if each is not None]
        if len(operands) < len(found) or all(isinstance(each, Constant) for each in operands):
            return Miss("an operand has no range")
        if integers is Integers.SHARED_SCALE:
            operands = [_rescaled(each, quantize) for each in operands]
    if not operands or any(each.rank > 4 for each in operands):
        return Miss("an operand has no range that the kernel takes")
    return ops.Quantized(op, quantize.dtype, quantize.quantization)(*operands)


def _as_levels(x: Value, dtype: DType) -> Value | None:
    if isinstance(x, Constant) and x.size and np.isfinite(x.array).all():
        low, high = float(x.array.min()), float(x.array.max())
        return ops.Quantize(dtype, spanning(low, high, dtype))(x)
    source = stored(x)
    return source if source is not None and source.dtype == dtype else None


def spanning(low: float, high: float, dtype: DType) -> Quantization:
    """Eight-bit levels from `low` to `high`, widened so that zero is one of them."""
    low, high = min(low, 0), max(high, 0)
    scale = float(np.float32((high - low) / 255)) or 1.0
    return Quantization((scale,), (int(np.iinfo(dtype).min) + round(-low / scale),))


def _layer_operands(
    op: ops.Weighted, dtype: DType, x: Value, weights: Value, bias: Value, *rest: Value
) -> list[Value]:
    """None of them, if the kernel would not take them."""
    source = stored(x)
    if source is None or source.dtype != dtype or not source.type.quantization:
        return []
    match weights:
        case Value(ops.Dequantize(steps), [Constant() as levels]) if levels.dtype == dtype:
            by_channel = len(steps.scales) > 1
        case _:
            return []
    if by_channel and (dtype != INT8 or steps.axis != op.weights_output_axis % weights.rank):
        return []
    if dtype == INT8 and any(steps.zero_points):
        return []
    match bias:
        case Value(ops.Dequantize() as read, [Constant() as given]):
            reals = read.evaluate(given.array)
        case Constant():
            reals = bias.array
        case _:
            return []
    scales = np.array(steps.scales, FLOAT32) * np.float32(source.type.quantization.scales[0])
    counts = np.rint(reals / scales.astype(float))
    if not np.all(np.abs(counts) < 1 << 30):
        return []
    quantization = Quantization(tuple(scales.tolist()), (0,) * len(scales))
    return [source, levels, constant(counts, INT32, quantization), *rest]
