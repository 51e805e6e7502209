"""Recovers the layers that a source writes as plain operators, and decomposes them at the end."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Operation, Value
from litesmith.passes.layers import attention, norms, recurrent
from litesmith.rewrite import Outcome, RuleSet

RECOVERING_RULES = [*norms.rules, *attention.rules, *recurrent.rules]
WRITING_RULES = RuleSet()


@WRITING_RULES.add(ops.Composite)
def write_out_layer(root: Operation[ops.Composite], *operands: Value) -> Outcome:
    """A norm, attention or a recurrent layer becomes the operators that LiteRT has."""
    return root.op.written_out(*operands)
