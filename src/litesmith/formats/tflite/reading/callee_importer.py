"""One subgraph that a WHILE or an IF calls, given what is known of its inputs' shapes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from litesmith import ops
from litesmith.diagnostics.locations import NodeLocation
from litesmith.formats.tflite.reading import cutting
from litesmith.formats.tflite.reading.file import File, called_subgraphs
from litesmith.formats.tflite.reading.importer import SubgraphImporter, subgraph_name
from litesmith.ir import Constant, Graph, Shape, Value, dims
from litesmith.ir.types import BOOL, FLOAT32
from litesmith.kernels import kernel_named
from litesmith.kernels.kernel import Kernel
from litesmith.kernels.passthrough import Passthrough, declared_type

# Of a list of tensors, the ranks and fixed sizes that hold in every run. None where unknown.
Shapes = Sequence[Shape | None]


class CalleeImporter(SubgraphImporter):
    """Translates float operators, but none that computes or reads a size.

    LiteRT checks a subgraph's shapes before it runs, even those of a branch that is not taken, up
    to the first operator that only a run can size: a barrier. The source may depend on that. So
    barriers are passed through, which keeps their order, and an operator on dynamic shapes is
    translated only if its operands hold it behind the barriers that came before it.
    """

    def __init__(
        self,
        file: File,
        number: int,
        numbers: Mapping[int, int],
        shapes: Shapes,
        result_shapes: Callable[[Any, SubgraphImporter], Shapes],
        translates_dynamic: bool = True,
    ) -> None:
        """Reads the subgraph. `result_shapes` gives those of an operator that calls others."""
        cut = cutting.as_callee(file, number)
        super().__init__(file, cut, numbers, subgraph_name(file, number), True, False, False)
        self._given = dict(zip(cut.subgraph.inputs, shapes, strict=True))
        self._result_shapes = result_shapes
        self._translates_dynamic = translates_dynamic
        self.barriers = 0
        self._behind: dict[int, int] = {}  # by tensor, how many barriers must run before it is made
        self.graph.is_region = True
        self.read({})
        for value in self._values.values():
            if isinstance(value.op, Passthrough):
                value.known = None  # or a rule might replace the sizes that make a barrier one

    def _add_input(self, index: int, name: str, shape: Shape | None) -> None:
        record = self._tensors[index]
        common = common_shape(declared_type(record).shape, self._given[index])
        super()._add_input(index, name, common)
        self._resized.discard(index)
        self.graph.usual_sizes.update(zip(self._values[index].shape, record.shape, strict=True))
        if common is None:
            self._untrusted.add(index)

    def _add_operator(self, operator: Any, location: NodeLocation) -> None:
        super()._add_operator(operator, location)
        if called_subgraphs(operator):
            results = zip(operator.outputs, self._result_shapes(operator, self), strict=False)
            for index, shape in results:
                declared = self._values[index].shape
                if fixed_sizes([common_shape(declared, shape)]) == fixed_sizes([declared]):
                    self._untrusted.discard(index)

    def _translated(
        self, name: str, options: Any, operands: Sequence[Value | None], operator: Any
    ) -> list[Value]:
        computed = [x for x in operands if x is not None and not isinstance(x, Constant)]
        if name == "RANGE" or any(x.dtype not in (FLOAT32, BOOL) for x in computed):
            return []
        if any(declared_type(self._tensors[i]).dtype != FLOAT32 for i in operator.outputs):
            return []
        behind = max((self._behind.get(index, 0) for index in operator.inputs), default=0)
        kernel = kernel_named(name)
        if not all(x.type.is_static for x in computed):
            is_held = behind == self.barriers or isinstance(kernel.operator, ops.Unary)
            if _is_barrier(kernel, operands) or not (is_held and self._translates_dynamic):
                return []
        self._behind |= dict.fromkeys(operator.outputs, behind)
        return super()._translated(name, options, operands, operator)

    def _pass_through(
        self,
        name: str,
        kind: str,
        operator: Any,
        operands: Sequence[Value | None],
        shape_graph: Graph | None,
    ) -> list[Value]:
        self.barriers += shape_graph is None or _is_barrier(kernel_named(name), operands)
        self._behind |= dict.fromkeys(operator.outputs, self.barriers)
        return super()._pass_through(name, kind, operator, operands, shape_graph)


def _is_barrier(kernel: Kernel, operands: Sequence[Value | None]) -> bool:
    """Whether LiteRT may size the operator's results only as it runs."""
    computed = {
        n: x for n, x in enumerate(operands) if x is not None and not isinstance(x, Constant)
    }
    is_dynamic = not all(x.type.is_static for x in computed.values())
    # A file may order the operands otherwise than the IR, so only a lone first one counts as data.
    integers = {n for n, x in computed.items() if x.dtype.kind == "i"}
    is_data = integers <= {0} and len(computed) == len(integers) and 0 not in kernel.sizing_operands
    reads_sizes = bool(kernel.sizing_operands and integers) and not is_data
    return kernel.is_sized_by_data or (kernel.is_sized_late and is_dynamic) or reads_sizes


def common_shape(a: Shape | None, b: Shape | None) -> Shape | None:
    """The rank and the fixed sizes that both have, with a new symbol for each other size."""
    if a is None or b is None or len(a) != len(b):
        return None
    pairs = zip(a, b, strict=True)
    return tuple(x if isinstance(x, int) and x == y else dims.fresh() for x, y in pairs)


def fixed_sizes(shapes: Shapes) -> list[list[int | None] | None]:
    return [None if s is None else [n if isinstance(n, int) else None for n in s] for s in shapes]
