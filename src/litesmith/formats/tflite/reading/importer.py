"""One subgraph of a file as a graph: IR operators where they are exact, or else passthroughs.

A file's own shapes are often wrong behind a loop or a custom operator, since the runtime works
them out anew. So a shape is trusted only if it follows from the inputs', and an operator that
reads any other is passed through too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.locations import NodeLocation
from litesmith.diagnostics.notices import warn
from litesmith.diagnostics.problems import Problem
from litesmith.diagnostics.progress import tracked
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.tflite.reading.cutting import SubgraphCut
from litesmith.formats.tflite.reading.file import (
    File,
    called_subgraphs,
    companions,
    subgraph_fields,
    text_of,
)
from litesmith.ir import Builder, Constant, Graph, Shape, Type, Value, constant
from litesmith.ir.constants import is_small, known_elements
from litesmith.ir.outline import SourceNode
from litesmith.ir.types import BOOL, FLOAT32, INT8, INT32
from litesmith.kernels import kernel_named, passthrough
from litesmith.kernels.generated import schema
from litesmith.kernels.passthrough import Passthrough, StoredTensor, declared_type, float_version
from litesmith.kernels.reading import has_exact_values, read_exactly, read_shapes

# These only move elements, and so are exact on quantized ones too.
_ONLY_MOVE_ELEMENTS = ("SHAPE", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE")
_HYBRID_LAYERS = ("FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D")


class SubgraphImporter:
    def __init__(
        self,
        file: File,
        cut: SubgraphCut,
        numbers: Mapping[int, int],
        graph_name: str,
        translates: bool,
        requantizes: bool,
        calibrates: bool,
    ) -> None:
        """`numbers` gives each subgraph's new index.

        Without `translates`, every operator is passed through. With `requantizes`, QUANTIZE and
        DEQUANTIZE are translated too, so that later passes can choose other types. With
        `calibrates`, so are float layers with int8 weights, which may become integer layers.
        """
        self._file = file
        self.cut = cut
        self._numbers = numbers
        self._graph_name = graph_name
        self._translates = translates
        self._requantizes = requantizes
        self._calibrates = calibrates
        self._tensors = cut.subgraph.tensors
        self._values: dict[int, Value] = {}
        self._untrusted: set[int] = set()  # tensors whose shapes may not be the declared ones
        self._resized: set[int] = set()  # tensors that follow from an input of another size
        self._nodes: dict[int, tuple[SourceNode, int]] = {}
        self._token: Value = Constant(passthrough.TOKEN, np.zeros((), passthrough.TOKEN.dtype))
        self.graph = Graph()
        self.outline: list[SourceNode] = []
        self.problems: list[Problem] = []

    def read(self, shapes: Mapping[int, Shape]) -> None:
        """`shapes` are those that the user gave, by tensor."""
        cut = self.cut
        with Builder(self.graph) as builder:
            for index, name in cut.inputs:
                self._add_input(index, name, shapes.get(index))
            for operator in tracked(cut.operators, "reading"):
                builder.location = self._location(operator)
                self._add_operator(operator, builder.location)
            outputs = [self._plain(self._value(index)) for index, _ in cut.outputs]
            order = {passthrough.ORDER: self._token} if self._token.producer else {}
            self.graph.set_outputs((name for _, name in cut.outputs), outputs, order)

    def trusted_shape(self, index: int) -> Shape | None:
        """A tensor's rank and fixed sizes in every run, if they are known once it is read."""
        if index not in self._values or index in self._untrusted:
            return None
        return passthrough.real_type(self._values[index]).shape

    def _add_input(self, index: int, name: str, shape: Shape | None) -> None:
        record = self._tensors[index]
        declared = declared_type(record)
        require(index not in self._values, f"{self._file.path} lists an input twice", DAMAGED_HINT)
        value = self.graph.add_input(
            name, declared if shape is None else declared.with_shape(shape)
        )
        self._values[index] = value
        if shape is None:
            self.graph.usual_sizes.update(zip(value.shape, record.shape, strict=True))
            if not (record.shape or record.hasRank):
                self._untrusted.add(index)
        elif any(
            isinstance(a, int) and a != b for a, b in zip(declared.shape, shape, strict=False)
        ):
            self._resized.add(index)
        self._add_to_outline(
            SourceNode(name, "Input", "input", self._graph_name, _node_location(name)), [index]
        )

    def _value(self, index: int) -> Value:
        if index not in self._values:
            stored = self._stored(index)
            self._values[index] = stored
            name = text_of(stored.record.name)
            node = SourceNode(name, "Const", "parameter", self._graph_name, _node_location(name))
            self._add_to_outline(node, [index])
            type = declared_type(stored.record)
            if stored.size:  # for counting only
                node.operator = "Weights" if type.quantization or type.dtype.names else "Const"
                node.outputs[0] = weights = Constant(type, lambda: stored.array)
                weights.origins = (self._file.origin_of(stored.record),)
            elif not (stored.record.isVariable or 0 in type.shape):
                self._untrusted.add(index)
        return self._values[index]

    def _stored(self, index: int) -> StoredTensor:
        record = self._tensors[index]
        others = {
            field: StoredTensor(self._file.data_of(self._tensors[other]), self._tensors[other])
            for field, other in companions(record).items()
        }
        return StoredTensor(self._file.data_of(record), record, others)

    @staticmethod
    def _plain(x: Value) -> Value:
        plain = passthrough.plain_constant(x) if isinstance(x, StoredTensor) else None
        return x if plain is None else plain

    def _location(self, operator: Any) -> NodeLocation:
        code = self._file.model.operatorCodes[operator.opcodeIndex]
        builtin = self._file.name_of(operator)
        kind = text_of(code.customCode) if builtin == "CUSTOM" else builtin
        names = [text_of(self._tensors[index].name) for index in operator.outputs[:1]]
        return _node_location("".join(names) or kind.lower(), kind)

    def _add_operator(self, operator: Any, location: NodeLocation) -> None:
        operands = [None if index < 0 else self._value(index) for index in operator.inputs]
        if not self._values.keys().isdisjoint(operator.outputs):
            hint = "only files that write each tensor once can be read"
            raise Refusal(f"the tensor '{location.name}' is written twice, or read too early", hint)
        name = self._file.name_of(operator)
        options = operator.builtinOptions
        if name == "CAST" and operator.outputs:
            options = schema.CastOptionsT()
            options.outDataType = self._tensors[operator.outputs[0]].type
        is_resized = not self._resized.isdisjoint(operator.inputs)
        if is_resized:
            self._resized.update(operator.outputs)
            if name == "RESHAPE":
                operands = self._with_new_batch(operator, operands)
            elif name.startswith("RESIZE") and self._keeps_old_size(operator, operands):
                warn(f"'{location.name}' still resizes to the fixed size that the file has for it")
        shape_graph = None
        try:
            require(self._untrusted.isdisjoint(operator.inputs), "its operands' shapes are unknown")
            results = self._translated(name, options, operands, operator)
            shape_graph = None if results else _shape_graph(name, options, operands, operator)
            if is_resized and name == "RESHAPE":
                _require_same_size(
                    operands[0], (shape_graph.outputs if shape_graph else results)[0]
                )
        except Refusal as refusal:
            results = []
            self._untrusted.update(operator.outputs)
            if is_resized and self._untrusted.isdisjoint(operator.inputs):
                refusal.message = f"it cannot take the new shape: {refusal.message}"
                refusal.hint = "keep the model's own sizes, or cut before it with --outputs"
                types = [passthrough.real_type(x) for x in operands if x is not None]
                self.problems.append(refusal.at(location, types))
        results = results or self._pass_through(
            name, location.operator, operator, operands, shape_graph
        )
        self._values.update(zip(operator.outputs, results, strict=True))
        node = SourceNode(location.name, location.operator, "operator", self._graph_name, location)
        node.sources = [self._nodes[index] for index in operator.inputs if index >= 0]
        node.owned_graphs = [subgraph_name(self._file, i) for i in called_subgraphs(operator)]
        self._add_to_outline(node, operator.outputs)

    def _add_to_outline(self, node: SourceNode, outputs: Sequence[int]) -> None:
        self.outline.append(node)
        for position, index in enumerate(outputs):
            node.outputs[position] = self._values[index]
            self._nodes[index] = (node, position)

    def _translated(
        self, name: str, options: Any, operands: Sequence[Value | None], operator: Any
    ) -> list[Value]:
        """The results as IR operators compute them. Empty if the builtin must be passed through."""
        if not self._translates:
            return []
        plain = [None if x is None else self._plain(x) for x in operands]
        declared = [declared_type(self._tensors[index]) for index in operator.outputs]
        types = [x.type for x in plain if x is not None] + declared
        if any(isinstance(x, StoredTensor) for x in plain):
            return []
        if self._calibrates and declared and declared[0].dtype == FLOAT32:
            if name == "DEQUANTIZE" and len(plain) == 1:
                if (weights := _int8_weights(plain[0], ops.Dequantize)) is not None:
                    return [weights]
            if name in _HYBRID_LAYERS and len(plain) > 1:
                if (weights := _int8_weights(plain[1], ops.HybridWeights)) is not None:
                    plain[1] = weights
                    types = [x.type for x in plain if x is not None] + declared
        if self._requantizes and name in ("QUANTIZE", "DEQUANTIZE") and len(types) == 2:
            return _conversion(plain[0], declared[0])
        if self._requantizes and name.startswith("ARG_M") and types[0].dtype == FLOAT32:
            types.pop()  # whatever the indices' type, the search may yet run on integers
        if name in _ONLY_MOVE_ELEMENTS:
            if any(type.quantization and len(type.quantization.scales) > 1 for type in types):
                return []
        elif any(type.quantization or type.dtype not in (FLOAT32, INT32, BOOL) for type in types):
            return []
        try:
            results = read_exactly(kernel_named(name), options, plain)
        except Refusal:
            return []
        elements = [(x.type.dtype, x.type.quantization) for x in results]
        return results if elements == [(t.dtype, t.quantization) for t in declared] else []

    def _pass_through(
        self,
        name: str,
        kind: str,
        operator: Any,
        operands: Sequence[Value | None],
        shape_graph: Graph | None,
    ) -> list[Value]:
        tensors = [self._tensors[index] for index in operator.outputs]
        types = [declared_type(record) for record in tensors]
        if shape_graph:
            types = [t.with_shape(x.shape) for t, x in zip(types, shape_graph.outputs, strict=True)]
        record = copy(operator)
        record.inputs = [-1 if x is None else 0 for x in operands]
        record.builtinOptions = self._renumbered(operator.builtinOptions)
        record.builtinOptions2 = self._renumbered(operator.builtinOptions2)
        op = Passthrough(
            kind,
            (*types, passthrough.TOKEN),
            b"",
            shape_graph,
            builtin=name,
            version=self._file.model.operatorCodes[operator.opcodeIndex].version,
            record=record,
            tensors=tensors,
            intermediates=[self._stored(index) for index in operator.intermediates],
        )
        *results, self._token = op.results(self._token, *(x for x in operands if x is not None))
        if shape_graph and has_exact_values(kernel_named(name), record.builtinOptions):
            for result, inferred in zip(results, shape_graph.outputs, strict=True):
                if (
                    result.type == inferred.type
                    and inferred.dtype.kind == "i"
                    and is_small(inferred.type)
                ):
                    result.known = known_elements(inferred)
        return results

    def _renumbered(self, options: Any) -> Any:
        fields = subgraph_fields(options)
        options = copy(options)
        for field, old in fields.items():
            new = [self._numbers[index] for index in np.ravel(old).tolist()]
            setattr(options, field, new if np.ndim(old) else new[0])
        return options

    def _with_new_batch(self, operator: Any, operands: list[Value | None]) -> list[Value | None]:
        """A RESHAPE's operands, with the new batch size where a converter wrote the old one."""
        x = operands[0]
        old = self._tensors[operator.inputs[0]].shape
        new = self._tensors[operator.outputs[0]].shape if operator.outputs else []
        is_fixed = all(isinstance(shape, Constant | None) for shape in operands[1:])
        if x is None or not is_fixed or not old or old[:1] != new[:1] or x.shape[:1] == (old[0],):
            return operands
        if 0 in old or not any(each.shape[:1] == x.shape[:1] for each in self.graph.inputs):
            return operands
        warn("the first axis of each fixed RESHAPE was taken for the batch; check with --verify")
        if x.shape[1:] == tuple(old[1:]):
            return [x, constant([-1, *new[1:]])]
        given = self._plain(operands[1]) if operands[1:] and operands[1] is not None else None
        sizes = given.array.ravel().tolist() if isinstance(given, Constant) else new
        return operands if sizes[:1] == [-1] else [x, ops.vector([ops.size_of(x, 0), *sizes[1:]])]

    def _keeps_old_size(self, operator: Any, operands: list[Value | None]) -> bool:
        match operands:
            case [Value() as x, Constant()]:
                return x.shape[1:3] != tuple(self._tensors[operator.inputs[0]].shape[1:3])
        return False


def _int8_weights(x: Value | None, dequantize: type[ops.Dequantize]) -> Value | None:
    """Return the real numbers of a constant, if it has symmetric int8 levels."""
    if not isinstance(x, Constant) or x.dtype != INT8 or not (found := x.type.quantization):
        return None
    count = len(found.scales)
    is_complete = count == 1 or (found.axis >= 0 and x.shape[found.axis :][:1] == (count,))
    if not is_complete or found.zero_points != (0,) * count or x.array.min(initial=0) < -127:
        return None
    return dequantize(found)(x)


def _conversion(x: Value | None, result: Type) -> list[Value]:
    """A QUANTIZE or DEQUANTIZE as IR operators. Empty if it must be passed through."""
    if isinstance(x, Constant):
        return [ops.cast(x, FLOAT32)] if x.dtype == np.float16 else []
    quantization = result.quantization or (x.type.quantization if x is not None else None)
    if x is None or not quantization or len(quantization.scales) > 1:
        return []
    if x.dtype == FLOAT32:
        return [ops.Quantize(result.dtype, quantization)(x)]
    return [ops.Dequantize(quantization)(x)] if result.dtype == FLOAT32 else []


def _shape_graph(name: str, options: Any, operands: Sequence[Value | None], operator: Any) -> Graph:
    """A graph of float operators whose results have the shapes of this builtin's."""
    shape_graph = Graph()
    inputs = [None if x is None else float_version(x) for x in operands]
    shape_graph.inputs = [x for x in inputs if x is not None]
    with Builder(shape_graph):
        results = read_shapes(kernel_named(name), options, inputs)
        shape_graph.set_outputs([""] * len(results), results)
    require(len(results) == len(operator.outputs), "it has an unusual number of results")
    return shape_graph


def _require_same_size(x: Value | None, result: Value) -> None:
    assert x is not None
    is_dynamic = not result.type.is_static
    require(is_dynamic or x.type.size == result.type.size, f"it reshapes to {result.type}")


def _node_location(name: str, operator: str = "") -> NodeLocation:
    return NodeLocation(name, operator, "", lambda _: ())


def subgraph_name(file: File, index: int) -> str:
    return f"{text_of(file.model.subgraphs[index].name) or 'subgraph'}#{index}"
