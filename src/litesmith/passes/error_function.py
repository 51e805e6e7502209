"""Recovers erfc from the polynomials that XLA and JAX write for it, so that a GELU is found."""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.ir import Array, Constant, Op, Operation, Value
from litesmith.ir.folding import evaluate
from litesmith.ir.types import FLOAT32
from litesmith.ops.operands import scalar
from litesmith.rewrite import Effect, Miss, Outcome, RuleSet

rules = RuleSet()

MIN_OPERATIONS = 20
MAX_OPERATIONS = 120
TOLERANCE = 5e-7


@rules.add(ops.Select, effect=Effect.ROUNDING)
def polynomial_erfc(root: Operation[Op], condition: Value, *_: Value) -> Outcome:
    """One polynomial for |x| < 1 and others beyond, whose values are those of erfc, are erfc."""
    match condition:
        case Value(ops.less, [Value(ops.absolute, [x]), bound]) if scalar(bound) == 1:
            steps = _function_of(x, root.result)
        case _:
            return None
    if steps is None or x.dtype != FLOAT32 or root.result.shape != x.shape:
        return None
    far = np.geomspace(12, 1e30, 64)
    points = np.concatenate([np.linspace(-12, 12, 4801), far, -far]).astype(FLOAT32)
    arrays: dict[Value, Array] = {x: points}
    for step in steps:
        operands = [
            y.array.reshape(()) if isinstance(y, Constant) else arrays[y] for y in step.inputs
        ]
        (arrays[step.result],) = evaluate(step.op, operands, [step.result.type])
    if not np.allclose(arrays[root.result], ops.erfc.evaluate(points), 0, TOLERANCE):
        return Miss("its values are not those of erfc")
    return ops.erfc(x)


def _function_of(x: Value, y: Value) -> list[Operation[Op]] | None:
    """The elementwise operations that make `y` from `x` and numbers alone, in order."""
    steps: dict[Operation[Op], None] = {}

    def is_function(value: Value, depth: int) -> bool:
        if value is x or value.producer in steps or scalar(value) is not None:
            return True
        is_elementwise = isinstance(value.op, ops.Elementwise | ops.Select | ops.LeakyRelu)
        if not (value.producer and is_elementwise) or depth + len(steps) > MAX_OPERATIONS:
            return False
        if not all(is_function(operand, depth + 1) for operand in value.inputs):
            return False
        steps[value.producer] = None
        return True

    return list(steps) if is_function(y, 0) and len(steps) >= MIN_OPERATIONS else None
