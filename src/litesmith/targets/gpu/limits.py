"""Which operators the accelerator leaves to the CPU, and which it takes but gets wrong.

Both functions give the reason, or "" for an operator that is fine. They judge the finished program,
so they also cover what no rule has seen, such as the integer operators of a .tflite source.
"""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.ir import Shape, Type, Value
from litesmith.ir.types import dtype_name
from litesmith.kernels import running_kernel
from litesmith.kernels.passthrough import real_type
from litesmith.kernels.schema import schema
from litesmith.program import Operator
from litesmith.targets.check import is_computed, numbers_in
from litesmith.targets.gpu.merging import wrongly_merged
from litesmith.targets.target import dtype_sets

MAX_RANK = 4
CHANNEL_GROUP = 4  # channels are stored in groups, and some kernels also read the padding
MAX_BUFFER_BYTES = 128 << 20
MAX_SCALAR_INTEGER = 2048  # a constant scalar goes through a float, which may have 16 bits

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
_CUSTOM = ("Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D", "Resampler")
# It takes these too, but is wrong for some operands. Rules write them in other operators.
_UNTRUSTED = "ADD_N ARG_MAX BITCAST EMBEDDING_LOOKUP LSTM ONE_HOT PACK UNPACK".split()
_ABOUT_SIZES = "BROADCAST_ARGS EXPAND_DIMS RANGE SHAPE SQUEEZE".split()

BINARY = """ADD ATAN2 DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL
LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL POW RIGHT_SHIFT SQUARED_DIFFERENCE
SUB""".split()
_SELECTS = ("SELECT", "SELECT_V2")
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
_TAKES_CONSTANT_LEFT = "ADD DIV MAXIMUM MINIMUM MUL SUB".split()
_TAKES_CONSTANT_DATA = "CONCATENATION DEQUANTIZE GATHER SELECT SELECT_V2".split()
TAKES_EQUAL_OPERANDS = ("ADD", "CONCATENATION", "MUL")
# Below four axes, it makes the first one the batch and the last one the channels.
_NEEDS_FOUR_AXES = """BATCH_MATMUL CUMSUM DYNAMIC_UPDATE_SLICE MIRROR_PAD PAD PADV2 PRELU
REVERSE_V2 SELECT SELECT_V2 SLICE STRIDED_SLICE TILE TOPK_V2""".split()


def rejection(operator: Operator) -> str:
    name = operator.call.name
    if name == "CUSTOM":
        return "" if operator.call.custom_name in _CUSTOM else "it has no such kernel"
    if name in _ABOUT_SIZES:
        return "it needs fixed sizes: give --shape"
    if name not in DTYPES and name not in _UNTRUSTED:
        return "it has no such kernel"
    types = [*operator.operand_types, *operator.result_types]
    if name == "RESHAPE" and any(len(type.shape) > MAX_RANK for type in types):
        return f"it takes at most {MAX_RANK} axes"
    for type in _data_types(operator):
        if _number_type(type) not in DTYPES["CAST"]:
            return f"it does not take {dtype_name(type.dtype)}"
    if any(map(is_computed, _parameters(operator))):
        return "its sizes and bounds must be constants: give --shape"
    if name == "TRANSPOSE_CONV" and operator.call.options.get("fusedActivationFunction"):
        return "it takes no fused activation"
    return ""


def fault(operator: Operator) -> str:
    name = operator.call.name
    if name == "CUSTOM":
        return ""
    if name in _UNTRUSTED:
        return "its kernel is wrong for some operands"
    for type in _data_types(operator):
        if _number_type(type) not in DTYPES[name] and not _is_index(operator, type):
            return f"it does not take {dtype_name(type.dtype)}"
        if len(type.shape) > MAX_RANK:
            return f"it takes at most {MAX_RANK} axes"
        if 0 in type.shape:
            return "it takes no empty tensors"
    data = _data(operator)
    if name in _NEEDS_FOUR_AXES and len(operator.result_types[0].shape) != MAX_RANK:
        return f"it is right only with {MAX_RANK} axes: give --shape"
    if constants_to_compute(name, data, operator.result_types[0].shape):
        return "it misreads a constant operand in this position"
    computed = [x for x in data if is_computed(x)]
    if len(set(computed)) < len(computed) and name not in TAKES_EQUAL_OPERANDS:
        return "its operands must be different tensors"
    if wrongly_merged(name, data):
        return "it merges the operator before it wrongly"
    if name in BINARY:
        return _broadcasting_fault(operator)
    return _layer_fault(operator) if name in _WEIGHTED else _option_fault(operator)


def constants_to_compute(name: str, data: Sequence[Value], shape: Shape) -> list[int]:
    """The positions of the constants that a builtin must get as computed tensors."""
    positions = [position for position, x in enumerate(data) if not is_computed(x)]
    if name in BINARY:
        return [p for p in positions if _is_misread(name, p, data[p], data[1 - p], shape)]
    if name == "DYNAMIC_UPDATE_SLICE":
        return positions
    return [0] if 0 in positions and name not in _TAKES_CONSTANT_DATA else []


def _is_misread(name: str, position: int, x: Value, other: Value, shape: Shape) -> bool:
    type = real_type(x)
    is_float = _number_type(type) == "float32"
    if not is_computed(other) or name == "ATAN2":
        return True
    if position == 0 and not (is_float and name in _TAKES_CONSTANT_LEFT):
        return True
    if type.size != 1:
        return other.shape != shape
    return not is_float and (type.dtype.kind == "b" or abs(numbers_in(x)[0]) > MAX_SCALAR_INTEGER)


def transposed_margin(size: int, window: int, stride: int) -> int:
    """What it crops at the start of a "same" transposed convolution: it counts from the input."""
    return max(window - (size - 1) % stride - 1, 0) // 2


def _data(operator: Operator) -> list[Value]:
    """The operands that may be computed, the first one first."""
    name = operator.call.name
    operands = operator.operands
    if name in (*BINARY, *_SELECTS, "BATCH_MATMUL", "CONCATENATION", "DYNAMIC_UPDATE_SLICE"):
        return operands
    if name == "TRANSPOSE_CONV":
        return [operands[2], operands[1], *operands[3:]]
    if name in (*_WEIGHTED, *_UNTRUSTED, "GATHER"):
        return operands
    return operands[1:] if name == "SPLIT" else operands[:1]


def _parameters(operator: Operator) -> list[Value]:
    data = _data(operator)
    return [x for x in operator.operands if x not in data]


def _data_types(operator: Operator) -> list[Type]:
    return [*map(real_type, _data(operator)), *operator.result_types]


def _number_type(type: Type) -> str:
    name = dtype_name(type.dtype)
    is_quantized = name == "int4" or (type.quantization and name in ("int8", "uint8", "int32"))
    return "float32" if is_quantized else name


def _is_index(operator: Operator, type: Type) -> bool:
    """Whether the type is that of a comparison's or a TOPK_V2's result."""
    name = operator.call.name
    is_result = any(type is each for each in operator.result_types)
    return is_result and (name == "TOPK_V2" or (name in BINARY and type.dtype.kind == "b"))


def _is_concatenated(x: Value) -> bool:
    kernels = (running_kernel(user.op) for user in x.users if user.op)
    return any(kernel and kernel.name == "CONCATENATION" for kernel in kernels)


def _broadcasting_fault(operator: Operator) -> str:
    rank = len(operator.result_types[0].shape)
    for x, type in zip(operator.operands, operator.operand_types, strict=True):
        if is_computed(x):
            is_right = len(type.shape) == rank
        else:
            is_by_channel = len(type.shape) == 1 < rank and _number_type(type) == "float32"
            is_right = type.size == 1 or is_by_channel or len(type.shape) == MAX_RANK
        if not is_right:
            return f"it broadcasts these operands rightly only with {MAX_RANK} axes: give --shape"
    return ""


def _layer_fault(operator: Operator) -> str:
    name = operator.call.name
    options = operator.call.options
    x, weights, *bias = _data(operator)
    channels = x.shape[-1]
    filter_shape = real_type(weights).shape
    if any(map(is_computed, bias)):
        return "its bias must be a constant"
    is_plain_convolution = name.endswith("CONV_2D") and channels == filter_shape[-1]
    if is_computed(weights) and not is_plain_convolution:
        return "its weights must be constants"
    if name == "DEPTHWISE_CONV_2D" and filter_shape[1:3] == (1, 1) and not is_plain_convolution:
        return "it ignores the multiplier of a 1x1 filter"
    if name == "FULLY_CONNECTED" and (x.rank < 2 or channels != filter_shape[-1]):
        return "its input must have a row for each sample"
    if name == "TRANSPOSE_CONV" and options.get("padding") == schema.Padding.SAME:
        strides = (options["strideH"], options["strideW"])
        result = operator.result_types[0].shape[1:3]
        for old, new, window, stride in zip(
            x.shape[1:3], result, filter_shape[1:3], strides, strict=True
        ):
            if not (isinstance(old, int) and isinstance(new, int) and isinstance(window, int)):
                return "it needs fixed sizes: give --shape"
            margin = max((old - 1) * stride + window - new, 0) // 2
            if margin != transposed_margin(old, window, stride):
                return "it crops its result at the wrong place"
    return ""


def _option_fault(operator: Operator) -> str:
    option = operator.call.options.get
    operands = operator.operands
    types = operator.operand_types
    result = operator.result_types[0].shape
    match operator.call.name:
        case "BATCH_MATMUL" if types[0].shape[:-2] != types[1].shape[:-2]:
            return "it broadcasts no batch: give --shape"
        case "CONCATENATION" if len(operands) == 1:
            return "it needs two parts or more"
        case "CUMSUM" if option("exclusive") or option("reverse"):
            return "it sums only forward, and includes each element"
        case "GATHER" if len(types[1].shape) != 1 or option("batchDims"):
            return "its indices must be a vector"
        case "GATHER" if len(result) != MAX_RANK and (len(result) != 2 or option("axis")):
            return f"it is right only with {MAX_RANK} axes: give --shape"
        case "LEAKY_RELU" if not 0 <= option("alpha", 0) <= 1:
            return "its slope must be between 0 and 1"
        case "MIRROR_PAD" if option("mode"):
            return "it pads by reflection only"
        case "PAD" | "PADV2" | "MIRROR_PAD" if types[0].shape[0] != result[0]:
            return "it cannot pad the batch"
        case "PADV2" if not all(abs(each) < float("inf") for each in numbers_in(operands[2])):
            return "it pads with zero instead of infinity"
        case "PRELU" if types[1].size != result[-1] or types[1].shape[-1:] != result[-1:]:
            return "it needs one slope for each channel"
        case "RESHAPE" if not result:
            return "it makes no scalar"
        case "REVERSE_V2" if {-1, MAX_RANK - 1} & {*numbers_in(operands[1])}:
            return "it misplaces reversed channels"
        case "SELECT" | "SELECT_V2":
            for x, type in zip(operands[1:], types[1:], strict=True):
                if type.shape != result and (is_computed(x) or type.shape):
                    return "it broadcasts only constant scalars: give --shape"
        case "SOFTMAX" if option("beta") != 1 or len(result) < 2:
            return "it needs a beta of 1, and a batch axis"
        case "SPLIT" | "SPLIT_V" if all(map(_is_concatenated, operator.results)):
            return "it would cancel it against the concatenation after it, in any order"
        case "STRIDED_SLICE" if any(map(option, ("shrinkAxisMask", "newAxisMask", "ellipsisMask"))):
            return "it cannot add or drop axes"
        case "STRIDED_SLICE" if min(numbers_in(operands[3])) < 0:
            return "its steps must be positive"
        case "TOPK_V2" if types[0].shape[-1] % CHANNEL_GROUP != 0:
            return f"its rows must be a multiple of {CHANNEL_GROUP} long"
    return ""
