"""A float file as litert-quantizer can take it, and its result with the disguise taken off.

The tool wants every tensor's name to be unique. It also miswires an output that an operator reads
too, and leaves a result that nothing reads in float32. So each of these is read by a RANK, which
it leaves alone, and only the ranks are outputs.
"""

from __future__ import annotations

import re
from copy import deepcopy
from typing import Any

from litesmith.formats.tflite.reading.file import File
from litesmith.kernels.schema import schema


def prefix(subgraph: int, tensor: int) -> str:
    return f"{subgraph}#{tensor}#"


def apply(file: File) -> None:
    model, code = file.model, schema.OperatorCodeT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.RANK
    model.operatorCodes.append(code)
    for graph in (model.subgraphs[number] for number in _entry_points(file)):
        ends, graph.outputs = _ends(graph), []
        for end in ends:
            reader, rank = schema.OperatorT(), schema.TensorT()
            reader.opcodeIndex = len(model.operatorCodes) - 1
            reader.inputs, reader.outputs = [end], [len(graph.tensors)]
            rank.shape, rank.type = [], schema.TensorType.INT32
            graph.operators.append(reader)
            graph.tensors.append(rank)
            graph.outputs += reader.outputs
    model.signatureDefs = None
    for number, graph in enumerate(model.subgraphs):
        for index, tensor in enumerate(graph.tensors):
            tensor.name = prefix(number, index).encode() + (tensor.name or b"")


def undo(file: File, original: File) -> None:
    pairs = list(zip(file.model.subgraphs, original.model.subgraphs, strict=True))
    for tensor in (tensor for graph, _ in pairs for tensor in graph.tensors):
        tensor.name = re.sub(rb"^\d+#\d+#", b"", tensor.name or b"")
    for graph, before in (pairs[number] for number in _entry_points(original)):
        ranks = set(graph.outputs)
        ends = [each.inputs[0] for each in graph.operators if ranks.intersection(each.outputs)]
        graph.operators = [each for each in graph.operators if ranks.isdisjoint(each.outputs)]
        graph.outputs = ends[: len(before.outputs)]
        for old, new in zip(before.outputs, graph.outputs, strict=True):
            if old != new:
                graph.tensors[new].name = before.tensors[old].name
                graph.tensors[old].name = before.tensors[old].name + b"/quantized"
    signatures = deepcopy(original.model.signatureDefs)
    for signature in signatures:
        graph, before = pairs[signature.subgraphIndex]
        for entry in signature.outputs:
            entry.tensorIndex = graph.outputs[before.outputs.index(entry.tensorIndex)]
    file.set_signatures(signatures)


def _entry_points(file: File) -> set[int]:
    return {0, *(signature.subgraphIndex for signature in file.model.signatureDefs)}


def _ends(graph: Any) -> list[int]:
    read = {*graph.outputs, *(x for operator in graph.operators for x in operator.inputs)}
    unread = [x for operator in graph.operators for x in operator.outputs if x not in read]
    return [*graph.outputs, *unread]
