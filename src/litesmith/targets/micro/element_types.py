"""Exact replacements for the operators that LiteRT Micro has only in other element types."""

from __future__ import annotations

from collections.abc import Callable

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Quantization, Value, constant
from litesmith.ir.types import BOOL, FLOAT32, INT8, INT32, INT64, dtype_named, static, static_shape
from litesmith.ops.operands import Movement
from litesmith.rewrite import Effect, Outcome, RuleSet
from litesmith.targets.target import Target

rules = RuleSet()

INT16 = dtype_named("int16")
UINT8 = dtype_named("uint8")
EXACT_BITS = 24  # of the integers that float32 holds
_MOVING = (Movement, ops.SpaceToDepth, ops.DepthToSpace, ops.SpaceToBatch, ops.BatchToSpace)
_NARROW_BITS = {BOOL: 1, INT8: 8, INT16: 16}


@rules.add(ops.neg)
def expand_negation(_: Operation[Op], x: Value) -> Outcome:
    """LiteRT Micro negates only floats, so -x in int32 becomes x * -1."""
    return x * -1 if x.dtype == INT32 else None


@rules.add(ops.Select)
def select_integers(root: Operation[Op], condition: Value, x: Value, y: Value) -> Outcome:
    """LiteRT Micro has no int32 select, so it becomes y + condition * (x - y).

    If the difference wraps around, the sum wraps back.
    """
    return y + ops.cast(condition, INT32) * (x - y) if x.dtype == INT32 else None


@rules.add(ops.floor_div, ops.floor_mod)
def expand_integer_division(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """LiteRT Micro has no int32 // or %, so they become a truncating division and a correction."""
    if x.dtype != INT32:
        return None
    remainder = x - x / y * y
    is_rounded_up = ops.not_equal(remainder, 0) & ops.not_equal(remainder < 0, y < constant(0))
    quotient = x / y - ops.cast(is_rounded_up, INT32)
    return quotient if root.op == ops.floor_div else x - quotient * y


@rules.add(ops.neg, ops.floor_div, ops.floor_mod)
def widen_to_int32(root: Operation[Op], *operands: Value) -> Outcome:
    """-, // and % on int8 and int16 take the form that they have in int32 on LiteRT Micro."""
    dtype = root.result.dtype
    if dtype not in (INT8, INT16):
        return None
    return ops.cast(root.op(*(ops.cast(x, INT32) for x in operands)), dtype)


@rules.add(ops.Cast)
def dequantize_bytes(root: Operation[ops.Cast], x: Value) -> Outcome:
    """LiteRT Micro cannot cast uint8, so a reshape gives it a scale of 1 to be dequantized with."""
    if x.dtype != UINT8 or root.op.dtype == UINT8 or x.type.quantization:
        return None
    unit = Quantization((1.0,), (0,))
    levels = ops.Quantized(ops.Reshape(), UINT8, unit)(x, ops.shape_of(x))
    return ops.cast(ops.Dequantize(unit)(levels), root.op.dtype)


@rules.add(ops.Gather, ops.GatherNd)
def narrow_indices(root: Operation[Op], x: Value, indices: Value) -> Outcome:
    """LiteRT Micro gathers by int32 only, so int64 indices that never needed 64 bits get 32."""
    if indices.dtype != INT64:
        return None
    match indices:
        case Constant():
            return root.op(x, ops.cast(indices, INT32))
        case Value(ops.Cast(), [source]) if source.dtype in (INT8, INT16, INT32):
            return root.op(x, ops.cast(source, INT32))
        case Value(ops.ArgReduce() as op, [source]):
            return root.op(x, ops.ArgReduce(op.kind, op.axis, INT32)(source))
    return None


@rules.add(*_MOVING, ops.Select, ops.UpdateSlice, ops.ArgReduce)
def choose_in_wider_type(root: Operation[Op], *operands: Value, target: Target) -> Outcome:
    """What only moves or picks bool, int8 or int16 runs in a type that LiteRT Micro has it in."""
    dtype = target.missing_dtype(root)
    if dtype is None or dtype not in _NARROW_BITS:
        return None
    available = target.dtypes_of(root.op, operands)
    wider = next((each for each in (INT8, INT16, INT32, FLOAT32) if each.name in available), None)
    if wider is None or wider.itemsize < dtype.itemsize:
        wider = FLOAT32
    data = root.op.data_operands(operands)
    new = root.op.results(*(ops.cast(x, wider) if i in data else x for i, x in enumerate(operands)))
    return [ops.cast(x, old.dtype) for x, old in zip(new, root.outputs, strict=True)]


@rules.add(*_MOVING, ops.Reduce, ops.Cumsum)
def integers_by_digits(root: Operation[Op], x: Value, *rest: Value, target: Target) -> Outcome:
    """Moves and sums of integers that LiteRT Micro lacks run in float32, a few bits at a time.

    Each group of bits is so small that float32 holds it, and its sum, exactly.
    """
    op = root.op
    is_missing = x.dtype in (INT8, INT16, INT32) and target.missing_dtype(root) is not None
    if not (is_missing and x.type.is_static and len(root.outputs) == 1):
        return None
    terms = 1
    if isinstance(op, ops.Cumsum):
        terms = static(x.shape[op.axis])
    elif isinstance(op, ops.Reduce):
        if op.kind != "sum":
            return None
        terms = static(x.type.size) // max(static(root.result.type.size), 1)
    elif len(op.data_operands([x, *rest])) > 1:
        return None
    bits = EXACT_BITS - terms.bit_length()
    if bits < 1:
        return None

    def in_float(digit: Value) -> Value:
        return ops.cast(op(ops.cast(digit, FLOAT32), *rest), INT32)

    return ops.cast(_by_digits(in_float, ops.cast(x, INT32), _bits_in(x), bits), x.dtype)


def _bits_in(x: Value) -> int:
    source = x.inputs[0] if isinstance(x.op, ops.Cast) else x
    return min(_NARROW_BITS.get(each.dtype, 32) for each in (x, source))


def _by_digits(linear: Callable[[Value], Value], x: Value, width: int, bits: int) -> Value:
    """Division truncates, so every digit has the sign of x. A sum wraps around as x's would."""
    if width <= bits:
        return linear(x)
    upper = x / (1 << bits)
    lower = x - upper * (1 << bits)
    return _by_digits(linear, upper, width - bits, bits) * (1 << bits) + linear(lower)


@rules.add(ops.Reduce, effect=Effect.ROUNDING)
def reduce_by_halves(root: Operation[ops.Reduce], x: Value, *, target: Target) -> Outcome:
    """A product, or an extreme of integers, joins halves until one element is left.

    LiteRT Micro has these only as elementwise operators.
    """
    op = root.op
    join = {"prod": ops.mul, "max": ops.maximum, "min": ops.minimum}.get(op.kind)
    is_missing = op.kind == "prod" or target.missing_dtype(root) is not None
    has_kernels = x.dtype in (FLOAT32, INT8, INT16, INT32)
    if not (join and is_missing and has_kernels and x.type.is_static) or 0 in x.shape:
        return None
    for axis in op.axes:
        leftovers = []
        while half := static(x.shape[axis]) // 2:
            if static(x.shape[axis]) % 2:
                leftovers.append(ops.take(x, axis, ops.Span(2 * half, 2 * half + 1)))
            x = join(*(ops.take(x, axis, ops.Span(start, start + half)) for start in (0, half)))
        for leftover in leftovers:
            x = join(x, leftover)
    return ops.reshape(x, static_shape(root.result.shape))
