"""Which operators the accelerator takes, and which it leaves to the CPU."""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.ir import Type, Value
from litesmith.ir.types import dtype_name
from litesmith.kernels.passthrough import real_type
from litesmith.program import Operator
from litesmith.targets.check import is_computed
from litesmith.targets.target import dtype_sets

MAX_RANK = 4
CHANNEL_GROUP = 4  # channels are stored in groups, and some kernels also read the padding
MAX_BUFFER_BYTES = 128 << 20

# The element types of each builtin's data. Quantized tensors count as float32, which they become.
DTYPES = dtype_sets(
    {
        """ATAN2 AVERAGE_POOL_2D BATCH_MATMUL CEIL CONV_2D COS CUMSUM DEPTH_TO_SPACE
        DEPTHWISE_CONV_2D ELU EXP FLOOR FULLY_CONNECTED GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC
        MAX_POOL_2D MEAN MIRROR_PAD PAD PADV2 POW PRELU QUANTIZE RELU RELU6 RELU_N1_TO_1
        RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR ROUND RSQRT SIN SOFTMAX SPACE_TO_DEPTH SPLIT
        SPLIT_V SQRT SQUARE SQUARED_DIFFERENCE TANH TOPK_V2 TRANSPOSE_CONV""": "float32",
        """ABS ADD DIV FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL MAXIMUM MINIMUM
        MUL NEG REDUCE_MAX REDUCE_MIN REDUCE_PROD SIGN STRIDED_SLICE SUB SUM
        TILE""": "float32 int32",
        """CONCATENATION DYNAMIC_UPDATE_SLICE EQUAL NOT_EQUAL REVERSE_V2 SELECT SELECT_V2
        SLICE TRANSPOSE""": "float32 int32 bool",
        "CAST RESHAPE": "float32 int32 bool float16 int8 uint8",
        "DEQUANTIZE": "float32 float16",
        "GATHER": "float32 float16 int32 bool",
        "LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ALL REDUCE_ANY": "bool",
        "RIGHT_SHIFT": "int32",
    }
)
HELD_DTYPES = DTYPES["CAST"]  # all that a tensor on the GPU can have
_CUSTOM = ("Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D", "Resampler")
# It takes these too, but is wrong for some operands. Rules write them in other operators.
UNTRUSTED = "ADD_N ARG_MAX BITCAST EMBEDDING_LOOKUP LSTM ONE_HOT PACK UNPACK".split()
_ABOUT_SIZES = "BROADCAST_ARGS EXPAND_DIMS RANGE SHAPE SQUEEZE".split()

BINARY = """ADD ATAN2 DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL
LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL POW RIGHT_SHIFT SQUARED_DIFFERENCE
SUB""".split()
_SELECTS = ("SELECT", "SELECT_V2")
WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")


def rejection(operator: Operator) -> str:
    """Why the operator is left to the CPU, or "" if the accelerator takes it."""
    name = operator.call.name
    if name == "CUSTOM":
        return "" if operator.call.custom_name in _CUSTOM else "it has no such kernel"
    if name in _ABOUT_SIZES:
        return "it needs fixed sizes: give --shape"
    if name not in DTYPES and name not in UNTRUSTED:
        return "it has no such kernel"
    types = [*operator.operand_types, *operator.result_types]
    if name == "RESHAPE" and any(len(type.shape) > MAX_RANK for type in types):
        return f"it takes at most {MAX_RANK} axes"
    for type in data_types(operator):
        if number_type(type) not in HELD_DTYPES:
            return f"it does not take {dtype_name(type.dtype)}"
    if any(map(is_computed, _parameters(operator))):
        return "its sizes and bounds must be constants: give --shape"
    if name == "TRANSPOSE_CONV" and operator.call.options.get("fusedActivationFunction"):
        return "it takes no fused activation"
    return ""


def data_of(operator: Operator) -> list[Value]:
    """The operands that may be computed, the first one first."""
    name = operator.call.name
    operands = operator.operands
    if name in (*BINARY, *_SELECTS, "BATCH_MATMUL", "CONCATENATION", "DYNAMIC_UPDATE_SLICE"):
        return operands
    if name == "TRANSPOSE_CONV":
        return [operands[2], operands[1], *operands[3:]]
    if name in (*WEIGHTED, *UNTRUSTED, "GATHER"):
        return operands
    return operands[1:] if name == "SPLIT" else operands[:1]


def _parameters(operator: Operator) -> list[Value]:
    data = data_of(operator)
    return [x for x in operator.operands if x not in data]


def data_types(operator: Operator) -> list[Type]:
    return [*map(real_type, data_of(operator)), *operator.result_types]


def number_type(type: Type) -> str:
    """The element type that the accelerator computes in."""
    name = dtype_name(type.dtype)
    is_quantized = name == "int4" or (type.quantization and name in ("int8", "uint8", "int32"))
    return "float32" if is_quantized else name


def quantized_range(type: Type) -> tuple[float, float]:
    """The least and the greatest number that the type's levels stand for."""
    assert type.quantization
    scales, zero_points, _ = type.quantization
    low, high = (-8, 7) if dtype_name(type.dtype) == "int4" else ops.extremes(type.dtype)
    ends = (np.array([[low], [high]], float) - (zero_points or 0)) * scales
    return float(ends.min()), float(ends.max())
