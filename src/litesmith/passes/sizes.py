"""Reduces the arithmetic on shapes that a model does while it runs."""

from __future__ import annotations

from collections.abc import Iterator

from litesmith import ops
from litesmith.ir import Builder, Constant, Dim, Graph, Op, Operation, Shape, Value
from litesmith.ir.types import INT32
from litesmith.rewrite import Miss, Outcome, RuleSet, computed_once

rules = RuleSet()


@rules.add_for_graph
def share_sizes(graph: Graph) -> Iterator[dict[Value, Value]]:
    """Sizes that are equal in every run are computed once, however each was computed."""
    first_by_key: dict[object, Value] = {}
    for operation in graph.operations():
        if operation.is_erased:
            continue
        for x in operation.outputs:
            if x.known is None or not x.users or None in x.known.flat:
                continue
            key = x.type, tuple(x.known.flat)
            first = first_by_key.get(key)
            if first is None or (first.producer and first.producer.is_erased):
                first_by_key[key] = x
            elif first is not x:
                Builder.current().location = operation.location
                yield {x: first}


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
    """A size that an input also has is read from that input, so that all its uses share it."""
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
    """A shape is read from an equally shaped neighbour, to free a value or allow a fusion."""
    if x.producer is None or len(x.users) > 2:
        return None
    others = [user for user in x.users if user is not root]
    if not others:
        same_shaped = [source for source in x.inputs if source.shape == x.shape]
        return ops.shape_of(same_shaped[0]) if same_shaped else None
    (user,) = others
    if isinstance(user.op, ops.Elementwise) and user.result.shape == x.shape:
        # With only constants beside x, the user cannot depend on this shape.
        if all(operand is x or isinstance(operand, Constant) for operand in user.inputs):
            is_read = any(not isinstance(reader.op, ops.ShapeOf) for reader in user.result.users)
            return ops.shape_of(user.result) if is_read else None
    return None
