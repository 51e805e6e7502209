"""Why XNNPACK leaves an operator to LiteRT's own kernels, and so ends a partition there.

XNNPACK does not say. Each reason here has been tried against it, and any other is called unknown.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from litesmith.formats.tflite.reading.file import File
from litesmith.kernels.schema import DTYPE_NAMES

UNKNOWN = "the reason is not known"
MAX_RANK = 6
WITHOUT_KERNEL = frozenset(
    """ARG_MAX ARG_MIN BATCH_TO_SPACE_ND BROADCAST_TO CAST CUMSUM DYNAMIC_UPDATE_SLICE EQUAL FILL
    FLOOR_DIV FLOOR_MOD GATHER GATHER_ND GREATER GREATER_EQUAL L2_NORMALIZATION LESS LESS_EQUAL
    LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOG_SOFTMAX MIRROR_PAD NOT_EQUAL PACK PADV2 POW REDUCE_ALL
    REDUCE_PROD RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SELECT_V2 SHAPE SPACE_TO_BATCH_ND SPLIT_V SQUEEZE
    TILE UNPACK""".split()
)
WITHOUT_INT8 = frozenset(
    """ABS AVERAGE_POOL_2D DIV EXP HARD_SWISH LOG MAXIMUM MINIMUM NEG RELU RELU6 RSQRT SOFTMAX SQRT
    SQUARED_DIFFERENCE""".split()
)
_RECURRENT = ("LSTM", "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM")
_CONTROL_FLOW = ("CALL_ONCE", "IF", "WHILE")
_UNSUPPORTED_TYPES = ("int16", "int32", "int64", "bool")
# By operator: the position and the meaning of the operands that XNNPACK needs when it loads.
_CONSTANT_OPERANDS = {
    "PAD": {1: "paddings"},
    "PRELU": {1: "slope"},
    "RESHAPE": {1: "shape"},
    "SLICE": {1: "start", 2: "size"},
    "STRIDED_SLICE": {1: "start", 2: "end"},
    "TRANSPOSE": {1: "permutation"},
}


def reason_for_leaving(file: File, graph: Any, operator: Any, constants: Collection[int]) -> str:
    """`constants` are the indices of the tensors that are known when the file is loaded."""
    name = file.name_of(operator)
    if name in _CONTROL_FLOW:
        return "XNNPACK has no control flow, though it may take operators inside"
    if name in WITHOUT_KERNEL or name in _RECURRENT:
        return "XNNPACK has no kernel for it"
    if name == "CUSTOM":
        return "XNNPACK did not take this custom operator"
    if not (operator.outputs and operator.inputs):
        return UNKNOWN
    result = graph.tensors[operator.outputs[0]]
    dtype = DTYPE_NAMES[result.type].lower()
    if dtype in _UNSUPPORTED_TYPES or (dtype in ("int8", "uint8") and name in WITHOUT_INT8):
        return f"XNNPACK does not take it in {dtype}"
    if (rank := max(len(graph.tensors[operator.inputs[0]].shape), len(result.shape))) > MAX_RANK:
        return f"its rank is {rank}, and XNNPACK takes at most {MAX_RANK}"
    for position, meaning in _CONSTANT_OPERANDS.get(name, {}).items():
        if any(x >= 0 and x not in constants for x in operator.inputs[position : position + 1]):
            return f"its {meaning} is computed at run time, and XNNPACK needs a constant"
    if name == "STRIDED_SLICE" and operator.inputs[3:] and operator.builtinOptions:
        return _slice_reason(file, graph.tensors[operator.inputs[3]], operator.builtinOptions)
    return UNKNOWN


def _slice_reason(file: File, strides: Any, options: Any) -> str:
    is_int32 = DTYPE_NAMES[strides.type] == "INT32"
    if is_int32 and (file.data_of(strides).array.view("<i4") != 1).any():
        return "XNNPACK takes only strides of 1"
    if options.shrinkAxisMask:
        return "it drops an axis, which XNNPACK's slice cannot"
    return UNKNOWN
