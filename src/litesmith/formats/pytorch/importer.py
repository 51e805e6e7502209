"""What PyTorch adds to the importer loop: state, inner graphs, and the declared result types."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.locations import node_at
from litesmith.diagnostics.notices import warn
from litesmith.diagnostics.problems import ErrorCode
from litesmith.diagnostics.stages import BUG_HINT
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.importer import Results, as_results
from litesmith.formats.named_graph import DeclaredType, NamedGraph, Scope
from litesmith.formats.named_importer import NamedImporter, OperandFailed, with_all_outputs
from litesmith.formats.pytorch.archive import Archive
from litesmith.formats.pytorch.boundary import Boundary
from litesmith.formats.pytorch.calls import Name, TorchNode, leaves, names_in, substituted
from litesmith.formats.pytorch.declarations import (
    as_declared,
    check_range,
    check_sizes,
    interface_dtype,
)
from litesmith.formats.pytorch.functionalizing import WRITE_BACK, Body, Functionalizer
from litesmith.formats.pytorch.lowerings import LOWERINGS, lower_call, lowering_for, write_back
from litesmith.formats.pytorch.lowerings.promotion import as_tensor
from litesmith.formats.pytorch.signatures import base_name, signature_of
from litesmith.ir import Constant, Dim, Graph, Model, Type, Value
from litesmith.ir.outline import SourceNode
from litesmith.ir.types import FLOAT32, INT64, is_float

OUTPUT = "output"  # the node that gives a result its name
_MALFORMED = (AttributeError, LookupError, RecursionError, StopIteration, TypeError, ValueError)


class TorchImporter(NamedImporter[TorchNode]):
    lowerings = LOWERINGS

    def parse(self) -> NamedGraph[TorchNode]:
        with self._refusing_damage():
            self._archive = Archive(self.path)
            return self._parse(self._archive.program["graph_module"])

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        """The JSON has no fixed schema, so a wrong kind of field shows only where it is used."""
        try:
            yield
        except _MALFORMED as error:
            message = f"{self.path} is malformed ({type(error).__name__}: {error})"
            raise Refusal(message, DAMAGED_HINT) from error

    def _parse(self, module: Mapping[str, Any]) -> NamedGraph[TorchNode]:
        boundary = self._boundary = Boundary(module)
        functionalizer = Functionalizer()
        results, written = functionalizer.run(module["graph"], list(boundary.outputs.values()))
        for position, name in boundary.mutations.items():
            written[name] = results[position].text
        self._metas = functionalizer.metas
        self._updates = {name: last for name, last in written.items() if name in boundary.stored}
        self._initial_state: dict[str, Constant] = {}
        self._float_sources: dict[Value, Any] = {}
        self._checked_sizes: set[tuple[str, Dim]] = set()
        self._check_unshared_state()
        returned = names_in([results[position] for position in boundary.outputs])
        for name in boundary.inputs:
            if written.get(name, name) not in (name, *returned):
                warn(
                    f"the model writes to its input '{name}', which callers will not see: return it"
                )
        nodes = functionalizer.nodes
        # An output may have the name of an input, but two of the graph's tensors may not.
        self._output_names = {}
        for position, name in boundary.outputs.items():
            key = f"{name}@output" if name in boundary.inputs or name in boundary.stored else name
            self._output_names[key] = name
            nodes.append(self._output_node(key, results[position]))
        declarations: dict[str, Any] = dict(self._metas)
        declarations |= {name: self._input_declaration(name) for name in boundary.inputs}
        weights = {name: partial(self._stored, name) for name in boundary.stored}
        return NamedGraph(nodes, boundary.inputs, list(self._output_names), declarations, weights)

    # Inputs, outputs and state.

    def _input_declaration(self, name: str) -> DeclaredType:
        if name not in self._metas:
            return DeclaredType(INT64, [])  # a Python integer that was marked as dynamic
        meta = self._metas[name]
        return DeclaredType(interface_dtype(name, meta), meta.shape)

    def _output_node(self, name: str, result: Any) -> TorchNode:
        meta = self._metas.get(result.text) if isinstance(result, Name) else None
        node = TorchNode(name, OUTPUT, names_in(result), [name], node_at(name, ""))
        node.attributes = {"result": result, "dtype": meta and interface_dtype(name, meta)}
        return node

    def input_type(self, name: str) -> Type:
        type = super().input_type(name)
        if name not in self._metas:
            return type
        check_sizes(name, self._metas[name], type.shape)
        ranges = self._archive.program["range_constraints"]
        for axis, (symbol, size) in enumerate(
            zip(self._metas[name].shape, type.shape, strict=True)
        ):
            if isinstance(symbol, str) and (symbol, size) not in self._checked_sizes:
                self._checked_sizes.add((symbol, size))
                check_range(f"axis {axis} of '{name}'", ranges.get(symbol), size)
        return type

    def _stored(self, name: str) -> Value:
        stored_name = self._boundary.stored[name]
        value = self._archive.tensor(stored_name)
        if name not in self._updates and stored_name not in self.options.shared_state:
            return value
        assert isinstance(value, Constant)
        self._initial_state[name] = value
        return ops.ReadVariable(stored_name, value.type)()

    def _check_unshared_state(self) -> None:
        stored = self._boundary.stored
        for name in self._updates:
            storage = self._archive.storage_of(stored[name])
            for other, stored_name in stored.items():
                if other != name and self._archive.storage_of(stored_name) == storage:
                    message = (
                        f"'{stored[name]}' is written to, and shares memory with '{stored_name}'"
                    )
                    raise Refusal(message, "give each its own tensor, with clone()")

    def schedule(
        self, nodes: Sequence[TorchNode], wanted: Iterable[str], scope: Scope
    ) -> list[TorchNode]:
        """Nodes with unknown effects are needed too, and the writes to any state that is read."""
        wanted = list(wanted)
        needed = super().schedule(nodes, wanted, scope)
        while scope is self._main_scope:
            read = {name for node in needed for name in node.inputs}.union(wanted)
            self._live_state = [
                name for name in self._updates if name in read or self.options.is_part
            ]
            missing = [
                last for name in self._live_state if (last := self._updates[name]) not in wanted
            ]
            if not missing:
                break
            wanted += missing
            needed = super().schedule(nodes, wanted, scope)
        if self.options.inputs or self.options.outputs:
            return needed
        read = {name for node in nodes for name in node.inputs}.union(wanted)
        for node in nodes:
            if self._has_unknown_effect(node) and read.isdisjoint(node.outputs):
                message = "it is called only for its effect, which is not known"
                node.scope = scope
                self.failures[node.key] = node, Refusal(message, "make it return what it changes")
        return needed

    def _has_unknown_effect(self, node: TorchNode) -> bool:
        if signature := signature_of(node.op):
            is_writer = signature.effect == "writes others" or (
                signature.effect and not node.outputs
            )
            return bool(is_writer) and not self.is_built_in(node)
        return not self.is_built_in(node) and not node.op.startswith(("profiler.", "operator."))

    def add_outputs(self, graph: Graph, results: Mapping[str, Value]) -> None:
        updates = {}
        for name in self._live_state:
            with suppress(OperandFailed):
                self.look_up(name, self._main_scope)  # which notes its first value
                new = self.look_up(self._updates[name], self._main_scope)
                updates[self._boundary.stored[name]] = new
        names = [self._output_names.get(name, name) for name in results]
        graph.set_outputs(names, results.values(), updates)

    def read(self) -> Model:
        with self._refusing_damage():
            model = super().read()
        model.variables = {self._boundary.stored[k]: x for k, x in self._initial_state.items()}
        return model

    def look_up(self, name: str, scope: Scope) -> Any:
        """An input of another float type is float32 to the nodes that read it."""
        found = super().look_up(name, scope)
        is_input = scope is self._main_scope and name in self._input_names
        return ops.cast(found, FLOAT32) if is_input and is_float(found.dtype) else found

    # Nodes.

    def lower_operator(self, node: TorchNode) -> Results:
        plugins = self.options.plugin_lowerings
        for name in (node.op, base_name(node.op), base_name(node.op).replace(".", "::")):
            if name in plugins:
                results = with_all_outputs(node, self.lower_with_plugin(node, plugins[name]))
                return as_declared(node, results, "mend the plugin")
        return as_declared(node, super().lower_operator(node), BUG_HINT)

    def is_built_in(self, node: TorchNode) -> bool:
        return node.op in (OUTPUT, WRITE_BACK) or lowering_for(node.op) is not None

    def lower_built_in(self, node: TorchNode) -> Results:
        self.operands(node)
        arguments = self._arguments(node, node.scope)
        if node.op == OUTPUT:
            y = as_tensor(arguments["result"])
            dtype = arguments["dtype"] or (INT64 if y.dtype.kind == "i" else y.dtype)
            return [ops.cast(y, dtype)]
        if node.op == WRITE_BACK:
            taken, position = arguments["view"]
            return [
                write_back(taken, position, self._arguments(taken, node.scope), arguments["new"])
            ]
        node.float_sources = self._float_sources
        return as_results(lower_call(node, arguments))

    def _arguments(self, node: TorchNode, scope: Scope) -> dict[str, Any]:
        look_up = partial(self.look_up, scope=scope)
        return {
            key: self._as_function(node, each)
            if isinstance(each, Body)
            else substituted(each, look_up)
            for key, each in node.attributes.items()
        }

    def _as_function(self, owner: TorchNode, body: Body) -> Callable[..., list[Any]]:
        graph_name = f"{owner.scope.graph_name}{owner.name}/{body.name}"

        def lower(*operands: Any) -> list[Any]:
            require(len(operands) == len(body.inputs), "its graph takes other inputs", DAMAGED_HINT)
            scope = Scope.of(dict(zip(body.inputs, operands, strict=True)), graph_name)
            self.lower_inner_graph(self.schedule(body.nodes, names_in(list(body.results)), scope))
            return [substituted(each, partial(self.look_up, scope=scope)) for each in body.results]

        return lower

    def operands(self, node: TorchNode) -> list[Any]:
        operands = super().operands(node)
        return [as_tensor(each) for each in operands]

    def plain_attributes(self, node: TorchNode) -> dict[str, Any]:
        signature = signature_of(node.op)
        arguments = {**(signature.defaults if signature else {}), **node.attributes}
        return {
            key: each
            for key, each in arguments.items()
            if not any(isinstance(leaf, Name | Body) for leaf in leaves(each))
        }

    def custom_types(self, node: TorchNode, operands: list[Value]) -> list[Type]:
        hint = "lower it with a --plugin"
        require(all(node.metas), "it has results that are no tensors", hint)
        return super().custom_types(node, operands)

    def unsupported(self, node: TorchNode) -> Refusal:
        refusal = super().unsupported(node)
        if not node.op.startswith(("aten.", "prims.", "higher_order.")):
            refusal.code = ErrorCode.ERROR_NEEDS_CUSTOM_OPS
        return refusal

    def describe(self, node: TorchNode) -> SourceNode:
        entry = super().describe(node)
        bodies = [each for each in node.attributes.values() if isinstance(each, Body)]
        entry.owned_graphs = [f"{node.scope.graph_name}{node.name}/{each.name}" for each in bodies]
        if node.op in (OUTPUT, WRITE_BACK):
            entry.role = "plumbing"
        return entry

    def record(self, node: TorchNode, results: Results, entry: SourceNode) -> None:
        # A fixed number is a result too, and the outline shows it as a constant.
        super().record(node, results, entry)
        for index, (name, result) in enumerate(zip(node.outputs, results, strict=False)):
            if name and isinstance(result, bool | int | float):
                entry.outputs[index] = as_tensor(result)
