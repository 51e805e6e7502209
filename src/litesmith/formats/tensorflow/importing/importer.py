"""What TensorFlow adds to the importer loop: variables, lists, tables and control flow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from litesmith.diagnostics.errors import ConversionError, Refusal, Unsettled, require
from litesmith.diagnostics.problems import Problem
from litesmith.formats.importer import Importer, Results, as_results
from litesmith.formats.interface import input_shape
from litesmith.formats.tensorflow.graph.boundaries import (
    PLACEHOLDERS,
    Boundary,
    declared_shape,
    placeholders_before,
)
from litesmith.formats.tensorflow.graph.node_graph import ARGUMENT, NodeGraph
from litesmith.formats.tensorflow.graph.nodes import OWNERS, Node, Output, Region
from litesmith.formats.tensorflow.graph.op_defs import op_def_of
from litesmith.formats.tensorflow.graph.reachability import needed_nodes
from litesmith.formats.tensorflow.graph.variables import VARIABLES
from litesmith.formats.tensorflow.importing import custom, hints, tables
from litesmith.formats.tensorflow.importing.module_calls import ModuleCalls
from litesmith.formats.tensorflow.importing.outline import outline_entry, recorded_types
from litesmith.formats.tensorflow.importing.state import Handle, State, is_write
from litesmith.formats.tensorflow.importing.taint import Taint, opaque_results
from litesmith.formats.tensorflow.lowerings import LIST_OPERANDS, LOWERINGS, lower_node
from litesmith.ir import Builder, Constant, Graph, Type, Value, constant
from litesmith.ir.outline import MAIN, SourceNode
from litesmith.ops import regions
from litesmith.options import GivenShape, Options

if TYPE_CHECKING:
    from litesmith.formats.tensorflow.importing.items import Item
    from litesmith.formats.tensorflow.lowerings.tensor_list import TensorList

_SPECIAL = ("Switch", "XlaCallModule")
_IDENTITIES = ("Identity", "RefIdentity", "StopGradient")


class NeededNode:
    """A node, with the indices of those of its outputs that are read."""

    __slots__ = ("key", "location", "node", "op", "read")

    def __init__(self, node: Node, read: set[int]) -> None:
        self.node = node
        self.read = read
        self.key = node
        self.op = node.op
        self.location = node.location


class TensorFlowImporter(Importer[NeededNode]):
    """Lowers the nodes between one signature's inputs and outputs."""

    def __init__(self, nodes: NodeGraph, state: State, options: Options) -> None:
        super().__init__(options)
        self.nodes = nodes
        self.state = state
        self.values: dict[Output, Value] = {}
        self._lists_and_handles: dict[Output, TensorList | Handle] = {}
        self._fed: set[Output] = set()
        self._taint = Taint()
        # The operands of failed nodes. As extra outputs they keep the graph before them alive.
        self._extra_outputs: dict[str, Value] = {}
        self._calls = ModuleCalls(options)
        self._trace_counts: Counter[int] = Counter()  # by the id of a region

    # The graph and its regions.

    def read(self, boundary: Boundary) -> Graph:
        graph = Graph()
        self._graph = graph
        self._fed = set(boundary.inputs.values())
        for name in boundary.inputs:
            self._add_input(graph, boundary, name)
        needed = self._needed(boundary)
        with Builder(graph):
            self.lower_main_graph([NeededNode(node, read) for node, read in needed.items()])
            outputs = {
                name: self.tensor(output)
                for name, output in boundary.outputs.items()
                if output in self.values or output not in self._taint.outputs
            }
            outputs |= self._extra_outputs
            graph.set_outputs(outputs, outputs.values(), self.state.current)
        return graph

    def lower_region(
        self, owner: Node, region: Region, bound: dict[Output, Item], results: Sequence[Output]
    ) -> list[Item]:
        """Lower what these results of a region need, with its arguments `bound` to items."""
        self._trace_counts[id(region)] += 1
        if self._trace_counts[id(region)] > regions.MAX_TRACES:
            raise owner.failure(regions.UNSETTLED, regions.UNSETTLED_HINT)
        for (node, _), item in bound.items():
            argument = NeededNode(node, {0})
            self.record(argument, [item], self.outline_entry(argument))
        outer = self._fed.union(owner.inputs)
        needed = needed_nodes(self.nodes, results, outer, region.effects)
        self.lower_inner_graph(
            [NeededNode(node, read) for node, read in needed.items() if node.op != ARGUMENT]
        )
        self._taint.leave_region(owner, results)
        items = [self.item(output) for output in results]
        return [
            self.state.read(x.variable) if isinstance(x, Handle) and x.is_reference else x
            for x in items
        ]

    def _needed(self, boundary: Boundary) -> Mapping[Node, set[int]]:
        return needed_nodes(self.nodes, boundary.outputs.values(), self._fed)

    def _is_at_top(self) -> bool:
        return Builder.current().graph is self._graph

    # Operands and results.

    def item(self, output: Output) -> Item:
        if output in self._lists_and_handles:
            return self._lists_and_handles[output]
        if output in self.values:
            return self.values[output]
        if output in self._taint.outputs:
            raise Unsettled("an operand's type is unknown")
        node, index = output
        raise Refusal(f"'{node.name}' has no output {index} that can be used")

    def tensor(self, output: Output) -> Value:
        if output in self.values and output not in self._lists_and_handles:
            return self.values[output]
        item = self.item(output)
        if isinstance(item, Value):
            return item
        if isinstance(item, Handle):
            return self.state.read(item.variable)
        raise Refusal("it takes a list where only a tensor is supported", "stack the list first")

    def operands(self, needed: NeededNode) -> list[Value]:
        return [self.tensor(output) for output in needed.node.inputs]

    def plain_attributes(self, needed: NeededNode) -> dict[str, Any]:
        return custom.plain_attributes(needed.node)

    def outline(self) -> list[SourceNode]:
        entries = []
        for node, entry in self.outlined.items():
            if node in self._calls.by_node:
                entries += self._calls.by_node[node].outline()
            entries.append(entry)
        return entries

    def describe(self, needed: NeededNode) -> SourceNode:
        return outline_entry(needed.node, self.nodes, self.outlined)

    def record(self, needed: NeededNode, results: Results, entry: SourceNode) -> None:
        node = needed.node
        if self._taint.outputs and self._taint.reaches(node):
            self._taint.add(node, needed.read)
        shown = entry.outputs
        for index in needed.read:
            shown[index] = None
        for index, item in enumerate(results):
            output = (node, index)
            if output in self._fed and output in self.values:
                shown[index] = self.values[output]
            elif isinstance(item, Value):
                self.values[output] = item
                shown[index] = item
            elif isinstance(item, Handle):
                self._lists_and_handles[output] = item
                shown[index] = self.state.initial.get(item.variable)
            elif item is not None:
                self._lists_and_handles[output] = item
                shown[index] = constant(0) if item.rows is None else item.rows

    # Lowering a node.

    def lower(self, needed: NeededNode) -> Results:
        node = needed.node
        op = node.op
        self.failures.pop(node, None)  # of a loop's several traces, only the last one counts
        if op == "IdentityN":
            return [self._lists_and_handles.get(x) or self.values.get(x) for x in node.inputs]
        if op == "ReadVariableOp" and len(node.inputs) == 1 and not self.options.plugin_lowerings:
            return [self.tensor(node.inputs[0])]  # a third of a model's nodes take this shortcut
        if op in VARIABLES:
            return [self.state.open(node, self._is_at_top())]
        if op in PLACEHOLDERS and (node, 0) in self.values:
            return []  # reached by a reader of an output that it does not have
        if op in PLACEHOLDERS:
            raise Refusal("the outputs need this input", f"add {node.name} to --inputs")
        if op in OWNERS:
            return self._lower_owner(node, needed.read)
        return self.lower_operator(needed)

    def _lower_owner(self, node: Node, read: set[int]) -> Results:
        from litesmith.formats.tensorflow.importing.branches import lower_branches
        from litesmith.formats.tensorflow.importing.loops import Loop

        require(node.inputs, "it has no inputs")
        if node.op.endswith("While"):
            return Loop(self, node, read).lower()
        return lower_branches(self, node, read)

    def is_built_in(self, needed: NeededNode) -> bool:
        op = needed.op
        has_lowering = op in _SPECIAL or op in tables.OPERATORS or is_write(op) or op in LOWERINGS
        return has_lowering and op_def_of(op) is not None

    def lower_built_in(self, needed: NeededNode) -> Results:
        node = needed.node
        op = node.op
        _check_input_count(node)
        first = self._lists_and_handles.get(node.inputs[0]) if node.inputs else None
        if op in _IDENTITIES and first:
            if not isinstance(first, Handle) or self.state.is_shared_by(node, first):
                return [first]
        if is_write(op):
            return self._write_variable(node)
        if op in tables.OPERATORS:
            return tables.lower(node, self.state.variables, self.tensor)
        if op == "Switch":
            return self._lone_switch(node)
        if op == "XlaCallModule":
            return self._call_module(needed)
        lists = LIST_OPERANDS.get(op, ())
        operands = [
            self.item(x) if i in lists else self.tensor(x) for i, x in enumerate(node.inputs)
        ]
        if lists and any(isinstance(operands[i], Value | Handle) for i in lists):
            raise Refusal("its operand is no list")
        if op not in _IDENTITIES:
            custom.require_known_ranks(operands)
        return as_results(lower_node(node, *operands))

    def _write_variable(self, node: Node) -> Results:
        handle = self.item(node.inputs[0])
        if not isinstance(handle, Handle):
            raise Refusal("it writes something that is no variable")
        items = [self.item(output) for output in node.inputs]
        self.state.write(node, items, [self.tensor(output) for output in node.inputs])
        return [handle] if handle.is_reference else []

    def _call_module(self, needed: NeededNode) -> Results:
        operands = self.operands(needed)
        entry = self.outline_entry(needed)
        entry.sources = self.describe(needed).sources  # which an earlier trace has changed
        return self._calls.lower(needed.node, operands, entry, self._is_at_top())

    def _lone_switch(self, node: Node) -> Results:
        """A Switch that no Merge closes converts only if its predicate is constant."""
        predicate = self.tensor(node.inputs[1])
        if not isinstance(predicate, Constant):
            raise hints.unsupported(node)
        data = self.item(node.inputs[0])
        return [None, data] if predicate.array else [data]

    def may_be_custom(self, needed: NeededNode) -> bool:
        return custom.is_allowed(needed.node, self.options)

    def custom_types(self, needed: NeededNode, operands: list[Value]) -> list[Type]:
        return custom.result_types(needed.node, operands, needed.read)

    def unsupported(self, needed: NeededNode) -> Refusal:
        return hints.unsupported(needed.node)

    # Failures.

    def problems(self) -> list[Problem]:
        return [*super().problems(), *self._calls.problems()]

    def follows_from_a_failure(self, needed: NeededNode, refusal: Refusal) -> bool:
        if self._calls.has_failed(needed.node):
            return True
        return isinstance(refusal, Unsettled) and self._taint.reaches(needed.node)

    def stand_ins(self, needed: NeededNode) -> Results:
        node = needed.node
        self._taint.add(node, needed.read)
        operands = [self.values[output] for output in node.inputs if output in self.values]
        results = opaque_results(node, operands)
        if all(x is None for x in results) and self._is_at_top():
            self._extra_outputs |= {f"{node.name} <- {i}": x for i, x in enumerate(operands)}
        return results

    def operand_types(self, needed: NeededNode) -> Iterable[object]:
        if needed.op in PLACEHOLDERS:
            return []
        return [self._type_of(output) or "unknown" for output in needed.node.inputs]

    def _type_of(self, output: Output) -> Type | None:
        if output in self.values:
            return self.values[output].type
        node, index = output
        types = recorded_types(node)
        return types[index] if index < len(types) else None

    def hint_for(self, needed: NeededNode, refusal: Refusal) -> str:
        return self._cuts.around(needed.node)

    @cached_property
    def _cuts(self) -> hints.Cuts:
        nodes = [key for key in self.outlined if isinstance(key, Node)]
        return hints.Cuts(nodes, self._fed, self.values)

    # Inputs.

    def _add_input(self, graph: Graph, boundary: Boundary, name: str) -> None:
        output = boundary.inputs[name]
        if output in self.values:  # a signature may give one tensor several names
            graph.inputs.append(self.values[output])
            graph.input_names.append(name)
            return
        node, index = output
        needed = NeededNode(node, {index})
        try:
            self.values[output] = graph.add_input(name, self._input_type(boundary, name))
        except Refusal as refusal:
            self.failures[node] = (needed, refusal)
            self._taint.outputs.add(output)
        entry = self.outline_entry(needed)
        entry.outputs[index] = self.values.get(output)
        entry.name = name
        entry.role = "input"
        entry.graph = MAIN
        entry.sources = []

    def _input_type(self, boundary: Boundary, name: str) -> Type:
        node, index = boundary.inputs[name]
        declared = boundary.shapes.get(name)
        if declared is None and node.op.startswith("Placeholder"):
            declared = declared_shape(self.nodes, node)
        shape = input_shape(self.options, name, declared)
        if shape is None:
            shape = input_shape(self.options, name, self._shape_at_cut(node, index))
        if shape is None:
            hint = f"give it, such as --shape {name}=?,224,224,3 (or --shape {name}= if a scalar)"
            raise Refusal(f"the model does not say how many axes input '{name}' has", hint)
        return Type(node.output_dtype(index), shape)

    def _shape_at_cut(self, node: Node, index: int) -> GivenShape | None:
        """Return the shape of an inner tensor, from the part of the graph that is cut away."""
        if node.op not in PLACEHOLDERS:
            importer = TensorFlowImporter(self.nodes, State(self.state.variables), Options())
            try:
                placeholders = placeholders_before(self.nodes, [(node, index)])
                importer.read(Boundary(placeholders, {"cut": (node, index)}))
            except (ConversionError, Refusal):
                pass  # cutting is how users get around what does not convert
            if (value := importer.values.get((node, index))) is not None:
                return [size if isinstance(size, int) else None for size in value.shape]
        shapes = node.recorded_shapes()
        return shapes[index] if index < len(shapes) else None


def _check_input_count(node: Node) -> None:
    op_def = op_def_of(node.op)
    assert op_def is not None
    expected = op_def.input_count or sum(map(node.count, op_def.inputs))
    if len(node.inputs) != expected:
        raise Refusal(f"it has {len(node.inputs)} inputs, not {expected}")
