"""Finds the types and constant values of nodes, by lowering them into a scratch graph."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.formats.importer import Results
from litesmith.formats.tensorflow.graph.boundaries import PLACEHOLDERS, Boundary
from litesmith.formats.tensorflow.graph.node_graph import NodeGraph, split_tensor_name
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.graph.op_defs import op_def_of
from litesmith.formats.tensorflow.graph.recovery import recover_control_flow
from litesmith.formats.tensorflow.graph.variables import VARIABLES, Variables
from litesmith.formats.tensorflow.importing.importer import NeededNode, TensorFlowImporter
from litesmith.formats.tensorflow.importing.state import State
from litesmith.formats.tensorflow.storage.tensors import read_shape
from litesmith.formats.tensorflow.transforms.editor import GraphEditor
from litesmith.ir import Array, Constant, Type, Value, dims
from litesmith.options import Options


class StaticAnalysis(TensorFlowImporter):
    """Unlike a conversion it visits every node, and takes nothing stateful for a constant."""

    def __init__(self, nodes: NodeGraph, fed: Mapping[str, str], options: Options) -> None:
        super().__init__(nodes, State(Variables(nodes)), options)
        inputs = {
            key: nodes.find(tensor, "input", nodes.nodes.values()) for key, tensor in fed.items()
        }
        given = set(inputs.values())
        for node in nodes.nodes.values():
            if node.op in PLACEHOLDERS and (node, 0) not in given:
                inputs[f"{node.name}:0" if node.name in inputs else node.name] = node, 0
        self._in_regions = recover_control_flow(nodes)
        self.read(Boundary(inputs, {}))

    @classmethod
    def of(cls, editor: GraphEditor) -> StaticAnalysis:
        fed = editor.inputs if editor.has_boundary else {}
        return cls(editor.linked(inline=True), fed, editor.options)

    def value(self, tensor: str) -> Value | None:
        name, index = split_tensor_name(tensor)
        node = self.nodes.nodes.get(name)
        return None if node is None else self.values.get((node, index))

    def array(self, tensor: str) -> Array | None:
        value = self.value(tensor)
        return value.array if isinstance(value, Constant) else None

    def _needed(self, boundary: Boundary) -> Mapping[Node, set[int]]:
        order = self.nodes.sorted_from(
            n for n in self.nodes.nodes.values() if n not in self._in_regions
        )
        read: dict[Node, set[int]] = {node: set() for node in order}
        for node in order:
            for source, index in node.inputs:
                read.setdefault(source, set()).add(index)
        for node in order:
            with suppress(Refusal):
                if not read[node] and not node.caller and node.output_count:
                    read[node].add(0)
        fed = set(boundary.inputs.values())

        def is_all_fed(node: Node) -> bool:
            return all((node, index) in fed for index in read[node] or {0})

        return {node: read[node] for node in order if not is_all_fed(node)}

    def lower(self, needed: NeededNode) -> Results:
        node = needed.node
        if node.op in VARIABLES and (shape := read_shape(node["shape"])) is not None:
            sizes = tuple(dims.fresh() if size is None else size for size in shape)
            return ops.Opaque(node.op, (Type(node.dtype("dtype"), sizes),)).results()
        results = super().lower(needed)
        op_def = op_def_of(node.op)
        if not (op_def and (op_def.is_stateful or op_def.takes_state)):
            return results
        return [ops.Opaque(node.op, (x.type,))() if isinstance(x, Value) else x for x in results]
