"""Elementwise kernels with several operands, which broadcast."""

from __future__ import annotations

from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value
from litesmith.ir.types import INT16
from litesmith.kernels.kernel import FLOAT, NUMBERS, SIGNED, CallTypes, Integers, Kernel, Reads
from litesmith.kernels.versions import broadcast_above_rank_4, is_plain_int16

# By default, int16 sums and differences need scales that are powers of two.
_ANY_INT16_SCALE = {"potScaleInt16": False}


def _takes_any_int16_scale(call: CallTypes) -> bool:
    return call.result.dtype == INT16 and not call.options.get("potScaleInt16", True)


def _add_version(call: CallTypes) -> int:
    if is_plain_int16(call.inputs[0]):
        return 5
    return 3 if _takes_any_int16_scale(call) else 1


def _sub_version(call: CallTypes) -> int:
    return 5 if _takes_any_int16_scale(call) else broadcast_above_rank_4(3)(call)


def _mul_version(call: CallTypes) -> int:
    """Version 3 is the first that rescales the product of the integers by one or more."""
    if is_plain_int16(call.inputs[0]):
        return 7
    x, y = call.inputs
    if not (x.quantization and y.quantization and call.result.quantization):
        return 1
    product = x.quantization.scales[0] * y.quantization.scales[0]
    return 3 if product >= call.result.quantization.scales[0] else 1


def _read_floor_div(_: Any, x: Value, y: Value) -> Value:
    require(x.dtype.kind == "i", "the kernel rounds in its own way")
    return x // y


KERNELS = [
    Kernel(
        "ADD",
        ops.add,
        options_table="Add",
        fuses_activation=True,
        dtypes=SIGNED,
        releases="1.5 1.14 2.4 2.6 2.13 2.23",
        versions={"int8": 2, "int64": 4, "float16": 6},
        version_rule=_add_version,
        int16_options=_ANY_INT16_SCALE,
        overwrites=2,
        integers=Integers.ANY_SCALE,
    ),
    Kernel("ATAN2", ops.atan2, releases="2.10"),
    Kernel(
        "BITWISE_XOR",
        ops.bitwise_xor,
        dtypes=frozenset({"int16", "int32", "int8", "uint16", "uint32", "uint8"}),
        releases="2.13",
    ),
    Kernel(
        "DIV",
        ops.div,
        options_table="Div",
        fuses_activation=True,
        dtypes=FLOAT | {"int32"},
        releases="1.6 2.3",
        version_rule=broadcast_above_rank_4(2),
        overwrites=2,
        # Its integer kernel fails, or is far off, where a divisor rounds to zero.
    ),
    Kernel(
        "EQUAL",
        ops.equal,
        dtypes=SIGNED | {"bool", "string"},
        releases="1.14 1.14 2.3 2.13 2.21",
        versions={"int8": 2, "string": 3, "int16": 5},
    ),
    Kernel(
        "FLOOR_DIV",
        ops.floor_div,
        read=_read_floor_div,
        dtypes=FLOAT | {"int32"},
        releases="1.14 1.14 2.13",
        versions={"float32": 2, "int8": 3, "int16": 3},
    ),
    Kernel(
        "FLOOR_MOD",
        ops.floor_mod,
        dtypes=SIGNED,
        releases="1.13 2.13",
        versions={"int8": 2, "int16": 2},
    ),
    Kernel("GREATER", ops.greater, dtypes=SIGNED, releases="1.14 1.14", versions={"int8": 2}),
    Kernel(
        "GREATER_EQUAL",
        ops.greater_equal,
        dtypes=SIGNED,
        releases="1.14 1.14 2.13",
        versions={"int8": 2, "int16": 3},
    ),
    Kernel(
        "LESS", ops.less, dtypes=SIGNED, releases="1.14 1.14 2.13", versions={"int8": 2, "int16": 3}
    ),
    Kernel("LESS_EQUAL", ops.less_equal, dtypes=SIGNED, releases="1.14 1.14", versions={"int8": 2}),
    Kernel("LOGICAL_AND", ops.logical_and, dtypes=frozenset({"bool"}), releases="1.11"),
    Kernel("LOGICAL_OR", ops.logical_or, dtypes=frozenset({"bool"}), releases="1.11"),
    Kernel(
        "MAXIMUM",
        ops.maximum,
        dtypes=NUMBERS,
        releases="1.14 1.14 2.3 2.3",
        versions={"int8": 2, "int16": 4},
        version_rule=broadcast_above_rank_4(3),
        integers=Integers.SHARED_SCALE,
    ),
    Kernel(
        "MINIMUM",
        ops.minimum,
        dtypes=NUMBERS,
        releases="1.14 1.14 2.3 2.3",
        versions={"int8": 2, "int16": 4},
        version_rule=broadcast_above_rank_4(3),
        integers=Integers.SHARED_SCALE,
    ),
    Kernel(
        "MUL",
        ops.mul,
        options_table="Mul",
        fuses_activation=True,
        dtypes=SIGNED | {"complex64"},
        releases="1.5 1.14 1.15 2.3 2.6 2.11 2.13 2.23",
        versions={"int8": 2, "int16": 4, "int64": 5, "complex64": 6, "uint32": 7, "float16": 8},
        version_rule=_mul_version,
        overwrites=2,
        integers=Integers.ANY_SCALE,
    ),
    Kernel(
        "NOT_EQUAL",
        ops.not_equal,
        dtypes=SIGNED | {"bool", "string"},
        releases="1.14 1.14 2.3 2.21",
        versions={"int8": 2, "string": 3, "int16": 4},
    ),
    Kernel("POW", ops.power, dtypes=FLOAT | {"int32"}, releases="1.10"),
    Kernel(
        "PRELU",
        ops.prelu,
        max_rank=4,
        releases="1.8",
        integers=Integers.ANY_SCALE,
        float_only=("int16x8",),
    ),
    Kernel(
        "RIGHT_SHIFT",
        ops.right_shift,
        dtypes=frozenset({"int16", "int32", "int8", "uint16", "uint32", "uint8"}),
        releases="2.13",
    ),
    Kernel(
        "SELECT_V2",
        ops.Select,
        also=(ops.LateSelect,),
        dtypes=NUMBERS | {"bool", "uint32"},
        max_rank=5,
        releases="2.2 2.12",
        versions={"uint32": 2},
        integers=Integers.SHARED_SCALE,
    ),
    Kernel(
        "SQUARED_DIFFERENCE",
        ops.squared_difference,
        dtypes=FLOAT | {"int32"},
        releases="1.13.1 2.5",
        versions={"int8": 2},
        integers=Integers.ANY_SCALE_IN_INT8,
        float_only=("int16x8",),
    ),
    Kernel(
        "SUB",
        ops.sub,
        options_table="Sub",
        fuses_activation=True,
        dtypes=SIGNED,
        releases="1.6 1.14 2.3 2.4 2.4",
        versions={"int8": 2, "int64": 4},
        version_rule=_sub_version,
        int16_options=_ANY_INT16_SCALE,
        overwrites=2,
        integers=Integers.ANY_SCALE,
    ),
    # No IR operator is written as these. They come only from a .tflite source.
    Kernel(
        "SELECT",
        read=lambda _, condition, x, y: x,
        reads=Reads.SHAPES,
        releases="1.14 1.14 2.12 2.12",
    ),
    Kernel("STABLEHLO_ADD", releases="2.16"),
    Kernel("STABLEHLO_AND", releases="2.17"),
    Kernel("STABLEHLO_MAXIMUM", releases="2.16"),
    Kernel("STABLEHLO_MINIMUM", releases="2.16"),
    Kernel("STABLEHLO_MULTIPLY", releases="2.16"),
    Kernel("STABLEHLO_SHIFT_LEFT", releases="2.17"),
]
