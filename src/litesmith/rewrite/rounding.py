"""Finds the values whose last bit matters, because a step function such as floor reads them.

41 * (1 / 41) is slightly below 1, so a rule that regroups `floor(x / 41)` would give 0 for 1. The
search goes back from each step function through all that runtimes compute alike. It ends at
operators such as a convolution or a sigmoid, on whose last bit no model can rely.
"""

from __future__ import annotations

from collections.abc import Iterable

from litesmith.ir import Constant, Graph, Op, Operation, Value
from litesmith.ir.types import is_float


class SensitiveValues:
    """The float values of a graph and its regions whose rounding must not change."""

    def __init__(self, graph: Graph) -> None:
        self._values: set[Value] = set()
        self._sources: dict[Value, list[Value]] = {}  # what may flow into a value across a region
        self.add_operations(graph.operations())

    def __contains__(self, x: Value) -> bool:
        return x in self._values

    def add_operations(self, operations: Iterable[Operation[Op]]) -> None:
        step_operands: list[Value] = []
        pending = list(operations)
        for operation in pending:
            op = operation.op
            if op.is_step(operation.inputs):
                step_operands += operation.inputs
            for region in op.regions:
                self._connect(operation, region)
                pending += region.operations()
        self.add(step_operands)

    def _connect(self, owner: Operation[Op], region: Graph) -> None:
        """Record which values may flow into a region's arguments and its owner's results.

        A region takes its owner's last operands. Its results may be its next arguments.
        """
        pairs = [
            *zip(region.inputs[::-1], owner.inputs[::-1], strict=False),
            *zip(region.inputs, region.outputs, strict=False),
            *zip(owner.outputs, region.outputs, strict=False),
            *zip(owner.outputs, owner.inputs, strict=False),  # a loop may take no step
        ]
        for value, source in pairs:
            self._sources.setdefault(value, []).append(source)

    def add(self, values: Iterable[Value]) -> None:
        """Mark these values, and those that they are reproducibly computed from."""
        pending = list(values)
        while pending:
            x = pending.pop()
            if x in self._values or isinstance(x, Constant) or not is_float(x.dtype):
                continue
            self._values.add(x)
            if x in self._sources:
                pending += self._sources[x]
            elif x.op and x.op.is_reproducible:
                pending += x.inputs
