"""Kernels that work along axes: reductions, scans, searches and normalizations."""

from __future__ import annotations

from typing import Any

from litesmith import ops
from litesmith.ir import Value
from litesmith.kernels.kernel import (
    FLOAT,
    NUMBERS,
    SIGNED,
    Arguments,
    FixedScale,
    Integers,
    Kernel,
    Reads,
    int32s,
)
from litesmith.kernels.schema import dtype_of, tensor_type
from litesmith.ops.operands import axes_of, axis_of


def _reduction(name: str, kind: Any, **facts: Any) -> Kernel:
    def write(op: ops.Reduce, x: Value) -> Arguments:
        return [x, int32s(op.axes)], {"keepDims": op.keep_dims}

    def read(options: Any, x: Value, axes: Value) -> Value:
        return ops.reduce_axes(kind, x, axes_of(axes, x.rank), bool(options and options.keepDims))

    return Kernel(name, ops.Reduce, kind, options_table="Reducer", write=write, read=read, **facts)


def _arg_reduction(name: str, kind: Any, **facts: Any) -> Kernel:
    def write(op: ops.ArgReduce, x: Value) -> Arguments:
        return [x, int32s(op.axis)], {"outputType": tensor_type(op.dtype)}

    def read(options: Any, x: Value, axis: Value) -> Value:
        return ops.ArgReduce(kind, axis_of(axis, x.rank), dtype_of(options.outputType))(x)

    return Kernel(name, ops.ArgReduce, kind, write=write, read=read, **facts)


def _write_cumsum(op: ops.Cumsum, x: Value) -> Arguments:
    return [x, int32s(op.axis)], {"exclusive": op.exclusive, "reverse": op.reverse}


def _read_cumsum(options: Any, x: Value, axis: Value) -> Value:
    return ops.Cumsum(axis_of(axis, x.rank), options.exclusive, options.reverse)(x)


KERNELS = [
    _arg_reduction(
        "ARG_MAX",
        "arg_max",
        options_table="ArgMax",
        dtypes=FLOAT | {"bool", "int32", "int8", "uint8"},
        releases="1.9 1.14 2.9",
        versions={"int8": 2, "bool": 3},
    ),
    _arg_reduction(
        "ARG_MIN",
        "arg_min",
        options_table="ArgMin",
        dtypes=FLOAT | {"bool", "int32", "int8", "uint8"},
        releases="1.9 1.14 2.9",
        versions={"int8": 2, "bool": 3},
    ),
    _reduction(
        "MEAN",
        "mean",
        dtypes=SIGNED,
        releases="1.6 1.14 2.4",
        versions={"int8": 2, "int16": 3},
        integers=Integers.ANY_SCALE,
    ),
    _reduction("REDUCE_ALL", "all", dtypes=frozenset({"bool"}), releases="2.6"),
    _reduction("REDUCE_ANY", "any", dtypes=frozenset({"bool"}), releases="1.11"),
    _reduction(
        "REDUCE_MAX",
        "max",
        dtypes=SIGNED,
        releases="1.11 1.14 2.5",
        versions={"int8": 2, "int16": 3},
        integers=Integers.SELECTS,
    ),
    _reduction(
        "REDUCE_MIN",
        "min",
        dtypes=SIGNED,
        releases="1.11 1.14 2.5",
        versions={"int8": 2, "int16": 3},
        integers=Integers.SELECTS,
    ),
    _reduction(
        "REDUCE_PROD", "prod", dtypes=SIGNED, releases="1.11 2.6", versions={"int8": 2, "int16": 2}
    ),
    _reduction(
        "SUM",
        "sum",
        dtypes=SIGNED,
        releases="1.10 1.15",
        versions={"int8": 2},
        integers=Integers.ANY_SCALE_IN_INT8,
    ),
    Kernel(
        "CUMSUM",
        ops.Cumsum,
        options_table="Cumsum",
        write=_write_cumsum,
        read=_read_cumsum,
        dtypes=SIGNED,
        releases="2.4",
    ),
    Kernel(
        "L2_NORMALIZATION",
        ops.L2Normalization,
        options_table="L2Norm",
        max_rank=4,
        releases="1.5 1.14",
        versions={"int8": 2},
        integers=FixedScale(1 / 128, 0),
        float_only=("int16x8",),
    ),
    Kernel(
        "LOCAL_RESPONSE_NORMALIZATION",
        ops.LocalResponseNormalization,
        options_table="LocalResponseNormalization",
        options={"radius": "radius", "bias": "bias", "alpha": "alpha", "beta": "beta"},
        releases="1.5",
    ),
    Kernel(
        "LOG_SOFTMAX",
        ops.LogSoftmax,
        releases="1.14 1.14",
        versions={"int8": 2},
        integers=FixedScale(1 / 16, 127),
        float_only=("int16x8",),
    ),
    Kernel("NON_MAX_SUPPRESSION_V4", ops.NonMaxSuppression, reads=Reads.NOTHING, releases="2.1"),
    Kernel(
        "SOFTMAX",
        ops.Softmax,
        options_table="Softmax",
        write=lambda _, x: ([x], {"beta": 1.0}),
        is_exact=lambda options: options is None or options.beta == 1,
        releases="1.5 1.14 2.3 2.23",
        versions={"int8": 2, "int16": 3},
        overwrites=1,
        integers=FixedScale(1 / 256, -128),
    ),
    Kernel(
        "TOPK_V2",
        ops.TopK,
        is_sized_late=True,
        dtypes=NUMBERS,
        releases="1.7 1.14 2.13",
        versions={"int8": 2, "int16": 3},
        sizing_operands=(1,),
    ),
]
