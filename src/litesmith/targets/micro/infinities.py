"""Keeps the infinities of sums of exponentials, which LiteRT Micro's additions would saturate.

Such a sum ends with an addition, `max(x, y) + log(...)` or `log(sum(exp(x - m))) + m`, and minus
infinity is its usual result for a probability of zero.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from litesmith import ops
from litesmith.ir import Builder, Constant, Graph, Op, Operation, Use, Value
from litesmith.ops.operands import Movement
from litesmith.rewrite import RuleSet

rules = RuleSet()

LARGEST = float(np.finfo(np.float32).max)
MAX_SELECT_RANK = 4  # in older copies of the runtime
_SATURATING = (ops.add, ops.sub, ops.mul, ops.div)


@rules.add_for_graph
def keep_infinite_log_sum(graph: Graph) -> Iterator[dict[Use, Value]]:
    """The logarithm of a sum of exponentials selects an infinite term, since adding saturates."""
    for operation in graph.operations():
        Builder.current().location = operation.location
        if operation.op == ops.add and not any(map(_guarded_pair, operation.result.users)):
            term = _deciding_term(operation)
        else:
            pair = _guarded_pair(operation)
            term = ops.maximum(*pair) if pair else None
        if term is not None and not _is_saturated_anyway(total := operation.result):
            uses = [Use(u, i) for u in total.users for i, x in enumerate(u.inputs) if x is total]
            yield dict.fromkeys(uses, _infinite_or(term, total))


def _deciding_term(addition: Operation[Op]) -> Value | None:
    """A value that is infinite just where the sum should be, if it is one of exponentials."""
    total = addition.result
    for term, other in (addition.inputs, addition.inputs[::-1]):
        if term.shape != total.shape:
            continue
        match _unshaped(term):
            case Value(ops.log, [sums]) if _is_sum_of_exponentials(sums):
                return term
            # With a constant it is a softplus, which is too common to lengthen.
            case Value(ops.maximum, pair) if not any(isinstance(x, Constant) for x in pair):
                if _is_logarithm(other):
                    return term
    return None


def _is_sum_of_exponentials(x: Value) -> bool:
    match _unshaped(x):
        case Value(ops.Reduce(kind="sum"), [terms]):
            return _unshaped(terms).op == ops.exp
        case Value(ops.absolute, [sums]):  # as JAX writes it
            return _is_sum_of_exponentials(sums)
    return False


def _is_logarithm(x: Value, depth: int = 3) -> bool:
    """Also one to another base, or one that gives way to a series near 1."""
    x = _unshaped(x)
    if depth and (isinstance(x.op, ops.Select) or x.op in (ops.mul, ops.div)):
        return any(_is_logarithm(each, depth - 1) for each in x.inputs)
    return x.op == ops.log


def _guarded_pair(operation: Operation[Op]) -> list[Value]:
    """x and y, if this is JAX's logaddexp, which chooses x + y where x - y is NaN."""
    match operation.op, operation.inputs:
        case ops.Select(), [Value(ops.not_equal, [Value(ops.sub, pair) as a, b]), sums, _]:
            is_guard = a is b and sums.op == ops.add and set(sums.inputs) == set(pair)
            return list(pair) if is_guard and a.shape == operation.result.shape else []
    return []


def _is_saturated_anyway(x: Value, depth: int = 4) -> bool:
    """Whether only further arithmetic reads x, as in a log-softmax."""
    return all(
        user.op in _SATURATING
        or (
            depth > 0
            and isinstance(user.op, Movement)
            and all(_is_saturated_anyway(y, depth - 1) for y in user.outputs)
        )
        for user in x.users
    )


def _unshaped(x: Value) -> Value:
    while isinstance(x.op, ops.Reshape):
        x = x.inputs[0]
    return x


def _infinite_or(term: Value, total: Value) -> Value:
    """The total, but the term where that is infinite. A total of NaN stays."""
    if total.rank > MAX_SELECT_RANK:
        flat = _infinite_or(ops.reshape(term, [-1]), ops.reshape(total, [-1]))
        return ops.reshape(flat, ops.sizes_of(total))
    return ops.select(ops.equal(abs(term), np.inf) & (abs(total) >= LARGEST), term, total)
