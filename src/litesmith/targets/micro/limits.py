"""What LiteRT Micro's kernels take. The tests check these tables on the runtime itself."""

from __future__ import annotations

from litesmith.ir import Constant
from litesmith.ir.types import INT32, dtype_name
from litesmith.kernels.passthrough import StoredTensor
from litesmith.program import Operator
from litesmith.targets.check import is_computed
from litesmith.targets.target import by_name, dtype_sets

MAX_PARTS = 10  # of a concatenation
MAX_COORDINATES = 5  # in one index of GATHER_ND
BUILTINS = """ABS ADD ADD_N ARG_MAX ARG_MIN ASSIGN_VARIABLE AVERAGE_POOL_2D BATCH_MATMUL
BATCH_TO_SPACE_ND BROADCAST_ARGS BROADCAST_TO CALL_ONCE CAST CEIL CONCATENATION CONV_2D COS CUMSUM
DEPTH_TO_SPACE DEPTHWISE_CONV_2D DEQUANTIZE DIV DYNAMIC_UPDATE_SLICE ELU EMBEDDING_LOOKUP EQUAL EXP
EXPAND_DIMS FILL FLOOR FLOOR_DIV FLOOR_MOD FULLY_CONNECTED GATHER GATHER_ND GREATER GREATER_EQUAL
HARD_SWISH IF L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LESS LESS_EQUAL LOG LOG_SOFTMAX LOGICAL_AND
LOGICAL_NOT LOGICAL_OR LOGISTIC MAX_POOL_2D MAXIMUM MEAN MINIMUM MIRROR_PAD MUL NEG NOT_EQUAL PACK
PAD PADV2 PRELU QUANTIZE READ_VARIABLE REDUCE_ALL REDUCE_MAX REDUCE_MIN RELU RELU6 RESHAPE
RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 ROUND RSQRT SELECT_V2 SHAPE SIN SLICE SOFTMAX
SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARE SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE
SUB SUM SVDF TANH TRANSPOSE TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK VAR_HANDLE WHILE
ZEROS_LIKE""".split()
# Types without a scale. Several kernels take other integers too, but treat them as quantized.
PLAIN_DTYPES = dtype_sets(
    {
        """ABS AVERAGE_POOL_2D BATCH_MATMUL CEIL COS CUMSUM ELU EXP FLOOR FLOOR_DIV FLOOR_MOD
        HARD_SWISH L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LOG LOG_SOFTMAX LOGISTIC MAX_POOL_2D MEAN
        NEG PRELU RELU RELU6 RESIZE_BILINEAR ROUND RSQRT SIN SOFTMAX SQRT SQUARE SUM TANH ADD_N
        """: "float32",
        "ADD DIV MUL SQUARED_DIFFERENCE SUB": "float32 int32",
        "GREATER GREATER_EQUAL LESS LESS_EQUAL": "float32 int32 int64",
        "EQUAL NOT_EQUAL": "float32 int32 int64 bool",
        "MAXIMUM MINIMUM PACK": "float32 int32 int64 int8 int16",
        "EXPAND_DIMS RESIZE_NEAREST_NEIGHBOR SELECT_V2 TRANSPOSE": "float32 int8 int16",
        "FILL": "float32 int32 int8",
        "CONCATENATION": "float32 int32 int64 int8 int16 bool",
        "DYNAMIC_UPDATE_SLICE PAD PADV2 SPLIT SPLIT_V UNPACK": "float32 int32 int8 int16",
        "SLICE STRIDED_SLICE": "float32 int32 int8 int16 bool",
        """ARG_MAX ARG_MIN BATCH_TO_SPACE_ND DEPTH_TO_SPACE GATHER GATHER_ND MIRROR_PAD REDUCE_MAX
        REDUCE_MIN SPACE_TO_BATCH_ND SPACE_TO_DEPTH""": "float32 int8",
        "CAST": "float32 int32 int8 int16 bool uint32",
        "BROADCAST_TO RESHAPE SQUEEZE": """float32 float64 complex64 int32 int64 int8 uint8 int16
        uint32 uint64 bool""",
        "REVERSE_V2": "float32 int32 int64 int8 uint8 int16 bool",
    }
)
_ONLY_FLOAT = "CEIL COS EXP FLOOR FLOOR_DIV FLOOR_MOD L2_POOL_2D LOG NEG ROUND SIN SQRT SQUARE"
# The builtins above that do not take quantized tensors of a type.
_NOT_QUANTIZED = {
    "int8": _ONLY_FLOAT,
    "int16": f"""{_ONLY_FLOAT} ARG_MAX ARG_MIN BATCH_TO_SPACE_ND CUMSUM DEPTH_TO_SPACE DIV ELU EQUAL
    FILL GATHER GATHER_ND GREATER_EQUAL HARD_SWISH L2_NORMALIZATION LESS LESS_EQUAL LOG_SOFTMAX
    MIRROR_PAD NOT_EQUAL PRELU REDUCE_MAX REDUCE_MIN RESIZE_BILINEAR SPACE_TO_BATCH_ND
    SPACE_TO_DEPTH""",
}
MAX_RANKS = by_name(
    {
        "BATCH_TO_SPACE_ND L2_NORMALIZATION PRELU SPACE_TO_BATCH_ND STRIDED_SLICE": 4,
        "BATCH_MATMUL BROADCAST_TO PAD PADV2 SLICE TRANSPOSE": 5,
        "CONCATENATION DYNAMIC_UPDATE_SLICE REVERSE_V2": 6,
    }
)
_CONSTANT_OPERANDS = by_name(
    {
        """BROADCAST_TO EXPAND_DIMS PAD PADV2 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR STRIDED_SLICE
        TRANSPOSE""": slice(1, None),
        "FILL SPLIT": slice(1),
        "SPLIT_V": slice(2, None),
    }
)
_DATA_OPERAND = {"FILL": 1, "SELECT_V2": 1, "SPLIT": 1}  # where it is not the first
_TAKE_UINT8 = ("QUANTIZE", "DEQUANTIZE", "BROADCAST_TO", "RESHAPE", "SQUEEZE", "REVERSE_V2")
_WEIGHTED = """BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED SVDF
UNIDIRECTIONAL_SEQUENCE_LSTM""".split()
_NOT_IN_A_PLAIN_LSTM = [9, 10, 11, 16, 17, 20, 21, 22, 23]  # positions of operands


def unsupported_reason(operator: Operator) -> str:
    if operator.call.name == "CUSTOM":
        return ""
    if operator.call.name not in BUILTINS:
        return "it has no such kernel"
    return _wrong_shape(operator) or _wrong_form(operator) or _wrong_type(operator)


def _wrong_shape(operator: Operator) -> str:
    call = operator.call
    types = (*operator.operand_types, *operator.result_types)
    if not (call.passthrough or all(type.is_static for type in types)):
        return "a size changes while the model runs"
    if any(0 in type.shape for type in operator.result_types):
        return "its result is empty"
    limit = MAX_RANKS.get(call.name)
    if limit and any(len(type.shape) > limit for type in types):
        return f"it takes at most {limit} axes"
    if call.name == "CONCATENATION" and len(call.inputs) > MAX_PARTS:
        return f"it joins at most {MAX_PARTS} parts"
    if call.name == "GATHER_ND":
        counts = operator.operand_types[-1].shape[-1:]
        if any(isinstance(count, int) and count > MAX_COORDINATES for count in counts):
            return f"an index has at most {MAX_COORDINATES} coordinates"
    if call.name.endswith("_ND") and "SPACE" in call.name and len(types[0].shape) < 3:
        return "it takes three or four axes"
    if call.name == "SPACE_TO_BATCH_ND" and _pads(operator):
        return "it would pad with whatever its arena held, so the padding must be a PAD of its own"
    return ""


def _pads(space_to_batch: Operator) -> bool:
    margins = space_to_batch.operands[-1]
    return not isinstance(margins, Constant) or bool(margins.array.any())


def _wrong_form(operator: Operator) -> str:
    call = operator.call
    inputs = operator.operand_types
    dtypes = [dtype_name(type.dtype) for type in inputs]
    if call.name in _WEIGHTED and dtypes[0] == "float32" and dtypes[1] != "float32":
        return "it has no kernels for float inputs with quantized weights"
    if call.name == "TRANSPOSE_CONV" and dtypes[2] == "float32" != dtypes[1]:
        return "it has no kernels for float inputs with quantized weights"
    if call.name == "QUANTIZE" and dtypes[0] == "float32":
        if dtype_name(operator.result_types[0].dtype) == "uint8":
            return "it quantizes floats to int8 and int16 only"
    if call.name == "DEQUANTIZE" and (quantization := inputs[0].quantization):
        if len(set(quantization.scales)) > 1:
            return "it takes one scale for the whole tensor"
    if call.name == "BATCH_MATMUL" and dtypes[0] != dtypes[1]:
        return "both operands must have one type"
    if call.name == "UNIDIRECTIONAL_SEQUENCE_LSTM":
        if len(call.inputs) != 24:
            return "it takes only the form with 24 operands"
        if [i for i, x in enumerate(call.inputs) if x is None] != _NOT_IN_A_PLAIN_LSTM:
            return "it takes four gates, without peepholes, a projection or norms"
    if any(isinstance(x, StoredTensor) and x.record.sparsity for x in call.inputs):
        return "it does not read sparse weights"
    if any(map(call.options.get, ("ellipsisMask", "newAxisMask", "offset", "weightsFormat"))):
        return "it ignores one of this operator's options"
    if call.name.startswith("GATHER") and dtypes[1] != "int32":
        return "its indices must be int32"
    if call.name.startswith("ARG_") and operator.result_types[0].dtype != INT32:
        return "its result must be int32"
    if any(map(is_computed, operator.operands[_CONSTANT_OPERANDS.get(call.name, slice(0))])):
        return "its bounds, sizes and axes must be constants"
    return ""


def _wrong_type(operator: Operator) -> str:
    """Rules see to this for our own operators, but those of a .tflite source come as they are."""
    name = operator.call.name
    inputs = operator.operand_types
    dtypes = [dtype_name(type.dtype) for type in inputs]
    if "float16" in dtypes or ("uint8" in dtypes and name not in _TAKE_UINT8):
        return "it computes in float32, int8 and int16 only"
    if name not in PLAIN_DTYPES:
        return ""
    checked = inputs[_DATA_OPERAND.get(name, 0) :][:1]
    for type in checked + operator.result_types if name == "CAST" else checked:
        dtype = dtype_name(type.dtype)
        if type.quantization and dtype in _NOT_QUANTIZED:
            if name in _NOT_QUANTIZED[dtype].split():
                return f"it does not take quantized {dtype}"
        elif dtype not in PLAIN_DTYPES[name]:
            return f"it does not take {dtype}"
    return ""
