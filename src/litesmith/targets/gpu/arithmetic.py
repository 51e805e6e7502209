"""Elementwise operators in the types and forms that the accelerator gets right."""

from __future__ import annotations

import math

import numpy as np

from litesmith import ops
from litesmith.diagnostics.locations import name_of
from litesmith.diagnostics.notices import warn
from litesmith.ir import Constant, Op, Operation, Value
from litesmith.ir.types import BOOL, FLOAT16, FLOAT32, INT32, dtype_name
from litesmith.nn.functions import whole_power
from litesmith.ops.operands import Movement, scalar
from litesmith.rewrite import Effect, Outcome, RuleSet

rules = RuleSet()

MAX_MULTIPLIED_EXPONENT = 64
_BYTES = ("int8", "uint8")
_COMPUTING = (ops.Elementwise, ops.Select, ops.Reduce, ops.ArgReduce, ops.Cumsum, ops.MatMul)


@rules.add(*_COMPUTING, Movement, ops.LeakyRelu, ops.AlongLastAxis, effect=Effect.ROUNDING)
def compute_in_32_bits(root: Operation[Op], *operands: Value) -> Outcome:
    """An operator on float16 or bytes runs in 32 bits, since the GPU only casts those types."""
    data = root.op.data_operands(operands)
    first = operands[data[0]]
    is_narrow = first.dtype == FLOAT16 or dtype_name(first.dtype) in _BYTES
    if not is_narrow or first.type.quantization or isinstance(root.op, ops.Reshape):
        return None
    wide = FLOAT32 if first.dtype == FLOAT16 else INT32
    results = root.op.results(
        *(ops.cast(x, wide) if i in data else x for i, x in enumerate(operands))
    )
    return [ops.cast(new, old.dtype) for new, old in zip(results, root.outputs, strict=True)]


@rules.add(ops.Cast)
def wrap_before_cast(root: Operation[ops.Cast], x: Value) -> Outcome:
    """An integer is wrapped around before a cast to a byte, since the GPU would clip it."""
    dtype = root.op.dtype
    if dtype_name(dtype) not in _BYTES or dtype_name(x.dtype) not in ("int32", *_BYTES):
        return None
    lowest = int(np.iinfo(dtype).min)
    wrapped = x.inputs[0] if lowest and x.op == ops.add and scalar(x.inputs[1]) == lowest else x
    if wrapped.op == ops.floor_mod and scalar(wrapped.inputs[1]) == 256:
        if wrapped is not x or not lowest:
            return None
    x = ops.cast(x, INT32)
    return ops.cast((x - lowest) % 256 + lowest if lowest else x % 256, dtype)


@rules.add(ops.squared_difference)
def square_integer_difference(_: Operation[Op], x: Value, y: Value) -> Outcome:
    """The GPU has no squared difference of integers, so it becomes a product."""
    return (x - y) * (x - y) if x.dtype == INT32 else None


@rules.add(ops.bitwise_xor)
def xor_of_flags(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """The GPU has no bitwise operators, but on masks of 0 and 1 an xor is a comparison."""
    is_flags = _is_zero_or_one(x) and _is_zero_or_one(y)
    return ops.cast(ops.not_equal(x, y), root.result.dtype) if is_flags else None


def _is_zero_or_one(x: Value) -> bool:
    match x:
        case Constant():
            return bool(np.isin(x.array, (0, 1)).all())
        case Value(ops.Cast() | ops.Reshape() | ops.Transpose() | ops.Slice(), [source, *_]):
            return _is_zero_or_one(source)
    return x.dtype == BOOL


@rules.add(ops.LeakyRelu)
def steep_leaky_relu(root: Operation[ops.LeakyRelu], x: Value) -> Outcome:
    """A slope outside 0 to 1 is written out, since the GPU computes max(x, slope * x)."""
    return None if 0 <= root.op.alpha <= 1 else ops.relu(x) + ops.minimum(x, 0) * root.op.alpha


@rules.add(ops.prelu)
def prelu_by_channel(root: Operation[Op], x: Value, slope: Value) -> Outcome:
    """A PReLU gets one constant slope for each channel, as the GPU requires, or is written out."""
    channels = x.shape[-1] if x.rank else None
    if isinstance(slope, Constant) and isinstance(channels, int) and x.shape == root.result.shape:
        if slope.shape == (channels,):
            return None
        if slope.size == 1 or (slope.size == channels == slope.shape[-1]):
            return root.op(x, ops.broadcast_to(ops.reshape(slope, [slope.size]), [channels]))
    return ops.relu(x) + ops.minimum(x, 0) * slope


@rules.add(ops.power, effect=Effect.ROUNDING)
def power_of_magnitude(_: Operation[Op], x: Value, exponent: Value) -> Outcome:
    """A power is multiplied out or taken of |x|, since the GPU's needs a positive base."""
    number = scalar(exponent)
    if number is not None and number.is_integer() and abs(number) <= MAX_MULTIPLIED_EXPONENT:
        if number < 0 and x.dtype != FLOAT32:
            return None
        base = ops.expand_dims(x, *range(exponent.rank - x.rank))
        product = whole_power(base, int(abs(number)))
        return 1 / product if number < 0 else product
    is_root = isinstance(exponent, Constant) and bool((exponent.array % 1 != 0).all())
    if x.dtype != FLOAT32 or is_root or _is_positive(x):
        return None
    # A negative base with a fractional exponent has no real power, so any answer will do.
    magnitude = ops.power(_nonzero_magnitude(x), exponent)
    of_zero = ops.select(exponent < 0, np.inf, ops.cast(ops.equal(exponent, 0), FLOAT32))
    is_negative = (x < 0) & ops.equal(exponent % 2, 1)
    return ops.select(ops.equal(x, 0), of_zero, ops.select(is_negative, -magnitude, magnitude))


def _nonzero_magnitude(x: Value) -> Value:
    """|x|, and 1 where x is 0."""
    return abs(x) + ops.cast(ops.equal(x, 0), FLOAT32)


def _is_positive(x: Value) -> bool:
    match x:
        case Constant():
            return bool((x.array > 0).all())
        case Value(
            ops.add, [Value(ops.absolute, [a]), Value(ops.Cast(), [Value(ops.equal, pair)])]
        ):
            return pair[0] is a and scalar(pair[1]) == 0
    return False


@rules.add(ops.atan2, effect=Effect.ROUNDING)
def atan2_in_one_quadrant(root: Operation[Op], y: Value, x: Value) -> Outcome:
    """atan2 is taken of positive numbers and mirrored, since the GPU's is wrong on the axes."""
    if x.dtype != FLOAT32 or x.shape != y.shape or (_is_positive(x) and _is_positive(y)):
        return None
    angle = root.op(_nonzero_magnitude(y), _nonzero_magnitude(x))
    angle = ops.select(ops.equal(y, 0), 0.0, ops.select(ops.equal(x, 0), math.pi / 2, angle))
    angle = ops.select(x < 0, math.pi - angle, angle)
    return ops.select(y < 0, -angle, angle)


@rules.add(ops.floor_mod)
def warn_of_coarse_remainder(root: Operation[Op], x: Value, y: Value) -> None:
    """A float remainder gets a warning that names its node, unless it is by a power of two."""
    if x.dtype == FLOAT32 and not _divides_exactly(y):
        warn(
            f"the GPU rounds the remainder at '{name_of(root.location)}' as x - floor(x / y) * y, "
            "so it is wrong for a large x, and off by y near a multiple: use integers if you can"
        )


def _divides_exactly(divisor: Value) -> bool:
    """Whether it is a constant of powers of two and infinities."""
    if not isinstance(divisor, Constant):
        return False
    mantissas, _ = np.frexp(divisor.array)
    return bool(np.isin(abs(mantissas), (0.5, np.inf)).all())


@rules.add(ops.floor_mod)
def remainder_of_small_dividend(_: Operation[Op], x: Value, y: Value) -> Outcome:
    """x % y is x or x + y where |x| < |y|, since the GPU's is NaN for an infinite divisor."""
    if x.dtype != FLOAT32 or _is_finite(y):
        return None
    wrapped = ops.select(ops.sign(x) * ops.sign(y) < 0, x + y, x)
    return ops.select(abs(x) < abs(y), wrapped, x - ops.floor(x / y) * y)


def _is_finite(x: Value) -> bool:
    match x:
        case Constant():
            return bool(np.isfinite(x.array).all())
        case Value(ops.Cast() | ops.Reshape() | ops.absolute, [source, *_]):
            return _is_finite(source)
    return x.dtype.kind in "biu"


@rules.add(ops.not_equal)
def not_equal_by_negation(_: Operation[Op], x: Value, y: Value) -> Outcome:
    """x != y on floats becomes not (x == y), since the GPU's is false for NaN."""
    if x.dtype != FLOAT32:
        return None
    return ~(x <= np.inf) if x is y else ~ops.equal(x, y)


@rules.add(ops.Select)
def select_in_full(root: Operation[Op], condition: Value, *choices: Value) -> Outcome:
    """A choice is broadcast to the result's shape, since the GPU broadcasts only scalars."""
    shape = root.result.shape

    def is_taken(x: Value) -> bool:
        return x.shape == shape or (isinstance(x, Constant) and not x.rank)

    if all(map(is_taken, choices)) or not root.result.type.is_static:
        return None
    sizes = ops.sizes_of(root.result)
    if any(isinstance(x, Constant) and x.size == 1 for x in choices if not is_taken(x)):
        condition = ops.expand_dims(condition, *range(len(shape) - condition.rank))
        return root.op(condition, *(ops.reshape(x, []) if x.type.size == 1 else x for x in choices))
    return root.op(condition, *(x if is_taken(x) else ops.broadcast_to(x, sizes) for x in choices))
