"""LiteRT's GPU delegate, by the rules of its compatibility check. It was not run on a GPU."""

from __future__ import annotations

from collections.abc import Callable

from litesmith import ops
from litesmith.diagnostics.problems import ErrorCode
from litesmith.ir import Constant, Op, Operation, Value
from litesmith.ir.types import dtype_name
from litesmith.program import Operator
from litesmith.rewrite import Effect, Outcome, RuleSet
from litesmith.targets.check import is_computed
from litesmith.targets.gpu import half_precision
from litesmith.targets.target import Target, by_name

rules = RuleSet()

MAX_RANK = 4
ANY = None
# Each operator, with the number of leading operands that may be computed while the model runs.
_COMPUTED_OPERANDS = by_name(
    {
        """ADD ATAN2 BATCH_MATMUL CONCATENATION DEQUANTIZE DENSIFY DIV DYNAMIC_UPDATE_SLICE
        EMBEDDING_LOOKUP EQUAL FLOOR_DIV FLOOR_MOD GATHER GREATER GREATER_EQUAL LESS LESS_EQUAL
        LOGICAL_AND LOGICAL_OR LSTM MAXIMUM MINIMUM MUL NOT_EQUAL PACK POW PRELU RIGHT_SHIFT SELECT
        SELECT_V2 SPLIT SQUARED_DIFFERENCE SUB""": ANY,
        """ABS AVERAGE_POOL_2D BITCAST CAST CEIL COS CUMSUM DEPTH_TO_SPACE ELU EXP FLOOR GELU
        HARD_SWISH LEAKY_RELU LOG LOGICAL_NOT LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD NEG ONE_HOT PAD
        PADV2 QUANTIZE REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD RELU RELU6
        RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 ROUND RSQRT SIGN SIN
        SLICE SOFTMAX SPACE_TO_DEPTH SPLIT_V SQRT SQUARE STRIDED_SLICE SUM TANH TILE TOPK_V2
        TRANSPOSE""": 1,
        "ADD_N CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED": 2,
        "TRANSPOSE_CONV": 3,
    }
)
_CUSTOM = ("Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D", "Resampler")
_DTYPES = ("float32", "float16", "int32", "bool")
_CASTS = ({"float32", "int32"}, {"float32", "bool"}, {"float16", "bool"})


def _unsupported_reason(operator: Operator) -> str:
    call = operator.call
    inputs = operator.operand_types
    types = [*inputs, *operator.result_types]
    option = call.options.get
    if call.name == "CUSTOM":
        return "" if call.custom_name in _CUSTOM else "it has no such kernel"
    if call.name not in _COMPUTED_OPERANDS:
        is_about_sizes = call.name in ("SHAPE", "SQUEEZE", "EXPAND_DIMS", "BROADCAST_ARGS")
        return "it needs fixed sizes: give --shape" if is_about_sizes else "it has no such kernel"
    count = _COMPUTED_OPERANDS[call.name]
    if count is not ANY and any(map(is_computed, operator.operands[count:])):
        return "its sizes, bounds and biases must be constants: give --shape"
    if call.name == "TRANSPOSE_CONV" and is_computed(operator.operands[0]):
        return "its result's shape must be a constant: give --shape"
    if any(len(type.shape) > MAX_RANK for type in types):
        return f"it takes at most {MAX_RANK} axes"
    for type in types:
        name = dtype_name(type.dtype)
        if name not in _DTYPES and not (type.quantization and name in ("int4", "int8", "uint8")):
            return f"it does not take {name}"
    ranks = [len(type.shape) for type in inputs]
    match call.name:
        case "CAST" if {dtype_name(type.dtype) for type in types} not in _CASTS:
            return "it casts only between float32 and int32 or bool"
        case "SLICE" | "STRIDED_SLICE" | "PAD" | "PADV2" | "MIRROR_PAD" if ranks[0] < 3:
            return "it needs 3 or 4 axes"
        case "STRIDED_SLICE" if any(map(option, ("shrinkAxisMask", "newAxisMask", "ellipsisMask"))):
            return "it cannot add or drop axes"
        case "MIRROR_PAD" if option("mode"):
            return "it pads by reflection only"
        case "GATHER" if ranks[1] != 1:
            return "its indices must be a vector"
        case "SOFTMAX" if option("beta") != 1:
            return "its beta must be 1"
        case "ONE_HOT":
            first_spatial_axis = 1 if ranks[0] > 3 else 0
            if any(size != 1 for size in inputs[0].shape[first_spatial_axis:-1]):
                return "its indices may vary only by batch and channel"
        case "SELECT" | "SELECT_V2":
            if any(t.size != 1 and t.shape != operator.result_types[0].shape for t in inputs[1:]):
                return "it broadcasts only scalars"
    return ""


@rules.add(ops.Slice)
def slice_in_three_axes(root: Operation[ops.Slice], x: Value) -> Outcome:
    """A slice is taken in at least three axes and squeezed afterwards, as the GPU requires."""
    index = root.op.index
    dropped = [axis for axis, entry in enumerate(index) if isinstance(entry, int)]
    if x.rank >= 3 and not dropped:
        return None
    # The span of index -1 has an open end, since a stop of 0 would make it empty.
    spans = [ops.Span(e, e + 1 or None) if isinstance(e, int) else e for e in index]
    kept = _in_three_axes(x, lambda y, extra: ops.subscript(y, dict(enumerate(spans, extra))))
    return ops.squeeze(kept, *dropped)


@rules.add(ops.Pad, ops.MirrorPad)
def pad_in_three_axes(root: Operation[Op], x: Value, amounts: Value, *filler: Value) -> Outcome:
    """A pad of fewer than three axes gets leading axes of size 1, as the GPU requires."""
    if x.rank >= 3 or not isinstance(amounts, Constant):
        return None
    pairs = amounts.array.tolist()
    return _in_three_axes(x, lambda y, extra: root.op(y, [[0, 0]] * extra + pairs, *filler))


def _in_three_axes(x: Value, build: Callable[[Value, int], Value]) -> Value:
    """Call `build` with x padded to three axes and the number of added axes, then drop those."""
    extra = range(max(3 - x.rank, 0))
    return ops.squeeze(build(ops.expand_dims(x, *extra), len(extra)), *extra)


@rules.add(ops.Unstack)
def unstack_by_splitting(root: Operation[ops.Unstack], x: Value) -> Outcome:
    """The GPU has no unstack, so it becomes a split and a squeeze of each part."""
    return [ops.squeeze(part, root.op.axis) for part in ops.split(x, root.op.axis, root.op.count)]


@rules.add(ops.Gather)
def gather_by_vector(root: Operation[ops.Gather], x: Value, indices: Value) -> Outcome:
    """The GPU gathers only by a vector, so other indices are flattened and the result reshaped."""
    if indices.rank == 1 or root.op.batch_dims:
        return None
    sizes = ops.sizes_of(x)
    axis = root.op.axis
    rows = root.op(x, ops.reshape(indices, [-1]))
    return ops.reshape(rows, [*sizes[:axis], *ops.sizes_of(indices), *sizes[axis + 1 :]])


@rules.add(ops.BroadcastTo)
def broadcast_by_tiling(root: Operation[Op], x: Value, _: Value) -> Outcome:
    """The GPU has no broadcast, so one with known repeat counts becomes a tile."""
    shape = root.result.shape
    if isinstance(x, Constant):
        return None
    full = ops.expand_dims(x, *range(len(shape) - x.rank))
    counts = [1 if old == new else new for old, new in zip(full.shape, shape, strict=True)]
    numbers = [count for count in counts if isinstance(count, int)]
    is_known = numbers == counts and all(
        count == 1 or old == 1 for count, old in zip(counts, full.shape, strict=True)
    )
    return ops.Tile()(full, numbers) if is_known and numbers else None


@rules.add(ops.LogSoftmax, effect=Effect.ROUNDING)
def expand_log_softmax(_: Operation[Op], x: Value) -> Outcome:
    """The GPU has no log-softmax, so it becomes s - log(sum(exp(s))), where s is x - max(x)."""
    shifted = x - ops.reduce_axes("max", x, [-1], True)
    return shifted - ops.log(ops.reduce_axes("sum", ops.exp(shifted), [-1], True))


@rules.add(ops.L2Normalization, effect=Effect.ROUNDING)
def expand_l2_normalization(_: Operation[Op], x: Value) -> Outcome:
    """The GPU has no L2 normalization, so it becomes x * rsqrt(max(sum(x * x), 1e-12))."""
    return x * ops.rsqrt(ops.maximum(ops.reduce_axes("sum", ops.square(x), [-1], True), 1e-12))


TARGET = Target(
    "gpu",
    "the GPU delegate",
    rules=[*half_precision.rules, *rules],
    layer_rules=half_precision.layer_rules,
    is_accelerator=True,
    has_int64=False,
    max_rank=MAX_RANK,
    unsupported_reason=_unsupported_reason,
    error_code=ErrorCode.ERROR_GPU_NOT_COMPATIBLE,
    caveat="the GPU check is static, by the delegate's published rules: try it on a device",
    narrow_weights=("float16",),
    has_approximate_sqrt=False,
)
