"""Variables and tables, which LiteRT reaches through handles and fills on the first run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, Graph, Model, Op, Operation, Type, Value, constant
from litesmith.ir.types import INT64, RESOURCE, STRING
from litesmith.kernels import KERNELS, Call
from litesmith.kernels.passthrough import ORDER
from litesmith.kernels.schema import tensor_type


class PendingOperator(NamedTuple):
    """An operator whose tensors have no indices yet."""

    call: Call
    results: Sequence[Value]
    source: Operation[Op] | None = None


class Resources:
    def __init__(self, model: Model, operations: Mapping[Graph, Sequence[Operation[Op]]]) -> None:
        used = [operation.op for listed in operations.values() for operation in listed]
        names = {op.variable for op in used if isinstance(op, ops.ReadVariable)}
        names.update(name for graph in operations for name in graph.updated if name != ORDER)
        self._variables = {name: model.variables[name] for name in sorted(names)}
        self._tables = list(dict.fromkeys(op.keys for op in used if isinstance(op, ops.KeyIndex)))
        self.are_used = bool(self._variables or self._tables)

    def operators(self, operation: Operation[Op]) -> list[PendingOperator]:
        """The operators for an operation that reads a resource. For any other, none."""
        op = operation.op
        if isinstance(op, ops.ReadVariable):
            handle = _variable(op.variable)
            read = Call(KERNELS["READ_VARIABLE"], handle.results)
        elif isinstance(op, ops.KeyIndex):
            handle = self._table(op.keys)
            missing = constant([op.keys.size], INT64)
            read = Call(KERNELS["HASHTABLE_FIND"], [*handle.results, *operation.inputs, missing])
        else:
            return []
        return [
            handle._replace(source=operation),
            PendingOperator(read, operation.outputs, operation),
        ]

    def assignments(self, values: Mapping[str, Value]) -> list[PendingOperator]:
        operators = []
        for name, value in values.items():
            if name != ORDER:
                handle = _variable(name)
                assign = Call(KERNELS["ASSIGN_VARIABLE"], [*handle.results, value])
                operators += [handle, PendingOperator(assign, [])]
        return operators

    def initialization(self) -> list[PendingOperator]:
        operators = self.assignments(self._variables)
        for keys in self._tables:
            handle = self._table(keys)
            positions = constant(np.arange(keys.size), INT64)
            fill = Call(KERNELS["HASHTABLE_IMPORT"], [*handle.results, keys, positions])
            operators += [handle, PendingOperator(fill, [])]
        return operators

    def _table(self, keys: Constant) -> PendingOperator:
        types = {"keyDtype": tensor_type(STRING), "valueDtype": tensor_type(INT64)}
        options = {"tableId": self._tables.index(keys), **types}
        call = Call(KERNELS["HASHTABLE"], [], options)
        return PendingOperator(call, [Value(Type(RESOURCE, (1,)))])


def with_shared_handles(operators: Sequence[PendingOperator]) -> list[PendingOperator]:
    """One VAR_HANDLE serves both the read and the assignment of a variable."""
    firsts: dict[str, Value] = {}
    handles: dict[Value | None, Value] = {}
    kept = []
    for each in operators:
        call = each.call
        if call.name == "VAR_HANDLE" and not call.passthrough:
            (handle,) = each.results
            handles[handle] = firsts.setdefault(call.options["sharedName"], handle)
            if handles[handle] is not handle:
                continue
        elif call.name in ("ASSIGN_VARIABLE", "READ_VARIABLE"):
            each = each._replace(
                call=call._replace(inputs=[handles.get(x, x) for x in call.inputs])
            )
        kept.append(each)
    return kept


def _variable(name: str) -> PendingOperator:
    options = {"container": "", "sharedName": name.removeprefix("/")}
    call = Call(KERNELS["VAR_HANDLE"], [], options)
    return PendingOperator(call, [Value(Type(RESOURCE, ()))])
