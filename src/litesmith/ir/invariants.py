"""Checks what every pass must leave true of a graph."""

from __future__ import annotations

from typing import Any

from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.locations import name_of
from litesmith.ir.builder import result_types
from litesmith.ir.constants import Constant
from litesmith.ir.graph import Graph, Op, Operation


class BrokenGraph(AssertionError):
    """A fault in Litesmith, not in the model."""


def check_invariants(graph: Graph) -> None:
    operations = graph.operations()
    live: list[Operation[Any]] = [*operations, graph.exit]
    defined = set(graph.inputs)
    for operation in live:
        if operation.is_erased:
            raise _broken(operation, "was erased but is still used")
        for value in operation.inputs:
            if isinstance(value, Constant):
                continue
            if value not in defined:
                raise _broken(operation, "reads a value that is not defined before it")
            if operation not in value.users:
                raise _broken(operation, "is missing from its operand's users")
        defined.update(operation.outputs)
    readers = set(live)
    for value in defined:
        for user in value.users.keys() - readers:
            raise _broken(user, "is dead but still counts as a user")
    for operation in operations:
        _check_types(operation)


def _check_types(operation: Operation[Op]) -> None:
    try:
        types = result_types(operation.op, operation.inputs)
    except Refusal as refusal:
        raise _broken(operation, f"has operands that do not fit: {refusal}") from None
    for value, type in zip(operation.outputs, types, strict=True):
        if not value.type.admits(type):
            raise _broken(operation, f"gives {type} but is marked {value.type}")


def _broken(operation: Operation[Any], fault: str) -> BrokenGraph:
    name = operation.op.name if operation.op else "the output list"
    return BrokenGraph(f"{name} at '{name_of(operation.location)}' {fault}")
