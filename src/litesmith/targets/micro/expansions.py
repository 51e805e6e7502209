"""Writes out the operators that LiteRT Micro has no kernel for."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value, constant
from litesmith.ir.types import FLOAT32, static, static_shape
from litesmith.nn import functions, grids
from litesmith.ops.operands import scalar
from litesmith.rewrite import Effect, Outcome, RuleSet
from litesmith.targets.micro.limits import MAX_PARTS

rules = RuleSet()
optimizing_rules = RuleSet()


@rules.add(ops.gelu, ops.gelu_tanh, effect=Effect.ROUNDING)
def expand_gelu(root: Operation[Op], x: Value) -> Outcome:
    """LiteRT Micro has no GELU, so it becomes its formula, with erfc or a sigmoid."""
    if root.op == ops.gelu:
        return x * 0.5 * functions.erfc(x * -math.sqrt(0.5))
    return x * ops.sigmoid(x * (1 + 0.044715 * ops.square(x)) * math.sqrt(8 / math.pi))


@rules.add(ops.sign)
def expand_sign(_: Operation[Op], x: Value) -> Outcome:
    """LiteRT Micro has no sign, so it becomes (x > 0) - (x < 0)."""
    return ops.cast(x > 0, x.dtype) - ops.cast(x < 0, x.dtype)


@rules.add(ops.relu_n1_to_1)
def expand_unit_clamp(_: Operation[Op], x: Value) -> Outcome:
    """LiteRT Micro has no clamp to [-1, 1], so it becomes a maximum and a minimum."""
    return ops.clip(x, -1, 1)


@rules.add(ops.power, effect=Effect.ROUNDING)
def expand_power(_: Operation[Op], x: Value, y: Value) -> Outcome:
    """LiteRT Micro has no power, so x ** c for a constant c becomes products or exp(log(x) * c)."""
    exponent = scalar(y)
    if exponent is None or x.dtype != FLOAT32 or y.rank > x.rank or not math.isfinite(exponent):
        return None
    if not exponent.is_integer():
        return ops.exp(ops.log(x) * exponent)
    if exponent == 0:
        return ops.full_like(x, 1)
    product = x
    for bit in f"{abs(int(exponent)):b}"[1:]:  # square and multiply, after the leading 1
        product = ops.square(product)
        if bit == "1":
            product = product * x
    return product if exponent >= 0 else 1 / product


@rules.add(ops.power, effect=Effect.ROUNDING)
def expand_any_power(_: Operation[Op], x: Value, y: Value) -> Outcome:
    """Any other float power becomes exp(log|x| * y), with the sign that a negative x gives it."""
    if x.dtype != FLOAT32:
        return None
    is_one = ops.equal(y, 0) | ops.equal(abs(x), 1)  # where the product could be 0 * infinity
    size = ops.select(is_one, 1.0, ops.exp(ops.log(abs(x)) * y))
    if isinstance(x, Constant) and (x.array >= 0).all():
        return size
    is_even = ops.equal(ops.floor(y * 0.5) * 2, y)
    sign = ops.select(is_even, 1.0, ops.select(ops.equal(ops.floor(y), y), -1.0, math.nan))
    return ops.select(x < 0, size * sign, size)


@rules.add(ops.LocalResponseNormalization, effect=Effect.ROUNDING)
def expand_response_norm(root: Operation[ops.LocalResponseNormalization], x: Value) -> Outcome:
    """LiteRT Micro has no local response norm, so an average pool sums along the channels."""
    op = root.op
    if not x.type.is_static:
        return None
    shape = static_shape(x.shape)
    radius = min(op.radius, shape[-1])
    width = 2 * radius + 1
    squares = ops.reshape(ops.square(x), [1, -1, shape[-1], 1])
    padded = ops.Pad()(squares, [[0, 0], [0, 0], [radius, radius], [0, 0]], 0.0)
    means = ops.Pool((1, 1), (1, 1), "valid", "average_pool", (1, width))(padded)
    return x * ops.power(ops.reshape(means, shape) * (op.alpha * width) + op.bias, -op.beta)


@rules.add(ops.Tile)
def expand_tile(root: Operation[Op], x: Value, _: Value) -> Outcome:
    """LiteRT Micro has no tile, so it becomes concatenations of the operand with itself."""
    for axis, size in enumerate(root.result.shape):
        if size != x.shape[axis]:
            x = ops.concat([x] * (static(size) // static(x.shape[axis])), axis)
    return x


@rules.add(ops.Concat)
def join_a_few_at_a_time(root: Operation[ops.Concat], *parts: Value) -> Outcome:
    """LiteRT Micro joins at most ten parts, so a longer concatenation becomes nested ones."""
    if len(parts) <= MAX_PARTS:
        return None
    groups = [list(parts[i : i + MAX_PARTS]) for i in range(0, len(parts), MAX_PARTS)]
    return ops.concat([ops.concat(group, root.op.axis) for group in groups], root.op.axis)


@rules.add(ops.Reduce)
def expand_any(root: Operation[ops.Reduce], x: Value) -> Outcome:
    """LiteRT Micro has no `any` reduction, so it becomes `not all(not x)`."""
    op = root.op
    return ~ops.Reduce("all", op.axes, op.keep_dims)(~x) if op.kind == "any" else None


@rules.add(ops.OneHot)
def expand_one_hot(
    root: Operation[ops.OneHot], indices: Value, _: Value, *values: Value
) -> Outcome:
    """LiteRT Micro has no one-hot, so it becomes a comparison with each class and a select."""
    axis = root.op.axis
    shape = static_shape(root.result.shape)
    classes = ops.reshape(
        grids.arange(shape[axis], indices.dtype), [-1, *[1] * (indices.rank - axis)]
    )
    return ops.select(ops.equal(ops.expand_dims(indices, axis), classes), *values)


@rules.add(ops.SpaceToBatch)
def pad_before_batching(root: Operation[Op], x: Value, margins: Value) -> Outcome:
    """LiteRT Micro's space-to-batch pads with whatever its arena held, so a pad comes first."""
    if not (isinstance(margins, Constant) and margins.array.any()):
        return None
    rows = [[0, 0], *margins.array.tolist()]
    rows += [[0, 0]] * (x.rank - len(rows))
    padded = ops.Pad()(x, rows, constant(0, x.dtype))
    return root.op(padded, constant(np.zeros_like(margins.array)))


@rules.add(ops.add, either_order=True)
def keep_infinite_mask(root: Operation[Op], x: Value, mask: Value) -> Outcome:
    """An output that adds a mask of infinities selects them, since LiteRT Micro's sums saturate."""
    is_output = any(user.op is None for user in root.result.users)
    if not (is_output and isinstance(mask, Constant) and mask.dtype == FLOAT32):
        return None
    is_infinite = np.isinf(mask.array)
    if not is_infinite.any():
        return None
    finite = constant(np.where(is_infinite, 0, mask.array), FLOAT32)
    return ops.select(constant(is_infinite), mask, x + finite)


@optimizing_rules.add(ops.sqrt, effect=Effect.ROUNDING)
def l2_pool(root: Operation[Op], x: Value) -> Outcome:
    """The root of an average pool of squares becomes one L2 pool on LiteRT Micro.

    The other targets keep the three operators, which XNNPACK runs faster.
    """
    match x:
        case Value(ops.Pool(kind="average_pool") as pool, [Value(ops.square, [source]) as squares]):
            if x.rank == 4 and not (x.is_shared or squares.is_shared):
                return replace(pool, kind="l2_pool")(source)
    return None
