"""Exact replacements for the 64-bit operators that LiteRT has no kernel for."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value, constant
from litesmith.ir.types import FLOAT32, INT32, INT32_MAX, INT64, is_float
from litesmith.nn import bits
from litesmith.nn.bits import UINT32, UINT64
from litesmith.nn.functions import whole_power
from litesmith.nn.grids import arange, column
from litesmith.ops.operands import Movement
from litesmith.ops.regions import while_loop
from litesmith.rewrite import Outcome, RuleSet
from litesmith.targets.target import Target

rules = RuleSet()


@rules.add(ops.Cast)
def cast_uint64(root: Operation[ops.Cast], x: Value) -> Outcome:
    """A cast to or from uint64 has no kernel, so it becomes bitcasts and arithmetic."""
    dtype = root.op.dtype
    if UINT64 not in (x.dtype, dtype) or "c" in (x.dtype.kind, dtype.kind):
        return None
    if is_float(dtype):
        return ops.cast(bits.uint64_to_float(x, FLOAT32), dtype)
    if is_float(x.dtype):
        return bits.float_to_uint64(x)
    return bits.from_int64(bits.to_int64(x), dtype)


@rules.add(Movement, ops.Select, ops.add, ops.sub, ops.mul, ops.neg, ops.equal, ops.not_equal)
def uint64_as_int64(root: Operation[Op], *operands: Value, target: Target) -> Outcome:
    """Moving, selecting, +, -, * and equality on uint64 run on int64, which gives the same bits."""
    dtype = target.missing_dtype(root)
    if dtype is None or dtype != UINT64:
        return None
    data = root.op.data_operands(operands)
    new = root.op.results(*(bits.to_int64(x) if i in data else x for i, x in enumerate(operands)))
    return [bits.from_int64(x, UINT64) if x.dtype == INT64 else x for x in new]


@rules.add(ops.maximum, ops.minimum, ops.Reduce)
def uint64_in_order(root: Operation[Op], *operands: Value) -> Outcome:
    """Extremes and reductions of uint64 run on int64. For an extreme, the range is shifted."""
    if operands[0].dtype != UINT64 or root.op.name == "mean":
        return None
    if root.op.name in ("sum", "prod"):
        return bits.from_int64(root.op(bits.to_int64(operands[0])), UINT64)
    return bits.from_int64(root.op(*map(bits.signed_rank, operands)) + bits.INT64_MIN, UINT64)


@rules.add(ops.div, ops.floor_div, ops.floor_mod)
def divide_uint64(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """A quotient or remainder of uint64 has no kernel, so it is computed in int64."""
    if x.dtype != UINT64:
        return None
    quotient = bits.uint64_divide(x, y)
    return x - quotient * y if root.op == ops.floor_mod else quotient


@rules.add(ops.bitwise_xor, ops.right_shift)
def bits_in_two_words(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """A 64-bit xor or right shift has no kernel, so it is computed from 32-bit words."""
    if x.dtype not in (INT64, UINT64):
        return None
    if root.op == ops.right_shift:
        return bits.wide_right_shift(x, y)
    return bits.on_words(root.op, x, y)


@rules.add(ops.div, ops.floor_div)
def long_division(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """A division of int64 or uint32 has no kernel, so it is computed from other operators."""
    if x.dtype not in (INT64, UINT32):
        return None
    divide = bits.wide_divide if root.op == ops.div else bits.wide_floor_divide
    return ops.cast(divide(ops.cast(x, INT64), ops.cast(y, INT64)), x.dtype)


@rules.add(ops.power)
def power_by_squaring(_: Operation[Op], x: Value, exponent: Value) -> Outcome:
    """A power of int64, uint32 or uint64 has no kernel, so it becomes squares and products."""
    if x.dtype not in (INT64, UINT32, UINT64):
        return None
    base = bits.to_int64(x)
    if isinstance(exponent, Constant) and exponent.rank == 0 and exponent.array > 0:
        return bits.from_int64(whole_power(base, int(exponent.array)), x.dtype)
    return bits.from_int64(_computed_power(base, bits.to_int64(exponent)), x.dtype)


def _computed_power(x: Value, exponent: Value) -> Value:
    """Loops over the bits of the exponent. Only 1 and -1 have negative powers that are not 0."""

    def has_bits_left(state: list[Value]) -> Value:
        rest = state[0]
        return ops.reduce_axes("any", rest > 0, range(rest.rank))

    def take_bit(state: list[Value]) -> list[Value]:
        rest, bit, square, product = state
        is_set = ops.not_equal(rest % (bit * 2), 0)
        rest = ops.select(is_set, rest - bit, rest)
        return [rest, bit * 2, square * square, ops.select(is_set, product * square, product)]

    is_negative = exponent < 0
    vanishes = is_negative & ((x > 1) | (x < -1))
    first = ops.select(vanishes, constant(0, INT64), 1)
    rest = ops.select(is_negative, exponent % 2, exponent)
    return while_loop(has_bits_left, take_bit, [rest, constant(1, INT64), x, first])[-1]


@rules.add(ops.SegmentReduce)
def wide_segments(
    root: Operation[ops.SegmentReduce], x: Value, ids: Value, count: Value
) -> Outcome:
    """A segment reduction of int64 or uint32 has no kernel, so it is built from other operators.

    A sum becomes a scatter, a product a masked reduction, and an extreme two reductions in int32.
    """
    if x.dtype not in (INT64, UINT32):
        return None
    rows = ops.regroup(bits.to_int64(x), [ids.rank] + [1] * (x.rank - ids.rank))
    ids = ops.reshape(ops.cast(ids, INT32), [-1])
    if root.op.kind == "segment_sum":
        return ops.cast(_segment_sum(rows, ids, count), x.dtype)
    if root.op.kind == "segment_prod":
        # No kernel multiplies by index, so every segment looks at every row.
        is_member = ops.equal(column(arange(ops.as_size(count))), ids)
        factors = ops.select(ops.expand_dims(is_member, *range(2, rows.rank + 1)), rows, 1)
        return ops.cast(ops.reduce_axes("prod", factors, [1]), x.dtype)
    extreme = _segment_extreme(root.op, rows, ids, count)
    if x.dtype == UINT32:  # an empty segment holds the type's own extreme
        extreme = ops.clip(extreme, *ops.extremes(UINT32))
    return ops.cast(extreme, x.dtype)


def _segment_sum(rows: Value, ids: Value, count: Value) -> Value:
    """Sum by scattering. Rows with a negative id go to an extra segment, which is dropped."""
    spare = ops.select(ids < 0, ops.reshape(count, []), ids)
    shape = ops.vector([ops.as_size(count) + 1, *ops.sizes_of(rows)[1:]])
    return ops.take(ops.ScatterNd()(column(spare), rows, shape), 0, ops.Span(None, -1))


def _segment_extreme(op: ops.SegmentReduce, rows: Value, ids: Value, count: Value) -> Value:
    """Reduce the upper 32 bits, and then the lower 32 bits of the rows that tie on those."""
    lowest = -INT32_MAX - 1
    highest = INT32_MAX
    upper = ops.take(bits.reinterpret(rows, INT32), -1, 1)
    lower = ops.cast(rows % (1 << 32) + lowest, INT32)  # shifted, so that it compares with a sign
    best_upper = op(upper, ids, count)
    is_tied = ops.equal(upper, ops.Gather()(best_upper, ops.maximum(ids, 0)))
    neutral = lowest if op.kind == "segment_max" else highest
    best_lower = op(ops.select(is_tied, lower, neutral), ids, count)
    return ops.cast(best_upper, INT64) * (1 << 32) + (ops.cast(best_lower, INT64) - lowest)
