"""Packs a program's subgraphs, their tensors and their operators into a flatbuffer."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.notices import warn
from litesmith.diagnostics.progress import tracked
from litesmith.formats.tflite.writing.min_version import with_min_runtime_version
from litesmith.formats.tflite.writing.packer import Packer, Placeholder
from litesmith.ir import Constant, Type, Value
from litesmith.ir.constants import BlockQuantized
from litesmith.ir.example_sizes import example_shapes
from litesmith.kernels.kernel import KeptState
from litesmith.kernels.passthrough import StoredTensor, declared_type
from litesmith.kernels.schema import ENUMERATIONS, IDENTIFIER, SCHEMA_VERSION, tensor_type
from litesmith.program import Operator, Program, Subgraph, Tensor
from litesmith.program.source_file import SignatureDef

Fields = dict[str, int | None]

_ORDINARY_FIELDS = """opcodeIndex inputs outputs intermediates builtinOptions builtinOptionsType
customOptions""".split()


def pack(program: Program, by_offset: bool = False) -> tuple[bytearray, list[Placeholder]]:
    """The flatbuffer without the constants' bytes, and the placeholders for those."""
    packer = Packer(by_offset)
    file = program.file
    subgraphs = [
        _SubgraphPacker(packer, each, file.is_reshaped).pack() for each in program.subgraphs
    ]
    signatures = {
        signature.key: _signature(packer, signature, subgraph, index)
        for index, subgraph in enumerate(program.subgraphs)
        for signature in subgraph.signatures
    }
    builtins = [(name, version) for name, version, _ in packer.codes]
    entries = file.metadata
    if file.states_min_version:
        entries = with_min_runtime_version(entries, builtins, by_offset)
    metadata = [
        packer.with_data("Metadata", data, {"name": packer.text(name or b"")})
        for name, data in entries
    ]
    fields = {
        "subgraphs": packer.tables(subgraphs),
        "signatureDefs": packer.tables(
            [signatures[key] for key in file.signature_order if key in signatures]
        ),
        "operatorCodes": packer.tables([packer.operator_code(*code) for code in packer.codes]),
        "buffers": packer.tables(packer.buffers),
        "metadata": packer.tables(metadata),
        "description": packer.name(file.description),
    }
    model = packer.table("Model", version=SCHEMA_VERSION, **fields)
    return packer.finish(model, IDENTIFIER), packer.placeholders


def _signature(packer: Packer, signature: SignatureDef, subgraph: Subgraph, index: int) -> int:
    def tensor_maps(entries: Sequence[tuple[str, int]], tensors: Sequence[int]) -> int:
        maps = [
            packer.table("TensorMap", name=packer.text(name), tensorIndex=tensors[position])
            for name, position in entries
        ]
        return packer.tables(maps)

    return packer.table(
        "SignatureDef",
        inputs=tensor_maps(signature.inputs, subgraph.inputs),
        outputs=tensor_maps(signature.outputs, subgraph.outputs),
        signatureKey=packer.text(signature.key),
        subgraphIndex=index,
    )


class _SubgraphPacker:
    """A tensor's record from a .tflite source is kept as far as it is still true."""

    def __init__(self, packer: Packer, subgraph: Subgraph, is_reshaped: bool) -> None:
        self._packer = packer
        self._subgraph = subgraph
        self._is_reshaped = is_reshaped
        self._tensors: list[int] = []
        graph = subgraph.graph
        self._examples = example_shapes(graph)
        if not (self._examples or graph.is_region or all(x.type.is_static for x in graph.inputs)):
            warn(f"no sizes were found that suit '{subgraph.name}': resize its inputs first")

    def pack(self) -> int:
        packer = self._packer
        subgraph = self._subgraph
        self._pack_tensors([*subgraph.inputs, *subgraph.outputs])
        operators = [self._operator(each) for each in tracked(subgraph.operators, "packing")]
        return packer.table(
            "SubGraph",
            tensors=packer.tables(self._tensors),
            inputs=packer.ints(list(dict.fromkeys(subgraph.inputs))),
            outputs=packer.ints(subgraph.outputs),
            operators=packer.tables(operators),
            name=packer.name(subgraph.name),
        )

    def _pack_tensors(self, needed: Sequence[int]) -> None:
        """Pack the tensors up to the last of these, so that each lies beside its first user."""
        for index in range(len(self._tensors), max(needed, default=-1) + 1):
            self._tensors.append(self._tensor(self._subgraph.tensors[index]))

    def _operator(self, operator: Operator) -> int:
        packer = self._packer
        call = operator.call
        self._pack_tensors([*operator.outputs, *operator.inputs, *operator.intermediates])
        code = (call.name, operator.version, call.custom_name)
        code_index = packer.codes.setdefault(code, len(packer.codes))
        if call.passthrough:
            record = call.passthrough.record
            if not _is_ordinary(record):
                return self._whole_record(record, operator, code_index)
            options_type = record.builtinOptionsType
            options = options_type and packer.recorded_options(record.builtinOptions, call.options)
            custom = record.customOptions
        else:
            kind = call.kernel.options_table and f"{call.kernel.options_table}Options"
            options_type = ENUMERATIONS["BuiltinOptions"][kind or "NONE"]
            options = options_type and packer.options(kind, call.options)
            custom = np.frombuffer(call.custom_options, np.uint8) if call.custom_options else None
        return packer.table(
            "Operator",
            opcodeIndex=code_index,
            inputs=packer.ints(operator.inputs),
            outputs=packer.ints(operator.outputs),
            builtinOptions=options,
            builtinOptionsType=options_type,
            customOptions=packer.numbers(custom, "u1"),
            intermediates=packer.ints(operator.intermediates) if operator.intermediates else None,
        )

    def _whole_record(self, source: Any, operator: Operator, code_index: int) -> int:
        record = copy(source)
        record.opcodeIndex = code_index
        record.inputs = operator.inputs
        record.outputs = operator.outputs
        record.intermediates = operator.intermediates or None
        if record.builtinOptions:
            record.builtinOptions = copy(record.builtinOptions)
            vars(record.builtinOptions).update(operator.call.options)
        return self._packer.record(record)

    def _tensor(self, tensor: Tensor) -> int:
        packer = self._packer
        value = tensor.value
        fields: Fields
        if isinstance(value, BlockQuantized):
            fields = {
                "name": packer.name(tensor.name),
                "quantization": packer.blockwise(tensor.companions["scales"], value.block_size),
                "type": tensor_type(value.dtype),
            }
        elif tensor.record is None:
            fields = {"name": packer.name(tensor.name), **self._type_fields(value.type)}
            fields["isVariable"] = isinstance(value, KeptState)
        else:
            fields = self._recorded_fields(tensor)
            is_retyped = not isinstance(value, StoredTensor) and tensor.record.type != tensor_type(
                value.dtype
            )
            if is_retyped:  # by --io-type
                fields |= self._type_fields(value.type)
        fields |= self._shape_fields(value, tensor.record)
        if (buffer := tensor.buffer) is not None:
            return packer.with_data("Tensor", buffer, fields)
        return packer.table("Tensor", **fields)

    def _type_fields(self, type: Type) -> Fields:
        quantization = type.quantization and self._packer.quantization(type.quantization)
        return {"quantization": quantization, "type": tensor_type(type.dtype)}

    def _shape_fields(self, value: Value, record: Any) -> Fields:
        is_current = record is not None and not self._is_reshaped and _has_shape(record, value)
        if is_current or isinstance(value, StoredTensor):
            shape = record.shape
            declared = record.shapeSignature
            has_rank = record.hasRank
        else:
            declared = [size if isinstance(size, int) else -1 for size in value.shape]
            if declared and max(declared) >= 1 << 31:
                raise Refusal(f"a size of {value.type} does not fit in 32 bits")
            # Without an example, a dynamic size is written as 1.
            shape = self._examples.get(value) or list(map(abs, declared))
            has_rank = record is None or record.hasRank or bool(declared)
        return {
            "shape": self._packer.ints(shape),
            "hasRank": has_rank,
            "shapeSignature": self._packer.ints(declared) if -1 in declared else None,
        }

    def _recorded_fields(self, tensor: Tensor) -> Fields:
        record = tensor.record
        quantization = record.quantization
        if tensor.companions:
            quantization = copy(quantization)
            quantization.details = copy(quantization.details)
            vars(quantization.details).update(tensor.companions)
        variants = [self._packer.record(each) for each in record.variantTensors or ()]
        return {
            "name": self._packer.name(record.name),
            "quantization": quantization and self._packer.recorded_quantization(quantization),
            "sparsity": record.sparsity and self._packer.record(record.sparsity),
            "variantTensors": self._packer.tables(variants) if variants else None,
            "type": record.type,
            "isVariable": record.isVariable,
        }


def _is_ordinary(record: Any) -> bool:
    """Whether a source's operator has only the fields that our own have."""
    blank = vars(type(record)())
    others = ((name, x) for name, x in vars(record).items() if name not in _ORDINARY_FIELDS)
    has_options = bool(record.builtinOptionsType) == bool(record.builtinOptions)
    return has_options and all(x is None or np.array_equal(x, blank[name]) for name, x in others)


def _has_shape(record: Any, value: Value) -> bool:
    """A run works out a dynamic size, except for a constant, which has the one that is written."""
    shape = record.shape if isinstance(value, Constant) else declared_type(record).shape
    return value.type.admits(value.type.with_shape(shape))
