"""Kernels that change the element type."""

from __future__ import annotations

from typing import Any

from litesmith import ops
from litesmith.ir import Value
from litesmith.ir.types import dtype_name
from litesmith.kernels.kernel import CASTABLE, CallTypes, Kernel, Reads
from litesmith.kernels.schema import dtype_of
from litesmith.kernels.versions import is_per_channel

# A cast needs the higher of the versions for its operand's type and its result's.
_CAST_VERSIONS = {"uint32": 2, "int8": 3, "uint16": 4, "float64": 5, "float16": 5, "bfloat16": 7}


def _read_cast(options: Any, x: Value) -> Value:
    """The importer puts the result's type among the options, since files may leave it out."""
    return ops.cast(x, dtype_of(options.outDataType))


def _cast_version(call: CallTypes) -> int:
    return _CAST_VERSIONS.get(dtype_name(call.result.dtype), 1)


def _quantize_version(call: CallTypes) -> int:
    if is_per_channel(call.result):
        return 3
    return 2 if call.result.dtype.name == "int16" else 1


KERNELS = [
    Kernel(
        "BITCAST",
        ops.Bitcast,
        reads=Reads.NOTHING,
        dtypes=CASTABLE | {"uint64"},
        releases="2.13",
        is_view=True,
    ),
    Kernel(
        "CAST",
        ops.Cast,
        read=_read_cast,
        dtypes=CASTABLE | {"bfloat16"},
        releases="1.5 2.7 2.8 2.9 2.12 2.15 2.17 2.21 2.23",
        versions=_CAST_VERSIONS,
        version_rule=_cast_version,
    ),
    Kernel(
        "DEQUANTIZE",
        ops.Dequantize,
        also=(ops.HybridWeights, ops.Widen),
        read=lambda _, x: x,
        reads=Reads.SHAPES,
        dtypes=frozenset({"int16", "int8", "uint8"}),
        releases="1.13.1 1.14 1.15 2.2 2.7 2.18 2.21 2.22 2.23",
        versions={"int8": 2, "int16": 3, "float16": 3, "int4": 6},
        version_rule=lambda call: 5 if is_per_channel(call.inputs[0]) else 1,
    ),
    Kernel(
        "QUANTIZE",
        ops.Quantize,
        read=lambda _, x: x,
        reads=Reads.SHAPES,
        releases="1.14 1.15 2.7 2.21 2.21 2.21",
        version_rule=_quantize_version,
    ),
]
