"""Kernels that measure a tensor, reshape it, transpose it or repeat it."""

from __future__ import annotations

from typing import Any

from litesmith import ops
from litesmith.ir import Value
from litesmith.ir.types import INT32, normalize_axis, static
from litesmith.kernels.kernel import ANY_DTYPE, NUMBERS, CallTypes, Integers, Kernel, int32s
from litesmith.kernels.schema import tensor_type
from litesmith.ops.operands import axis_of, integers


def _read_reshape(options: Any, x: Value, shape: Value | None = None) -> Value:
    """Old files have the shape among the options, where [0] stands for a scalar's."""
    if shape is None or shape.rank != 1 or shape.dtype != INT32:
        sizes = [] if options is None or options.newShape is None else options.newShape.tolist()
        shape = int32s([] if sizes == [0] else sizes)
    return ops.Reshape()(x, shape)


def _read_squeeze(options: Any, x: Value) -> Value:
    axes = [] if options is None or options.squeezeDims is None else options.squeezeDims.tolist()
    return ops.squeeze(x, *(axes or [i for i, size in enumerate(x.shape) if static(size) == 1]))


def _read_transpose(_: Any, x: Value, order: Value) -> Value:
    return ops.Transpose(tuple(normalize_axis(a, x.rank) for a in integers(order, "the order")))(x)


def _transpose_version(call: CallTypes) -> int:
    rank = len(call.inputs[0].shape)
    if rank > 6:
        return 8
    return {5: 4, 6: 6}.get(rank, 1)


KERNELS = [
    Kernel(
        "BROADCAST_ARGS", ops.BroadcastShapes, dtypes=frozenset({"int32", "int64"}), releases="2.6"
    ),
    Kernel(
        "BROADCAST_TO",
        ops.BroadcastTo,
        dtypes=NUMBERS | {"bool"},
        releases="2.5 2.5 2.5 2.23",
        versions={"int8": 3, "int16": 3},
        version_rule=lambda _: 2,  # version 1 was withdrawn
        sizing_operands=(1,),
        integers=Integers.SELECTS,
    ),
    Kernel(
        "EXPAND_DIMS",
        ops.ExpandDims,
        write=lambda op, x: ([x, int32s(op.axis)], {}),
        read=lambda _, x, axis: ops.expand_dims(x, axis_of(axis, x.rank + 1)),
        dtypes=ANY_DTYPE,
        releases="1.10",
        is_view=True,
        integers=Integers.SELECTS,
    ),
    Kernel(
        "FILL",
        ops.BroadcastTo,
        when=lambda _, x, shape: x.rank == 0,
        write=lambda _, x, shape: ([shape, x], {}),
        read=lambda _, shape, x: ops.BroadcastTo()(ops.reshape(x, []), shape),
        dtypes=NUMBERS | {"bool", "string"},
        releases="1.13 2.3 2.5 2.12 2.23",
        versions={"bool": 2, "string": 2, "int8": 3, "int16": 3, "float16": 4},
        versioned_operand=1,
        sizing_operands=(1,),
        integers=Integers.SELECTS,
    ),
    Kernel(
        "RESHAPE",
        ops.Reshape,
        read=_read_reshape,
        dtypes=ANY_DTYPE,
        releases="1.5",
        sizing_operands=(1,),
        is_view=True,
        integers=Integers.SELECTS,
    ),
    Kernel(
        "SHAPE",
        ops.ShapeOf,
        options_table="Shape",
        write=lambda _, x: ([x], {"outType": tensor_type(INT32)}),
        dtypes=ANY_DTYPE,
        releases="1.10",
    ),
    Kernel(
        "SQUEEZE",
        ops.Squeeze,
        options_table="Squeeze",
        options={"squeezeDims": "axes"},
        read=_read_squeeze,
        dtypes=ANY_DTYPE,
        releases="1.6 2.5",
        versions={"string": 2},
        is_view=True,
        integers=Integers.SELECTS,
    ),
    Kernel(
        "TILE",
        ops.Tile,
        dtypes=NUMBERS | {"bool", "string", "uint32"},
        releases="1.10.1 2.2 2.8",
        versions={"string": 2, "int8": 3},
        sizing_operands=(1,),
        integers=Integers.SELECTS,
    ),
    Kernel(
        "TRANSPOSE",
        ops.Transpose,
        write=lambda op, x: ([x, int32s(op.permutation)], {}),
        read=_read_transpose,
        dtypes=NUMBERS | {"bool"},
        releases="1.6 1.14 1.15 2.3 2.4 2.12 2.14.4 2.22 2.23",
        versions={"int8": 2, "bool": 3, "int16": 5, "bfloat16": 8, "float16": 9},
        version_rule=_transpose_version,
        integers=Integers.SELECTS,
    ),
]
