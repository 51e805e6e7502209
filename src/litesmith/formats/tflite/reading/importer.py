"""One subgraph of a file as a graph: our operators where they are exact, and carried ones else.

A file's own shapes are often wrong behind a loop or a custom operator, since the runtime works
them out anew. So a shape is trusted only if it follows from the inputs', and an operator that
reads any other is carried too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import Problem, Refusal, require
from litesmith.diagnostics.locations import NodeLocation
from litesmith.diagnostics.notices import warn
from litesmith.diagnostics.progress import tracked
from litesmith.formats.files import AGAIN
from litesmith.formats.tflite import carried
from litesmith.formats.tflite.carried import Carried, Stored, declared_type, stand_in
from litesmith.formats.tflite.reading.file import (
    File,
    called_subgraphs,
    companions,
    subgraph_fields,
    text_of,
)
from litesmith.formats.tflite.reading.parts import Part
from litesmith.formats.tflite.reading.readings import is_exact, read_builtin, read_exactly
from litesmith.formats.tflite.schema import schema
from litesmith.ir import Builder, Constant, Graph, Shape, Type, Value, constant
from litesmith.ir.outline import SourceNode
from litesmith.ir.types import BOOL, FLOAT32, INT32
from litesmith.ir.values import is_small, known_elements

# These only move elements, and so are exact on quantized ones too.
_MOVERS = ("SHAPE", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE")


class Importer:
    def __init__(
        self,
        file: File,
        part: Part,
        numbers: Mapping[int, int],
        graph_name: str,
        lifts: bool,
        requantizes: bool,
    ) -> None:
        """`numbers` gives each subgraph's new index. Without `lifts`, everything is carried."""
        self._file = file
        self._part = part
        self._numbers = numbers
        self._graph_name = graph_name
        self._lifts = lifts
        self._requantizes = requantizes
        self._tensors = part.subgraph.tensors
        self._values: dict[int, Value] = {}
        self._untrusted: set[int] = set()
        self._resized: set[int] = set()  # tensors that follow from an input of another size
        self._nodes: dict[int, tuple[SourceNode, int]] = {}
        self._token: Value = Constant(carried.TOKEN, np.zeros((), carried.TOKEN.dtype))
        self.graph = Graph()
        self.outline: list[SourceNode] = []
        self.problems: list[Problem] = []

    def read(self, shapes: Mapping[int, Shape]) -> None:
        """`shapes` are those that the user gave, by tensor."""
        part = self._part
        with Builder(self.graph) as builder:
            for index, name in part.inputs:
                self._add_input(index, name, shapes.get(index))
            for operator in tracked(part.operators, "reading"):
                builder.location = self._location(operator)
                self._add_operator(operator, builder.location)
            outputs = [self._plain(self._value(index)) for index, _ in part.outputs]
            order = {carried.ORDER: self._token} if self._token.producer else {}
            self.graph.set_outputs((name for _, name in part.outputs), outputs, order)

    def _add_input(self, index: int, name: str, shape: Shape | None) -> None:
        record = self._tensors[index]
        declared = declared_type(record)
        require(index not in self._values, f"{self._file.path} lists an input twice", AGAIN)
        value = self.graph.add_input(
            name, declared if shape is None else declared.with_shape(shape)
        )
        self._values[index] = value
        if shape is None:
            self.graph.usual_sizes.update(zip(value.shape, record.shape, strict=True))
            self._untrusted.update([] if record.shape or record.hasRank else [index])
        elif any(
            isinstance(a, int) and a != b for a, b in zip(declared.shape, shape, strict=False)
        ):
            self._resized.add(index)
        self._note(SourceNode(name, "Input", "input", self._graph_name, _place(name)), [index])

    def _value(self, index: int) -> Value:
        if index not in self._values:
            stored = self._values[index] = self._stored(index)
            name = text_of(stored.record.name)
            node = SourceNode(name, "Const", "parameter", self._graph_name, _place(name))
            self._note(node, [index])
            type = declared_type(stored.record)
            if stored.size:  # for counting only
                kind = "Weights" if type.quantization or type.dtype.names else "Const"
                node.operator, node.outputs[0] = kind, Constant(type, lambda: stored.array)
            elif not (stored.record.isVariable or 0 in type.shape):
                self._untrusted.add(index)
        return self._values[index]

    def _stored(self, index: int) -> Stored:
        record = self._tensors[index]
        others = {
            field: Stored(self._file.data_of(self._tensors[other]), self._tensors[other])
            for field, other in companions(record).items()
        }
        return Stored(self._file.data_of(record), record, others)

    @staticmethod
    def _plain(x: Value) -> Value:
        plain = carried.plain_constant(x) if isinstance(x, Stored) else None
        return x if plain is None else plain

    def _location(self, operator: Any) -> NodeLocation:
        code = self._file.model.operatorCodes[operator.opcodeIndex]
        builtin = self._file.name_of(operator)
        kind = text_of(code.customCode) if builtin == "CUSTOM" else builtin
        names = [text_of(self._tensors[index].name) for index in operator.outputs[:1]]
        return _place("".join(names) or kind.lower(), kind)

    def _add_operator(self, operator: Any, place: NodeLocation) -> None:
        operands = [None if index < 0 else self._value(index) for index in operator.inputs]
        is_new = self._values.keys().isdisjoint(operator.outputs)
        hint = "only files that write each tensor once can be read"
        require(is_new, f"the tensor '{place.name}' is written twice, or read too early", hint)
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
                warn(f"'{place.name}' still resizes to the fixed size that the file has for it")
        likeness = None
        try:
            require(self._untrusted.isdisjoint(operator.inputs), "its operands' shapes are unknown")
            results = self._lifted(name, options, operands, operator)
            likeness = None if results else _likeness(name, options, operands, operator)
            if is_resized and name == "RESHAPE":
                _require_same_size(operands[0], (likeness.outputs if likeness else results)[0])
        except Refusal as refusal:
            results = []
            self._untrusted.update(operator.outputs)
            if is_resized and self._untrusted.isdisjoint(operator.inputs):
                refusal.message = f"it cannot take the new shape: {refusal.message}"
                refusal.hint = "keep the model's own sizes, or cut before it with --outputs"
                types = [carried.real_type(x) for x in operands if x is not None]
                self.problems.append(refusal.at(place, types))
        results = results or self._carry(name, place.operator, operator, operands, likeness)
        self._values.update(zip(operator.outputs, results, strict=True))
        node = SourceNode(place.name, place.operator, "operator", self._graph_name, place)
        node.sources = [self._nodes[index] for index in operator.inputs if index >= 0]
        node.owned_graphs = [subgraph_name(self._file, i) for i in called_subgraphs(operator)]
        self._note(node, operator.outputs)

    def _note(self, node: SourceNode, outputs: Sequence[int]) -> None:
        self.outline.append(node)
        for position, index in enumerate(outputs):
            node.outputs[position] = self._values[index]
            self._nodes[index] = (node, position)

    def _lifted(
        self, name: str, options: Any, operands: Sequence[Value | None], operator: Any
    ) -> list[Value]:
        """The results from our own operators, or none."""
        plain = [None if x is None else self._plain(x) for x in operands]
        declared = [declared_type(self._tensors[index]) for index in operator.outputs]
        types = [x.type for x in plain if x is not None] + declared
        if not self._lifts or any(isinstance(x, Stored) for x in plain):
            return []
        if self._requantizes and name in ("QUANTIZE", "DEQUANTIZE") and len(types) == 2:
            return _conversion(plain[0], declared[0])
        if self._requantizes and name.startswith("ARG_M") and types[0].dtype == FLOAT32:
            types.pop()  # whatever the indices' type, the search may yet run on integers
        if name in _MOVERS:
            if any(type.quantization and len(type.quantization.scales) > 1 for type in types):
                return []
        elif any(type.quantization or type.dtype not in (FLOAT32, INT32, BOOL) for type in types):
            return []
        with suppress(Refusal):
            results = read_exactly(name, options, plain)
            if [x.type.with_shape(()) for x in results] == [t.with_shape(()) for t in declared]:
                return results
        return []

    def _carry(
        self,
        name: str,
        kind: str,
        operator: Any,
        operands: Sequence[Value | None],
        likeness: Graph | None,
    ) -> list[Value]:
        tensors = [self._tensors[index] for index in operator.outputs]
        types = [declared_type(record) for record in tensors]
        if likeness:
            types = [t.with_shape(x.shape) for t, x in zip(types, likeness.outputs, strict=True)]
        record = copy(operator)
        record.inputs = [-1 if x is None else 0 for x in operands]
        record.builtinOptions = self._renumbered(operator.builtinOptions)
        record.builtinOptions2 = self._renumbered(operator.builtinOptions2)
        op = Carried(
            kind,
            (*types, carried.TOKEN),
            b"",
            likeness,
            builtin=name,
            version=self._file.model.operatorCodes[operator.opcodeIndex].version,
            record=record,
            tensors=tensors,
            intermediates=[self._stored(index) for index in operator.intermediates],
        )
        *results, self._token = op.results(self._token, *(x for x in operands if x is not None))
        if likeness and is_exact(name, record.builtinOptions):
            for result, twin in zip(results, likeness.outputs, strict=True):
                if result.type == twin.type and twin.dtype.kind == "i" and is_small(twin.type):
                    result.known = known_elements(twin)
        return results

    def _renumbered(self, options: Any) -> Any:
        fields = subgraph_fields(options)
        options = copy(options)
        for field, old in fields.items():
            new = [self._numbers[index] for index in np.ravel(old).tolist()]
            setattr(options, field, new if np.ndim(old) else new[0])
        return options

    def _with_new_batch(self, operator: Any, operands: list[Value | None]) -> list[Value | None]:
        """A converter writes a fixed batch into its reshapes."""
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


def _conversion(x: Value | None, result: Type) -> list[Value]:
    if isinstance(x, Constant):
        return [ops.cast(x, FLOAT32)] if x.dtype == np.float16 else []
    quantization = result.quantization or (x.type.quantization if x is not None else None)
    if x is None or not quantization or len(quantization.scales) > 1:
        return []
    if x.dtype == FLOAT32:
        return [ops.Quantize(result.dtype, quantization)(x)]
    return [ops.Dequantize(quantization)(x)] if result.dtype == FLOAT32 else []


def _likeness(name: str, options: Any, operands: Sequence[Value | None], operator: Any) -> Graph:
    likeness = Graph()
    twins = [None if x is None else stand_in(x) for x in operands]
    likeness.inputs = [x for x in twins if x is not None]
    with Builder(likeness):
        results = read_builtin(name, options, twins)
        likeness.set_outputs([""] * len(results), results)
    require(len(results) == len(operator.outputs), "it has an unusual number of results")
    return likeness


def _require_same_size(x: Value | None, result: Value) -> None:
    assert x is not None
    is_open = not result.type.is_static
    require(is_open or x.type.size == result.type.size, f"it reshapes to {result.type}")


def _place(name: str, operator: str = "") -> NodeLocation:
    return NodeLocation(name, operator, "", lambda _: ())


def subgraph_name(file: File, index: int) -> str:
    return f"{text_of(file.model.subgraphs[index].name) or 'subgraph'}#{index}"
