"""A recurrent layer's input goes through one large matrix product, not one for each step."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Builder, Constant, Op, Operation, Value
from litesmith.passes.loop_patterns import row_source
from litesmith.rewrite import Effect, Outcome, RuleSet

rules = RuleSet()


@rules.add(ops.FullyConnected)
def project_whole_sequence(root: Operation[Op], x: Value, *parameters: Value) -> Outcome:
    """A dense layer on each row of a sequence is one on the sequence, which leaves the loop."""
    sequence = row_source(x, Builder.current().graph)
    if sequence is None or not all(isinstance(each, Constant) for each in parameters):
        return None
    return ops.Gather()(root.op(sequence, *parameters), x.inputs[1])


@rules.add(ops.FullyConnected, effect=Effect.ROUNDING)
def separate_input_from_state(
    root: Operation[Op], x: Value, weights: Value, bias: Value
) -> Outcome:
    """A dense layer on a row and a state side by side is the sum of one on each."""
    if x.op != ops.Concat(x.rank - 1) or not isinstance(weights, Constant):
        return None
    row, *rest = x.inputs
    width = row.shape[-1]
    if row_source(row, Builder.current().graph) is None or not isinstance(width, int):
        return None
    own, others = (ops.take(weights, 1, span) for span in (ops.Span(0, width), ops.Span(width)))
    return root.op(row, own, bias) + ops.FullyConnected().without_bias(ops.concat(rest, -1), others)


@rules.add(ops.add, effect=Effect.ROUNDING)
def bias_into_a_term(root: Operation[Op], total: Value, bias: Value) -> Outcome:
    """A constant that is added to a sum can join the bias of a dense layer in that sum."""
    if total.op != ops.add or total.is_shared or not isinstance(bias, Constant):
        return None
    for term, other in (total.inputs, total.inputs[::-1]):
        is_free = (
            isinstance(term.op, ops.FullyConnected) and not term.is_shared and term is not other
        )
        if is_free and bias.shape == term.shape[-1:] and (abs(bias.array) < 256).all():
            x, weights, own = term.inputs
            return (
                ops.FullyConnected()(x, weights, own + bias) + other
                if isinstance(own, Constant)
                else None
            )
    return None
