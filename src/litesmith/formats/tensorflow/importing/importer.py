"""Lowers the nodes between a signature's inputs and outputs into IR.

It carries on past a node that fails, with the types that the model records for it, so that one
run finds every problem. What merely follows from a failure is not reported.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from litesmith import ops
from litesmith.diagnostics.errors import ConversionError, Problem, Refusal, Unsettled, require
from litesmith.diagnostics.progress import tracked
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
from litesmith.formats.tensorflow.importing.control_flow import Item, Loop, lower_branches
from litesmith.formats.tensorflow.importing.findings import Findings, recorded_types
from litesmith.formats.tensorflow.importing.state import WRITES, Handle, State
from litesmith.formats.tensorflow.lowerings import LIST_OPERANDS, LOWERINGS, lower_node
from litesmith.formats.tensorflow.lowerings.tensor_list import TensorList
from litesmith.ir import Builder, Constant, Graph, Type, Value, constant
from litesmith.ir.outline import MAIN, SourceNode
from litesmith.ops import regions
from litesmith.options import GivenShape, Options

_HAND_ON = ("Identity", "RefIdentity", "StopGradient")


class Importer:
    def __init__(self, nodes: NodeGraph, state: State, options: Options) -> None:
        self.nodes = nodes
        self.state = state
        self.options = options
        self.values: dict[Output, Value] = {}
        self.problems: list[Problem] = []
        self._others: dict[Output, TensorList | Handle] = {}
        self._fed: set[Output] = set()
        self._findings = Findings(nodes)
        self._tainted: set[Output] = set()  # a failed node's outputs, and all that they reach
        self._loose_ends: dict[str, Value] = {}  # where a partial graph stops
        self._traces: Counter[int] = Counter()  # of each region

    @property
    def outline(self) -> list[SourceNode]:
        return list(self._findings.outlined.values())

    def lower(self, signature: Boundary) -> Graph:
        self._graph = graph = Graph()
        self._fed = set(signature.inputs.values())
        for name in signature.inputs:
            self._add_input(graph, signature, name)
        needed = self._needed(signature)
        with Builder(graph):
            self._lower_all(needed)
            ends = {
                name: self.tensor(output)
                for name, output in signature.outputs.items()
                if output in self.values or output not in self._tainted
            }
            ends |= self._loose_ends
            graph.set_outputs(ends, ends.values(), self.state.current)
        if self._findings.failures:
            self.problems = self._findings.problems(self._fed, self.values)
        return graph

    def item(self, output: Output) -> Item:
        if output in self._others:
            return self._others[output]
        if output in self.values:
            return self.values[output]
        if output in self._tainted:
            raise Unsettled("an operand's type is unknown")
        raise Refusal(f"'{output[0].name}' has no output {output[1]} that can be used")

    def tensor(self, output: Output) -> Value:
        item = self.item(output)
        if isinstance(item, TensorList):
            raise Refusal(
                "it takes a list where only a tensor is supported", "stack the list first"
            )
        return self.state.read(item.variable) if isinstance(item, Handle) else item

    def lower_region(
        self, owner: Node, region: Region, bound: dict[Output, Item], results: Sequence[Output]
    ) -> list[Item]:
        self._traces[id(region)] += 1
        if self._traces[id(region)] > regions.MAX_TRACES:
            raise owner.failure(regions.UNSETTLED, regions.UNSETTLED_HINT)
        location = Builder.current().location
        for (argument, _), item in bound.items():
            self._record(argument, [item], {0})
        outer = self._fed.union(owner.inputs)
        needed = needed_nodes(self.nodes, results, outer, region.effects)
        self._lower_all({node: read for node, read in needed.items() if node.op != ARGUMENT})
        Builder.current().location = location
        if not self._tainted.isdisjoint(results):
            self._tainted.add((owner, -1))
        items = [self.item(output) for output in results]
        return [
            self.state.read(x.variable) if isinstance(x, Handle) and x.is_reference else x
            for x in items
        ]

    def _needed(self, signature: Boundary) -> Mapping[Node, set[int]]:
        return needed_nodes(self.nodes, signature.outputs.values(), self._fed)

    def _lower_all(self, needed: Mapping[Node, set[int]]) -> None:
        builder = Builder.current()
        is_top = builder.graph is self._graph
        for node in tracked(needed, "reading") if is_top else needed:
            builder.location = node.location
            self._findings.failures.pop(node, None)
            try:
                results = self._lower_node(node, needed[node])
                has_failed = False
            except Refusal as refusal:
                if not (isinstance(refusal, Unsettled) and self._is_tainted(node)):
                    self._findings.failures[node] = refusal
                results = self._stand_ins(node, is_top)
                has_failed = True
            if has_failed or self._is_tainted(node):
                self._taint(node, needed[node])
            self._record(node, results, needed[node])

    def _lower_node(self, node: Node, read: set[int]) -> Sequence[Item | None]:
        op = node.op
        if op == "IdentityN":
            return [self._others.get(output) or self.values.get(output) for output in node.inputs]
        if op in VARIABLES:
            return [self.state.open(node, Builder.current().graph is self._graph)]
        if op in PLACEHOLDERS and (node, 0) in self.values:
            return []  # reached by a reader of an output that it does not have
        if op in PLACEHOLDERS:
            raise Refusal("the outputs need this input", f"add {node.name} to --inputs")
        if op in OWNERS:
            require(node.inputs, "it has no inputs")
            return (
                Loop(self, node, read).lower()
                if op.endswith("While")
                else lower_branches(self, node, read)
            )
        if plugin := self.options.plugin_lowerings.get(op):
            return _listed(plugin(custom.plain_attributes(node), *map(self.tensor, node.inputs)))
        op_def = op_def_of(op)
        if op_def is None or not (
            op in LOWERINGS or op in WRITES or op in tables.OPERATORS or op == "Switch"
        ):
            if not custom.is_allowed(node, self.options):
                raise hints.unsupported(node)
            return custom.lower(node, list(map(self.tensor, node.inputs)), read)
        expected = sum(map(node.count, op_def.inputs))
        require(len(node.inputs) == expected, f"it has {len(node.inputs)} inputs, not {expected}")
        return self._lower_known(node)

    def _lower_known(self, node: Node) -> Sequence[Item | None]:
        op = node.op
        first = self._others.get(node.inputs[0]) if node.inputs else None
        if op in _HAND_ON and first:
            if not isinstance(first, Handle) or self.state.is_shared_by(node, first):
                return [first]
        if op in WRITES:
            self.item(node.inputs[0])
            if not isinstance(first, Handle):
                raise Refusal("it writes something that is no variable")
            self.state.write(node, first, list(map(self.tensor, node.inputs[1:])))
            return [first] if first.is_reference else []
        if op in tables.OPERATORS:
            return tables.lower(node, self.state.variables, self.tensor)
        if op == "Switch":  # one that no Merge closes
            if not isinstance(taken := self.tensor(node.inputs[1]), Constant):
                raise hints.unsupported(node)
            return [None] * bool(taken.array) + [self.item(node.inputs[0])]
        lists = LIST_OPERANDS.get(op, ())
        operands = [
            self.item(x) if i in lists else self.tensor(x) for i, x in enumerate(node.inputs)
        ]
        require(all(isinstance(operands[i], TensorList) for i in lists), "its operand is no list")
        if op not in _HAND_ON:
            custom.require_known_ranks(operands)
        return _listed(lower_node(node, *operands))

    def _record(self, node: Node, results: Sequence[Item | None], read: set[int]) -> None:
        shown: dict[int, Value | None] = dict.fromkeys(read)
        for index, item in enumerate(results):
            output = node, index
            if output in self._fed and output in self.values:
                shown[index] = self.values[output]
            elif isinstance(item, Value):
                shown[index] = self.values[output] = item
            elif isinstance(item, Handle):
                self._others[output] = item
                shown[index] = self.state.initial.get(item.variable)
            elif item is not None:
                self._others[output] = item
                shown[index] = constant(0) if item.rows is None else item.rows
        self._findings.outline(node, shown)

    def _is_tainted(self, node: Node) -> bool:
        return bool(self._tainted) and not self._tainted.isdisjoint([*node.inputs, (node, -1)])

    def _taint(self, node: Node, read: set[int]) -> None:
        for index in read:
            is_passed_on = node.op == "IdentityN" and index < len(node.inputs)
            if not is_passed_on or node.inputs[index] in self._tainted:
                self._tainted.add((node, index))

    def _stand_ins(self, node: Node, is_top: bool) -> list[Value | None]:
        operands = [self.values[output] for output in node.inputs if output in self.values]
        # Which output of an unknown operator is which, and of what type, is a guess.
        types = recorded_types(node) if op_def_of(node.op) else []
        known = tuple(type for type in types if type is not None)
        if not known:
            self._loose_ends |= {f"{node.name} <- {i}": x for i, x in enumerate(operands) if is_top}
            return [None] * len(types)
        results = iter(ops.Opaque(f"tf.{node.op}", known).results(*operands))
        return [None if type is None else next(results) for type in types]

    def _add_input(self, graph: Graph, signature: Boundary, name: str) -> None:
        node, index = output = signature.inputs[name]
        if output in self.values:  # a signature may give one tensor several names
            graph.inputs.append(self.values[output])
            graph.input_names.append(name)
            return
        try:
            self.values[output] = graph.add_input(name, self._input_type(signature, name))
        except Refusal as refusal:
            self._findings.failures[node] = refusal
            self._tainted.add(output)
        entry = self._findings.outline(node, {index: self.values.get(output)})
        entry.name = name
        entry.role = "input"
        entry.graph = MAIN
        entry.sources = []

    def _input_type(self, signature: Boundary, name: str) -> Type:
        node, index = signature.inputs[name]
        declared = signature.shapes.get(name)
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
        """The shape of an inner tensor, from the part of the graph that is cut away."""
        if node.op not in PLACEHOLDERS:
            importer = Importer(self.nodes, State(self.state.variables), Options())
            try:
                placeholders = placeholders_before(self.nodes, [(node, index)])
                importer.lower(Boundary(placeholders, {"cut": (node, index)}))
            except (ConversionError, Refusal):
                pass  # cutting is how users get around what does not convert
            if (value := importer.values.get((node, index))) is not None:
                return [size if isinstance(size, int) else None for size in value.shape]
        shapes = node.recorded_shapes()
        return shapes[index] if index < len(shapes) else None


def _listed(results: Item | Sequence[Item | None]) -> Sequence[Item | None]:
    return results if isinstance(results, list | tuple) else [results]  # type: ignore[list-item]
