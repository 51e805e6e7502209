"""Removes the guard with which PyTorch turns the NaN of a wholly masked row into zeros.

XNNPACK has neither its comparison nor its selection, so it would cut each layer in two.

Before:  w = softmax(scores + mask);  select(w != w, 0, w)
After:   softmax(scores + finite_mask) * has_a_key
"""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value
from litesmith.ir.types import FLOAT32
from litesmith.ops.operands import is_all
from litesmith.rewrite import Effect, Miss, Outcome, RuleSet

rules = RuleSet()


@rules.add(ops.Select, effect=Effect.ROUNDING)
def mask_instead_of_guard(root: Operation[Op], condition: Value, x: Value, y: Value) -> Outcome:
    """The rows of a softmax that are wholly masked follow from the mask, without a test for NaN."""
    is_negated = x.op == ops.Softmax()
    zero = y if is_negated else x
    weights = x if is_negated else y
    if weights.op != ops.Softmax() or weights.dtype != FLOAT32 or not is_all(zero, 0):
        return None
    if weights.shape != root.result.shape:
        return None
    (masked,) = weights.inputs
    if is_negated:
        is_guard = _tested_rows(condition, "any", ops.not_equal) is masked
    else:
        is_guard = _finds_empty_rows(condition, weights)
    if not is_guard:
        return None
    from litesmith.nn.attention_masks import is_finite, scores_and_mask, softmax_or_zeros

    tests_nan = not is_negated and _tested_rows(condition, "all", ops.equal) is None
    if tests_nan and not is_finite(masked) and scores_and_mask(masked) is None:
        return Miss("the scores are no product with one mask, so their NaN may have another cause")
    return softmax_or_zeros(masked)


def _finds_empty_rows(condition: Value, weights: Value) -> bool:
    (masked,) = weights.inputs
    if condition.op != ops.logical_or:
        return (
            _is_nan_test(condition, weights) or _tested_rows(condition, "all", ops.equal) is masked
        )
    # The ONNX reader adds the rows that the mask hides, since LiteRT may not give their NaN.
    is_nan, hidden = condition.inputs
    if not _is_nan_test(is_nan, weights) or masked.op != ops.add:
        return False
    if isinstance(hidden, Constant):
        biases = (each.array for each in masked.inputs if isinstance(each, Constant) and each.rank)
        return any(
            np.array_equal(hidden.array, np.isneginf(b).all(-1, keepdims=True)) for b in biases
        )
    return _tested_rows(hidden, "all", ops.equal) in masked.inputs


def _is_nan_test(condition: Value, x: Value) -> bool:
    return condition.op == ops.not_equal and list(condition.inputs) == [x, x]


def _tested_rows(condition: Value, kind: str, comparison: Op) -> Value | None:
    """The value whose rows the condition compares with minus infinity, for all or any elements."""
    match condition:
        case Value(ops.Reduce() as op, [Value(found, [x, bound])]) if found == comparison:
            is_by_row = op.axes == (x.rank - 1,) and op.keep_dims
            return x if op.kind == kind and is_by_row and is_all(bound, -np.inf) else None
    return None
