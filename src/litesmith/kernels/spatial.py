"""Kernels that resize images, or move their pixels to other axes."""

from __future__ import annotations

from typing import Any

from litesmith import ops
from litesmith.ir import Value
from litesmith.kernels.kernel import FLOAT, NUMBERS, SIGNED, CallTypes, Integers, Kernel, int32s
from litesmith.ops.operands import integers

_RESIZE_OPTIONS = {"alignCorners": "align_corners", "halfPixelCenters": "half_pixel_centers"}


def _nearest_version(call: CallTypes) -> int:
    return 3 if any(map(call.options.get, _RESIZE_OPTIONS)) else 1


def _batch_move(
    name: str, operator: type[ops.SpaceToBatch | ops.BatchToSpace], **facts: Any
) -> Kernel:
    def read(_: Any, x: Value, block: Value, margins: Value) -> Value:
        return operator(tuple(integers(block, "the block sizes")))(x, margins)

    return Kernel(
        name,
        operator,
        write=lambda op, x, margins: ([x, int32s(op.block), margins], {}),
        read=read,
        version_rule=lambda call: 1 if len(call.inputs[0].shape) == 4 else 3,
        sizing_operands=(1,),
        **facts,
    )


KERNELS = [
    _batch_move(
        "BATCH_TO_SPACE_ND",
        ops.BatchToSpace,
        dtypes=NUMBERS,
        releases="1.6 1.14 2.3 2.12",
        versions={"int8": 2, "int16": 4},
        integers=Integers.SELECTS,
    ),
    _batch_move(
        "SPACE_TO_BATCH_ND",
        ops.SpaceToBatch,
        dtypes=NUMBERS,
        releases="1.6 1.14 2.3 2.12",
        versions={"int8": 2, "int16": 4},
        integers=Integers.SELECTS,
    ),
    Kernel(
        "DEPTH_TO_SPACE",
        ops.DepthToSpace,
        options_table="DepthToSpace",
        options={"blockSize": "block"},
        dtypes=SIGNED | {"int8", "uint8"},
        releases="2.1 2.5",
        versions={"int8": 2},
        integers=Integers.SELECTS,
        float_only=("int16x8",),
    ),
    Kernel(
        "SPACE_TO_DEPTH",
        ops.SpaceToDepth,
        options_table="SpaceToDepth",
        options={"blockSize": "block"},
        dtypes=SIGNED | {"int8", "uint8"},
        releases="1.5 1.14",
        versions={"int8": 2},
        integers=Integers.SELECTS,
        float_only=("int16x8",),
    ),
    Kernel(
        "RESIZE_BILINEAR",
        ops.Resize,
        "resize_bilinear",
        options_table="ResizeBilinear",
        options=_RESIZE_OPTIONS,
        releases="1.7 1.14 2.2 2.5",
        versions={"int8": 2, "int16": 4},
        version_rule=lambda call: 3 if call.options.get("halfPixelCenters") else 1,
        integers=Integers.INTERPOLATES,
    ),
    Kernel(
        "RESIZE_NEAREST_NEIGHBOR",
        ops.Resize,
        "resize_nearest_neighbor",
        options_table="ResizeNearestNeighbor",
        options=_RESIZE_OPTIONS,
        dtypes=FLOAT | {"int16", "int8", "uint8"},
        releases="1.13.1 1.14 2.3 2.4",
        versions={"int8": 2, "int16": 4},
        version_rule=_nearest_version,
        integers=Integers.SELECTS,
    ),
]
