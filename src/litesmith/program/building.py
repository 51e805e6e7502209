"""Builds the program of a compiled model: orders its operators, and numbers its tensors."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from litesmith import ops
from litesmith.diagnostics.locations import name_of
from litesmith.diagnostics.progress import tracked
from litesmith.ir import Constant, Graph, Model, Op, Operation, Value
from litesmith.ir.constants import BlockQuantized
from litesmith.kernels import KERNELS, Call
from litesmith.kernels.passthrough import Passthrough, StoredTensor
from litesmith.kernels.versions import version_of
from litesmith.kernels.writing import call_for
from litesmith.program.records import OMITTED, Operator, Program, Subgraph, Tensor
from litesmith.program.resources import PendingOperator, Resources, with_shared_handles
from litesmith.program.source_file import SignatureDef, SourceFile, SubgraphInterface


def build_program(model: Model) -> Program:
    """The program of a compiled model. Raises Refusal if an operator has no kernel."""
    file = model.source_file or SourceFile({}, list(model.graphs), b"Litesmith", [], [], False)
    keys = {graph: key for key, graph in model.graphs.items()}
    names = {graph: interface.name for graph, interface in file.interfaces.items()} | keys
    operations = {graph: graph.operations() for main in names for graph in main.with_regions()}
    owners = [each for listed in operations.values() for each in listed if each.op.regions]
    for owner in owners:
        names |= _region_names(owner)
    bodies = {owner.op.body for owner in owners if isinstance(owner.op, ops.While)}
    resources = Resources(model, operations)
    initializer = Graph()
    if resources.are_used:
        names[initializer] = "initializer"
    indices = {graph: index for index, graph in enumerate(names)}

    def operators_of(graph: Graph) -> list[PendingOperator]:
        if graph is initializer:
            return resources.initialization()
        pending = []
        if graph in keys and resources.are_used:
            call = Call(KERNELS["CALL_ONCE"], [], {"initSubgraphIndex": indices[initializer]})
            pending.append(PendingOperator(call, []))
        for operation in tracked(operations[graph], "ordering"):
            pending += resources.operators(operation) or _operators(operation, indices)
        return with_shared_handles(pending + resources.assignments(graph.updates))

    subgraphs = []
    for graph, name in names.items():
        interface = file.interfaces.get(graph) or _interface(graph, name, graph in keys)
        pending = operators_of(graph)
        subgraphs.append(_subgraph(graph, keys.get(graph), interface, pending, graph in bodies))
    return Program(model, subgraphs, file)


def _region_names(owner: Operation[Op]) -> dict[Graph, str]:
    roles = ("condition", "body") if isinstance(owner.op, ops.While) else ("then", "else")
    pairs = zip(owner.op.regions, roles, strict=True)
    return {region: f"{name_of(owner.location)}/{role}" for region, role in pairs}


def _interface(graph: Graph, name: str, is_signature: bool) -> SubgraphInterface:
    inputs = [(each, position) for position, each in enumerate(graph.input_names)]
    outputs = [(each, position) for position, each in enumerate(graph.output_names)]
    signatures = [SignatureDef(name, inputs, outputs)] if is_signature else []
    return SubgraphInterface(name, [None] * len(inputs), [None] * len(outputs), signatures)


def _operators(operation: Operation[Op], indices: Mapping[Graph, int]) -> list[PendingOperator]:
    """One operator, but for the activation that LiteRT's kernel for blockwise weights ignores."""
    pending = _pending(operation, indices)
    call = pending.call
    if call.name != "FULLY_CONNECTED" or not isinstance(call.inputs[1], BlockQuantized):
        return [pending]
    op = operation.op.op if isinstance(operation.op, ops.Quantized) else operation.op
    if not isinstance(op, ops.Activated):
        return [pending]
    product = Value(operation.outputs[0].type)
    options = {**call.options, "fusedActivationFunction": 0}
    return [
        PendingOperator(call._replace(options=options), [product], operation),
        PendingOperator(call_for(op.activation, [product]), pending.results, operation),
    ]


def _pending(operation: Operation[Op], indices: Mapping[Graph, int]) -> PendingOperator:
    op = operation.op
    results = list(operation.outputs)
    if isinstance(op, ops.While):
        options = {
            "condSubgraphIndex": indices[op.condition],
            "bodySubgraphIndex": indices[op.body],
        }
        call = Call(KERNELS["WHILE"], operation.inputs, options)
        # LiteRT's loops return every operand, even those that no iteration changes.
        results += [Value(x.type) for x in operation.inputs[len(results) :]]
    elif isinstance(op, ops.If):
        options = {
            "thenSubgraphIndex": indices[op.then],
            "elseSubgraphIndex": indices[op.otherwise],
        }
        call = Call(KERNELS["IF"], operation.inputs, options)
    else:
        call = call_for(op, operation.inputs)
        if isinstance(op, Passthrough):
            results.pop()  # its token
    return PendingOperator(call, results, operation)


def _subgraph(
    graph: Graph,
    key: str | None,
    interface: SubgraphInterface,
    pending: Sequence[PendingOperator],
    is_loop_body: bool,
) -> Subgraph:
    table = _TensorTable(graph.input_names + graph.output_names)
    inputs = table.add_named(graph.input_names, graph.inputs, interface.inputs)
    outputs = table.add_named(graph.output_names, graph.outputs, interface.outputs)
    if is_loop_body:  # it also returns the operands that it does not change
        outputs += inputs[len(outputs) :]
    operators = [_numbered(each, table) for each in pending]
    return Subgraph(
        graph, interface.name, key, table.tensors, operators, inputs, outputs, interface.signatures
    )


def _numbered(pending: PendingOperator, table: _TensorTable) -> Operator:
    """The operator with its tensors, which are named after its location."""
    call, results, source = pending
    name = (source and name_of(source.location)) or call.name.lower()
    records = call.passthrough.tensors if call.passthrough else ()
    stored = call.passthrough.intermediates if call.passthrough else call.intermediates
    outputs = [table.index(x, name, record) for x, record in zip_longest(results, records)]
    inputs = [table.index(x, f"{name}/{position}") for position, x in enumerate(call.inputs)]
    intermediates = [table.index(x, name) for x in stored]
    version = version_of(call, results)
    return Operator(call, version, results, source, inputs, outputs, intermediates)


class _TensorTable:
    """The tensors of one subgraph, in the order in which they are first used."""

    def __init__(self, reserved_names: Sequence[str]) -> None:
        self.tensors: list[Tensor] = []
        self._indices: dict[Hashable, int] = {}
        self._name_counts = dict.fromkeys(reserved_names, 1)

    def add_named(
        self, names: Sequence[str], values: Sequence[Value], records: Sequence[Any]
    ) -> list[int]:
        """Add the inputs or the outputs. A constant gets a tensor for each name that it has."""
        indices = []
        for name, value, record in zip(names, values, records, strict=True):
            is_plain_constant = isinstance(value, Constant) and not isinstance(value, StoredTensor)
            key = (name, value) if is_plain_constant else value
            if key not in self._indices:
                self._indices[key] = self._add(value, name, record)
            indices.append(self._indices[key])
        return indices

    def index(self, value: Value | None, name: str, record: Any = None) -> int:
        """The index of a value's tensor, which is added under a unique name if it is new."""
        if value is None:
            return OMITTED
        key = value.key
        if key not in self._indices:
            self._indices[key] = self._add(value, self._unique(name), record)
        return self._indices[key]

    def _unique(self, name: str) -> str:
        while count := self._name_counts.get(name):
            self._name_counts[name] += 1
            name = f"{name}_{count}"
        self._name_counts[name] = 1
        return name

    def _add(self, value: Value, name: str, record: Any) -> int:
        companions = {}
        if isinstance(value, StoredTensor):
            record = value.record
            companions = {field: self.index(x, "") for field, x in value.companions.items()}
        elif isinstance(value, BlockQuantized):
            companions = {"scales": self.index(value.scales, f"{name}/scales")}
        self.tensors.append(Tensor(value, name, record, companions))
        return len(self.tensors) - 1
