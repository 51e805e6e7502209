"""Elementwise kernels with one operand."""

from __future__ import annotations

from typing import Any

from litesmith import ops
from litesmith.ir import Op, Value
from litesmith.kernels.kernel import FLOAT, SIGNED, Arguments, FixedScale, Integers, Kernel, Reads
from litesmith.kernels.versions import is_plain_int16


def _write_gelu(op: Op, x: Value) -> Arguments:
    return [x], {"approximate": op == ops.gelu_tanh}


def _read_gelu(options: Any, x: Value) -> Value:
    return ops.gelu_tanh(x) if options and options.approximate else ops.gelu(x)


KERNELS = [
    Kernel(
        "ABS",
        ops.absolute,
        dtypes=FLOAT | {"int32"},
        releases="1.13 2.4 2.5 2.6 2.12",
        versions={"int8": 2, "uint8": 2, "int16": 3, "int32": 5},
        version_rule=lambda call: 4 if is_plain_int16(call.inputs[0]) else 1,
        integers=Integers.ANY_SCALE_IN_INT8,
    ),
    Kernel("CEIL", ops.ceil, releases="1.14"),
    Kernel("COMPLEX_ABS", ops.complex_abs, dtypes=frozenset({"complex64"}), releases="2.5"),
    Kernel("COS", ops.cos, releases="1.14 2.23"),
    Kernel(
        "ELU",
        ops.elu,
        releases="1.14",
        integers=Integers.ANY_SCALE_IN_INT8,
        float_only=("int16x8",),
    ),
    Kernel(
        "EXP",
        ops.exp,
        releases="1.7 2.12",
        versions={"int8": 2, "int16": 2},
        integers=Integers.ANY_SCALE_IN_INT8,
    ),
    Kernel("FLOOR", ops.floor, releases="1.9"),
    Kernel(
        "GELU",
        ops.gelu,
        also=(ops.gelu_tanh,),
        options_table="Gelu",
        write=_write_gelu,
        read=_read_gelu,
        releases="2.9 2.9 2.23",
        versions={"int8": 2, "uint8": 2},
        integers=Integers.ANY_SCALE_IN_INT8,
    ),
    Kernel(
        "HARD_SWISH",
        ops.hard_swish,
        releases="1.15",
        integers=Integers.ANY_SCALE,
        float_only=("int16x8",),
    ),
    Kernel("IMAG", ops.imag, dtypes=frozenset({"complex64"}), releases="2.5"),
    Kernel(
        "LEAKY_RELU",
        ops.LeakyRelu,
        options_table="LeakyRelu",
        options={"alpha": "alpha"},
        releases="1.13.1 2.3",
        versions={"int16": 2},
        integers=Integers.ANY_SCALE,
    ),
    Kernel(
        "LOG",
        ops.log,
        releases="1.14 2.15",
        versions={"int8": 2, "int16": 2},
        integers=Integers.ANY_SCALE_IN_INT8,
        float_only=("int16x8",),  # its table is too coarse near zero
    ),
    Kernel("LOGICAL_NOT", ops.logical_not, dtypes=frozenset({"bool"}), releases="1.11"),
    Kernel(
        "LOGISTIC",
        ops.sigmoid,
        releases="1.14 1.14 2.3",
        versions={"int8": 2, "int16": 3},
        integers=FixedScale(1 / 256, -128),
    ),
    Kernel("NEG", ops.neg, dtypes=SIGNED, releases="1.9"),
    Kernel("REAL", ops.real, dtypes=frozenset({"complex64"}), releases="2.5"),
    Kernel(
        "RELU",
        ops.relu,
        releases="1.5 2.1 2.5",
        versions={"int8": 2, "uint8": 2, "int16": 3},
        integers=Integers.ANY_SCALE,
    ),
    Kernel(
        "RELU6",
        ops.relu6,
        releases="1.5 1.14 2.5",
        versions={"int8": 2, "int16": 3},
        integers=Integers.ANY_SCALE,
    ),
    Kernel(
        "RELU_N1_TO_1",
        ops.relu_n1_to_1,
        releases="1.5",
        integers=Integers.ANY_SCALE,
        float_only=("int16x8",),
    ),
    Kernel("ROUND", ops.rint, releases="1.14"),
    Kernel(
        "RSQRT",
        ops.rsqrt,
        releases="1.10 2.5 2.15",
        versions={"int8": 2, "int16": 3},
        integers=Integers.ANY_SCALE_IN_INT8,
        float_only=("int16x8",),  # its table is too coarse near zero
    ),
    Kernel("SIGN", ops.sign, dtypes=FLOAT | {"int32"}, releases="2.11 2.12", versions={"int32": 2}),
    Kernel("SIN", ops.sin, releases="1.9 2.23"),
    Kernel(
        "SQRT",
        ops.sqrt,
        releases="1.10 2.21",
        versions={"int8": 2, "int16": 2},
        integers=Integers.ANY_SCALE_IN_INT8,
    ),
    Kernel("SQUARE", ops.square, releases="1.12"),
    Kernel(
        "TANH",
        ops.tanh,
        releases="1.14 1.14 2.3",
        versions={"int8": 2, "int16": 3},
        integers=FixedScale(1 / 128, 0),
    ),
    # No IR operator is written as these. They come only from a .tflite source.
    Kernel("RELU_0_TO_1", read=lambda _, x: x, reads=Reads.SHAPES, releases="2.10"),
    Kernel("STABLEHLO_CBRT", releases="2.17"),
    Kernel("ZEROS_LIKE", read=lambda _, x: ops.full_like(x, 0), releases="1.12"),
]
