"""Runs an operator in another element type when LiteRT has no kernel for its own."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.diagnostics.notices import warn
from litesmith.ir import DType, Op, Operation, Value
from litesmith.ir.types import FLOAT32, INT32, INT64, STRING, dtype_name, is_float, is_integer
from litesmith.nn.functions import warn_of_float32
from litesmith.rewrite import Effect, Outcome, RuleSet
from litesmith.targets.target import Target

rules = RuleSet()

# Integer operators that only choose among their elements, and so can run in float32.
_CHOOSING = ("max_pool", "resize_nearest_neighbor")


@rules.add(ops.Gather, ops.GatherNd, ops.OneHot, ops.ReverseSequence)
def widen_indices(root: Operation[Op], *operands: Value) -> Outcome:
    """Indices of any type but int32 and int64 are cast to int32, as the kernels require."""
    position = 0 if isinstance(root.op, ops.OneHot) else 1
    if operands[0].dtype == STRING and isinstance(root.op, ops.Gather):
        require(operands[0].rank == 1, "LiteRT gathers strings only from a vector")
    if operands[position].dtype in (INT32, INT64):
        return None
    return root.op(*(ops.cast(x, INT32) if i == position else x for i, x in enumerate(operands)))


@rules.add(ops.WideningCast, effect=Effect.ROUNDING)
def widen_floats(root: Operation[ops.Cast], x: Value) -> Outcome:
    """A cast to a layer's precision becomes a plain cast, or none if the value was just float32."""
    return _cast_operand(x, root.op.dtype)


@rules.add(Op, effect=Effect.ROUNDING)
def stand_in_dtype(root: Operation[Op], *operands: Value, target: Target) -> Outcome:
    """An operator without a kernel for its type runs in float32, int32 or int64, between casts."""
    dtype = target.missing_dtype(root)
    if dtype is None or isinstance(root.op, ops.Cast | ops.Bitcast | ops.Quantize):
        return None
    data = root.op.data_operands(operands)
    substitute = _substitute(root.op, dtype, target)
    if substitute is None:
        return None
    results = root.op.results(
        *(_cast_operand(x, substitute) if i in data else x for i, x in enumerate(operands))
    )
    if root.op.name in ("segment_max", "segment_min") or (
        root.op.name in ("max", "min") and is_integer(dtype)
    ):
        return _cast_keeping_extreme(results[0], dtype, is_lowest=root.op.name.endswith("max"))
    return [ops.cast(new, old.dtype) for new, old in zip(results, root.outputs, strict=True)]


def _cast_keeping_extreme(x: Value, dtype: DType, is_lowest: bool) -> Value:
    """Cast a reduction's result back, so that an empty one gives the extreme of `dtype`.

    The maximum of nothing is the wider type's lowest number, which a plain cast would not keep.
    """
    lowest, highest = ops.finite_extremes(dtype)
    if x.dtype.itemsize > dtype.itemsize:
        x = ops.maximum(x, lowest) if is_lowest else ops.minimum(x, highest)
    return ops.cast(x, dtype)


def _substitute(op: Op, dtype: DType, target: Target) -> DType | None:
    """A type that the kernel takes, and that can hold the elements of this one."""
    available = target.dtypes_of(op)
    name = dtype_name(dtype)
    if is_float(dtype) and "float32" in available:
        warn_of_float32(dtype)
        return FLOAT32
    if dtype.kind not in "biu" or name == "uint64":
        return None
    for wider in (INT32, INT64):
        if dtype_name(wider) in available and wider.itemsize > dtype.itemsize:
            return wider
    if op.name in _CHOOSING:
        if dtype.itemsize > 2:
            warn(f"{op.name} on {name} runs in float32, which is exact only within ±16,777,216")
        return FLOAT32
    return None


def _cast_operand(x: Value, dtype: DType) -> Value:
    """Cast x. Between two operators that compute in float32, the narrow type is skipped."""
    if dtype == FLOAT32 and isinstance(x.op, ops.Cast) and is_float(x.dtype):
        return x.inputs[0] if x.inputs[0].dtype == FLOAT32 else ops.cast(x, dtype)
    return ops.cast(x, dtype)
