"""TensorFlow Lite 2.14, the last release of tflite-runtime. Its limits were measured on it."""

from __future__ import annotations

from dataclasses import replace

from litesmith import nn, ops
from litesmith.ir import Operation, Value
from litesmith.ir.types import dtype_name
from litesmith.kernels import KERNELS
from litesmith.kernels.versions import newest_version
from litesmith.nn import windows
from litesmith.program import Operator
from litesmith.rewrite import Outcome, RuleSet
from litesmith.targets.target import Target, by_name, dtype_sets

rules = RuleSet()

RELEASE = (2, 14, 0)
_MAX_RANKS = {
    **{name: 4 for name, kernel in KERNELS.items() if isinstance(kernel.operator, ops.Binary)},
    **by_name({"SUB DIV MAXIMUM MINIMUM": 5, "ADD": 6}),
}
_NUMBERS = "float32 int32 int64 int8 uint8 int16"
_DTYPES = {
    "PAD PADV2": _NUMBERS,
    "GATHER_ND": f"{_NUMBERS} string",
    "BROADCAST_TO": "float32 int32 int64 int8 int16 bool",
    "FILL": "float32 int32 int64 int8 int16 bool string",
    "TILE": "float32 int32 int64 int8 uint8 bool string",
    "CAST": f"{_NUMBERS} bool uint16 uint32 float16 float64 complex64",
}


def _unsupported_reason(operator: Operator) -> str:
    call = operator.call
    newest = newest_version(call.kernel, RELEASE)
    dtypes = [dtype_name(type.dtype) for type in operator.operand_types[:2]]
    if dtypes == ["float32", "int4"] or (call.name, dtypes) == ("BATCH_MATMUL", ["int16", "int8"]):
        return f"it cannot combine {dtypes[0]} with {dtypes[1]}"  # whatever version a file claims
    if call.name == "CUSTOM" or operator.version <= newest:
        return ""
    if newest == 0:
        return "it has no such kernel"
    return f"it has only version {newest}, not {operator.version}"


@rules.add(ops.Conv, ops.DepthwiseConv)
def pad_for_wide_strides(root: Operation[ops.Convolution], x: Value, *rest: Value) -> Outcome:
    """A convolution whose stride exceeds its window gets an explicit pad in place of "same".

    The XNNPACK of TensorFlow Lite 2.14 misplaces such a window.
    """
    op = root.op
    window = root.op.window(rest[0])
    pairs = zip(op.strides, op.extents(window), strict=True)
    if op.padding == "valid" or all(stride <= extent for stride, extent in pairs):
        return None
    margins = windows.implicit_margins(op, ops.sizes_of(x)[1:-1], window)
    return replace(op, padding="valid")(nn.pad_space(x, margins), *rest)


TARGET = Target(
    "tflite-2.14",
    "TensorFlow Lite 2.14",
    rules=rules,
    max_ranks=_MAX_RANKS,
    dtypes=dtype_sets(_DTYPES),
    unsupported_reason=_unsupported_reason,
    narrow_weights=("float16",),
    has_dense_scales_by_row=False,
    float_only={
        "int8": "LOG SQRT",
        "int16x8": "DYNAMIC_UPDATE_SLICE GELU SQRT SUM TILE",
        "uint8": "BROADCAST_TO FILL",
    },
    has_approximate_sqrt=False,
)
