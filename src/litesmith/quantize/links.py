"""Finds the float values that must have one type, since one becomes the other.

These are a variable's reads and updates, and the values that enter or leave a loop or a branch.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from litesmith import ops
from litesmith.ir import Graph, Model, Op, Operation, Value
from litesmith.ir.types import FLOAT32


class Link(NamedTuple):
    senders: Sequence[Value]  # they are converted to the link's type
    receivers: Sequence[Value]  # they have that type from the start
    variable: str = ""
    is_recurrent: bool = False  # a receiver's value may flow back to a sender


def links_of(model: Model, graphs: Sequence[Graph]) -> list[Link]:
    """`graphs` are those of the model and their regions."""
    links: list[Link] = []
    variables: dict[str, tuple[list[Value], list[Value]]] = {
        name: ([initial], []) for name, initial in model.variables.items()
    }
    for graph in graphs:
        for name, value in graph.updates.items():
            if name in variables:
                variables[name][0].append(value)
        for operation in graph.operations():
            if isinstance(operation.op, ops.ReadVariable):
                variables[operation.op.variable][1].append(operation.result)
            links += _region_links(operation)
    links += [Link(*ends, name, is_recurrent=True) for name, ends in variables.items()]
    return [link for link in links if link.receivers and link.senders[0].dtype == FLOAT32]


def _region_links(operation: Operation[Op]) -> Iterator[Link]:
    op = operation.op
    if isinstance(op, ops.While):
        for slot, x in enumerate(operation.inputs):
            arguments = [op.condition.inputs[slot], op.body.inputs[slot]]
            if slot < len(operation.outputs):
                senders = [x, op.body.outputs[slot]]
                yield Link(senders, [*arguments, operation.outputs[slot]], is_recurrent=True)
            else:
                yield Link([x], arguments)
    elif isinstance(op, ops.If):
        for slot, x in enumerate(operation.inputs[1:]):
            yield Link([x], [branch.inputs[slot] for branch in op.regions])
        for slot, y in enumerate(operation.outputs):
            yield Link([branch.outputs[slot] for branch in op.regions], [y])
