"""LiteRT for microcontrollers: few kernels, few types, and every shape fixed beforehand."""

from __future__ import annotations

import math
from dataclasses import replace

from litesmith import ops
from litesmith.ir import Op, Operation, Value, constant
from litesmith.ir.types import FLOAT32, INT32, dtype_name, static, static_shape
from litesmith.nn import functions, grids
from litesmith.ops.operands import scalar
from litesmith.program import Operator
from litesmith.rewrite import Effect, Outcome, RuleSet
from litesmith.targets.check import is_computed
from litesmith.targets.target import Target, dtype_sets

rules = RuleSet()
optimizing_rules = RuleSet()

MAX_PARTS = 10  # of a concatenation
_BUILTINS = """ABS ADD ADD_N ARG_MAX ARG_MIN ASSIGN_VARIABLE AVERAGE_POOL_2D BATCH_MATMUL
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
_DTYPES = {
    "ABS NEG FLOOR_DIV FLOOR_MOD CUMSUM SUM MEAN REDUCE_MAX REDUCE_MIN SELECT_V2": "float32",
    "ADD SUB MUL DYNAMIC_UPDATE_SLICE": "float32 int32",
    "MAXIMUM MINIMUM PACK": "float32 int32 int64 int8 int16",
    "EXPAND_DIMS TRANSPOSE RESIZE_NEAREST_NEIGHBOR": "float32 int8 int16",
    "BROADCAST_TO FILL": "float32 int32 int8",
    "CONCATENATION": "float32 int32 int64 int8 int16 bool",
    "UNPACK PAD PADV2 SPLIT SPLIT_V": "float32 int32 int8 int16",
    "SLICE STRIDED_SLICE": "float32 int32 int8 int16 bool",
    """MIRROR_PAD GATHER GATHER_ND ARG_MAX ARG_MIN SPACE_TO_DEPTH DEPTH_TO_SPACE SPACE_TO_BATCH_ND
    BATCH_TO_SPACE_ND""": "float32 int8",
    "CAST": "float32 int32 int8 int16 bool uint32",
    "EQUAL NOT_EQUAL": "float32 int32 int64 bool",
    "RESHAPE SQUEEZE REVERSE_V2": "float32 int32 int64 int8 uint8 int16 bool",
}
_MAX_RANKS = {"TRANSPOSE": 5, "SLICE": 4, "STRIDED_SLICE": 4, "SELECT_V2": 4}
_TAKE_UINT8 = ("QUANTIZE", "DEQUANTIZE", "RESHAPE", "SQUEEZE", "REVERSE_V2")
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL", "SVDF")


def _unsupported_reason(operator: Operator) -> str:
    call = operator.call
    inputs = operator.operand_types
    if call.name == "CUSTOM":
        return ""
    dtypes = [dtype_name(type.dtype) for type in inputs]
    if call.name not in _BUILTINS:
        return "it has no such kernel"
    if not (call.passthrough or all(type.is_static for type in (*inputs, *operator.result_types))):
        return "a size changes while the model runs"
    if any(0 in type.shape for type in operator.result_types):
        return "its result is empty"
    if call.name in _WEIGHTED and dtypes[0] == "float32" and dtypes[1] != "float32":
        return "it has no kernels for float inputs with quantized weights"
    if "float16" in dtypes or ("uint8" in dtypes and call.name not in _TAKE_UINT8):
        return "it computes in float32, int8 and int16 only"
    if call.name == "QUANTIZE" and dtypes[0] == "float32":
        if dtype_name(operator.result_types[0].dtype) == "uint8":
            return "it quantizes floats to int8 and int16 only"
    if call.name == "DEQUANTIZE" and (quantization := inputs[0].quantization):
        if len(set(quantization.scales)) > 1:
            return "it takes one scale for the whole tensor"
    if call.name == "BATCH_MATMUL" and dtypes[0] != dtypes[1]:
        return "both operands must have one type"
    if call.name == "UNIDIRECTIONAL_SEQUENCE_LSTM" and len(call.inputs) != 24:
        return "it takes only the form with 24 operands"
    if call.name.startswith("GATHER") and dtypes[1] != "int32":
        return "its indices must be int32"
    if call.name.startswith("ARG_") and operator.result_types[0].dtype != INT32:
        return "its result must be int32"
    if call.name in ("STRIDED_SLICE", "PAD", "PADV2", "FILL") and not call.passthrough:
        bounds = operator.operands[:1] if call.name == "FILL" else operator.operands[1:]
        if any(map(is_computed, bounds)):
            return "its bounds must be constants"
    return ""


@rules.add(ops.gelu, ops.gelu_tanh, effect=Effect.ROUNDING)
def expand_gelu(root: Operation[Op], x: Value) -> Outcome:
    """LiteRT Micro has no GELU, so it becomes its formula, with erfc or a sigmoid."""
    if root.op == ops.gelu:
        return x * 0.5 * functions.erfc(x * -math.sqrt(0.5))
    return x * ops.sigmoid(x * (1 + 0.044715 * ops.square(x)) * math.sqrt(8 / math.pi))


@rules.add(ops.sign)
def expand_sign(_: Operation[Op], x: Value) -> Outcome:
    """LiteRT Micro has no sign, so it becomes (x > 0) - (x < 0)."""
    return ops.cast(x > 0, x.dtype) - ops.cast(x < 0, x.dtype)


@rules.add(ops.neg)
def expand_negation(_: Operation[Op], x: Value) -> Outcome:
    """LiteRT Micro negates only floats, so -x in int32 becomes x * -1."""
    return x * -1 if x.dtype == INT32 else None


@rules.add(ops.relu_n1_to_1)
def expand_unit_clamp(_: Operation[Op], x: Value) -> Outcome:
    """LiteRT Micro has no clamp to [-1, 1], so it becomes a maximum and a minimum."""
    return ops.clip(x, -1, 1)


@rules.add(ops.power, effect=Effect.ROUNDING)
def expand_power(_: Operation[Op], x: Value, y: Value) -> Outcome:
    """LiteRT Micro has no power, so x ** c for a constant c becomes products or exp(log(x) * c)."""
    exponent = scalar(y)
    if exponent is None or x.dtype != FLOAT32 or y.rank > x.rank or not math.isfinite(exponent):
        return None
    if not exponent.is_integer():
        return ops.exp(ops.log(x) * exponent)
    if exponent == 0:
        return ops.full_like(x, 1)
    product = x
    for bit in f"{abs(int(exponent)):b}"[1:]:  # square and multiply, after the leading 1
        product = ops.square(product)
        if bit == "1":
            product = product * x
    return product if exponent >= 0 else 1 / product


@rules.add(ops.Tile)
def expand_tile(root: Operation[Op], x: Value, _: Value) -> Outcome:
    """LiteRT Micro has no tile, so it becomes concatenations of the operand with itself."""
    for axis, size in enumerate(root.result.shape):
        if size != x.shape[axis]:
            x = ops.concat([x] * (static(size) // static(x.shape[axis])), axis)
    return x


@rules.add(ops.Concat)
def join_a_few_at_a_time(root: Operation[ops.Concat], *parts: Value) -> Outcome:
    """LiteRT Micro joins at most ten parts, so a longer concatenation becomes nested ones."""
    if len(parts) <= MAX_PARTS:
        return None
    groups = [list(parts[i : i + MAX_PARTS]) for i in range(0, len(parts), MAX_PARTS)]
    return ops.concat([ops.concat(group, root.op.axis) for group in groups], root.op.axis)


@rules.add(ops.Reduce)
def expand_any(root: Operation[ops.Reduce], x: Value) -> Outcome:
    """LiteRT Micro has no `any` reduction, so it becomes `not all(not x)`."""
    op = root.op
    return ~ops.Reduce("all", op.axes, op.keep_dims)(~x) if op.kind == "any" else None


@rules.add(ops.OneHot)
def expand_one_hot(
    root: Operation[ops.OneHot], indices: Value, _: Value, *values: Value
) -> Outcome:
    """LiteRT Micro has no one-hot, so it becomes a comparison with each class and a select."""
    axis = root.op.axis
    shape = static_shape(root.result.shape)
    classes = ops.reshape(
        grids.arange(shape[axis], indices.dtype), [-1, *[1] * (indices.rank - axis)]
    )
    return ops.select(ops.equal(ops.expand_dims(indices, axis), classes), *values)


@rules.add(ops.Select)
def select_integers(root: Operation[Op], condition: Value, x: Value, y: Value) -> Outcome:
    """LiteRT Micro has no int32 select, so it becomes y + condition * (x - y).

    If the difference wraps around, the sum wraps back.
    """
    return y + ops.cast(condition, INT32) * (x - y) if x.dtype == INT32 else None


@rules.add(ops.floor_div, ops.floor_mod)
def expand_integer_division(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """LiteRT Micro has no int32 // or %, so they become a truncating division and a correction."""
    if x.dtype != INT32:
        return None
    remainder = x - x / y * y
    is_rounded_up = ops.not_equal(remainder, 0) & ops.not_equal(remainder < 0, y < constant(0))
    quotient = x / y - ops.cast(is_rounded_up, INT32)
    return quotient if root.op == ops.floor_div else x - quotient * y


@optimizing_rules.add(ops.sqrt, effect=Effect.ROUNDING)
def l2_pool(root: Operation[Op], x: Value) -> Outcome:
    """The root of an average pool of squares becomes one L2 pool on LiteRT Micro.

    The other targets keep the three operators, which XNNPACK runs faster.
    """
    match x:
        case Value(ops.Pool(kind="average_pool") as pool, [Value(ops.square, [source]) as squares]):
            if x.rank == 4 and not (x.is_shared or squares.is_shared):
                return replace(pool, kind="l2_pool")(source)
    return None


TARGET = Target(
    "micro",
    "LiteRT Micro",
    rules=rules,
    optimizing_rules=optimizing_rules,
    max_ranks=_MAX_RANKS,
    dtypes=dtype_sets(_DTYPES),
    unsupported_reason=_unsupported_reason,
    is_static=True,
    reads_offsets=False,
    reuses_operands=False,
    narrow_weights=(),
    has_uint8_kernels=False,
    has_hybrid_kernels=False,
    slow_modes={},
    dequantizes_by_channel=False,
    rescales_in_relu6=False,
    float_only={
        "int8": "EXP LOG SPACE_TO_BATCH_ND SQRT",  # SPACE_TO_BATCH_ND ignores the zero point
        "int16x8": """BATCH_TO_SPACE_ND EXP FILL GATHER GATHER_ND MIRROR_PAD REDUCE_MAX
        REDUCE_MIN RESIZE_BILINEAR SPACE_TO_BATCH_ND SQRT""",
    },
    has_approximate_sqrt=False,
)
