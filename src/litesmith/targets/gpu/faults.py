"""Which operators the accelerator takes but gets wrong.

Each function gives the reason, or "" for an operator that is fine. They judge the finished program,
so they also cover what no rule has seen, such as the integer operators of a .tflite source.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from litesmith.ir import Shape, Type, Value
from litesmith.ir.types import dtype_name
from litesmith.kernels import running_kernel
from litesmith.kernels.passthrough import real_type
from litesmith.kernels.schema import PADDINGS
from litesmith.program import Operator
from litesmith.targets.check import is_computed, numbers_in, operands_of, producing_builtin
from litesmith.targets.gpu.limits import (
    BINARY,
    CHANNEL_GROUP,
    DTYPES,
    MAX_RANK,
    UNTRUSTED,
    WEIGHTED,
    data_of,
    data_types,
    number_type,
    quantized_range,
)
from litesmith.targets.gpu.merging import POOLING_FLOOR, wrongly_merged

MAX_SCALAR_INTEGER = 2048  # a constant scalar goes through a float, which may have 16 bits

_TAKES_CONSTANT_LEFT = "ADD DIV MAXIMUM MINIMUM MUL SUB".split()
_TAKES_CONSTANT_DATA = "CONCATENATION DEQUANTIZE GATHER SELECT SELECT_V2".split()
TAKES_EQUAL_OPERANDS = ("ADD", "CONCATENATION", "MUL")
# Below four axes, it makes the first one the batch and the last one the channels.
_NEEDS_FOUR_AXES = """BATCH_MATMUL CUMSUM DYNAMIC_UPDATE_SLICE MIRROR_PAD PAD PADV2 PRELU
REVERSE_V2 SELECT SELECT_V2 SLICE STRIDED_SLICE TILE TOPK_V2""".split()


def fault(operator: Operator) -> str:
    name = operator.call.name
    if name == "CUSTOM":
        return ""
    if name in UNTRUSTED:
        return "its kernel is wrong for some operands"
    for type in data_types(operator):
        if number_type(type) not in DTYPES[name] and not _is_flag_or_index(operator, type):
            return f"it does not take {dtype_name(type.dtype)}"
        if len(type.shape) > MAX_RANK:
            return f"it takes at most {MAX_RANK} axes"
        if 0 in type.shape:
            return "it takes no empty tensors"
    data = data_of(operator)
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
    return _layer_fault(operator) if name in WEIGHTED else _option_fault(operator)


def constants_to_compute(name: str, data: Sequence[Value], shape: Shape) -> list[int]:
    """The positions of the constants that a builtin must get as computed tensors."""
    positions = [position for position, x in enumerate(data) if not is_computed(x)]
    if name in BINARY:
        return [p for p in positions if _is_misread(name, p, data[p], data[1 - p], shape)]
    if name == "DYNAMIC_UPDATE_SLICE":
        return positions
    return [0] if 0 in positions and name not in _TAKES_CONSTANT_DATA else []


def _is_misread(name: str, position: int, x: Value, other: Value, shape: Shape) -> bool:
    """Whether a binary operator with a result of this shape misreads its constant operand x."""
    type = real_type(x)
    is_float = number_type(type) == "float32"
    if not is_computed(other) or name == "ATAN2":
        return True
    if position == 0 and not (is_float and name in _TAKES_CONSTANT_LEFT):
        return True
    if type.size != 1:
        return other.shape != shape
    return not is_float and (type.dtype.kind == "b" or abs(numbers_in(x)[0]) > MAX_SCALAR_INTEGER)


def loses_groups(x: Value, weights: Value) -> bool:
    """Whether a convolution has groups, but is run as a dense layer on integer weights."""
    type = real_type(weights)
    return bool(type.quantization) and type.shape[1:3] == (1, 1) and type.shape[3] != x.shape[3]


def transposed_margin(size: int, window: int, stride: int) -> int:
    """What it crops at the start of a "same" transposed convolution: it counts from the input."""
    return max(window - (size - 1) % stride - 1, 0) // 2


def _is_flag_or_index(operator: Operator, type: Type) -> bool:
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
            is_by_channel = len(type.shape) == 1 < rank and number_type(type) == "float32"
            is_right = type.size == 1 or is_by_channel or len(type.shape) == MAX_RANK
        if not is_right:
            return f"it broadcasts these operands rightly only with {MAX_RANK} axes: give --shape"
    return ""


def _is_made_by_a_run(x: Value) -> bool:
    """Unlike float16 weights, integer ones are not dequantized when the model is loaded."""
    if x.producer and producing_builtin(x) == "DEQUANTIZE":
        (stored,) = operands_of(x.producer)
        return is_computed(stored) or bool(real_type(stored).quantization)
    return is_computed(x)


def _layer_fault(operator: Operator) -> str:
    name = operator.call.name
    options = operator.call.options
    x, weights, *bias = data_of(operator)
    channels = x.shape[-1]
    filter_shape = real_type(weights).shape
    if any(map(_is_made_by_a_run, bias)):
        return "its bias must be a constant"
    is_plain_convolution = name.endswith("CONV_2D") and channels == filter_shape[-1]
    if _is_made_by_a_run(weights) and not is_plain_convolution:
        return "its weights must be constants"
    if name == "DEPTHWISE_CONV_2D" and filter_shape[1:3] == (1, 1) and not is_plain_convolution:
        return "it ignores the multiplier of a 1x1 filter"
    if name == "CONV_2D" and loses_groups(x, weights):
        return "it ignores the groups of a quantized 1x1 filter"
    if name == "FULLY_CONNECTED" and (x.rank < 2 or channels != filter_shape[-1]):
        return "its input must have a row for each sample"
    if name == "TRANSPOSE_CONV" and options.get("padding") == PADDINGS["SAME"]:
        return _cropping_fault(operator, x.shape, filter_shape)
    return ""


def _cropping_fault(operator: Operator, input_shape: Shape, filter_shape: Shape) -> str:
    result = operator.result_types[0].shape
    for axis, option in [(1, "strideH"), (2, "strideW")]:
        old = input_shape[axis]
        new = result[axis]
        window = filter_shape[axis]
        if not (isinstance(old, int) and isinstance(new, int) and isinstance(window, int)):
            return "it needs fixed sizes: give --shape"
        stride = operator.call.options[option]
        margin = max((old - 1) * stride + window - new, 0) // 2
        if margin != transposed_margin(old, window, stride):
            return "it crops its result at the wrong place"
    return ""


def _cuts_dynamic_axis(shape: Shape, result: Shape) -> bool:
    pairs = zip(shape, result, strict=True)
    return any(not isinstance(old, int) and old != new for old, new in pairs)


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
        case "DEQUANTIZE" if types[0].quantization and not is_computed(operands[0]):
            return "" if len(result) == MAX_RANK else f"it needs integer weights in {MAX_RANK} axes"
        case "GATHER" if len(types[1].shape) != 1 or option("batchDims"):
            return "its indices must be a vector"
        case "GATHER" if len(result) != MAX_RANK and (len(result) != 2 or option("axis")):
            return f"it is right only with {MAX_RANK} axes: give --shape"
        case "LEAKY_RELU" if not 0 <= option("alpha", 0) <= 1:
            return "its slope must be between 0 and 1"
        case "MAX_POOL_2D" if types[0].quantization and not option("fusedActivationFunction"):
            if quantized_range(types[0])[0] < POOLING_FLOOR:
                return "it gives -10,000 for anything lower, and its operand's range goes lower"
        case "MIRROR_PAD" if option("mode"):
            return "it pads by reflection only"
        case "PAD" | "PADV2" | "MIRROR_PAD" if types[0].shape[0] != result[0]:
            return "it cannot pad the batch"
        case "PADV2" if not all(map(math.isfinite, numbers_in(operands[2]))):
            return "it pads with zero instead of infinity"
        case "PRELU" if types[1].size != result[-1] or types[1].shape[-1:] != result[-1:]:
            return "it needs one slope for each channel"
        case "PRELU" if _is_made_by_a_run(operands[1]):
            return "its slopes must be constants"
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
        case "STRIDED_SLICE" if _cuts_dynamic_axis(types[0].shape, result):
            return "it needs fixed sizes: give --shape"
        case "SLICE" | "TOPK_V2" if not types[0].is_static:  # LiteRT sizes them only in a run
            return "it needs fixed sizes: give --shape"
        case "TOPK_V2" if types[0].shape[-1] % CHANNEL_GROUP != 0:
            return f"its rows must be a multiple of {CHANNEL_GROUP} long"
    return ""
