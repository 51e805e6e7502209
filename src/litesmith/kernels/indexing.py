"""Kernels that read or write at computed indices, or that compute indices."""

from __future__ import annotations

from typing import Any

from litesmith import ops
from litesmith.ir import Value
from litesmith.ir.types import normalize_axis
from litesmith.kernels.kernel import FLOAT, NUMBERS, SIGNED, Integers, Kernel, Reads
from litesmith.kernels.schema import tensor_type


def _read_gather(options: Any, x: Value, indices: Value) -> Value:
    axis = options.axis if options else 0
    batch_dims = options.batchDims if options else 0
    if batch_dims < 0:
        batch_dims += indices.rank
    return ops.Gather(normalize_axis(axis, x.rank), batch_dims)(x, indices)


def _read_one_hot(options: Any, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    return ops.OneHot(normalize_axis(options.axis, indices.rank + 1))(indices, depth, on, off)


def _segment_reduction(name: str, kind: str, **facts: Any) -> Kernel:
    return Kernel(
        name,
        ops.SegmentReduce,
        kind,
        reads=Reads.NOTHING,
        dtypes=FLOAT | {"int32"},
        sizing_operands=(1, 2),
        **facts,
    )


KERNELS = [
    Kernel(
        "GATHER",
        ops.Gather,
        also=(ops.LateGather,),
        options_table="Gather",
        options={"axis": "axis", "batchDims": "batch_dims"},
        read=_read_gather,
        dtypes=NUMBERS | {"bool", "string"},
        releases="1.6 1.14 1.15 2.4 2.5 2.13 2.15 2.23",
        versions={"int8": 2, "bool": 3, "int16": 4},
        version_rule=lambda call: 5 if call.options.get("batchDims") else 1,
        integers=Integers.SELECTS,
    ),
    Kernel(
        "GATHER_ND",
        ops.GatherNd,
        dtypes=NUMBERS | {"bool", "string"},
        releases="1.14 2.3 2.5 2.13 2.16 2.23",
        versions={"string": 2, "int16": 3, "bool": 5},
        integers=Integers.SELECTS,
    ),
    Kernel(
        "ONE_HOT",
        ops.OneHot,
        options_table="OneHot",
        options={"axis": "axis"},
        read=_read_one_hot,
        reads=Reads.SHAPES,
        dtypes=SIGNED | {"bool", "int8", "uint8"},
        releases="1.11",
        sizing_operands=(1,),
    ),
    Kernel(
        "SCATTER_ND",
        ops.ScatterNd,
        dtypes=SIGNED | {"bool", "int8", "uint8"},
        releases="2.1",
        sizing_operands=(2,),
    ),
    Kernel(
        "UNIQUE",
        ops.Unique,
        options_table="Unique",
        write=lambda op, x: ([x], {"idxOutType": tensor_type(op.index_dtype)}),
        reads=Reads.NOTHING,
        dtypes=NUMBERS,
        releases="1.14",
        is_sized_by_data=True,
    ),
    Kernel(
        "WHERE",
        ops.NonZero,
        dtypes=SIGNED | {"bool", "int8", "uint8"},
        releases="1.14 2.8",
        is_sized_by_data=True,
    ),
    _segment_reduction("UNSORTED_SEGMENT_MAX", "segment_max", releases="2.10"),
    _segment_reduction("UNSORTED_SEGMENT_MIN", "segment_min", releases="2.11"),
    _segment_reduction("UNSORTED_SEGMENT_PROD", "segment_prod", releases="2.10"),
    _segment_reduction("UNSORTED_SEGMENT_SUM", "segment_sum", releases="2.10"),
]
