"""What ONNX adds to the importer loop: opsets, functions, graphs as attributes, and sequences."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.locations import CallSite, Location
from litesmith.diagnostics.notices import warn
from litesmith.diagnostics.problems import ErrorCode
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.importer import FunctionCall, Results
from litesmith.formats.named_graph import NamedGraph, NamedNode, Scope
from litesmith.formats.named_importer import NamedImporter, with_all_outputs
from litesmith.formats.onnx.branches import Branches
from litesmith.formats.onnx.dynamic_layers import DynamicLayers
from litesmith.formats.onnx.file import parse
from litesmith.formats.onnx.lowerings import LOWERINGS, SEQUENCE_OPERATORS, lower_node
from litesmith.formats.onnx.nesting import check_size, function_key, names_read
from litesmith.formats.onnx.nodes import (
    STANDARD_DOMAINS,
    Item,
    Node,
    Subgraph,
    location_of,
    operator_of,
)
from litesmith.formats.onnx.packed_sequence import PackedSequence
from litesmith.formats.onnx.tensor_sequence import TensorSequence
from litesmith.formats.onnx.tensors import ValueInfo, read_sparse, read_tensor
from litesmith.ir import Model, Quantization, Type, Value
from litesmith.ir.outline import MAIN, SourceNode
from litesmith.ops import regions


class Environment(NamedTuple):
    """What the nodes of a graph take from the model, the call or the loop that it lies in."""

    opset: int
    call_attributes: Mapping[str, Any] = {}
    call_location: Location | None = None
    traces: int = 1  # how often each graph around it has been lowered, multiplied


@dataclass(eq=False, slots=True, kw_only=True)
class OnnxNode(NamedNode):
    """Its attributes stay in `proto` until a lowering reads them through a `Node`."""

    proto: Any
    environment: Environment
    owned_graphs: list[str] = field(default_factory=list)

    def names_read(self) -> Iterable[str]:
        return names_read(self.proto)


class OnnxImporter(NamedImporter[OnnxNode]):
    lowerings = LOWERINGS
    where_types_are_declared = "the model's value_info"

    def read(self) -> Model:
        model = super().read()
        for sums, op in self.inexact_sums.items():
            if not (sums.producer and sums.producer.is_erased):
                warn(f"{op} runs in float32, which is exact only within ±16,777,216")
        return model

    def parse(self) -> NamedGraph[OnnxNode]:
        model = parse(self.path)
        graph = model.graph
        self._functions = {function_key(each): each for each in model.functions}
        check_size(graph.node, self._functions)
        # These and `path` make the `Context` that lowerings see.
        self.keeps_blocks = "int4" in self.options.narrow_weights
        self.levels: dict[Value, tuple[Value, Quantization]] = {}
        self.dynamic_layers = DynamicLayers("dynamic-kernels" not in self.options.disabled)
        self.inexact_sums: dict[Value, str] = {}
        self.branches = Branches(self.failures)
        declared = (*graph.value_info, *graph.output, *graph.input)
        self._declarations = {each.name: ValueInfo(each) for each in declared}
        weights = self._weights_of(graph)
        return NamedGraph(
            nodes=_nodes(graph.node, MAIN, Environment(_opset_of(model, default=1))),
            # Older files list their weights among the inputs.
            inputs=[each.name for each in graph.input if each.name not in weights],
            outputs=[each.name for each in graph.output],
            declarations=self._declarations,
            weights=weights,
        )

    def _weights_of(self, graph: Any) -> dict[str, Callable[[], Value]]:
        weights: dict[str, Callable[[], Value]] = {}
        for each in graph.initializer:
            weights[each.name] = partial(read_tensor, each, self.path)
        for each in graph.sparse_initializer:
            weights[each.values.name] = partial(read_sparse, each, self.path)
        return weights

    def input_type(self, name: str) -> Type:
        if name in self._declarations:
            hint = "export it with tensors as inputs"
            require(self._declarations[name].is_tensor, f"the input '{name}' is no tensor", hint)
        return super().input_type(name)

    def lower(self, node: OnnxNode) -> Results | FunctionCall[OnnxNode]:
        if function := self._function_called_by(node):
            return self._call(node, function)
        return self.lower_operator(node)

    def operands(self, node: OnnxNode) -> list[Item]:
        operands = super().operands(node)
        while operands and operands[-1] is None:
            operands.pop()
        if node.op not in SEQUENCE_OPERATORS:
            has_sequence = any(isinstance(x, TensorSequence | PackedSequence) for x in operands)
            require(not has_sequence, "it takes no sequence here")
        return operands

    def plain_attributes(self, node: OnnxNode) -> dict[str, Any]:
        return self._for_lowering(node).plain_attributes()

    def is_built_in(self, node: OnnxNode) -> bool:
        return operator_of(node.proto) in self.lowerings

    def lower_built_in(self, node: OnnxNode) -> Results:
        results = lower_node(self._for_lowering(node), *self.operands(node))
        return [results] if isinstance(results, Value) else list(results)

    def unsupported(self, node: OnnxNode) -> Refusal:
        refusal = super().unsupported(node)
        if node.proto.domain not in STANDARD_DOMAINS:
            refusal.code = ErrorCode.ERROR_NEEDS_CUSTOM_OPS
        return refusal

    def describe(self, node: OnnxNode) -> SourceNode:
        entry = super().describe(node)
        entry.owned_graphs = node.owned_graphs
        if node.op == "Constant":
            entry.operator = "Const"
            entry.role = "parameter"
        elif node.op == "Identity" or self._function_called_by(node):
            entry.role = "plumbing"
        return entry

    def _for_lowering(self, node: OnnxNode) -> Node:
        environment = node.environment
        bind = partial(self._subgraph, node)
        return Node(node.proto, environment.opset, self, environment.call_attributes, bind)

    def _function_called_by(self, node: OnnxNode) -> Any:
        return self._functions.get(function_key(node.proto)) if self._functions else None

    def _call(self, node: OnnxNode, function: Any) -> FunctionCall[OnnxNode]:
        arguments: dict[str, Item] = dict.fromkeys(function.input)
        arguments.update(zip(function.input, super().operands(node), strict=False))
        scope = Scope.of(arguments, f"{function.name}#{len(self.outlined)}")
        defaults = {each.name: each for each in function.attribute_proto}
        environment = Environment(
            opset=_opset_of(function, default=node.environment.opset),
            call_attributes=defaults | self._for_lowering(node).attributes,
            call_location=node.location,
            traces=node.environment.traces,
        )
        pairs = zip(function.output, node.outputs, strict=False)
        wanted = [inner if outer else "" for inner, outer in pairs]

        def results() -> Results:
            return with_all_outputs(node, [self.look_up(name, scope) for name in wanted])

        nodes = _nodes(function.node, scope.graph_name, environment)
        return FunctionCall(self.schedule(nodes, wanted, scope), results)

    def _subgraph(self, owner: OnnxNode, graph: Any) -> Subgraph:
        """Return a graph attribute as a function that lowers it on given arguments."""
        graph_name = f"{owner.name}/{graph.name or 'graph'}#{len(owner.owned_graphs)}"
        owner.owned_graphs.append(graph_name)
        outer_traces = owner.environment.traces
        trace_counts = count(start=outer_traces, step=outer_traces)

        def lower(*arguments: Item, is_unrolled: bool) -> list[Any]:
            require(
                len(arguments) == len(graph.input), "its graph takes other inputs", DAMAGED_HINT
            )
            traces = outer_traces if is_unrolled else next(trace_counts)
            require(traces <= regions.MAX_TRACES, regions.UNSETTLED, regions.UNSETTLED_HINT)
            scope = owner.scope.inner(self._weights_of(graph), graph_name)
            scope.items.update(zip((each.name for each in graph.input), arguments, strict=True))
            nodes = _nodes(graph.node, graph_name, owner.environment._replace(traces=traces))
            wanted = [each.name for each in graph.output]
            self.lower_inner_graph(self.schedule(nodes, wanted, scope))
            return [self.look_up(name, scope) for name in wanted]

        return Subgraph(lower, len(graph.output))


def _nodes(protos: Iterable[Any], graph_name: str, environment: Environment) -> list[OnnxNode]:
    call = environment.call_location
    nodes = []
    for proto in protos:
        location = location_of(proto, graph_name)
        node = OnnxNode(
            name=location.name,
            op=proto.op_type,
            inputs=proto.input[:],
            outputs=proto.output[:],
            location=CallSite(location, call) if call else location,
            proto=proto,
            environment=environment,
        )
        nodes.append(node)
    return nodes


def _opset_of(model_or_function: Any, default: int) -> int:
    imports = model_or_function.opset_import
    versions = (each.version for each in imports if each.domain in STANDARD_DOMAINS)
    return int(next(versions, default))
