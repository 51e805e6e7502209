"""Variables and tables, which LiteRT reaches through handles and fills on the first run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.formats.tflite.carried import ORDER
from litesmith.formats.tflite.schema import tensor_type
from litesmith.formats.tflite.spellings import Builtin
from litesmith.ir import Constant, Graph, Model, Op, Operation, Type, Value, constant
from litesmith.ir.types import INT64, RESOURCE, STRING


class Step(NamedTuple):
    """One operator of the file."""

    builtin: Builtin
    outputs: Sequence[Value]
    source: Operation[Op] | None = None


class Resources:
    def __init__(self, model: Model, operations: Mapping[Graph, Sequence[Operation[Op]]]) -> None:
        used = [operation.op for listed in operations.values() for operation in listed]
        names = {op.variable for op in used if isinstance(op, ops.ReadVariable)}
        names.update(name for graph in operations for name in graph.updated if name != ORDER)
        self._variables = {name: model.variables[name] for name in sorted(names)}
        self._tables = list(dict.fromkeys(op.keys for op in used if isinstance(op, ops.KeyIndex)))
        self.are_used = bool(self._variables or self._tables)

    def steps(self, operation: Operation[Op]) -> list[Step]:
        """Empty for an operation that uses no resource."""
        op = operation.op
        if isinstance(op, ops.ReadVariable):
            handle = _variable(op.variable)
            use = Builtin("READ_VARIABLE", handle.outputs)
        elif isinstance(op, ops.KeyIndex):
            handle = self._table(op.keys)
            missing = constant([op.keys.size], INT64)
            use = Builtin("HASHTABLE_FIND", [*handle.outputs, *operation.inputs, missing])
        else:
            return []
        return [handle._replace(source=operation), Step(use, operation.outputs, operation)]

    def assignments(self, values: Mapping[str, Value]) -> list[Step]:
        steps = []
        for name, value in values.items():
            if name != ORDER:
                handle = _variable(name)
                steps += [handle, Step(Builtin("ASSIGN_VARIABLE", [*handle.outputs, value]), [])]
        return steps

    def initialization(self) -> list[Step]:
        steps = self.assignments(self._variables)
        for keys in self._tables:
            handle = self._table(keys)
            places = constant(np.arange(keys.size), INT64)
            steps += [
                handle,
                Step(Builtin("HASHTABLE_IMPORT", [*handle.outputs, keys, places]), []),
            ]
        return steps

    def _table(self, keys: Constant) -> Step:
        types = {"keyDtype": tensor_type(STRING), "valueDtype": tensor_type(INT64)}
        options = {"tableId": self._tables.index(keys), **types}
        return Step(Builtin("HASHTABLE", [], "Hashtable", options), [Value(Type(RESOURCE, (1,)))])


def _variable(name: str) -> Step:
    options = {"container": "", "sharedName": name.removeprefix("/")}
    return Step(Builtin("VAR_HANDLE", [], "VarHandle", options), [Value(Type(RESOURCE, ()))])
