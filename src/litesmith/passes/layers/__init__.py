"""Recovers the layers that a source writes as plain operators, and decomposes them at the end."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Operation, Value
from litesmith.nn.head_groups import product_by_groups, shared_heads
from litesmith.passes.layers import attention, guards, norms, recurrent
from litesmith.rewrite import Outcome, RuleSet

RECOVERING_RULES = [*norms.rules, *guards.rules, *attention.rules, *recurrent.rules]
WRITING_RULES = RuleSet()


@WRITING_RULES.add(ops.Composite)
def write_out_layer(root: Operation[ops.Composite], *operands: Value) -> Outcome:
    """A norm, attention or a recurrent layer becomes the operators that LiteRT has."""
    return root.op.written_out(*operands)


@WRITING_RULES.add(ops.MatMul)
def multiply_by_groups(root: Operation[ops.MatMul], x: Value, y: Value) -> Outcome:
    """Heads that share keys or values are multiplied together, so that nothing is repeated."""
    if root.op.transpose_x or min(x.rank, y.rank) < 3 or x.shape[-3] != y.shape[-3]:
        return None
    shared = shared_heads(y)
    return None if shared is None else product_by_groups(root.op, x, shared)
