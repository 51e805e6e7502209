"""Calls litert-quantizer."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from litert_quantizer import qtyping, quantizer

from litesmith.formats.tflite.reading.file import File
from litesmith.ir import Array
from litesmith.kernels.schema import IDENTIFIER
from litesmith.runtimes import disguise

Place = tuple[int, int]  # a subgraph and a tensor
Ranges = Mapping[Place, tuple[Any, Any]]
BLOCK = 32
MAX_BIAS = 1 << 30  # leaves half of an accumulator for the products
# The places of the data, the weights and the bias among the operands, and the weights' output axis.
_LAYERS = {
    "FULLY_CONNECTED": (0, 1, 2, 0),
    "CONV_2D": (0, 1, 2, 0),
    "DEPTHWISE_CONV_2D": (0, 1, 2, 3),
    "TRANSPOSE_CONV": (2, 1, 3, 0),
}


def quantize(
    source: str,
    destination: str,
    mode: str,
    ranges: Ranges,
    kept: Collection[Place],
    tied: Collection[Place],
) -> None:
    """The operators that make the `kept` tensors stay float, as do inputs and outputs.

    The dense layers that make the `tied` ones get one scale, like the embedding that they share.
    """
    file = File(Path(source))
    limits: dict[Place, Array] = {}
    for place, limit in _weight_limits(file, ranges, mode, tied):
        limits[place] = np.maximum(limits.get(place, 0), limit)
    every = {**ranges, **{place: (-limit, limit) for place, limit in limits.items()}}
    disguise.apply(file)
    statistics = {
        file.model.subgraphs[number].tensors[index].name.decode(): {
            "min": np.array(low, np.float32),
            "max": np.array(high, np.float32),
        }
        for (number, index), (low, high) in every.items()
    }
    tool, kinds = quantizer.Quantizer(_packed(file)), qtyping.TFLOperationName
    if mode == "int4":
        _choose_blocks(tool, file)
    else:
        scope = f"^({'|'.join(sorted({str(number) for number, _ in ranges}))})#"
        bits = 8 if mode == "int8" else 16
        tool.add_static_config(scope, kinds.ALL_SUPPORTED, bits, 8)
        if tied:
            whole = qtyping.QuantGranularity.TENSORWISE
            tool.add_static_config(_scope(tied), kinds.FULLY_CONNECTED, bits, 8, whole)
    for scope, kind in (
        (".", kinds.INPUT),
        (".", kinds.OUTPUT),
        *([(_scope(kept), kinds.ALL_SUPPORTED)] if kept else []),
    ):
        tool.update_quantization_recipe(scope, kind, algorithm_key="no_quantize")
    result = tool.quantize(statistics or None, None, False, enable_progress_report=False)
    Path(destination).write_bytes(result.quantized_model)


def _weight_limits(
    file: File, ranges: Ranges, mode: str, tied: Collection[Place]
) -> Iterator[tuple[Place, Array]]:
    """A bias counts in steps of the data's scale times the weights', which must not be too fine."""
    for number, graph in enumerate(file.model.subgraphs):
        for operator in graph.operators:
            *places, axis = _LAYERS.get(file.name_of(operator), (-1,))
            operands = [operator.inputs[at] for at in places if at < len(operator.inputs)]
            if len(operands) < 3 or min(operands) < 0 or (number, operands[0]) not in ranges:
                continue
            if (number, operator.outputs[0]) in tied:
                continue
            records = [graph.tensors[index] for index in operands[1:]]
            weights, bias = (file.data_of(record).array for record in records)
            if not (weights.size and bias.size) or any(record.type for record in records):
                continue
            low, high = ranges[number, operands[0]]
            scale = (high - low) / 255 if mode == "int8" else max(-low, high) / 32767
            others = tuple(each for each in range(len(records[0].shape)) if each != axis)
            sizes = np.abs(weights.view(np.float32).reshape(records[0].shape))
            own = sizes.max(others, keepdims=True)
            needed = np.abs(bias.view(np.float32)) / MAX_BIAS / max(scale, 1e-12) * 127
            yield (number, operands[1]), np.maximum(own, needed.reshape(own.shape))


def _choose_blocks(tool: Any, file: File) -> None:
    """A scale for every 32 weights where rows divide so, and else one for each row."""
    dense, sizes = qtyping.TFLOperationName.FULLY_CONNECTED, qtyping.QuantGranularity
    tool.add_dynamic_config(".*", dense, 4, sizes.CHANNELWISE)
    divisible = [
        (number, operator.outputs[0])
        for number, graph in enumerate(file.model.subgraphs)
        for operator in graph.operators
        if file.name_of(operator) == "FULLY_CONNECTED"
        and graph.tensors[operator.inputs[1]].shape[-1] % BLOCK == 0
    ]
    if divisible:
        tool.add_dynamic_config(_scope(divisible), dense, 4, sizes.BLOCKWISE_32)


def _scope(places: Collection[Place]) -> str:
    return f"^({'|'.join(disguise.prefix(*place) for place in places)})"


def _packed(file: File) -> bytearray:
    for graph in file.model.subgraphs:
        for tensor in graph.tensors:
            tensor.shape = np.array(tensor.shape, np.int32)
            tensor.shapeSignature = tensor.shapeSignature or None
    for code in file.model.operatorCodes:
        code.builtinCode = max(code.builtinCode, code.deprecatedBuiltinCode)
    for buffer, stored in zip(file.model.buffers, file.buffers, strict=True):
        buffer.data, buffer.offset, buffer.size = stored.array if stored.size else None, 0, 0
    builder = flatbuffers.Builder(file.path.stat().st_size + (1 << 20))
    builder.Finish(file.model.Pack(builder), IDENTIFIER)
    return bytearray(builder.Output())
