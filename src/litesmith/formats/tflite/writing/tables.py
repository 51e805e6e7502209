"""Packs a model's subgraphs, their tensors and their operators into a flatbuffer."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from copy import copy
from itertools import zip_longest
from typing import Any

from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.locations import name_of
from litesmith.diagnostics.notices import warn
from litesmith.diagnostics.progress import tracked
from litesmith.formats.tflite.carried import Envelope, Signature, Stored, declared_type
from litesmith.formats.tflite.layout import Layout
from litesmith.formats.tflite.releases import with_min_runtime_version
from litesmith.formats.tflite.resources import Step
from litesmith.formats.tflite.schema import IDENTIFIER, SCHEMA_VERSION, schema, tensor_type
from litesmith.formats.tflite.spellings import KeptState
from litesmith.formats.tflite.versions import version_of
from litesmith.formats.tflite.writing.packer import Hole, Packer
from litesmith.ir import Constant, Graph, Model, Value
from litesmith.ir.example_sizes import example_shapes


def pack(model: Model, by_offset: bool = False) -> tuple[bytearray, list[Hole], int]:
    """The tables, their holes, and a count of operators."""
    packer = Packer(by_offset)
    layout = Layout(model)
    builder = packer.builder
    envelope = model.envelope or Envelope({}, list(model.graphs), b"Litesmith", [], [], False)
    subgraphs = [_Subgraph(packer, layout, graph, envelope.is_reshaped) for graph in layout.names]
    signatures = {
        signature.key: subgraph.signature(signature, index)
        for index, subgraph in enumerate(subgraphs)
        for signature in subgraph.frame.signatures
    }
    operators = [(name, version) for name, version, _ in packer.codes]
    metadata = [
        packer.with_data("Metadata", data, {"Name": packer.text(name or b"")})
        for name, data in with_min_runtime_version(envelope.metadata, operators, by_offset)
    ]
    fields = {
        "Subgraphs": packer.tables([subgraph.table for subgraph in subgraphs]),
        "SignatureDefs": packer.tables(
            [signatures[key] for key in envelope.signature_order if key in signatures]
        ),
        "OperatorCodes": packer.tables([packer.operator_code(*code) for code in packer.codes]),
        "Buffers": packer.tables(packer.buffers),
        "Metadata": packer.tables(metadata),
        "Description": packer.text(envelope.description or b""),
    }
    builder.Finish(packer.table("Model", Version=SCHEMA_VERSION, **fields), IDENTIFIER)
    return builder.Output(), packer.holes, sum(each.operator_count for each in subgraphs)


class _Subgraph:
    """A `record` is a tensor's table in a .tflite source, to be kept as far as it still holds."""

    def __init__(self, packer: Packer, layout: Layout, graph: Graph, is_reshaped: bool) -> None:
        self._packer = packer
        self._is_reshaped = is_reshaped
        self.frame = layout.frame(graph)
        self._examples = example_shapes(graph)
        if not (self._examples or graph.is_region or all(x.type.is_static for x in graph.inputs)):
            warn(f"no sizes were found that suit '{self.frame.name}': resize its inputs first")
        self._tensors: list[int] = []
        self._indices: dict[Hashable, int] = {}
        self._name_counts = dict.fromkeys(graph.input_names + graph.output_names, 1)
        self._inputs = self._ends(graph.input_names, graph.inputs, self.frame.inputs)
        self._outputs = self._ends(graph.output_names, graph.outputs, self.frame.outputs)
        operators = [self._operator(step) for step in tracked(layout.steps(graph), "packing")]
        self.operator_count = len(operators)
        passed = [self._indices[value] for value in layout.passed_through(graph)]
        self.table = packer.table(
            "SubGraph",
            Tensors=packer.tables(self._tensors),
            Inputs=packer.ints(list(dict.fromkeys(self._inputs))),
            Outputs=packer.ints([*self._outputs, *passed]),
            Operators=packer.tables(operators),
            Name=packer.text(self.frame.name),
        )

    def signature(self, signature: Signature, index: int) -> int:
        packer = self._packer
        text = self._packer.text
        inputs, outputs = (
            packer.tables(
                [packer.table("TensorMap", Name=text(n), TensorIndex=ends[i]) for n, i in pairs]
            )
            for pairs, ends in (
                (signature.inputs, self._inputs),
                (signature.outputs, self._outputs),
            )
        )
        key = text(signature.key)
        return packer.table(
            "SignatureDef", Inputs=inputs, Outputs=outputs, SignatureKey=key, SubgraphIndex=index
        )

    def _ends(self, names: list[str], values: Sequence[Value], records: Sequence[Any]) -> list[int]:
        indices = []
        for name, value, record in zip(names, values, records, strict=True):
            is_own = isinstance(value, Constant) and not isinstance(value, Stored)
            key = (name, value) if is_own else value
            if key not in self._indices:
                self._indices[key] = self._add_tensor(value, name, record)
            indices.append(self._indices[key])
        return indices

    def _operator(self, step: Step) -> int:
        packer = self._packer
        builtin = step.builtin
        carried = step.builtin.carried
        name = (step.source and name_of(step.source.location)) or builtin.name.lower()
        results = zip_longest(step.outputs, carried.tensors if carried else ())
        outputs = [self._index(value, name, record) for value, record in results]
        inputs = [self._index(value, f"{name}/{i}") for i, value in enumerate(builtin.inputs)]
        code = builtin.name, version_of(builtin, step.outputs), builtin.custom_name
        code_index = packer.codes.setdefault(code, len(packer.codes))
        if carried:
            table = copy(carried.record)
            table.opcodeIndex = code_index
            table.inputs = inputs
            table.outputs = outputs
            table.intermediates = [self._index(x, name) for x in carried.intermediates] or None
            return int(table.Pack(packer.builder))
        options_type = builtin.options_type and f"{builtin.options_type}Options"
        custom = builtin.custom_options
        return packer.table(
            "Operator",
            OpcodeIndex=code_index,
            Inputs=packer.ints(inputs),
            Outputs=packer.ints(outputs),
            BuiltinOptions=packer.options(builtin) if options_type else None,
            BuiltinOptionsType=getattr(schema.BuiltinOptions, options_type or "NONE"),
            CustomOptions=packer.builder.CreateByteVector(custom) if custom else None,
        )

    def _index(self, value: Value | None, name: str, record: Any = None) -> int:
        if value is None:
            return -1
        key = value.key
        if key not in self._indices:
            self._indices[key] = self._add_tensor(value, self._unique(name), record)
        return self._indices[key]

    def _unique(self, name: str) -> str:
        while count := self._name_counts.get(name):
            self._name_counts[name] += 1
            name = f"{name}_{count}"
        self._name_counts[name] = 1
        return name

    def _add_tensor(self, value: Value, name: str, record: Any) -> int:
        packer = self._packer
        type = value.type
        record = value.record if isinstance(value, Stored) else record
        fields: dict[str, int | None] = {}
        if record is None:
            fields["Name"] = packer.text(name)
            fields["Quantization"] = type.quantization and packer.quantization(type.quantization)
            fields |= {"Type": tensor_type(type.dtype), "IsVariable": isinstance(value, KeptState)}
        else:
            fields = self._recorded_fields(value, record)
            if not isinstance(value, Stored) and record.type != tensor_type(type.dtype):
                fields["Type"] = tensor_type(type.dtype)  # as --io-type has it
                fields["Quantization"] = type.quantization and packer.quantization(
                    type.quantization
                )
        holds = record is not None and not self._is_reshaped and _has_shape(record, value)
        if holds or isinstance(value, Stored):
            shape = record.shape
            declared = record.shapeSignature
            has_rank = record.hasRank
        else:
            declared = [size if isinstance(size, int) else -1 for size in type.shape]
            if declared and max(declared) >= 1 << 31:
                raise Refusal(f"a size of {type} does not fit in 32 bits")
            shape = self._examples.get(value) or list(map(abs, declared))
            has_rank = record is None or record.hasRank or bool(declared)
        fields["Shape"] = packer.ints(shape)
        fields["HasRank"] = has_rank
        fields["ShapeSignature"] = packer.ints(declared) if -1 in declared else None
        if isinstance(value, Constant) and value.size:
            self._tensors.append(packer.with_data("Tensor", value, fields))
        else:
            self._tensors.append(packer.table("Tensor", **fields))
        return len(self._tensors) - 1

    def _recorded_fields(self, value: Value, record: Any) -> dict[str, int | None]:
        builder = self._packer.builder
        quantization = record.quantization
        if isinstance(value, Stored) and value.companions:
            quantization = copy(quantization)
            quantization.details = copy(quantization.details)
            for field, companion in value.companions.items():
                setattr(quantization.details, field, self._index(companion, ""))
        variants = [each.Pack(builder) for each in record.variantTensors or ()]
        return {
            "Name": self._packer.text(record.name or b""),
            "Quantization": quantization and quantization.Pack(builder),
            "Sparsity": record.sparsity and record.sparsity.Pack(builder),
            "VariantTensors": self._packer.tables(variants) if variants else None,
            "Type": record.type,
            "IsVariable": record.isVariable,
        }


def _has_shape(record: Any, value: Value) -> bool:
    return value.type.admits(value.type.with_shape(declared_type(record).shape))
