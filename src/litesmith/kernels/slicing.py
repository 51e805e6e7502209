"""Kernels that take, replace or reverse a range of elements."""

from __future__ import annotations

from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Constant, Value
from litesmith.kernels.kernel import NUMBERS, SIGNED, Arguments, Integers, Kernel, Reads, int32s
from litesmith.kernels.versions import above_rank_4
from litesmith.ops.operands import axes_of, integers


def _spans(op: ops.Slice) -> list[ops.Span]:
    # The span of index -1 has an open end, since a stop of 0 would make it empty.
    spans = [ops.Span(e, e + 1 or None) if isinstance(e, int) else e for e in op.index]
    # XNNPACK reads a stop of 0 as the end, so an empty span gets a step of 2, which it declines.
    return [ops.Span(0, 0, 2) if span.stop == 0 and span.step == 1 else span for span in spans]


def _is_plain_slice(op: ops.Slice, x: Value) -> bool:
    """Whether SLICE can do it. It does not clamp, so each axis must be static or taken whole."""
    if any(isinstance(entry, int) for entry in op.index):
        return False
    return all(
        (isinstance(size, int) or span == ops.WHOLE)
        and span.step == 1
        and min(span.start or 0, span.stop or 0) >= 0
        for size, span in zip(x.shape, _spans(op), strict=True)
    )


def _write_slice(op: ops.Slice | ops.Window, x: Value, *bounds: Value) -> Arguments:
    if isinstance(op, ops.Window):
        return [x, *bounds], {}
    spans = _spans(op)
    starts = [span.start or 0 for span in spans]
    sizes = [-1 if span.stop is None else span.stop - (span.start or 0) for span in spans]
    return [x, int32s(starts), int32s(sizes)], {}


def _write_strided_slice(op: ops.Slice | ops.StridedSlice, x: Value, *bounds: Value) -> Arguments:
    if isinstance(op, ops.Slice):
        spans = _spans(op)
        bounds = (
            int32s([span.start or 0 for span in spans]),
            int32s([span.stop or 0 for span in spans]),
            int32s([span.step for span in spans]),
        )
        op = ops.StridedSlice(
            tuple(axis for axis, span in enumerate(spans) if span.start is None),
            tuple(axis for axis, span in enumerate(spans) if span.stop is None),
            tuple(axis for axis, entry in enumerate(op.index) if isinstance(entry, int)),
        )
    masks = {"beginMask": op.open_starts, "endMask": op.open_stops, "shrinkAxisMask": op.dropped}
    return [x, *bounds], {name: sum(1 << axis for axis in axes) for name, axes in masks.items()}


def _axes_in_mask(mask: int, rank: int) -> ops.Ints:
    return tuple(axis for axis in range(rank) if mask & (1 << axis))


def _read_strided_slice(options: Any, x: Value, *bounds: Value) -> Value:
    is_plain = not (options.ellipsisMask or options.newAxisMask or options.offset)
    require(is_plain and not options.shrinkAxisMask & options.beginMask, "its masks are unusual")
    masks = (options.beginMask, options.endMask, options.shrinkAxisMask)
    op = ops.StridedSlice(*(_axes_in_mask(mask, x.rank) for mask in masks))
    steps = integers(bounds[2], "the steps")
    require(all(steps[axis] == 1 for axis in op.dropped), "it drops an axis by a wider step")
    arrays = [bound.array for bound in bounds if isinstance(bound, Constant)]
    if [array.shape for array in arrays] == [(x.rank,)] * 3:
        return ops.subscript(x, dict(enumerate(op.index(*arrays))))
    return op(x, *bounds)


KERNELS = [
    Kernel(
        "DYNAMIC_UPDATE_SLICE",
        ops.UpdateSlice,
        dtypes=SIGNED | {"bool"},
        releases="2.9 2.17 2.19 2.20 2.21 2.22",
        versions={"int16": 4},
        overwrites=1,
        integers=Integers.SHARED_SCALE,
        float_only=("uint8",),
    ),
    Kernel(
        "REVERSE_SEQUENCE",
        ops.ReverseSequence,
        options_table="ReverseSequence",
        options={"seqDim": "sequence_axis", "batchDim": "batch_axis"},
        reads=Reads.NOTHING,
        dtypes=SIGNED | {"int16", "uint8"},
        releases="1.14",
    ),
    Kernel(
        "REVERSE_V2",
        ops.Reverse,
        write=lambda op, x: ([x, int32s(op.axes)], {}),
        read=lambda _, x, axes: ops.Reverse(axes_of(axes, x.rank))(x),
        dtypes=NUMBERS | {"bool"},
        releases="1.14 2.2 2.5 2.23",
        versions={"bool": 2, "int8": 3},
        integers=Integers.SELECTS,
    ),
    Kernel(
        "SLICE",
        ops.Window,
        also=(ops.Slice,),
        when=_is_plain_slice,
        is_sized_late=True,
        write=_write_slice,
        dtypes=NUMBERS | {"bool", "string", "uint32"},
        max_rank=5,
        releases="1.14 1.14 1.14 2.4 2.5 2.14 2.21 2.23",
        versions={"int8": 2, "string": 3, "int16": 4, "uint32": 6, "float16": 8},
        version_rule=above_rank_4(5),
        sizing_operands=(1, 2),
        integers=Integers.SELECTS,
    ),
    Kernel(
        "STRIDED_SLICE",
        ops.StridedSlice,
        also=(ops.Slice,),
        options_table="StridedSlice",
        is_sized_late=True,
        write=_write_strided_slice,
        read=_read_strided_slice,
        dtypes=NUMBERS | {"bool", "string", "uint32"},
        max_rank=5,
        releases="1.6 1.14 2.1 2.2 2.5 2.6 2.14 2.14",
        versions={"int8": 2, "bool": 3, "string": 5, "uint32": 7},
        version_rule=above_rank_4(4),
        sizing_operands=(1, 2, 3),
        integers=Integers.SELECTS,
    ),
]
