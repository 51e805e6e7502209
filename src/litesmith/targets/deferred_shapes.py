"""Keeps LiteRT from checking a region's shapes before the region runs.

Otherwise it checks a branch that is not taken against the very shapes that the condition guards,
and mistakes a value that grows from no rows to one for a value of fixed shape. A reshape by sizes
that are known only at run time defers the checks of all the operators after it.
"""

from __future__ import annotations

from collections.abc import Iterator

from litesmith import ops
from litesmith.ir import Builder, Graph, Op, Operation, Use, Value, constant
from litesmith.rewrite import RuleSet
from litesmith.rewrite.rules import Replacements

rules = RuleSet()


@rules.add_for_graph
def defer_shapes(graph: Graph) -> Iterator[Replacements]:
    """A region's dynamic inputs are reshaped by run-time sizes, so LiteRT checks them late."""
    for operation in graph.operations():
        op = operation.op
        if isinstance(op, ops.While):
            pairs = zip(op.body.inputs, op.body.outputs, strict=False)
            growing = [old for old, new in pairs if old.shape != new.shape]
            yield from _defer(operation, {op.body: growing})
        elif isinstance(op, ops.If):
            yield from _defer(operation, {each: _inputs_to_defer(each) for each in op.regions})


def _inputs_to_defer(branch: Graph) -> list[Value]:
    """The dynamic inputs of a branch, unless its operators take any shape."""
    if all(
        len(each.inputs) == 1 and isinstance(each.op, ops.Unary) for each in branch.operations()
    ):
        return []
    return [x for x in branch.inputs if x.users and not x.type.is_static]


def _defer(owner: Operation[Op], arguments: dict[Graph, list[Value]]) -> Iterator[Replacements]:
    """Pass the owner's regions a zero, and reshape each argument to its shape plus that zero."""
    if not any(arguments.values()):
        return
    zero = constant(0)
    for region in owner.op.regions:
        zero_input = region.add_input("zero", zero.type)
        region.computed.clear()
        for x in arguments.get(region, ()):
            uses = [
                Use(user, position) for user, positions in x.users.items() for position in positions
            ]
            with Builder(region, owner.location):
                yield dict.fromkeys(uses, ops.Reshape()(x, ops.shape_of(x) + zero_input))
    Builder.current().location = owner.location
    yield dict(zip(owner.outputs, owner.op.results(*owner.inputs, zero), strict=True))
