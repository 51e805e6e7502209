"""TensorFlow Lite 2.14, the last release of tflite-runtime. All of it was measured there."""

from __future__ import annotations

from dataclasses import replace

from litesmith import ops
from litesmith.ir import Operation, Value
from litesmith.ir.types import dtype_name
from litesmith.nn import windows
from litesmith.rewrite import Outcome, RuleSet
from litesmith.targets.target import LITERT, Target, Use, by_name, dtype_sets

rules = RuleSet()

_NEWEST = by_name(
    {
        """ADD_N ASSIGN_VARIABLE ATAN2 BITCAST BITWISE_XOR BROADCAST_ARGS BUCKETIZE CALL_ONCE CEIL
        COMPLEX_ABS CONV_3D CONV_3D_TRANSPOSE COS CUMSUM DENSIFY DYNAMIC_UPDATE_SLICE ELU
        EMBEDDING_LOOKUP_SPARSE EXPAND_DIMS FLOOR HARD_SWISH HASHTABLE HASHTABLE_FIND
        HASHTABLE_IMPORT HASHTABLE_LOOKUP HASHTABLE_SIZE IF IMAG L2_POOL_2D
        LOCAL_RESPONSE_NORMALIZATION LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LSH_PROJECTION
        MATRIX_DIAG MATRIX_SET_DIAG MULTINOMIAL NEG NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5
        ONE_HOT POW PRELU RANDOM_STANDARD_NORMAL RANDOM_UNIFORM RANK READ_VARIABLE REAL REDUCE_ALL
        REDUCE_ANY RELU_0_TO_1 RELU_N1_TO_1 RESHAPE REVERSE_SEQUENCE RFFT2D RIGHT_SHIFT ROUND
        SCATTER_ND SEGMENT_SUM SHAPE SIN SKIP_GRAM SQRT SQUARE UNIQUE UNSORTED_SEGMENT_MAX
        UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM VAR_HANDLE WHILE
        ZEROS_LIKE""": 1,
        """DEPTH_TO_SPACE DIV EXP FAKE_QUANT FLOOR_MOD GELU GREATER L2_NORMALIZATION LEAKY_RELU
        LESS_EQUAL LOG_SOFTMAX RANGE REDUCE_PROD RSQRT SELECT_V2 SIGN SPACE_TO_DEPTH SPLIT_V
        SQUARED_DIFFERENCE SQUEEZE SUM WHERE""": 2,
        """ARG_MAX ARG_MIN AVERAGE_POOL_2D BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN
        BROADCAST_TO EMBEDDING_LOOKUP FLOOR_DIV GREATER_EQUAL LESS LOGISTIC MAX_POOL_2D MEAN
        MIRROR_PAD NOT_EQUAL QUANTIZE REDUCE_MAX REDUCE_MIN RELU RELU6 REVERSE_V2 RNN SOFTMAX
        SPARSE_TO_DENSE TANH TILE TOPK_V2 UNIDIRECTIONAL_SEQUENCE_RNN""": 3,
        """BATCH_MATMUL BATCH_TO_SPACE_ND CONCATENATION EQUAL FILL GATHER_ND LSTM MAXIMUM MINIMUM
        PACK PAD PADV2 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SELECT SPACE_TO_BATCH_ND SPLIT SVDF
        TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK""": 4,
        "ABS ADD CAST DEQUANTIZE SUB": 5,
        "GATHER SLICE TRANSPOSE": 6,
        "CONV_2D DEPTHWISE_CONV_2D MUL": 7,
        "STRIDED_SLICE": 8,
        "FULLY_CONNECTED": 10,
    }
)
_RANKS = {
    **LITERT.ranks,
    **{op.kind: 4 for op in vars(ops).values() if isinstance(op, ops.Binary)},
    **by_name({"sub div maximum minimum": 5, "add": 6}),
}
_NUMBERS = "float32 int32 int64 int8 uint8 int16"
_DTYPES = {
    "pad": _NUMBERS,
    "gather_nd": f"{_NUMBERS} string",
    "broadcast_to": "float32 int32 int64 int8 int16 bool",
    "tile": "float32 int32 int64 int8 uint8 bool string",
    "cast": f"{_NUMBERS} bool uint16 uint32 float16 float64 complex64",
}


def _objection(use: Use) -> str:
    newest = _NEWEST.get(use.name, 0)
    dtypes = [dtype_name(type.dtype) for type in use.inputs[:2]]
    if dtypes == ["float32", "int4"] or (use.name, dtypes) == ("BATCH_MATMUL", ["int16", "int8"]):
        return f"it cannot combine {dtypes[0]} with {dtypes[1]}"  # whatever version a file claims
    if use.name == "CUSTOM" or use.version <= newest:
        return ""
    return f"it has only version {newest}, not {use.version}" if newest else "it has no such kernel"


TARGET = Target(
    "tflite-2.14",
    "TensorFlow Lite 2.14",
    ranks=_RANKS,
    dtypes=dtype_sets(_DTYPES),
    objection=_objection,
    float_only={"int8": "DIV SQRT", "int16x8": "DIV GELU RSQRT SQRT SUM TILE"},
)


@rules.add(ops.Conv, ops.DepthwiseConv, only_for=TARGET.name)
def pad_for_wide_strides(root: Operation[ops.Convolution], x: Value, *rest: Value) -> Outcome:
    """Its XNNPACK misplaces a window that is narrower than the stride."""
    op = root.op
    window = root.op.window(rest[0])
    if op.padding == "valid" or all(map(int.__le__, op.strides, op.extents(window))):
        return None
    margins = windows.margins_of(op, ops.sizes_of(x)[1:-1], window)
    return replace(op, padding="valid")(windows.pad_space(x, margins), *rest)
