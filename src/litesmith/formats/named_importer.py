"""An importer for any format whose nodes refer to tensors by name.

A reader subclasses `NamedImporter` with its table of `lowerings` and a method `parse`. It then has
--inputs, --outputs, --shape, plugins, custom operators, `inspect` and errors with locations, and
--channels-last if its `Format` takes that. What follows a failed node is passed over.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, Unsettled, require
from litesmith.diagnostics.locations import Named, node_at
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.importer import Importer, Results, as_results
from litesmith.formats.interface import DEFAULT_SIGNATURE, check_shape_names, input_shape
from litesmith.formats.lowering_table import Lowering, bind_attributes
from litesmith.formats.named_graph import (
    NamedGraph,
    NamedNode,
    NamedNodeT,
    Scope,
    check_single_assignment,
    needed_nodes,
)
from litesmith.ir import Builder, Graph, Model, Type, Value
from litesmith.ir.folding import OUT_OF_RANGE
from litesmith.ir.outline import MAIN, SourceNode
from litesmith.options import Options

# The permutations between NHWC and NCHW.
TO_CHANNELS_FIRST = (0, 3, 1, 2)
TO_CHANNELS_LAST = (0, 2, 3, 1)
# What a lowering raises when a node has too many operands, or an attribute of the wrong kind.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class OperandFailed(Refusal):
    """The node that computes an operand has failed, and that failure is the one to report."""


class NamedImporter(Importer[NamedNodeT]):
    lowerings: ClassVar[Mapping[str, Lowering]]
    where_types_are_declared: ClassVar[str] = "the model"  # as it stands in a hint

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(options)
        self.path = path
        self.source = self.parse()
        self._main_scope = Scope.of(self.source.weights)
        self._input_names: Collection[str] = ()
        self._has_open_sizes = False

    @abstractmethod
    def parse(self) -> NamedGraph[NamedNodeT]:
        """Return the main graph of the file at `self.path`."""

    # The model, and its inputs and outputs.

    def read(self) -> Model:
        """Return a model with one signature."""
        inputs, outputs = self.source.boundary(self.options)
        require(outputs, f"{self.path} has no outputs", DAMAGED_HINT)
        check_shape_names(self.options, inputs)
        self._input_names = set(inputs)
        graph = Graph()
        with Builder(graph) as builder:
            for name in inputs:
                builder.location = Named(name)
                self._add_input(graph, name)
            self.lower_main_graph(self.schedule(self.source.nodes, outputs, self._main_scope))
            results = {}
            for name in outputs:
                builder.location = Named(name)
                with suppress(OperandFailed):
                    results[name] = self._output(name)
            self.add_outputs(graph, results)
        key = DEFAULT_SIGNATURE
        return Model({key: graph}, {key: self.outline()}, {key: self.problems()})

    def add_outputs(self, graph: Graph, results: Mapping[str, Value]) -> None:
        """A reader whose models have state adds the variables' new values here."""
        graph.set_outputs(results, results.values())

    def _add_input(self, graph: Graph, name: str) -> None:
        type = self.input_type(name)
        is_transposed = self.options.channels_last and len(type.shape) == 4
        if is_transposed:
            type = type.with_shape(type.shape[axis] for axis in TO_CHANNELS_LAST)
        self._has_open_sizes |= not type.is_static
        x = graph.add_input(name, type)
        entry = SourceNode(name, "Input", "input", MAIN, Builder.current().location)
        self._outline_leaf(entry, x, self._main_scope)
        self._main_scope.items[name] = ops.transpose(x, TO_CHANNELS_FIRST) if is_transposed else x

    def _output(self, name: str) -> Value:
        y = self.look_up(name, self._main_scope)
        if not isinstance(y, Value):
            raise Refusal(f"the output '{name}' is no tensor", "join it into one")
        if self.options.channels_last and y.rank == 4:
            return ops.transpose(y, TO_CHANNELS_LAST)
        return y

    def input_type(self, name: str) -> Type:
        if name not in self.source.declarations and name not in self.source.inputs:
            return self._type_at_cut(name)
        type = self._declared_type(name)
        if type is None:
            raise Refusal(f"the rank of '{name}' is not known", f"give it: --shape {name}=...")
        return type

    def _declared_type(self, name: str) -> Type | None:
        declaration = self.source.declarations.get(name)
        if declaration is None:
            return None
        shape = input_shape(self.options, name, declaration.shape)
        return None if shape is None else Type(declaration.dtype, shape)

    def _type_at_cut(self, name: str) -> Type:
        """Return the type of an inner tensor, by lowering the part of the model before it."""
        before = type(self)(self.path, Options(outputs=[name])).read()
        outputs = before.graphs[DEFAULT_SIGNATURE].outputs
        hint = f"declare it in {self.where_types_are_declared}"
        require(outputs, f"the type of '{name}' is not known", hint)
        sizes = [size if isinstance(size, int) else None for size in outputs[0].shape]
        return outputs[0].type.with_shape(input_shape(self.options, name, sizes) or ())

    # Names.

    def schedule(
        self, nodes: Sequence[NamedNodeT], wanted: Iterable[str], scope: Scope
    ) -> list[NamedNodeT]:
        """Return the nodes that the wanted names need, in order, to be lowered in this scope."""
        given = scope.items.maps[0]
        # In the main graph, --inputs may rightly give what a node computes.
        defined = (
            (*self.source.inputs, *self.source.weights) if scope is self._main_scope else given
        )
        check_single_assignment(nodes, defined)
        needed = needed_nodes(nodes, wanted, given)
        for node in needed:
            node.scope = scope
        return needed

    def look_up(self, name: str, scope: Scope) -> Any:
        """Return what a name stands for, and None for the empty name."""
        if not name:
            return None
        require(name in scope.items, f"nothing computes '{name}'", DAMAGED_HINT)
        item = scope.items[name]
        if callable(item):  # weights, which are read once, in the scope that holds them
            item = item()
            holder = next(items for items in scope.items.maps if name in items)
            holder[name] = item
            location = node_at(name, "")
            entry = SourceNode(name, "Const", "parameter", scope.graph_name, location)
            self._outline_leaf(entry, item, scope)
        return item

    def _outline_leaf(self, entry: SourceNode, value: Value, scope: Scope) -> None:
        """Add an input or weights, which no node computes, to the outline."""
        entry = self.outlined.setdefault((scope.graph_name, entry.name), entry)
        entry.outputs[0] = value
        scope.producers[entry.name] = (entry, 0)

    # What the loop asks for.

    def lower_operator(self, node: NamedNodeT) -> Results:
        try:
            results = super().lower_operator(node)
        except OverflowError as error:
            raise Refusal(OUT_OF_RANGE) from error
        except _MALFORMED as error:
            message = f"its operands or attributes are malformed ({error})"
            raise Refusal(message, DAMAGED_HINT) from error
        return with_all_outputs(node, results)

    def lower_with_plugin(self, node: NamedNodeT, plugin: Callable[..., Any]) -> Results:
        results = super().lower_with_plugin(node, plugin)
        used = [result for name, result in zip(node.outputs, results, strict=False) if name]
        are_tensors = all(isinstance(result, Value) for result in used)
        require(are_tensors, "its plugin returned something that is no tensor", "mend the plugin")
        return results

    def operands(self, node: NamedNodeT) -> list[Any]:
        operands = [self.look_up(name, node.scope) for name in node.inputs]
        node.operands = operands
        return operands

    def plain_attributes(self, node: NamedNodeT) -> dict[str, Any]:
        return dict(node.attributes)

    def is_built_in(self, node: NamedNodeT) -> bool:
        return node.op in self.lowerings

    def lower_built_in(self, node: NamedNodeT) -> Results:
        lowering = self.lowerings[node.op]
        operands = self.operands(node)
        attributes = node.attributes
        keywords = bind_attributes(lowering, attributes, attributes.__getitem__, node=node)
        return as_results(lowering(*operands, **keywords))

    def custom_types(self, node: NamedNodeT, operands: list[Value]) -> list[Type]:
        types = [type for name in node.outputs if (type := self._declared_type(name))]
        hint = f"declare them in {self.where_types_are_declared}, or lower it with a --plugin"
        require(len(types) == len(node.outputs), "the types of its results are not known", hint)
        return types

    def describe(self, node: NamedNodeT) -> SourceNode:
        producers = node.scope.producers
        sources = [producers[name] for name in node.inputs if name in producers]
        graph_name = node.scope.graph_name
        return SourceNode(node.name, node.op, "operator", graph_name, node.location, sources)

    def record(self, node: NamedNodeT, results: Results, entry: SourceNode) -> None:
        scope = node.scope
        for index, (name, result) in enumerate(zip(node.outputs, results, strict=False)):
            if not name:
                continue
            entry.outputs[index] = result if isinstance(result, Value) else None
            # --inputs may feed one output of a node that is still needed for another.
            if scope is not self._main_scope or name not in self._input_names:
                scope.items[name] = result
                scope.producers[name] = (entry, index)

    def stand_ins(self, node: NamedNodeT) -> Results:
        return [_raise_operand_failed] * len(node.outputs)

    def follows_from_a_failure(self, node: NamedNodeT, refusal: Refusal) -> bool:
        return isinstance(refusal, OperandFailed)

    def operand_types(self, node: NamedNodeT) -> Iterable[object]:
        operands = [x for x in node.operands if x is not None]
        return [x.type if isinstance(x, Value) else "sequence" for x in operands]

    def hint_for(self, node: NamedNodeT, refusal: Refusal) -> str:
        if isinstance(refusal, Unsettled):
            if self._has_open_sizes:
                return "fix the inputs' sizes with --shape, or export with them"
            return "it depends on the inputs' values, not their sizes: export it as a constant"
        if not node.inputs:
            return "replace it in the model"
        return f"replace it in the model, or stop just before it: --outputs {node.inputs[0]}"


def with_all_outputs(node: NamedNode, results: Results) -> Results:
    """Return the results, or refuse them if the node names more outputs than these."""
    require(not any(node.outputs[len(results) :]), "it cannot give all of its outputs")
    return results


def _raise_operand_failed() -> Value:
    raise OperandFailed("")
