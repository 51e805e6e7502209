"""Maps a .tflite file and unpacks its tables, refusing whatever is damaged or would be lost."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import DAMAGED_HINT, mapped, read_part
from litesmith.formats.tflite.reading.unpacking import UNKNOWN_OPTIONS, unpack
from litesmith.ir import Array, Constant, Type, constant
from litesmith.ir.constants import Origin
from litesmith.ir.types import STRING
from litesmith.kernels.generated import BUILTIN_NAMES, schema
from litesmith.kernels.schema import (
    DTYPE_NAMES,
    IDENTIFIER,
    SCHEMA_VERSION,
    dtype_of,
)
from litesmith.program.source_file import PLAN_NAME

MAX_RANK = 32
SHORT = 256  # bytes; a buffer up to this size is copied at once, to save opening the file for it
NEWER = "it was written for a newer LiteRT, or is damaged: upgrade ai-edge-litert"
# These metadata entries refer to tensors, operators or bytes by their position in the file.
POSITIONAL_METADATA = (
    PLAN_NAME,
    b"model_control_dependencies",
    b"COMPRESSION_METADATA",
    b"LiteRtStamp",
)
_BYTE = np.dtype(np.uint8)
_NO_BYTES = np.empty(0, _BYTE)
_SUBGRAPH_FIELDS = ("SubgraphIndex", "SubgraphIndices", "subgraph", "calledComputations")


class File:
    """`model` is LiteRT's own object form, with every vector of indices present as a list.

    The bytes of its longer buffers stay in the file, and `buffers` reads them.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._origins: dict[tuple[int, int], Origin] = {}
        content = mapped(path)
        require(content[4:8].tobytes() == IDENTIFIER, f"{path} is no .tflite file", DAMAGED_HINT)
        try:
            self._unpack(content)
        except (struct.error, ArithmeticError, LookupError, TypeError, ValueError):
            raise Refusal(f"{path} is truncated or damaged", DAMAGED_HINT) from None

    def name_of(self, operator: Any) -> str:
        name: str = self._builtins[operator.opcodeIndex]
        return name

    def data_of(self, holder: Any) -> Constant:
        """The bytes of a tensor or a metadata entry."""
        return self.buffers[int(holder.buffer)]

    def origin_of(self, tensor: Any) -> Origin:
        """Tensors have the same one if they are the same bytes of the file."""
        buffer = self.model.buffers[tensor.buffer]
        origin = Origin(math.prod(tensor.shape), DTYPE_NAMES[tensor.type])
        return self._origins.setdefault((buffer.offset, buffer.size), origin)

    def add_builtin(self, name: str) -> int:
        """Return the index of a new operator code."""
        code = getattr(schema.BuiltinOperator, name)
        self.model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), builtinCode=code))
        self._builtins.append(name)
        return len(self._builtins) - 1

    def set_signatures(self, signatures: list[Any]) -> None:
        self.model.signatureDefs = signatures
        self.signatures: dict[int, list[Any]] = {}  # by subgraph
        for signature in signatures:
            self.signatures.setdefault(signature.subgraphIndex, []).append(signature)
            graph = self.model.subgraphs[signature.subgraphIndex]
            _check({entry.tensorIndex for entry in signature.inputs} <= set(graph.inputs))
            _check({entry.tensorIndex for entry in signature.outputs} <= set(graph.outputs))

    def _unpack(self, content: Array) -> None:
        model = self.model = unpack(content.data)
        _check(model.subgraphs)
        require(model.version == SCHEMA_VERSION, f"{self.path} has an unknown version", NEWER)
        outside = getattr(model, "externalBuffers", None)
        require(not outside, f"{self.path} keeps weights in other files", "export it as one file")
        self._builtins: list[str] = [
            BUILTIN_NAMES.get(max(code.builtinCode, code.deprecatedBuiltinCode), "")
            for code in model.operatorCodes
        ]
        for each in model.buffers:
            if each.data is not None:
                each.offset = each.data.start
                each.size = len(each.data)
                each.data = None
        self.buffers = [
            self._bytes_at(content, b.offset, b.size) for b in model.buffers or [schema.BufferT()]
        ]
        _check_indices([entry.buffer for entry in model.metadata], self.buffers)
        self.positional_metadata = _binding_metadata(model)
        for graph in model.subgraphs:
            _check_indices([*graph.inputs, *graph.outputs], graph.tensors)
            for tensor in graph.tensors:
                self._check_tensor(tensor, graph)
            for operator in graph.operators:
                self._check_operator(operator, graph)
                self._read_large_options(operator, content)
        self.set_signatures(model.signatureDefs)

    def _bytes_at(self, content: Array, offset: int, size: int) -> Constant:
        if offset <= 1 or not size:  # the schema reserves the offsets 0 and 1
            return constant(_NO_BYTES)
        _check(offset + size <= len(content))
        if size <= SHORT:
            return constant(content[offset : offset + size].copy())
        return Constant(Type(_BYTE, (size,)), partial(read_part, self.path, offset, size))

    def _check_tensor(self, tensor: Any, graph: Any) -> None:
        if tensor.type not in DTYPE_NAMES:
            raise Refusal(f"{self.path} has an unknown element type", NEWER)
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

    def _check_operator(self, operator: Any, graph: Any) -> None:
        name = self.name_of(operator)
        if not name:
            raise Refusal(f"{self.path} has an unknown operator", NEWER)
        _check(name != "CUSTOM" or self.model.operatorCodes[operator.opcodeIndex].customCode)
        read = [index for index in operator.inputs if index != -1]
        _check_indices([*read, *operator.outputs, *operator.intermediates], graph.tensors)
        if UNKNOWN_OPTIONS in (operator.builtinOptions, operator.builtinOptions2):
            raise Refusal(f"{self.path} gives {name} unknown options", NEWER)
        _check_indices(called_subgraphs(operator), self.model.subgraphs)

    def _read_large_options(self, operator: Any, content: Array) -> None:
        if (offset := operator.largeCustomOptionsOffset) > 1:
            data = self._bytes_at(content, offset, operator.largeCustomOptionsSize)
            operator.customOptions = data.array
        operator.largeCustomOptionsOffset = 0
        operator.largeCustomOptionsSize = 0


def companions(tensor: Any) -> dict[str, int]:
    """The other tensors that hold this one's scales and zero points, by the field naming them."""
    details = tensor.quantization and tensor.quantization.details
    indices = {name: getattr(details, name, -1) for name in ("scales", "zeroPoints")}
    return {name: index for name, index in indices.items() if index >= 0}


def subgraph_fields(options: Any) -> dict[str, Any]:
    fields = {name: getattr(options, name) for name in _subgraph_field_names(options.__class__)}
    return {name: value for name, value in fields.items() if value is not None}


@cache
def _subgraph_field_names(kind: type) -> list[str]:
    return [name for name in getattr(kind(), "__dict__", ()) if name.endswith(_SUBGRAPH_FIELDS)]


def called_subgraphs(operator: Any) -> list[int]:
    called: list[int] = []
    for options in (operator.builtinOptions, operator.builtinOptions2):
        if _subgraph_field_names(options.__class__):
            called += [
                int(i) for value in subgraph_fields(options).values() for i in np.ravel(value)
            ]
    return called


def text_of(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")


def _binding_metadata(model: Any) -> str:
    """The name of an entry that the file needs and that any change would make wrong, or ""."""
    names = [each.name for each in model.metadata if each.name in POSITIONAL_METADATA]
    # The runtime can plan by itself, but a custom operator such as Vela's may rely on the offsets.
    if not any(code.customCode for code in model.operatorCodes):
        names = [name for name in names if name != PLAN_NAME]
    return text_of(names[0]) if names else ""


def _check(condition: object) -> None:
    if not condition:
        raise ValueError


def _check_indices(indices: Iterable[int], among: list[Any]) -> None:
    for index in indices:
        if not 0 <= index < len(among):
            raise ValueError
