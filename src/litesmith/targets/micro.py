"""LiteRT for microcontrollers: few kernels, few types, and every shape fixed beforehand."""

from __future__ import annotations

import math

from litesmith import ops
from litesmith.ir import Op, Operation, Value, constant
from litesmith.ir.types import FLOAT32, INT32, dtype_name, static, static_shape
from litesmith.nn import functions, grids
from litesmith.ops.operands import scalar
from litesmith.rewrite import Effect, Outcome, RuleSet
from litesmith.targets.target import LITERT, Target, Use, by_name, dtype_sets

rules = RuleSet()

MAX_PARTS = 10  # of a concatenation
KERNELS = """ABS ADD ADD_N ARG_MAX ARG_MIN ASSIGN_VARIABLE AVERAGE_POOL_2D BATCH_MATMUL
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
    "abs neg floor_div floor_mod cumsum sum mean max min select": "float32",
    "add sub mul update_slice": "float32 int32",
    "maximum minimum stack": "float32 int32 int64 int8 int16",
    "expand_dims transpose resize_nearest_neighbor": "float32 int8 int16",
    "broadcast_to": "float32 int32 int8",
    "concat": "float32 int32 int64 int8 int16 bool",
    "unstack pad split split_sizes": "float32 int32 int8 int16",
    "slice strided_slice window": "float32 int32 int8 int16 bool",
    """mirror_pad gather gather_nd arg_max arg_min space_to_depth depth_to_space space_to_batch
    batch_to_space""": "float32 int8",
    "cast": "float32 int32 int8 int16 bool uint32",
    "equal not_equal": "float32 int32 int64 bool",
    "reshape squeeze reverse": "float32 int32 int64 int8 uint8 int16 bool",
}
_RANKS = {**LITERT.ranks, **by_name({"transpose": 5, "slice": 4, "select": 4})}
_TAKE_BYTES = ("QUANTIZE", "DEQUANTIZE", "RESHAPE", "SQUEEZE", "REVERSE_V2")
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL", "SVDF")


def _objection(use: Use) -> str:
    if use.name == "CUSTOM":
        return ""
    dtypes = [dtype_name(type.dtype) for type in use.inputs]
    if use.name not in KERNELS:
        return "it has no such kernel"
    if not (use.is_carried or all(type.is_static for type in (*use.inputs, *use.outputs))):
        return "a size changes while the model runs"
    if any(0 in type.shape for type in use.outputs):
        return "its result is empty"
    if use.name in _WEIGHTED and dtypes[0] == "float32" and dtypes[1] != "float32":
        return "it has no kernels for float inputs with quantized weights"
    if "float16" in dtypes or ("uint8" in dtypes and use.name not in _TAKE_BYTES):
        return "it computes in float32, int8 and int16 only"
    if use.name == "BATCH_MATMUL" and dtypes[0] != dtypes[1]:
        return "both operands must have one type"
    if use.name == "UNIDIRECTIONAL_SEQUENCE_LSTM" and use.slots != 24:
        return "it takes only the form with 24 operands"
    if use.name.startswith("GATHER") and dtypes[1] != "int32":
        return "its indices must be int32"
    if use.name.startswith("ARG_") and use.outputs[0].dtype != INT32:
        return "its result must be int32"
    if use.name in ("SLICE", "STRIDED_SLICE", "PAD", "PADV2", "FILL") and not use.is_carried:
        places = use.computed[:1] if use.name == "FILL" else use.computed[1:]
        if any(places) and use.name != "SLICE":
            return "its bounds must be constants"
    return ""


TARGET = Target(
    "micro",
    "LiteRT Micro",
    ranks=_RANKS,
    dtypes=dtype_sets(_DTYPES),
    objection=_objection,
    is_static=True,
    narrow_weights=(),
    float_only={
        "int8": "EXP SQRT",
        "int16x8": "DIV GATHER GATHER_ND MIRROR_PAD REDUCE_MAX REDUCE_MIN RESIZE_BILINEAR SQRT",
    },
)


@rules.add(ops.gelu, ops.gelu_tanh, effect=Effect.ROUNDING, only_for="micro")
def expand_gelu(root: Operation[Op], x: Value) -> Outcome:
    if root.op == ops.gelu:
        return x * 0.5 * functions.erfc(x * -math.sqrt(0.5))
    return x * ops.sigmoid(x * (1 + 0.044715 * ops.square(x)) * math.sqrt(8 / math.pi))


@rules.add(ops.sign, only_for="micro")
def expand_sign(_: Operation[Op], x: Value) -> Outcome:
    return ops.cast(x > 0, x.dtype) - ops.cast(x < 0, x.dtype)


@rules.add(ops.neg, only_for="micro")
def expand_negation(_: Operation[Op], x: Value) -> Outcome:
    return x * -1 if x.dtype == INT32 else None


@rules.add(ops.relu_n1_to_1, only_for="micro")
def expand_unit_clamp(_: Operation[Op], x: Value) -> Outcome:
    return ops.clip(x, -1, 1)


@rules.add(ops.power, effect=Effect.ROUNDING, only_for="micro")
def expand_power(_: Operation[Op], x: Value, y: Value) -> Outcome:
    exponent = scalar(y)
    if exponent is None or x.dtype != FLOAT32 or y.rank > x.rank or not math.isfinite(exponent):
        return None
    if not exponent.is_integer():
        return ops.exp(ops.log(x) * exponent)
    product = ops.full_like(x, 1)
    for index, bit in enumerate(f"{abs(int(exponent)):b}" if exponent else ""):
        product = (
            x if index == 0 else ops.square(product) * x if bit == "1" else ops.square(product)
        )
    return product if exponent >= 0 else 1 / product


@rules.add(ops.Tile, only_for="micro")
def expand_tile(root: Operation[Op], x: Value, _: Value) -> Outcome:
    for axis, size in enumerate(root.result.shape):
        if size != x.shape[axis]:
            x = ops.concat([x] * (static(size) // static(x.shape[axis])), axis)
    return x


@rules.add(ops.Concat, only_for="micro")
def join_a_few_at_a_time(root: Operation[ops.Concat], *parts: Value) -> Outcome:
    if len(parts) <= MAX_PARTS:
        return None
    groups = [list(parts[at : at + MAX_PARTS]) for at in range(0, len(parts), MAX_PARTS)]
    return ops.concat([ops.concat(group, root.op.axis) for group in groups], root.op.axis)


@rules.add(ops.Reduce, only_for="micro")
def expand_any(root: Operation[ops.Reduce], x: Value) -> Outcome:
    op = root.op
    return ~ops.Reduce("all", op.axes, op.keep_dims)(~x) if op.kind == "any" else None


@rules.add(ops.OneHot, only_for="micro")
def expand_one_hot(
    root: Operation[ops.OneHot], indices: Value, _: Value, *values: Value
) -> Outcome:
    axis = root.op.axis
    shape = static_shape(root.result.shape)
    places = ops.reshape(
        grids.places(shape[axis], indices.dtype), [-1, *[1] * (indices.rank - axis)]
    )
    return ops.select(ops.equal(ops.expand_dims(indices, axis), places), *values)


@rules.add(ops.Select, only_for="micro")
def select_integers(root: Operation[Op], condition: Value, x: Value, y: Value) -> Outcome:
    """Wrapping around does no harm here."""
    return y + ops.cast(condition, INT32) * (x - y) if x.dtype == INT32 else None


@rules.add(ops.floor_div, ops.floor_mod, only_for="micro")
def expand_integer_division(root: Operation[Op], x: Value, y: Value) -> Outcome:
    if x.dtype != INT32:
        return None
    rest = x - x / y * y
    is_over = ops.not_equal(rest, 0) & ops.not_equal(rest < 0, y < constant(0))
    quotient = x / y - ops.cast(is_over, INT32)
    return quotient if root.op == ops.floor_div else x - quotient * y
