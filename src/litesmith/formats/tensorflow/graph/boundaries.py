"""Decides where each converted graph starts and ends."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from litesmith.diagnostics.errors import Refusal, require, unknown_name
from litesmith.formats.interface import natural_order
from litesmith.formats.tensorflow.graph.node_graph import BACK_EDGES, NodeGraph
from litesmith.formats.tensorflow.graph.nodes import Node, Output
from litesmith.formats.tensorflow.graph.op_defs import changes_state
from litesmith.formats.tensorflow.graph.scopes import control_op, scopes_of
from litesmith.formats.tensorflow.storage.tensors import read_shape
from litesmith.options import GivenShape, Options

PLACEHOLDERS = ("Placeholder", "PlaceholderV2")


@dataclass(eq=False, repr=False)
class Boundary:
    """The tensors at which a converted graph starts and ends, by their names in its signature."""

    inputs: dict[str, Output]
    outputs: dict[str, Output]
    shapes: dict[str, GivenShape | None] = field(default_factory=dict)  # as a SignatureDef has them
    is_ordered: bool = True  # whether the user or the source gave the order of the inputs


def declared_boundary(graph: NodeGraph, signature_def: Any, options: Options) -> Boundary:
    """Return a signature's boundary. --inputs and --outputs may name its tensors, or any node."""

    def resolve(infos: Any, names: Sequence[str], what: str) -> dict[str, Output]:
        found = {}
        for name in names or sorted(infos, key=natural_order):
            if name in infos:
                require(infos[name].name, f"{what} '{name}' is a sparse or ragged tensor")
                found[name] = graph.find(infos[name].name)
            else:
                found[name] = _find_node(graph, name, what, signature_def, infos)
        return found

    input_names = options.inputs or _if_complete(options.input_order, signature_def.inputs)
    output_names = options.outputs or _if_complete(options.output_order, signature_def.outputs)
    inputs = resolve(signature_def.inputs, input_names, "input")
    outputs = resolve(signature_def.outputs, output_names, "output")
    require(outputs, "the signature has no outputs")
    shapes: dict[str, GivenShape | None] = {
        name: read_shape(info.tensor_shape)
        for name, info in signature_def.inputs.items()
        if info.HasField("tensor_shape")
    }
    return Boundary(inputs, outputs, shapes, is_ordered=bool(input_names))


def _if_complete(order: Sequence[str], keys: Iterable[str]) -> Sequence[str]:
    return order if set(order) == set(keys) else ()


def _find_node(graph: NodeGraph, name: str, what: str, signature_def: Any, infos: Any) -> Output:
    scope = (graph.find(info.name)[0] for info in signature_def.outputs.values() if info.name)
    try:
        return graph.find(name, what, scope)
    except Refusal as refusal:
        among_keys = unknown_name(what, name, infos)
        # A close match among the signature's own names is the better suggestion.
        is_near_a_node = not refusal.hint.startswith("the model has")
        if is_near_a_node and "did you" not in among_keys.hint:
            raise
        raise among_keys from None


def inferred_boundary(graph: NodeGraph, options: Options) -> Boundary:
    """Return the boundary of a graph without signatures: as named, or else from its edges."""
    everything = graph.nodes.values()
    inputs = {name: graph.find(name, "input", everything) for name in options.inputs}
    outputs = {name: graph.find(name, "output", everything) for name in options.outputs}
    outputs = outputs or _sinks(graph, set(inputs.values()))
    if not inputs:
        inputs = placeholders_before(graph, outputs.values())
    return Boundary(inputs, outputs, is_ordered=bool(options.inputs))


def placeholders_before(graph: NodeGraph, outputs: Iterable[Output]) -> dict[str, Output]:
    reached = graph.sorted_from(node for node, _ in outputs)
    while True:
        # The bodies of TensorFlow 1 loops lie behind back edges, which sorting does not follow.
        back_edges = {x for node in reached for x, _ in node.inputs if x.op in BACK_EDGES}
        back_edges.difference_update(reached)
        if not back_edges:
            break
        reached = graph.sorted_from([*reached, *back_edges])
    names = [node.name for node in reached if node.op in PLACEHOLDERS and not node.caller]
    return {name: graph.find(name) for name in sorted(names, key=natural_order)}


def declared_shape(graph: NodeGraph, placeholder: Node) -> GivenShape | None:
    shape = read_shape(placeholder["shape"])
    # Until version 22 an empty shape meant an unknown one.
    is_ambiguous = placeholder.op == "Placeholder" and graph.proto.versions.producer < 22
    return None if shape == [] and is_ambiguous else shape


def _sinks(graph: NodeGraph, fed: set[Output]) -> dict[str, Output]:
    """Return the results that nothing reads, less savers, initializers and stray constants."""
    nodes = list(graph.nodes.values())
    read = {source for node in nodes for source, _ in node.inputs}
    read.update(control for node in nodes for control in node.controls)
    sinks = {node: count for node in nodes if node not in read and (count := _sink_results(node))}
    live = {node for node, _ in fed} or {node for node in nodes if node.op in PLACEHOLDERS}
    order = graph.sorted_from(sinks or nodes)
    inside = scopes_of(order)  # of a loop or a branch, from where nothing can be fetched
    sinks = {n: count for n, count in sinks.items() if n not in inside} or sinks
    for node in order:
        if any(source in live for source, _ in node.inputs):
            live.add(node)
    chosen = [node for node in sinks if node in live and node.inputs] or list(sinks)
    require(chosen, "the graph has no node that looks like an output", "name some with --outputs")
    return {
        f"{node.name}:{index}" if index else node.name: (node, index)
        for node in sorted(chosen, key=lambda node: natural_order(node.name))
        for index in range(sinks[node])
    }


def _sink_results(node: Node) -> int:
    """Return how many results of a node that nothing reads are taken as the graph's outputs."""
    if node.op.startswith("FusedBatchNorm"):
        return 1  # the others are for training
    if changes_state(node.op) or control_op(node) in ("NextIteration", "Switch"):
        return 0
    return node.output_count


def are_duplicates(graph: NodeGraph, a: Boundary, b: Boundary) -> bool:
    """Return whether both compute the same under the same names. Only unequal calls are inlined."""
    if (list(a.inputs), list(a.outputs), a.shapes) != (list(b.inputs), list(b.outputs), b.shapes):
        return False
    fed = list(zip(a.inputs.values(), b.inputs.values(), strict=True))
    matched = set(fed)
    pending = list(zip(a.outputs.values(), b.outputs.values(), strict=True))
    fed_nodes = {node for pair in fed for node, _ in pair}
    while pending:
        pair = pending.pop()
        (x, i), (y, j) = pair
        if pair in matched:
            continue
        matched.add(pair)
        if i != j or x in fed_nodes or y in fed_nodes or (x.op in PLACEHOLDERS and x is not y):
            return False
        if graph.callee(x) != graph.callee(y) or x.op != y.op:
            graph.inline(x)
            graph.inline(y)
        if x is not y and _definition(x) != _definition(y):
            return False
        pending += zip(x.inputs, y.inputs, strict=True)
        # The index -1 marks a control edge.
        pending += (((p, -1), (q, -1)) for p, q in zip(x.controls, y.controls, strict=True))
    return True


def _definition(node: Node) -> tuple[Any, ...]:
    names = [] if node.op == "IdentityN" else [n for n in node.proto.attr if not n.startswith("_")]
    attributes = {name: node.raw(name) for name in names}
    # Two variables differ even if their attributes do not.
    own = node if not node.inputs and node.op not in ("Const", "NoOp") else None
    return node.op, own, len(node.inputs), len(node.controls), attributes
