"""Translates the float operators in the subgraphs that a WHILE or an IF calls.

What such a subgraph declares for its inputs need not hold in a run. A rank or a fixed size is
trusted only if the one caller is known to pass it, and a loop's body is known to return it again.
Every other size is dynamic, and equal to no other.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from litesmith.formats.tflite.reading.callee_importer import (
    CalleeImporter,
    Shapes,
    common_shape,
    fixed_sizes,
)
from litesmith.formats.tflite.reading.cutting import SubgraphCut
from litesmith.formats.tflite.reading.file import File, called_subgraphs
from litesmith.formats.tflite.reading.importer import SubgraphImporter
from litesmith.ir import Graph
from litesmith.ir.example_sizes import accepts_shapes
from litesmith.kernels.generated import schema

MAX_ATTEMPTS = 5  # at reading a loop's body, each with fewer trusted sizes than the one before
MAX_DEPTH = 2  # of the inner loops and conditionals that are read to learn their results' shapes
TRIED_SIZES = (1, 2, 3)


def read_callees(
    file: File,
    kept: Mapping[int, SubgraphCut],
    numbers: Mapping[int, int],
    callers: Iterable[SubgraphImporter],
) -> dict[int, CalleeImporter]:
    """Read what the callers call, at any depth, except subgraphs that have any other use."""
    uses = Counter(n for part in kept.values() for o in part.operators for n in called_subgraphs(o))
    private = {n for n, count in uses.items() if count == 1 and n and n not in file.signatures}
    reader = _Reader(file, numbers, private)
    callees = {}
    pending = list(callers)
    for caller in pending:
        for operator in caller.cut.operators:
            for number, callee in reader.callees_of(operator, caller):
                callees[number] = callee
                pending.append(callee)
    return callees


class _Reader:
    def __init__(self, file: File, numbers: Mapping[int, int], private: set[int]) -> None:
        self._file = file
        self._numbers = numbers
        self._private = private

    def callees_of(
        self, operator: Any, caller: SubgraphImporter
    ) -> Iterator[tuple[int, CalleeImporter]]:
        """Operators on dynamic shapes all stay where a barrier may hide sizes that do not fit.

        XNNPACK moves the operators that it takes past a barrier, so any change may expose them. A
        branch's condition is often there to guard its sizes.
        """
        shapes = self._passed_shapes(operator, caller, MAX_DEPTH)
        if shapes is None:
            return
        is_branch = self._file.name_of(operator) == "IF"
        for number in called_subgraphs(operator):
            callee = self._read(number, shapes, MAX_DEPTH)
            if callee.barriers and (is_branch or not _takes_small_sizes(callee.graph)):
                callee = self._read(number, shapes, MAX_DEPTH, translates_dynamic=False)
            yield number, callee

    def _passed_shapes(self, operator: Any, caller: SubgraphImporter, depth: int) -> Shapes | None:
        """What the subgraphs get at each call. None if they are to be passed through."""
        called = called_subgraphs(operator)
        if len(called) != 2 or not self._private.issuperset(called):
            return None
        name = self._file.name_of(operator)
        options = operator.builtinOptions
        shapes = [caller.trusted_shape(index) for index in operator.inputs]
        graphs = self._file.model.subgraphs
        counts = {len(graphs[number].inputs) for number in called}
        if name == "IF" and isinstance(options, schema.IfOptionsT):
            return shapes[1:] if counts == {len(shapes) - 1} else None  # the first is the condition
        if name == "WHILE" and isinstance(options, schema.WhileOptionsT):
            body = options.bodySubgraphIndex
            if counts == {len(shapes)} == {len(graphs[body].outputs)}:
                return self._lasting_shapes(body, shapes, depth)
        return None

    def _lasting_shapes(self, number: int, shapes: Shapes, depth: int) -> Shapes | None:
        for _ in range(MAX_ATTEMPTS):
            body = self._read(number, shapes, depth)
            assumed = list(map(body.trusted_shape, body.cut.subgraph.inputs))
            shapes = list(map(common_shape, assumed, _returned_shapes(body)))
            if fixed_sizes(shapes) == fixed_sizes(assumed):
                return shapes
        return None

    def _result_shapes(self, operator: Any, caller: SubgraphImporter, depth: int) -> Shapes:
        shapes = self._passed_shapes(operator, caller, depth - 1) if depth else None
        if shapes is None or self._file.name_of(operator) == "WHILE":
            return shapes or ()
        branches = [self._read(number, shapes, depth - 1) for number in called_subgraphs(operator)]
        return list(map(common_shape, *map(_returned_shapes, branches)))

    def _read(
        self, number: int, shapes: Shapes, depth: int, translates_dynamic: bool = True
    ) -> CalleeImporter:
        results = partial(self._result_shapes, depth=depth)
        return CalleeImporter(
            self._file, number, self._numbers, shapes, results, translates_dynamic
        )


def _returned_shapes(callee: CalleeImporter) -> Shapes:
    return list(map(callee.trusted_shape, callee.cut.subgraph.outputs))


def _takes_small_sizes(graph: Graph) -> bool:
    def shapes_at(size: int) -> list[tuple[int, ...]]:
        return [tuple(n if isinstance(n, int) else size for n in x.shape) for x in graph.inputs]

    return all(accepts_shapes(graph, shapes_at(size)) for size in TRIED_SIZES)
