"""Lowers graphs and functions node by node. What follows a failed node is passed over."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from litesmith import ops
from litesmith.diagnostics.errors import ErrorCode, Problem, Refusal, Unsettled, require
from litesmith.diagnostics.locations import CallSite, Location, NodeLocation
from litesmith.diagnostics.progress import tracked
from litesmith.formats.files import AGAIN
from litesmith.formats.interface import input_shape
from litesmith.formats.onnx.lowerings import LOWERINGS, SEQUENCE_OPERATORS, lower_node
from litesmith.formats.onnx.nodes import Item, Node, Subgraph, location_of
from litesmith.formats.onnx.ordering import function_key, needed_nodes
from litesmith.formats.onnx.tensor_sequence import TensorSequence
from litesmith.formats.onnx.tensors import declared_shape, dtype_of, read_sparse, read_tensor
from litesmith.ir import Builder, Quantization, Type, Value
from litesmith.ir.outline import MAIN, SourceNode
from litesmith.ops import regions
from litesmith.options import Options

_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_ROLES: dict[str, Any] = {"Constant": "parameter", "Identity": "plumbing"}


class Failed(Refusal):
    """Something that this needs has failed, and that has been noted."""


class Scope(NamedTuple):
    """A name stands for an item, or for a function that reads one on first use."""

    items: ChainMap[str, Item | Callable[[], Value]]
    makers: ChainMap[str, tuple[SourceNode, int]]
    opset: int
    graph: str = MAIN
    arguments: Mapping[str, Any] = {}
    caller: Location | None = None
    traces: int = 1  # of the graphs around it, multiplied


Body = tuple[Iterable[Any], Scope]


def opset_of(proto: Any, default: int) -> int:
    versions = (each.version for each in proto.opset_import if each.domain in ("", "ai.onnx"))
    return int(next(versions, default))


class Importer:
    def __init__(self, path: Path, model: Any, options: Options) -> None:
        self.path = path
        self._options = options
        self.keeps_blocks = "int4" in options.narrow_weights
        self.functions = {function_key(each): each for each in model.functions}
        graph = model.graph
        self.declarations = {d.name: d for d in (*graph.value_info, *graph.output, *graph.input)}
        self.levels: dict[Value, tuple[Value, Quantization]] = {}
        # A loop's nodes are lowered several times. Only the last time counts.
        self.outline: dict[tuple[str, str], SourceNode] = {}
        self.problems: dict[tuple[str, str], Problem] = {}

    def declare(self, graph: Any, scope: Scope) -> None:
        for each in graph.initializer:
            scope.items[each.name] = partial(read_tensor, each, self.path)
        for each in graph.sparse_initializer:
            scope.items[each.values.name] = partial(read_sparse, each, self.path)

    def run(self, nodes: Sequence[Any], wanted: Sequence[str], scope: Scope) -> None:
        needed = needed_nodes(nodes, wanted, scope.items.maps[0])
        stack = [self._lower_all(needed if scope.graph else tracked(needed, "reading"), scope)]
        while stack:
            if body := next(stack[-1], None):
                stack.append(self._lower_all(*body))
            else:
                stack.pop()

    def item(self, name: str, scope: Scope) -> Item:
        if not name:
            return None
        require(name in scope.items, f"nothing computes '{name}'", AGAIN)
        if callable(found := scope.items[name]):
            level = next(each for each in scope.items.maps if name in each)
            found = level[name] = found()
            place = NodeLocation(name, "", "", lambda _: ())
            self.note(SourceNode(name, "Const", "parameter", scope.graph, place), [name], scope)
        return found

    def note(self, entry: SourceNode, names: Sequence[str], scope: Scope) -> None:
        entry = self.outline.setdefault((scope.graph, "\0".join(names)), entry)
        for index, name in enumerate(names):
            if name:
                found = scope.items.get(name)
                entry.outputs[index] = found if isinstance(found, Value) else None
                scope.makers[name] = entry, index

    def _lower_all(self, protos: Iterable[Any], scope: Scope) -> Iterator[Body]:
        """A call yields its function's body for `run` to lower, so that calls nest to any depth."""
        for proto in protos:
            yield from self._lower(proto, scope)

    def _lower(self, proto: Any, scope: Scope) -> Iterator[Body]:
        builder = Builder.current()
        place = location_of(proto, scope.graph)
        location = CallSite(place, scope.caller) if scope.caller else place
        around = builder.location
        builder.location = location
        operands: list[Item] = []
        owned: list[str] = []
        bind = partial(self._bind, scope, place.name, owned)
        node = Node(proto, scope.opset, self, scope.arguments, bind)
        try:
            function = self.functions.get(function_key(proto))
            lowering = None if function else self._lowering_for(proto)  # whatever came before
            operands += [self.item(name, scope) for name in proto.input]
            if lowering:
                results = _results(lowering, node, operands)
            else:
                results = yield from self._call(function, node, operands, scope, location)
            require(not any(node.wanted[len(results) :]), "it cannot give all of its outputs")
        except Refusal as refusal:
            results = [_failed] * len(proto.output)
            if not isinstance(refusal, Failed):
                problem = self._problem(refusal, proto, operands, location)
                self.problems[scope.graph, "\0".join(proto.output)] = problem
        builder.location = around
        scope.items.update((n, x) for n, x in zip(proto.output, results, strict=False) if n)
        role = _ROLES.get(
            proto.op_type, "plumbing" if function_key(proto) in self.functions else "operator"
        )
        kind = "Const" if role == "parameter" else proto.op_type
        entry = SourceNode(place.name, kind, role, scope.graph, location, owned_graphs=owned)
        entry.sources = [scope.makers[name] for name in proto.input if name in scope.makers]
        self.note(entry, list(proto.output), scope)

    def _lowering_for(self, proto: Any) -> Callable[..., Any]:
        op = proto.op_type
        is_standard = proto.domain in ("", "ai.onnx")
        if own := self._options.plugin_lowerings.get(op):
            return lambda node, *operands: own(node.plain_attributes(), *operands)
        if is_standard and op in LOWERINGS:
            return lower_node
        if self._options.allow_custom_ops:
            return partial(self._custom, proto)
        code = ErrorCode.ERROR_NEEDS_FLEX_OPS if is_standard else ErrorCode.ERROR_NEEDS_CUSTOM_OPS
        raise Refusal("this operator is not supported", code=code)

    def _call(
        self, function: Any, node: Node, operands: list[Item], scope: Scope, location: Location
    ) -> Generator[Body, None, list[Any]]:
        given: dict[str, Any] = dict.fromkeys(function.input)
        given.update(zip(function.input, operands, strict=False))
        arguments = {each.name: each for each in function.attribute_proto} | node.attributes
        name, opset = f"{function.name}#{len(self.outline)}", opset_of(function, scope.opset)
        inner = Scope(ChainMap(given), ChainMap(), opset, name, arguments, location, scope.traces)
        wanted = [
            n if is_wanted else ""
            for n, is_wanted in zip(function.output, node.wanted, strict=False)
        ]
        yield needed_nodes(function.node, wanted, given), inner
        return [self.item(each, inner) for each in wanted]

    def _bind(self, scope: Scope, owner: str, owned: list[str], graph: Any) -> Subgraph:
        name = f"{owner}/{graph.name or 'graph'}#{len(owned)}"
        owned.append(name)
        traces = count(scope.traces, scope.traces)

        def lower(*arguments: Item, is_unrolled: bool) -> list[Any]:
            require(len(arguments) == len(graph.input), "its graph takes other inputs", AGAIN)
            inner = scope._replace(
                items=scope.items.new_child(),
                makers=scope.makers.new_child(),
                graph=name,
                traces=scope.traces if is_unrolled else next(traces),
            )
            require(inner.traces <= regions.MAX_TRACES, regions.UNSETTLED, regions.UNSETTLED_HINT)
            self.declare(graph, inner)
            inner.items.update(zip((each.name for each in graph.input), arguments, strict=True))
            wanted = [each.name for each in graph.output]
            self.run(graph.node, wanted, inner)
            return [self.item(each, inner) for each in wanted]

        return Subgraph(lower, len(graph.output))

    def declared_type(self, name: str) -> Type | None:
        declaration = self.declarations.get(name)
        shape = input_shape(self._options, name, declaration and declared_shape(declaration))
        if declaration is None or shape is None:
            return None
        return Type(dtype_of(declaration.type.tensor_type.elem_type), shape)

    def _custom(self, proto: Any, node: Node, *operands: Value) -> list[Value]:
        from flatbuffers import flexbuffers

        types = [type for name in proto.output if (type := self.declared_type(name))]
        hint = "declare them in the model's value_info, or lower it with a --plugin"
        require(len(types) == len(proto.output), "the types of its results are not known", hint)
        custom_options = bytes(flexbuffers.Dumps(node.plain_attributes()))
        return ops.Opaque(node.op, tuple(types), custom_options).results(*operands)

    @staticmethod
    def _problem(refusal: Refusal, proto: Any, operands: list[Item], location: Location) -> Problem:
        if isinstance(refusal, Unsettled):
            refusal.hint = refusal.hint or "fix the inputs' sizes with --shape, or export with them"
        before = f", or stop just before it: --outputs {proto.input[0]}" if proto.input else ""
        refusal.hint = refusal.hint or f"replace it in the model{before}"
        types = [x.type if isinstance(x, Value) else "sequence" for x in operands if x is not None]
        return replace(refusal.at(location, types), stage="read")


def _failed() -> Value:
    raise Failed("")


def _results(lowering: Callable[..., Any], node: Node, operands: list[Item]) -> list[Any]:
    while operands and operands[-1] is None:
        operands.pop()
    if node.op not in SEQUENCE_OPERATORS:
        has_sequence = any(isinstance(x, TensorSequence) for x in operands)
        require(not has_sequence, "it takes no sequence here")
    try:
        results = lowering(node, *operands)
    except _MALFORMED as error:
        raise Refusal(f"its operands or attributes are malformed ({error})", AGAIN) from error
    return [results] if isinstance(results, Value) else list(results)
