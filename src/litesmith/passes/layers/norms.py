"""Recovers layer norm and RMS norm from the forms that `passes/reductions.py` leaves.

Before:  c = x - mean(x);  c * rsqrt(mean(square(c)) + epsilon)
After:   layer_norm(x)
"""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value
from litesmith.ir.types import FLOAT32
from litesmith.nn.normalization import Norm
from litesmith.ops.operands import scalar
from litesmith.passes.algebra import is_square_of
from litesmith.rewrite import Effect, Miss, Outcome, RuleSet

rules = RuleSet()


@rules.add(ops.mul, ops.div, effect=Effect.ROUNDING, either_order=True)
def recover_norm(root: Operation[Op], x: Value, factor: Value) -> Outcome:
    """x / sqrt(mean(x * x) + epsilon) is an RMS norm, or a layer norm if x is centered."""
    scale = None
    inner = [factor]
    if root.op == ops.mul and factor.op == ops.mul and isinstance(factor.inputs[1], Constant):
        factor, scale = factor.inputs
        inner.append(factor)
    is_inverse_root = root.op == ops.mul and factor.op == ops.rsqrt
    is_divisor = root.op == ops.div and factor.op == ops.sqrt and x is root.inputs[0]
    if not (is_inverse_root or is_divisor) or x.dtype != FLOAT32:
        return None
    match factor.inputs[0]:
        case Value(ops.add, [Value(ops.Reduce("mean", axes, True), [squares]) as mean, guard]):
            epsilon = scalar(guard)
        case _:
            return None
    if not is_square_of(x, squares) or epsilon is None or guard.rank > x.rank:
        return None
    if not epsilon > 0:
        return Miss("no positive epsilon keeps the root from zero")
    if any(each.is_shared for each in (*inner, *factor.inputs, mean, squares)):
        return Miss("the statistics have other readers")
    match x:
        case Value(ops.sub, [source, center]) if _is_mean_of(source, center, axes):
            return Norm("layer_norm", axes, epsilon).apply(source, scale=scale)
    return Norm("rms_norm", axes, epsilon).apply(x, scale=scale)


def _is_mean_of(x: Value, mean: Value, axes: tuple[int, ...]) -> bool:
    return mean.op == ops.Reduce("mean", axes, True) and mean.inputs[0] is x
