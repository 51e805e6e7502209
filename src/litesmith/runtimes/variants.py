"""Copies of a .tflite file that are changed so that LiteRT tells more about them."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np

from litesmith.formats.tflite.reading.file import File, called_subgraphs
from litesmith.ir import Array
from litesmith.kernels.generated import schema
from litesmith.kernels.schema import IDENTIFIER

ALIGNMENT = 64
_ORDER_ENTRY = b"model_control_dependencies"


class Variant:
    """A file whose only entry point is one subgraph of the source, at the sizes of `inputs`.

    LiteRT lists the partitions of the first subgraph alone, so that is where it goes.
    """

    def __init__(self, path: str, subgraph: int, inputs: Mapping[int, Array]) -> None:
        """`inputs` are by tensor index."""
        self._file = File(Path(path))
        self._model = self._file.model
        self._own_buffers = [each for each in self._model.buffers if each.offset > 1]
        self._model.buffers = self._model.buffers or [schema.BufferT()]
        self._marker_code = self._file.add_builtin("RANK")
        self._model.signatureDefs = []
        self._model.metadata = []
        self.graph = self._model.subgraphs[0] = copy(self._model.subgraphs[subgraph])
        self._fix_shapes(inputs)

    def layers_with_state(self) -> list[int]:
        """The indices of the operators that read a variable tensor, as a fused LSTM does."""
        return [
            number
            for number, operator in enumerate(self.graph.operators)
            if any(index >= 0 and self.graph.tensors[index].isVariable for index in operator.inputs)
        ]

    def fed_operands(self, operator: Any) -> list[int]:
        """The operands that are neither weights nor state."""
        operands = {index: self.graph.tensors[index] for index in operator.inputs if index >= 0}
        return [n for n, x in operands.items() if not (x.isVariable or has_data(self._file, x))]

    def leave_out_state(self, tensors: Mapping[int, Array]) -> None:
        """Make inputs of the results of the layers with state, which `tensors` must include.

        A marker takes the place of each layer. Subgraphs that are never called are emptied.
        """
        for index in self.layers_with_state():
            results = self.graph.operators[index].outputs
            self._fix_shapes({each: tensors[each] for each in results})
            self.graph.inputs = [*self.graph.inputs, *results]
            self.graph.operators[index] = self._marker(results[0])
        for tensor in self.graph.tensors:
            tensor.isVariable = False
        graphs = self._model.subgraphs
        called = [0]
        for number in called:
            inner = {n for each in graphs[number].operators for n in called_subgraphs(each)}
            called += inner.difference(called)
        for number in set(range(len(graphs))).difference(called):
            graphs[number] = schema.SubGraphT([], [], [], [])

    def fix_strings(self, inputs: dict[int, Array]) -> None:
        """Turn the inputs that are strings into constants."""
        for index, array in inputs.items():
            if array.dtype == object:
                texts = array.ravel().tolist()
                offsets = accumulate(map(len, texts), initial=4 * (len(texts) + 2))
                header = np.array([len(texts), *offsets], "<i4").tobytes()
                self.graph.tensors[index].buffer = self._add_buffer(header + b"".join(texts))
                self.graph.inputs = [each for each in self.graph.inputs if each != index]

    def separate_operators(self) -> dict[int, int]:
        """Put a marker after each operator, so that XNNPACK runs each in a partition of its own.

        A marker is a RANK, which does no work and which XNNPACK does not take. Returns the index
        that each operator had in the source, by the new index of the marker after it.
        """
        scalar = self._add_tensor(self._add_buffer(bytes(4)))
        unmarked = weight_unpackers(self._file, self.graph) | self._fusible_paddings()
        operators = []
        markers = {}
        for index, operator in enumerate(self.graph.operators):
            operators.append(operator)
            if index not in unmarked:
                # Each result must have a reader, or XNNPACK would not compute it.
                results = [each for each in operator.outputs if not self._is_resource(each)]
                operators += [self._marker(each) for each in results or [scalar]]
                markers[len(operators) - 1] = index
        self.graph.operators = operators
        self.graph.outputs = []  # each would need a buffer, whose size may not be known
        self._keep_order()
        return markers

    def callers(self) -> set[tuple[int, int]]:
        """The subgraph and the index of each operator that runs other subgraphs."""
        return {
            (number, index)
            for number, graph in enumerate(self._model.subgraphs)
            for index, operator in enumerate(graph.operators)
            if called_subgraphs(operator)
        }

    def save(self, path: Path) -> Path:
        """The new tables are followed by the whole source, in which the weights stay."""
        start = len(self._packed())  # its length does not depend on the offsets
        start += -start % ALIGNMENT
        for buffer in self._own_buffers:
            buffer.offset += start
        with path.open("wb") as file, self._file.path.open("rb") as source:
            file.write(self._packed().ljust(start, b"\0"))
            shutil.copyfileobj(source, file)
            file.write(bytes(ALIGNMENT))
        for buffer in self._own_buffers:
            buffer.offset -= start
        return path

    def _fix_shapes(self, tensors: Mapping[int, Array]) -> None:
        for index, array in tensors.items():
            self.graph.tensors[index].shape = list(array.shape)
            self.graph.tensors[index].shapeSignature = None

    def _fusible_paddings(self) -> set[int]:
        """Apart from the convolution that absorbs it, a padding would seem to cost a whole copy."""
        skipped = weight_unpackers(self._file, self.graph)
        steps = [(n, each) for n, each in enumerate(self.graph.operators) if n not in skipped]
        readers = Counter(index for _, each in steps for index in each.inputs)
        readers.update(self.graph.outputs)
        return {
            index
            for (index, first), (_, second) in pairwise(steps)
            if self._file.name_of(first) == "PAD"
            and self._file.name_of(second) in ("CONV_2D", "DEPTHWISE_CONV_2D")
            and first.outputs == second.inputs[:1]
            and readers[first.outputs[0]] == 1
        }

    def _packed(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self._model.Pack(builder), IDENTIFIER)
        return bytes(builder.Output())

    def _is_resource(self, index: int) -> bool:
        return bool(self.graph.tensors[index].type == schema.TensorType.RESOURCE)

    def _add_buffer(self, data: bytes) -> int:
        self._model.buffers.append(schema.BufferT(np.frombuffer(data, np.uint8)))
        return len(self._model.buffers) - 1

    def _add_tensor(self, buffer: int = 0) -> int:
        self.graph.tensors.append(schema.TensorT([], schema.TensorType.INT32, buffer))
        return len(self.graph.tensors) - 1

    def _marker(self, tensor: int) -> Any:
        return schema.OperatorT(self._marker_code, [tensor], [self._add_tensor()])

    def _keep_order(self) -> None:
        """Make each operator wait for the one before it, or LiteRT would gather the markers."""
        count = len(self.graph.operators)
        # A version, then each subgraph's edges. An index is signed, and so is stored doubled.
        numbers = [1, len(self._model.subgraphs), count - 1]
        numbers += [2 * each for index in range(1, count) for each in (index - 1, index)]
        numbers += [0] * (len(self._model.subgraphs) - 1)
        self._model.metadata = [schema.MetadataT(_ORDER_ENTRY, self._add_buffer(_varints(numbers)))]


def weight_unpackers(file: File, graph: Any) -> set[int]:
    """The operators that only widen constants, which XNNPACK does once, when it loads the file."""
    unpackers = set()
    unpacked: set[int] = set()
    for index, operator in enumerate(graph.operators):
        if file.name_of(operator) in ("DEQUANTIZE", "DENSIFY") and all(
            each in unpacked or has_data(file, graph.tensors[each]) for each in operator.inputs
        ):
            unpackers.add(index)
            unpacked.update(operator.outputs)
    return unpackers


def has_data(file: File, tensor: Any) -> bool:
    return bool(file.model.buffers and file.model.buffers[tensor.buffer].size)


def _varints(numbers: Sequence[int]) -> bytes:
    data = bytearray()
    for number in numbers:
        while number >= 0x80:
            data.append(number & 0x7F | 0x80)
            number >>= 7
        data.append(number)
    return bytes(data)
