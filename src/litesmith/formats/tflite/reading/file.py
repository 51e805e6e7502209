"""Maps a .tflite file and unpacks its tables, refusing whatever is damaged or would be lost."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import DAMAGED_HINT, mapped, read_part
from litesmith.formats.tflite.table_formats import slot_count
from litesmith.ir import Array, Constant, Type, constant
from litesmith.ir.types import STRING
from litesmith.kernels.schema import (
    BUILTIN_NAMES,
    DTYPE_NAMES,
    IDENTIFIER,
    SCHEMA_VERSION,
    dtype_of,
    schema,
)
from litesmith.program.source_file import PLAN_NAME

MAX_RANK = 32
NEWER = "it was written for a newer LiteRT, or is damaged: upgrade ai-edge-litert"
# These metadata entries refer to tensors, operators or bytes by their position in the file.
POSITIONAL_METADATA = (
    PLAN_NAME,
    b"model_control_dependencies",
    b"COMPRESSION_METADATA",
    b"LiteRtStamp",
)
_BYTE = np.dtype(np.uint8)
_SUBGRAPH_FIELDS = ("SubgraphIndex", "SubgraphIndices", "subgraph", "calledComputations")


class File:
    """`model` is LiteRT's own object form, with every vector of indices present as a list.

    The bytes of its buffers stay in the file, and `buffers` reads them.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        content = mapped(path)
        require(content[4:8].tobytes() == IDENTIFIER, f"{path} is no .tflite file", DAMAGED_HINT)
        try:
            self._unpack(content)
        except (struct.error, ArithmeticError, LookupError, TypeError, ValueError):
            raise Refusal(f"{path} is truncated or damaged", DAMAGED_HINT) from None

    def name_of(self, operator: Any) -> str:
        code = self.model.operatorCodes[operator.opcodeIndex]
        return BUILTIN_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]

    def data_of(self, holder: Any) -> Constant:
        """The bytes of a tensor or a metadata entry."""
        return self.buffers[int(holder.buffer)]

    def set_signatures(self, signatures: list[Any]) -> None:
        self.model.signatureDefs = signatures
        self.signatures: dict[int, list[Any]] = {}  # by subgraph
        for signature in signatures:
            self.signatures.setdefault(signature.subgraphIndex, []).append(signature)
            graph = self.model.subgraphs[_filled(signature, "inputs outputs").subgraphIndex]
            _check({entry.tensorIndex for entry in signature.inputs} <= set(graph.inputs))
            _check({entry.tensorIndex for entry in signature.outputs} <= set(graph.outputs))

    def _unpack(self, content: Array) -> None:
        root = schema.Model.GetRootAs(content.data)
        self._size = len(content)
        graphs = [root.Subgraphs(index) for index in range(root.SubgraphsLength())]
        count = sum(graph.TensorsLength() + graph.OperatorsLength() for graph in graphs)
        _check(graphs and 4 * count <= self._size)  # each takes at least a 4-byte offset
        model = self.model = _filled(
            schema.ModelT.InitFromObj(root), "operatorCodes buffers metadata signatureDefs"
        )
        require(model.version == SCHEMA_VERSION, f"{self.path} has an unknown version", NEWER)
        outside = getattr(model, "externalBuffers", None)
        require(not outside, f"{self.path} keeps weights in other files", "export it as one file")
        for each in model.buffers:
            if each.data is not None:
                # The vector is a view of the mapped file, so its address gives its offset.
                each.offset = each.data.ctypes.data - content.ctypes.data
                each.size = len(each.data)
                each.data = None
        self.buffers = [
            self._bytes_at(b.offset, b.size) for b in model.buffers or [schema.BufferT()]
        ]
        _check_indices([entry.buffer for entry in model.metadata], self.buffers)
        self.positional_metadata = _binding_metadata(model)
        for graph, view in zip(model.subgraphs, graphs, strict=True):
            _filled(graph, "tensors operators inputs outputs")
            _check_indices([*graph.inputs, *graph.outputs], graph.tensors)
            for tensor in graph.tensors:
                self._check_tensor(_filled(tensor, "shape shapeSignature"), graph)
            for index, operator in enumerate(graph.operators):
                _filled(operator, "inputs outputs intermediates")
                self._check_operator(operator, view.Operators(index), graph)
        self.set_signatures(model.signatureDefs)
        _detach(model)

    def _bytes_at(self, offset: int, size: int) -> Constant:
        if offset <= 1 or not size:  # the schema reserves the offsets 0 and 1
            return constant([], _BYTE)
        _check(offset + size <= self._size)
        return Constant(Type(_BYTE, (size,)), partial(read_part, self.path, offset, size))

    def _check_tensor(self, tensor: Any, graph: Any) -> None:
        require(tensor.type in DTYPE_NAMES, f"{self.path} has an unknown element type", NEWER)
        shape = tensor.shape
        dtype = dtype_of(tensor.type)
        data = self.data_of(tensor)
        _check(len(shape) <= MAX_RANK and min(shape, default=0) >= 0)
        _check(len(tensor.shapeSignature) in (0, len(shape)))
        if data.size and not (
            tensor.sparsity or dtype.names or dtype == STRING or self.positional_metadata
        ):
            _check(data.size >= math.prod(shape) * dtype.itemsize)
        if quantization := tensor.quantization:
            _check(bool(quantization.detailsType) == bool(quantization.details))
            _check_indices(companions(tensor).values(), graph.tensors)

    def _check_operator(self, operator: Any, view: Any, graph: Any) -> None:
        code = self.model.operatorCodes[operator.opcodeIndex]
        is_known = max(code.builtinCode, code.deprecatedBuiltinCode) in BUILTIN_NAMES
        require(is_known, f"{self.path} has an unknown operator", NEWER)
        _check(code.customCode or self.name_of(operator) != "CUSTOM")
        read = [index for index in operator.inputs if index != -1]
        _check_indices([*read, *operator.outputs, *operator.intermediates], graph.tensors)
        for kind, options, table in (
            (operator.builtinOptionsType, operator.builtinOptions, view.BuiltinOptions()),
            (operator.builtinOptions2Type, operator.builtinOptions2, view.BuiltinOptions2()),
        ):
            is_whole = not (kind and table) or (options and _is_understood(options, table))
            require(is_whole, f"{self.path} gives {self.name_of(operator)} unknown options", NEWER)
        _check_indices(called_subgraphs(operator), self.model.subgraphs)
        if operator.largeCustomOptionsOffset > 1:
            data = self._bytes_at(
                operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize
            )
            operator.customOptions = data.array
        operator.largeCustomOptionsOffset = 0
        operator.largeCustomOptionsSize = 0


def companions(tensor: Any) -> dict[str, int]:
    """The other tensors that hold this one's scales and zero points, by the field naming them."""
    details = tensor.quantization and tensor.quantization.details
    indices = {name: getattr(details, name, -1) for name in ("scales", "zeroPoints")}
    return {name: index for name, index in indices.items() if index >= 0}


def subgraph_fields(options: Any) -> dict[str, Any]:
    fields = vars(options) if options else {}
    return {n: v for n, v in fields.items() if n.endswith(_SUBGRAPH_FIELDS) and v is not None}


def called_subgraphs(operator: Any) -> list[int]:
    fields = subgraph_fields(operator.builtinOptions) | subgraph_fields(operator.builtinOptions2)
    return [int(index) for value in fields.values() for index in np.ravel(value)]


def text_of(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")


def _binding_metadata(model: Any) -> str:
    """The name of an entry that the file needs and that any change would make wrong, or ""."""
    names = [each.name for each in model.metadata if each.name in POSITIONAL_METADATA]
    # The runtime can plan by itself, but a custom operator such as Vela's may rely on the offsets.
    if not any(code.customCode for code in model.operatorCodes):
        names = [name for name in names if name != PLAN_NAME]
    return text_of(names[0]) if names else ""


def _filled(table: Any, names: str) -> Any:
    """Turn these vectors of a table into lists, the absent ones too, and return the table."""
    for name in names.split():
        vector = getattr(table, name)
        setattr(table, name, vector.tolist() if isinstance(vector, np.ndarray) else vector or [])
    return table


def _detach(table: Any) -> None:
    """Copy all the vectors in a table, since views would keep the file mapped and open."""
    for name, field in vars(table).items():
        if isinstance(field, np.ndarray):
            setattr(table, name, field.copy())
        elif field and not isinstance(field, int):
            for each in field if isinstance(field, list) else [field]:
                if hasattr(each, "Pack"):
                    _detach(each)


def _check(condition: object) -> None:
    if not condition:
        raise ValueError


def _check_indices(indices: Iterable[int], among: list[Any]) -> None:
    _check(all(0 <= index < len(among) for index in indices))


def _is_understood(options: Any, table: Any) -> bool:
    """Whether the table has no field that is newer than our schema, which unpacking would drop."""
    first = 4 + 2 * slot_count(type(options).__name__.removesuffix("T"))
    return not any(table.Offset(slot) for slot in range(first, first + 16, 2))
