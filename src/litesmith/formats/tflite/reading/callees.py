"""Translates the float operators in the subgraphs that a WHILE or an IF calls.

What such a subgraph declares for its inputs need not hold in a run. A shape is trusted only if it
is static, the one caller is known to pass it, and a loop's body is known to return it again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from litesmith.formats.tflite.reading import cutting
from litesmith.formats.tflite.reading.cutting import SubgraphCut
from litesmith.formats.tflite.reading.file import File, called_subgraphs
from litesmith.formats.tflite.reading.importer import SubgraphImporter, subgraph_name
from litesmith.ir import Constant, Shape, Value
from litesmith.ir.types import BOOL, FLOAT32
from litesmith.kernels.generated import schema
from litesmith.kernels.passthrough import declared_type

MAX_ATTEMPTS = 3  # at reading a loop's body, each with fewer trusted shapes than the one before


class CalleeImporter(SubgraphImporter):
    """Only operators of static shapes are translated, and none that computes or reads a size.

    LiteRT checks the rest of a subgraph late once it meets a size that is computed as it runs. A
    branch or a growing loop may depend on that, so all such operators stay, in their order.
    """

    def __init__(
        self, file: File, number: int, numbers: Mapping[int, int], shapes: Sequence[Shape | None]
    ) -> None:
        """Reads the subgraph. `shapes` are those that the inputs always have, where known."""
        cut = cutting.as_callee(file, number)
        super().__init__(file, cut, numbers, subgraph_name(file, number), True, False, False)
        self._given = dict(zip(cut.subgraph.inputs, shapes, strict=True))
        self.graph.is_region = True
        self.read({})

    def _add_input(self, index: int, name: str, shape: Shape | None) -> None:
        super()._add_input(index, name, shape)
        if self._values[index].shape == self._given[index]:
            self._untrusted.discard(index)
        else:
            self._untrusted.add(index)

    def _translated(
        self, name: str, options: Any, operands: Sequence[Value | None], operator: Any
    ) -> list[Value]:
        computed = [x for x in operands if x is not None and not isinstance(x, Constant)]
        if name == "RANGE" or any(x.dtype not in (FLOAT32, BOOL) for x in computed):
            return []
        is_float = all(declared_type(self._tensors[i]).dtype == FLOAT32 for i in operator.outputs)
        is_static = all(x.type.is_static for x in computed)
        return (
            super()._translated(name, options, operands, operator) if is_float and is_static else []
        )


def read_callees(
    file: File,
    kept: Mapping[int, SubgraphCut],
    numbers: Mapping[int, int],
    callers: Iterable[SubgraphImporter],
) -> dict[int, CalleeImporter]:
    """Read what the callers call, at any depth, except subgraphs that have any other use."""
    uses = Counter(n for part in kept.values() for o in part.operators for n in called_subgraphs(o))
    private = {n for n, count in uses.items() if count == 1 and n and n not in file.signatures}
    callees = {}
    pending = list(callers)
    for caller in pending:
        for operator in caller.cut.operators:
            if (called := called_subgraphs(operator)) and private.issuperset(called):
                for number, callee in _callees_of(operator, caller, file, numbers):
                    callees[number] = callee
                    pending.append(callee)
    return callees


def _callees_of(
    operator: Any, caller: SubgraphImporter, file: File, numbers: Mapping[int, int]
) -> Iterator[tuple[int, CalleeImporter]]:
    name = file.name_of(operator)
    options = operator.builtinOptions
    shapes = [caller.static_shape(index) for index in operator.inputs]
    graphs = file.model.subgraphs
    if name == "IF" and isinstance(options, schema.IfOptionsT):
        for number in (options.thenSubgraphIndex, options.elseSubgraphIndex):
            if len(graphs[number].inputs) == len(shapes) - 1:  # the first is the condition
                yield number, CalleeImporter(file, number, numbers, shapes[1:])
    elif name == "WHILE" and isinstance(options, schema.WhileOptionsT):
        condition = options.condSubgraphIndex
        number = options.bodySubgraphIndex
        carried = (graphs[condition].inputs, graphs[number].inputs, graphs[number].outputs)
        if any(len(each) != len(shapes) for each in carried):
            return
        for _ in range(MAX_ATTEMPTS):
            body = CalleeImporter(file, number, numbers, shapes)
            returned = map(body.static_shape, graphs[number].outputs)
            lasting = [a if a == b else None for a, b in zip(shapes, returned, strict=True)]
            if lasting == shapes:
                yield number, body
                yield condition, CalleeImporter(file, condition, numbers, shapes)
                return
            shapes = lasting
