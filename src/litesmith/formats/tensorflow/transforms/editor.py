"""A GraphDef while it is being edited."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from litesmith.diagnostics.errors import require
from litesmith.formats.interface import DEFAULT_SIGNATURE, check_shape_names, input_shape
from litesmith.formats.tensorflow.graph import boundaries
from litesmith.formats.tensorflow.graph.node_graph import NodeGraph, split_tensor_name
from litesmith.formats.tensorflow.graph.nodes import Node, Output
from litesmith.formats.tensorflow.graph.op_defs import op_def_of
from litesmith.formats.tensorflow.graph.scopes import control_op, scopes_of
from litesmith.formats.tensorflow.graph.variables import Variables
from litesmith.formats.tensorflow.storage.source import Source
from litesmith.formats.tensorflow.storage.tensors import read_shape, write_shape
from litesmith.formats.tensorflow.transforms import edges
from litesmith.formats.wire import TensorFile
from litesmith.options import Options


class GraphEditor:
    """Passes edit `nodes` instead of the GraphDef's own list, which is slow to edit."""

    def __init__(self, source: Source, options: Options) -> None:
        self.source = source
        self.options = options
        self.graph_def = source.graph_def
        self.file = TensorFile(source.file)  # has the bytes of large constants, old and new
        self.original = NodeGraph(source.graph_def, source.debug_file, file=self.file)
        self.variables = Variables(self.original, source.meta_graph, source.checkpoint)
        self.nodes: dict[str, Any] = {node.name: node for node in source.graph_def.node}
        self._name_counts: Counter[str] = Counter()
        if options.shapes or options.inputs or options.outputs or options.signatures:
            self._apply_shapes()

    @cached_property
    def _boundary(self) -> tuple[dict[str, str], dict[str, str]]:
        keys = self.source.signature_keys(self.options)
        is_clear = len(keys) < 2 or (keys[0] == DEFAULT_SIGNATURE and not self.options.signatures)
        require(is_clear, "a GraphDef holds one signature", f"use --signature {''.join(keys[:1])}")
        if keys:
            declared = self.source.meta_graph.signature_def[keys[0]]
            signature = boundaries.declared_boundary(self.original, declared, self.options)
        else:
            signature = boundaries.inferred_boundary(self.original, self.options)

        def tensors(named: Mapping[str, Output]) -> dict[str, str]:
            return {
                key: edges.tensor_name(node.path, index) for key, (node, index) in named.items()
            }

        return tensors(signature.inputs), tensors(signature.outputs)

    @property
    def inputs(self) -> dict[str, str]:
        """Each input's tensor, by the name that the user or the signature gives it."""
        return self._boundary[0]

    @property
    def outputs(self) -> dict[str, str]:
        return self._boundary[1]

    @property
    def has_boundary(self) -> bool:
        """Whether the inputs and outputs have been asked for. Some passes need none."""
        return "_boundary" in vars(self)  # where `cached_property` keeps it

    @property
    def fed(self) -> set[str]:
        """The nodes that a run gives values to, so that what they compute must not be relied on."""
        return set(map(edges.node_name, self.inputs.values()))

    def protected(self) -> set[str]:
        """Return the nodes that must keep their names."""
        targets = {name for node in self.nodes.values() for name in edges.colocation_targets(node)}
        return targets | self.fed | set(map(edges.node_name, self.outputs.values()))

    def linked(self, inline: bool = False) -> NodeGraph:
        """Return the nodes as they are now, with their edges resolved."""
        graph = NodeGraph(self.graph_def, self.source.debug_file, self.nodes.values(), self.file)
        graph.may_inline = lambda _call, _function: inline
        return graph

    def ordered(self) -> list[Node]:
        """Return the top-level nodes, each after its inputs."""
        graph = self.linked()
        return graph.sorted_from(graph.nodes.values())

    def in_control_flow(self) -> set[str]:
        """Return the nodes that TensorFlow 1 loops and conditionals are made of."""
        order = self.ordered()
        scopes = scopes_of(order)
        return {node.name for node in order if node in scopes or control_op(node)}

    def all_nodes(self) -> Iterator[Any]:
        yield from self.nodes.values()
        for function in self.graph_def.library.function:
            yield from function.node_def

    def readers(self) -> dict[str, list[Any]]:
        """Return, for each node, those with an edge from it: once for each edge."""
        readers: dict[str, list[Any]] = {name: [] for name in self.nodes}
        for node in self.nodes.values():
            for edge in node.input:
                readers[edges.node_name(edge)].append(node)
        return readers

    def free_name(self, name: str) -> str:
        wanted = name
        while name in self.nodes:
            self._name_counts[wanted] += 1
            name = f"{wanted}_{self._name_counts[wanted]}"
        return name

    def add(self, node: Any) -> str:
        node.name = self.free_name(node.name)
        self.nodes[node.name] = node
        return str(node.name)

    def rename(self, names: Mapping[str, str]) -> None:
        """Point every edge from an old node at its new name."""
        for node in self.nodes.values():
            data = [split_tensor_name(edge) for edge in edges.data_inputs(node)]
            controls = [edge[1:] for edge in edges.control_inputs(node)]
            if any(name in names for name in (*controls, *(name for name, _ in data))):
                renamed = (edges.tensor_name(names.get(name, name), index) for name, index in data)
                edges.set_inputs(node, renamed, (f"^{names.get(c, c)}" for c in controls))

    def rewire(self, tensors: Mapping[str, str]) -> None:
        """Make the readers of each of these tensors read its replacement."""
        for node in self.nodes.values():
            data = edges.data_inputs(node)
            if any(edge in tensors for edge in data):
                edges.set_inputs(
                    node, (tensors.get(e, e) for e in data), edges.control_inputs(node)
                )

    def remove_unused(self, candidates: Iterable[str]) -> None:
        """Remove the candidates that nothing reads any more, then whatever only they read."""
        counts = {name: len(readers) for name, readers in self.readers().items()}
        protected = self.protected()
        pending = list(candidates)
        while pending:
            name = pending.pop()
            if name in self.nodes and not counts[name] and name not in protected:
                if is_pure(self.nodes[name]):
                    for source in map(edges.node_name, self.nodes.pop(name).input):
                        counts[source] -= 1
                        pending.append(source)

    def _apply_shapes(self) -> None:
        check_shape_names(self.options, list(self.inputs))
        for key, tensor in self.inputs.items():
            node = self.original.nodes.get(tensor)
            is_given = input_shape(self.options, key, None) is not None
            if is_given and node and node.op.startswith("Placeholder"):
                declared = boundaries.declared_shape(self.original, node)
                shape = input_shape(self.options, key, declared)
                before = read_shape(node["shape"])
                write_shape(node.proto.attr["shape"].shape, shape)
                if read_shape(node["shape"]) != before:
                    for each in self.all_nodes():
                        each.attr.pop("_output_shapes", None)


def is_pure(node: Any) -> bool:
    """Return whether running a node is known to give its results and to do nothing else."""
    op_def = op_def_of(node.op)
    if op_def is None or op_def.is_stateful or op_def.takes_state:
        return False
    return not ("Placeholder" in node.op or {"func", "func*"} & set(op_def.fields.values()))
