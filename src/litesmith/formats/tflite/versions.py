"""The version of a builtin that a given use needs. Too high fails to load; too low hides why."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.formats.tflite.carried import real_type
from litesmith.formats.tflite.spellings import Builtin
from litesmith.ir import Type, Value
from litesmith.ir.types import dtype_name

# By the type of the main operand. Unlisted types and operators have version 1.
_BY_DTYPE: dict[str, dict[str, int]] = {
    "ABS": {"int8": 2, "uint8": 2, "int16": 4, "int32": 5},
    "ADD": {"int8": 2, "int64": 4, "int16": 5, "float16": 6},
    "ARG_MAX ARG_MIN": {"int8": 2, "bool": 3},
    """AVERAGE_POOL_2D MAX_POOL_2D BATCH_MATMUL LOGISTIC MEAN REDUCE_MAX REDUCE_MIN RELU RELU6 RSQRT
    SOFTMAX TANH""": {"int8": 2, "int16": 3},
    "EXP GELU L2_NORMALIZATION SQUARED_DIFFERENCE SUM": {"int8": 2, "int16": 2},
    "CONV_2D DEPTHWISE_CONV_2D": {"int8": 3, "int16": 4},
    "FULLY_CONNECTED": {"int8": 4, "int16": 7},
    "RESIZE_BILINEAR": {"int8": 2, "int16": 4},
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND MAXIMUM MINIMUM": {"int8": 2, "int16": 4},
    "BROADCAST_TO": {"int8": 3, "int16": 3, "float16": 5},
    "CAST": {"uint32": 2, "int8": 3, "uint16": 4, "float64": 5, "float16": 5, "bfloat16": 7},
    "CONCATENATION": {"int8": 2, "int16": 3, "uint32": 4, "float16": 6},
    "DEPTH_TO_SPACE SPACE_TO_DEPTH TOPK_V2": {"int8": 2},
    "DEQUANTIZE": {"int8": 2, "int16": 3, "float16": 3, "int4": 6},
    "EQUAL NOT_EQUAL": {"int8": 2, "string": 3},
    "FILL": {"bool": 2, "string": 2, "int8": 3, "int16": 3, "float16": 4},
    "FLOOR_DIV": {"float32": 2, "int8": 3, "int16": 3},
    "FLOOR_MOD": {"int8": 2, "int16": 2},
    "GATHER": {"int8": 2, "bool": 3, "int16": 4},
    "GATHER_ND": {"string": 2, "int16": 3, "bool": 5},
    "MIRROR_PAD SPLIT_V": {"int8": 2},
    "MUL": {"int8": 2, "int64": 5, "complex64": 6, "int16": 7, "uint32": 7, "float16": 8},
    "PACK": {"int8": 2, "int16": 3, "uint32": 4},
    "PAD PADV2": {"int8": 2, "int16": 3, "bool": 5},
    "RANGE": {"int64": 2},
    "RESIZE_NEAREST_NEIGHBOR": {"int8": 2, "int16": 4},
    "REVERSE_V2": {"bool": 2, "int8": 3},
    "SELECT_V2": {"uint32": 2},
    "SIGN": {"int32": 2},
    "SLICE": {"int8": 2, "string": 3, "int16": 4, "uint32": 6, "float16": 8},
    "SPLIT": {"int8": 2, "int32": 3, "int16": 4},
    "SQUEEZE": {"string": 2},
    "STRIDED_SLICE": {"int8": 2, "bool": 3, "string": 5, "uint32": 7},
    "SUB": {"int8": 2, "int64": 4},
    "TILE": {"string": 2, "int8": 3},
    "TRANSPOSE": {"int8": 2, "bool": 3, "int16": 5, "bfloat16": 8, "float16": 9},
    "UNPACK": {"int8": 2, "uint8": 2, "bool": 3, "int16": 4, "float16": 5, "bfloat16": 5},
}
_DTYPE_VERSIONS = {name: table for names, table in _BY_DTYPE.items() for name in names.split()}
_ABOVE_RANK_4 = {"SLICE": 5, "STRIDED_SLICE": 4, "PAD": 4, "PADV2": 4, "TRANSPOSE": 4}
_BROADCAST_ABOVE_RANK_4 = {"MAXIMUM": 3, "MINIMUM": 3, "SUB": 3, "DIV": 2}
_MAIN_OPERAND_IS_SECOND = ("SPLIT", "FILL")


def version_of(builtin: Builtin, outputs: Sequence[Value]) -> int:
    return builtin.carried.version if builtin.carried else needed_version(builtin, outputs)


def needed_version(builtin: Builtin, outputs: Sequence[Value]) -> int:
    if not (builtin.inputs and outputs):
        return 1
    name = builtin.name
    result = outputs[0].type
    types = [real_type(value) for value in builtin.inputs if value is not None]
    main = types[name in _MAIN_OPERAND_IS_SECOND]
    by_dtype = _DTYPE_VERSIONS.get(name, {})
    needs = [by_dtype.get(dtype_name(main.dtype), 1), _by_features(builtin, types, result)]
    if name == "CAST":
        needs.append(by_dtype.get(dtype_name(result.dtype), 1))
    if len(main.shape) > 4:
        needs.append(_ABOVE_RANK_4.get(name, 1))
    if len(result.shape) > 4 and any(type.shape != result.shape for type in types):
        needs.append(_BROADCAST_ABOVE_RANK_4.get(name, 1))
    return max(needs)


def _by_features(builtin: Builtin, types: list[Type], result: Type) -> int:
    option = builtin.options.get
    rank = len(types[0].shape)
    weights = types[1] if types[1:] and types[0].dtype.kind == "f" else types[0]
    is_hybrid = weights.dtype.kind != "f" and types[0].dtype.kind == "f"
    match builtin.name:
        case "FULLY_CONNECTED" if is_hybrid:
            return 12 if _is_per_channel(weights) else 9
        case "CONV_2D" if is_hybrid and types[0].shape[-1] == weights.shape[-1]:
            return 5 if _is_per_channel(weights) else 2
        case "UNIDIRECTIONAL_SEQUENCE_LSTM" if is_hybrid:
            return 3
        case "BROADCAST_TO":
            return 2  # its first version was withdrawn
        case "CONV_2D" if types[0].shape[-1] != types[1].shape[-1]:
            return 6
        case "DEPTHWISE_CONV_2D" if (option("dilationHFactor"), option("dilationWFactor")) != (
            1,
            1,
        ):
            return 2
        case "FULLY_CONNECTED" if option("keepNumDims"):
            return 5
        case "TRANSPOSE_CONV":
            return 4 if option("fusedActivationFunction") else 3
        case "TRANSPOSE" if rank > 5:
            return 6 if rank == 6 else 8
        case "GATHER" if option("batchDims"):
            return 5
        case "RESIZE_BILINEAR" if option("halfPixelCenters"):
            return 3
        case "RESIZE_NEAREST_NEIGHBOR" if option("halfPixelCenters") or option("alignCorners"):
            return 3
        case "SPACE_TO_BATCH_ND" | "BATCH_TO_SPACE_ND" if rank != 4:
            return 3
        case "DEQUANTIZE" if _is_per_channel(types[0]):
            return 5
        case "QUANTIZE" if _is_per_channel(result):
            return 3
    return 1


def _is_per_channel(type: Type) -> bool:
    return type.quantization is not None and len(type.quantization.scales) > 1
