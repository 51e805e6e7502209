"""Which element types LiteRT's kernels take. Integer types here are plain, not quantized."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import ErrorCode, Problem
from litesmith.ir import DType, Graph, Op, Operation, Type
from litesmith.ir.types import STRING, dtype_name
from litesmith.targets.target import current, dtype_sets

_SIGNED = "float32 int32 int64"
_NUMBERS = f"{_SIGNED} int8 uint8 int16"
_EVERY = f"{_NUMBERS} bool uint16 uint32 float16 float64 complex64"
_KERNELS = {
    "shape_of reshape expand_dims squeeze": f"{_EVERY} uint64 bfloat16 complex128 string",
    "cast": f"{_EVERY} bfloat16",
    "bitcast": f"{_EVERY} uint64",
    "slice strided_slice window tile": f"{_NUMBERS} bool uint32 string",
    "transpose broadcast_to pad reverse": f"{_NUMBERS} bool",
    "gather gather_nd": f"{_NUMBERS} bool string",
    "concat select": f"{_NUMBERS} bool uint32",
    "stack": f"{_NUMBERS} uint32",
    "split split_sizes mirror_pad unique top_k maximum minimum": _NUMBERS,
    "space_to_batch batch_to_space": _NUMBERS,
    "unstack": "float32 int32 int8 uint8 int16 bool",
    "reverse_sequence": f"{_SIGNED} uint8 int16",
    "scatter_nd one_hot non_zero": f"{_SIGNED} int8 uint8 bool",
    "space_to_depth depth_to_space": f"{_SIGNED} int8 uint8",
    "arg_max arg_min": "float32 int32 int8 uint8 bool",
    "resize_nearest_neighbor": "float32 int8 uint8 int16",
    "add sub neg floor_mod range cumsum sum mean prod max min": _SIGNED,
    "less less_equal greater greater_equal": _SIGNED,
    "mul": f"{_SIGNED} complex64",
    "equal not_equal": f"{_SIGNED} bool string",
    "abs sign div floor_div pow squared_difference": "float32 int32",
    "segment_sum segment_prod segment_max segment_min": "float32 int32",
    "bitwise_xor right_shift": "int8 uint8 int16 uint16 int32 uint32",
    "logical_and logical_or logical_not any all": "bool",
    "real imag complex_abs": "complex64",
    "broadcast_shapes random_uniform random_standard_normal": "int32 int64",
    "update_slice": f"{_SIGNED} bool",
    "key_index": "string",
    "dequantize": "int8 uint8 int16",
}
KERNEL_DTYPES = dtype_sets(_KERNELS)
_FLOAT_ONLY = frozenset(["float32"])


def kernel_dtypes(op: Op) -> frozenset[str]:
    return current().dtypes.get(op.name) or KERNEL_DTYPES.get(op.name, _FLOAT_ONLY)


def missing_dtype(operation: Operation[Op]) -> DType | None:
    """The element type for which this operation has no kernel, if any."""
    op = operation.op
    inputs = operation.inputs
    if op.is_opaque or op.regions or not inputs:
        return None
    if isinstance(op, ops.BroadcastTo) and inputs[0].type == Type(STRING, ()):
        return None  # a scalar is spread by FILL, which also takes strings
    dtype = inputs[op.data_operands(inputs)[0]].dtype
    kernels = kernel_dtypes(op)
    if dtype_name(dtype) not in kernels:
        return dtype
    return op.dtype if isinstance(op, ops.Cast) and dtype_name(op.dtype) not in kernels else None


def check_kernels(graph: Graph) -> list[Problem]:
    return [
        Problem(
            f"{current().title}'s {each.op.name} kernel does not take {dtype_name(dtype)}",
            f"cast to a type that it takes: {', '.join(sorted(kernel_dtypes(each.op)))}",
            each.location,
            tuple(str(value.type) for value in each.inputs),
            ErrorCode.ERROR_NEEDS_FLEX_OPS,
        )
        for each in graph.operations()
        if (dtype := missing_dtype(each)) is not None
    ]
