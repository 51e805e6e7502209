"""Kernels that join, split and pad tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value, constant
from litesmith.ir.types import normalize_axis, static
from litesmith.kernels.kernel import FLOAT, NUMBERS, Arguments, Integers, Kernel, int32s
from litesmith.kernels.schema import ENUMERATIONS
from litesmith.kernels.versions import above_rank_4
from litesmith.ops.operands import axis_of, integers, is_all

MAX_RESULTS = 1 << 16


def _result_count(count: int) -> int:
    require(0 < count <= MAX_RESULTS, "it has too many results")
    return count


def _read_unpack(options: Any, x: Value) -> list[Value]:
    return ops.Unstack(normalize_axis(options.axis, x.rank), _result_count(options.num)).results(x)


def _read_split(options: Any, axis: Value, x: Value) -> Sequence[Value]:
    return ops.split(x, axis_of(axis, x.rank), _result_count(options.numSplits))


def _write_split_sizes(op: ops.SplitSizes, x: Value) -> Arguments:
    return [x, int32s(op.sizes), int32s(op.axis)], {"numSplits": len(op.sizes)}


def _read_split_sizes(_: Any, x: Value, sizes: Value, axis: Value) -> list[Value]:
    along = axis_of(axis, x.rank)
    parts = integers(sizes, "the sizes")
    if -1 in parts:  # that part takes what the others leave
        others = sum(parts) + 1
        parts[parts.index(-1)] = static(x.shape[along]) - others
    return ops.SplitSizes(along, tuple(parts)).results(x)


def _read_pad(_: Any, x: Value, amounts: Value, filler: Value | None = None) -> Value:
    filler = constant(0, x.dtype) if filler is None else ops.reshape(filler, [])
    return ops.Pad()(x, amounts, filler)


def _write_mirror_pad(op: ops.MirrorPad, *operands: Value) -> Arguments:
    return operands, {"mode": ENUMERATIONS["MirrorPadMode"][op.mode.upper()]}


def _read_mirror_pad(options: Any, x: Value, amounts: Value) -> Value:
    return ops.MirrorPad("symmetric" if options.mode else "reflect")(x, amounts)


KERNELS = [
    Kernel(
        "CONCATENATION",
        ops.Concat,
        options_table="Concatenation",
        options={"axis": "axis"},
        read=lambda options, *parts: ops.concat(list(parts), options.axis),
        dtypes=NUMBERS | {"bool", "uint32"},
        releases="1.5 1.14 2.3 2.14 2.21 2.23 2.23",
        versions={"int8": 2, "int16": 3, "uint32": 4, "float16": 6},
        integers=Integers.SHARED_SCALE,
    ),
    Kernel(
        "MIRROR_PAD",
        ops.MirrorPad,
        options_table="MirrorPad",
        write=_write_mirror_pad,
        read=_read_mirror_pad,
        dtypes=NUMBERS,
        max_rank=5,
        releases="1.13.1 2.3 2.12",
        versions={"int8": 2, "int16": 3},
        sizing_operands=(1,),
        integers=Integers.SELECTS,
    ),
    Kernel(
        "PACK",
        ops.Stack,
        options_table="Pack",
        write=lambda op, *parts: (parts, {"valuesCount": len(parts), "axis": op.axis}),
        read=lambda options, *parts: ops.stack(list(parts), options.axis),
        dtypes=NUMBERS | {"uint32"},
        releases="1.11 1.14 2.3 2.13 2.23",
        versions={"int8": 2, "int16": 3, "uint32": 4},
        integers=Integers.SHARED_SCALE,
    ),
    Kernel(
        "PAD",
        ops.Pad,
        when=lambda _, x, amounts, filler: not filler.type.quantization and is_all(filler, 0),
        write=lambda _, x, amounts, filler: ([x, amounts], {}),
        read=_read_pad,
        dtypes=NUMBERS | {"bool"},
        max_rank=5,
        releases="1.5 1.14 2.4 2.6 2.20 2.23",
        versions={"int8": 2, "int16": 3, "bool": 5},
        version_rule=above_rank_4(4),
        sizing_operands=(1,),
        integers=Integers.SELECTS,
    ),
    Kernel(
        "PADV2",
        ops.Pad,
        read=_read_pad,
        dtypes=NUMBERS | {"bool"},
        max_rank=5,
        releases="1.9 1.14 2.4 2.6 2.20 2.23",
        versions={"int8": 2, "int16": 3, "bool": 5},
        version_rule=above_rank_4(4),
        sizing_operands=(1,),
        integers=Integers.SELECTS,
    ),
    Kernel(
        "SPLIT",
        ops.Split,
        options_table="Split",
        write=lambda op, x: ([int32s(op.axis), x], {"numSplits": op.count}),
        read=_read_split,
        dtypes=NUMBERS,
        releases="1.5 1.14 1.14 2.3 2.23",
        versions={"int8": 2, "int32": 3, "int16": 4},
        versioned_operand=1,
        integers=Integers.SELECTS,
    ),
    Kernel(
        "SPLIT_V",
        ops.SplitSizes,
        options_table="SplitV",
        write=_write_split_sizes,
        read=_read_split_sizes,
        dtypes=NUMBERS,
        releases="1.13.1 2.3 2.23",
        versions={"int8": 2},
        integers=Integers.SELECTS,
    ),
    Kernel(
        "UNPACK",
        ops.Unstack,
        options_table="Unpack",
        options={"num": "count", "axis": "axis"},
        read=_read_unpack,
        dtypes=FLOAT | {"bool", "int16", "int32", "int8", "uint8"},
        releases="1.11 1.14 2.2 2.3 2.22 2.23",
        versions={"int8": 2, "uint8": 2, "bool": 3, "int16": 4, "float16": 5, "bfloat16": 5},
        integers=Integers.SELECTS,
    ),
]
