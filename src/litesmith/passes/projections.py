"""A recurrent layer's input goes through one large matrix product, not one for each step."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Builder, Constant, Op, Operation, Value
from litesmith.passes.affine import LARGEST_MOVED_SHIFT
from litesmith.passes.loop_patterns import row_source
from litesmith.rewrite import Effect, Outcome, RuleSet

rules = RuleSet()


@rules.add(ops.FullyConnected)
def project_whole_sequence(root: Operation[Op], x: Value, *parameters: Value) -> Outcome:
    """A dense layer on each row of a sequence is applied to the whole, outside the loop.

    Before:  fully_connected(sequence[t], w, b)
    After:   fully_connected(sequence, w, b)[t]
    """
    sequence = row_source(x, Builder.current().graph)
    if sequence is None or not all(isinstance(each, Constant) for each in parameters):
        return None
    return ops.Gather()(root.op(sequence, *parameters), x.inputs[1])


@rules.add(ops.FullyConnected, effect=Effect.ROUNDING)
def separate_input_from_state(
    root: Operation[Op], x: Value, weights: Value, bias: Value
) -> Outcome:
    """A dense layer on the concatenation of a row and a state is the sum of one on each."""
    if x.op != ops.Concat(x.rank - 1) or not isinstance(weights, Constant):
        return None
    row, *rest = x.inputs
    width = row.shape[-1]
    if row_source(row, Builder.current().graph) is None or not isinstance(width, int):
        return None
    row_weights = ops.take(weights, 1, ops.Span(0, width))
    state_weights = ops.take(weights, 1, ops.Span(width))
    from_row = root.op(row, row_weights, bias)
    return from_row + ops.FullyConnected().without_bias(ops.concat(rest, -1), state_weights)


@rules.add(ops.add, effect=Effect.ROUNDING)
def bias_into_a_term(root: Operation[Op], total: Value, bias: Value) -> Outcome:
    """A constant that is added to a sum can join the bias of a dense layer in that sum."""
    if total.op != ops.add or total.is_shared or not isinstance(bias, Constant):
        return None
    for term, other in (total.inputs, total.inputs[::-1]):
        is_free = (
            isinstance(term.op, ops.FullyConnected) and not term.is_shared and term is not other
        )
        if not is_free or bias.shape != term.shape[-1:]:
            continue
        if (abs(bias.array) < LARGEST_MOVED_SHIFT).all():
            x, weights, old_bias = term.inputs
            if not isinstance(old_bias, Constant):
                return None
            return ops.FullyConnected()(x, weights, old_bias + bias) + other
    return None
