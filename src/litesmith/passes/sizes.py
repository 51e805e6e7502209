"""Shape arithmetic: compute as little of it as possible while the model runs."""

from __future__ import annotations

from collections.abc import Iterator

from litesmith import ops
from litesmith.ir import Builder, Constant, Dim, Graph, Op, Operation, Shape, Value
from litesmith.ir.types import INT32
from litesmith.rewrite import Miss, Outcome, RuleSet, computed_once

rules = RuleSet()


@rules.add_for_graph
def share_sizes(graph: Graph) -> Iterator[dict[Value, Value]]:
    """Sizes that are equal in every run are computed once, however they were come by."""
    firsts: dict[object, Value] = {}
    for operation in graph.operations():
        for x in () if operation.is_erased else operation.outputs:
            if x.known is not None and x.users and None not in x.known.flat:
                key = x.type, tuple(x.known.flat)
                first = firsts[key] = _unless_erased(firsts.get(key, x), x)
                if first is not x:
                    Builder.current().location = operation.location
                    yield {x: first}


def _unless_erased(first: Value, other: Value) -> Value:
    return other if first.producer and first.producer.is_erased else first


@rules.add(ops.Reshape)
def constant_reshape(root: Operation[Op], x: Value, shape: Value) -> Outcome:
    """With at most one size unknown, the new shape is a constant that holds -1."""
    if isinstance(shape, Constant):
        return None
    sizes = ops.constant_sizes(root.result.shape)
    if sizes is None:
        return Miss("more than one size is unknown")
    return ops.reshape(x, sizes)


@rules.add(ops.Slice, ops.Gather, ops.Reduce, ops.Binary, ops.Stack, ops.Concat, ops.ShapeOf)
def size_from_input(root: Operation[Op], *_: Value) -> Outcome:
    """Read a size off an input that has it, so that every use shares the one reading."""
    result = root.result
    if result.known is None or result.dtype != INT32:
        return None
    known = result.known.tolist()
    sources = _inputs_by_size(Builder.current().graph)
    if result.rank == 0 and (source := sources.get(known)) is not None:
        size = ops.size_of(source, source.shape.index(known))
        return size if isinstance(size, Value) else None
    if result.rank == 1 and (source := sources.get(tuple(known))) is not None:
        return ops.shape_of(source)
    return None


@computed_once
def _inputs_by_size(graph: Graph) -> dict[Dim | Shape, Value]:
    """The first input that has each size, and each whole shape."""
    sources: dict[Dim | Shape, Value] = {}
    for x in reversed(graph.inputs):
        sources.update(dict.fromkeys(x.shape, x))
        sources[x.shape] = x
    return sources


@rules.add(ops.ShapeOf)
def shape_of_neighbour(root: Operation[Op], x: Value) -> Outcome:
    """Read a shape where it neither keeps a value alive nor blocks a fusion."""
    if x.producer is None or len(x.users) > 2:
        return None
    others = [user for user in x.users if user is not root]
    if not others:
        twins = [source for source in x.inputs if source.shape == x.shape]
        return ops.shape_of(twins[0]) if twins else None
    (user,) = others
    if isinstance(user.op, ops.Elementwise) and user.result.shape == x.shape:
        # With only constants beside x, the user cannot depend on this shape.
        if all(operand is x or isinstance(operand, Constant) for operand in user.inputs):
            is_read = any(not isinstance(reader.op, ops.ShapeOf) for reader in user.result.users)
            return ops.shape_of(user.result) if is_read else None
    return None
