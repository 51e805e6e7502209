"""A GraphDef as linked nodes, whose function calls are inlined as they are reached."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from pathlib import Path
from typing import Any

from litesmith.diagnostics.errors import ConversionError, Refusal, require, unknown_name
from litesmith.diagnostics.problems import ErrorCode, Problem
from litesmith.formats.ordering import in_dependency_order
from litesmith.formats.tensorflow.graph.nodes import (
    DAMAGE_HINT,
    OWNERS,
    Call,
    GraphContext,
    Node,
    Output,
    Region,
)
from litesmith.formats.tensorflow.graph.op_defs import changes_state, first_output_of
from litesmith.formats.tensorflow.graph.stacks import Stacks
from litesmith.formats.tensorflow.storage.schema import NodeDef
from litesmith.formats.wire import TensorFile

ARGUMENT = "Argument"  # the operator of a node that stands for one of a loop's values
CALLS = ("PartitionedCall", "StatefulPartitionedCall")
BACK_EDGES = ("NextIteration", "RefNextIteration")  # of TensorFlow 1's loops
SIMPLIFY_HINT = "write repeated calls as a loop, or convert the model in parts"
MAX_REGION_DEPTH = 50
MAX_INLINED_NODES = 1_000_000


class NodeGraph:
    def __init__(
        self,
        graph_def: Any,
        debug_file: Path | None = None,
        protos: Iterable[Any] | None = None,
        file: TensorFile | None = None,
    ) -> None:
        """If `protos` is given, it is read instead of the GraphDef's own nodes."""
        self.proto = graph_def
        self.context = GraphContext(Stacks(graph_def, debug_file), file)
        self.functions = {f.signature.name: f for f in graph_def.library.function}
        self.calling_operators = {*CALLS, *OWNERS, *self.functions}
        self.nodes = _by_name(graph_def.node if protos is None else protos, self.context, None)
        self._inlined_sizes: dict[str, int] = {}
        self._inlined = 0
        self.may_inline: Callable[[Node, str], bool] = lambda _call, _function: True
        for node in self.nodes.values():
            for text in node.proto.input[:]:
                name, index = split_tensor_name(text.removeprefix("^"))
                source = _source(node, self.nodes, name)
                if text.startswith("^"):
                    node.controls.append(source)
                else:
                    node.inputs.append((source, index))

    def find(self, tensor_name: str, what: str = "node", scope: Iterable[Node] = ()) -> Output:
        """Find a tensor by name or path, at the top or in the functions that `scope` reaches."""
        name, index = split_tensor_name(tensor_name)
        if name in self.nodes:
            return self.nodes[name], index
        inner = [node for node in self.sorted_from(scope) if node.caller]
        found = [n for n in inner if name.endswith(n.name) and name in (n.name, n.path)]
        if not found:
            raise unknown_name(what, name, {*self.nodes, *(node.name for node in inner)})
        if len(found) > 1:
            choices = " or ".join(node.path for node in found[:3])
            raise Refusal(
                f"{len(found)} nodes are named '{name}'", f"use a path, such as {choices}"
            )
        return found[0], index

    def callee(self, node: Node) -> str | None:
        """Return the name of the function that a node calls, or None if it is no call."""
        if node.op in CALLS:
            attribute = node.raw("f")
            # A call that names no function is reported as missing one of its own name.
            return node.name if attribute is None else str(attribute.func.name)
        return node.op if node.op in self.functions else None

    def sorted_from(self, roots: Iterable[Node], cuts: Container[Output] = ()) -> list[Node]:
        """Return the roots and all that they wait for, each after its inputs. Calls are inlined."""

        def sources_of(node: Node) -> list[Node]:
            if node.op in self.calling_operators:
                self.inline(node)
            return _predecessors(node, cuts)

        return in_dependency_order(roots, sources_of, _refuse_cycle)

    def inline(self, node: Node) -> None:
        """Turn a call into an IdentityN of the results of a fresh copy of the function's body."""
        name = self.callee(node)
        if name is None or not self.may_inline(node, name):
            return
        if name not in self.functions:
            message = f"it calls the function '{name}', which the model does not contain"
            code = ErrorCode.ERROR_STATEFUL_PARTITIONED_CALL_IN_FINAL_IR
            raise ConversionError([Problem(message, DAMAGE_HINT, node.location, code=code)])
        self._check_size(node, name)
        function = self.functions[name]
        attributes = node.raw("f").func.attr if node.op in CALLS else node.proto.attr
        outer = node.caller.bindings if node.caller else {}
        bindings = {key: outer.get(value.placeholder, value) for key, value in attributes.items()}
        body = Body(self, function, Call(node, name, bindings), node.inputs)
        for inner in body.nodes.values():
            # The nodes that the body starts with wait for whatever the call waited for.
            if node.controls and all(
                source.caller is not inner.caller for source, _ in inner.inputs
            ):
                inner.controls += node.controls
        node.op = "IdentityN"
        node.inputs = body.results
        node.controls = node.controls + body.effects

    def regions_of(self, owner: Node) -> list[Region]:
        """Return a loop's condition and body, or the branches: for If, the true one first."""
        if not owner.regions:
            is_loop = owner.op.endswith("While")
            attributes = ("cond", "body") if is_loop else ("then_branch", "else_branch")
            calls = (
                owner["branches"] if owner.op.endswith("Case") else [owner[a] for a in attributes]
            )
            require(calls, "it has no branches", DAMAGE_HINT)
            owner.regions = [self._region(owner, call, is_loop) for call in calls]
        return owner.regions

    def _region(self, owner: Node, function: Any, is_loop: bool) -> Region:
        call = Call(owner, function.name, dict(function.attr), is_region=True)
        if call.region_depth > MAX_REGION_DEPTH:
            message = f"loops and conditionals are nested more than {MAX_REGION_DEPTH} deep"
            raise owner.failure(message, "flatten them")
        require(function.name in self.functions, f"the function '{function.name}' is missing")
        self._check_size(owner, function.name)
        definition = self.functions[function.name]
        names = [argument.name for argument in definition.signature.input_arg] if is_loop else []
        own: list[Output] = [
            (Node(NodeDef(name=n, op=ARGUMENT), self.context, call), 0) for n in names
        ]
        require(not is_loop or len(own) == len(owner.inputs), "its functions take other arguments")
        body = Body(self, definition, call, own if is_loop else owner.inputs[1:])
        return Region(own, body.results, body.effects)

    def functions_used_by(self, proto: Any) -> list[str]:
        if proto.op in self.functions:
            return [proto.op]
        if proto.op not in CALLS and proto.op not in OWNERS:
            return []
        values = [proto.attr[name] for name in sorted(proto.attr)]  # a map's own order varies
        calls = [call for value in values for call in (value.func, *value.list.func)]
        return [call.name for call in calls if call.name in self.functions]

    def _check_size(self, node: Node, name: str) -> None:
        """Refuse runaway inlining before it starts."""
        if self._inlined + self._inlined_size(node, name) > MAX_INLINED_NODES:
            raise node.failure(
                f"inlining would make more than {MAX_INLINED_NODES:,} nodes", SIMPLIFY_HINT
            )
        self._inlined += len(self.functions[name].node_def)

    def _inlined_size(self, node: Node, root: str) -> int:
        """Return how many nodes a function has once its calls are inlined. Refuse recursion."""
        sizes = self._inlined_sizes
        stack = [root]
        callees: dict[str, list[str]] = {}
        while stack:
            name = stack[-1]
            body = self.functions[name].node_def
            if name in sizes:
                stack.pop()
            elif name in callees:
                sizes[name] = len(body) + sum(sizes[callee] for callee in callees[name])
            else:
                calls = [proto for proto in body if proto.op in self.calling_operators]
                callees[name] = [f for proto in calls for f in self.functions_used_by(proto)]
                for callee in callees[name]:
                    if callee in callees and callee not in sizes:
                        raise node.failure(
                            f"the function '{callee}' is recursive", "write the recursion as a loop"
                        )
                stack += callees[name]
        return sizes[root]


class Body:
    """A fresh copy of a function's nodes, reading the given arguments."""

    def __init__(
        self, graph: NodeGraph, function: Any, call: Call, arguments: list[Output]
    ) -> None:
        names = [argument.name for argument in function.signature.input_arg]
        if len(names) != len(arguments):
            raise call.node.failure(f"it passes {len(arguments)} arguments for {len(names)}")
        self._functions = graph.functions
        self._arguments = dict(zip(names, arguments, strict=True))
        self.nodes = _by_name(function.node_def, graph.context, call)
        for node in self.nodes.values():
            for text in node.proto.input[:]:  # a slice is a list, made faster than by iterating
                if not text.startswith("^"):
                    node.inputs.append(self._resolve(node, text))
                elif text[1:] not in self._arguments:
                    node.controls.append(_source(node, self.nodes, text[1:]))
        self.results = [
            self._resolve(call.node, function.ret.get(result.name, result.name))
            for result in function.signature.output_arg
        ]
        effects = sorted(function.control_ret.values())
        if function.signature.is_stateful and not effects:  # older functions run all such nodes
            effects = [name for name, node in self.nodes.items() if changes_state(node.op)]
        self.effects = [_source(call.node, self.nodes, name) for name in effects]

    def _resolve(self, reader: Node, text: str) -> Output:
        """In a function an input is `argument`, or `node:output_name:index`."""
        name, _, rest = text.partition(":")
        if name in self._arguments and (not rest or name not in self.nodes):
            return self._arguments[name]
        source = _source(reader, self.nodes, name)
        if rest == first_output_of(source.op) and source.op not in self._functions:
            return source, 0
        output, index = split_tensor_name(rest)
        try:
            if source.op in self._functions:
                results = self._functions[source.op].signature.output_arg
                return source, [result.name for result in results].index(output)
            return source, source.output_offset(output) + index
        except (Refusal, ValueError):
            raise reader.failure(f"its input '{text}' does not exist") from None


def split_tensor_name(text: str) -> tuple[str, int]:
    name, colon, index = text.rpartition(":")
    return (name, int(index)) if colon and index.isdecimal() and len(index) < 10 else (text, 0)


def _by_name(protos: Iterable[Any], context: GraphContext, caller: Call | None) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for proto in protos:
        node = Node(proto, context, caller)
        if nodes.setdefault(node.name, node) is not node:
            raise node.failure("two nodes have this name")
    return nodes


def _source(reader: Node, nodes: dict[str, Node], name: str) -> Node:
    if name not in nodes:
        raise reader.failure(f"its input '{name}' does not exist")
    return nodes[name]


def _refuse_cycle(_: Node, source: Node) -> None:
    raise source.failure("it depends on its own output: the graph has a cycle")


def _predecessors(node: Node, cuts: Container[Output]) -> list[Node]:
    sources = [
        output[0] for output in node.inputs if output not in cuts and output[0].op not in BACK_EDGES
    ]
    if node.controls:
        sources += [control for control in node.controls if (control, 0) not in cuts]
    return sources
