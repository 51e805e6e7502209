"""Kernels that slide a window: convolutions and pools."""

from __future__ import annotations

from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value
from litesmith.ir.types import static
from litesmith.kernels.kernel import Arguments, CallTypes, Integers, Kernel, Reads
from litesmith.kernels.linear import apply_weights
from litesmith.kernels.schema import PADDINGS
from litesmith.kernels.versions import is_hybrid, is_per_channel

_PADDINGS = {"same": PADDINGS["SAME"], "valid": PADDINGS["VALID"]}


def _sliding_options(op: ops.Sliding, has_dilations: bool = True) -> dict[str, Any]:
    options: dict[str, Any] = {"padding": _PADDINGS[op.padding]}
    for axis, stride, rate in zip("WHD", op.strides[::-1], op.dilations[::-1], strict=False):
        options[f"stride{axis}"] = stride
        if has_dilations:
            options[f"dilation{axis}Factor"] = rate
    return options


def _sliding_attributes(options: Any, axes: str = "HW") -> tuple[ops.Ints, ops.Ints, ops.Padding]:
    strides = tuple(getattr(options, f"stride{axis}") for axis in axes)
    rates = tuple(getattr(options, f"dilation{axis}Factor", 1) for axis in axes)
    require(options.padding in _PADDINGS.values(), "its padding is unknown")
    return strides, rates, "same" if options.padding == PADDINGS["SAME"] else "valid"


def _write_conv(op: ops.Convolution, *operands: Value) -> Arguments:
    return operands, _sliding_options(op)


def _read_conv(options: Any, x: Value, weights: Value, bias: Value | None = None) -> Value:
    return apply_weights(ops.Conv(*_sliding_attributes(options)), x, weights, bias)


def _conv_version(call: CallTypes) -> int:
    x, weights = call.inputs[:2]
    if x.shape[-1] != weights.shape[-1]:  # it has groups
        return 6
    if is_hybrid(call):
        return 5 if is_per_channel(weights) else 2
    return 1


def _read_conv_3d(options: Any, x: Value, weights: Value, bias: Value | None = None) -> Value:
    return apply_weights(ops.Conv3D(*_sliding_attributes(options, "DHW")), x, weights, bias)


def _write_depthwise(op: ops.DepthwiseConv, x: Value, weights: Value, bias: Value) -> Arguments:
    multiplier = static(weights.shape[-1]) // static(x.shape[-1])
    return [x, weights, bias], {**_sliding_options(op), "depthMultiplier": multiplier}


def _read_depthwise(options: Any, x: Value, weights: Value, bias: Value | None = None) -> Value:
    return apply_weights(ops.DepthwiseConv(*_sliding_attributes(options)), x, weights, bias)


def _depthwise_version(call: CallTypes) -> int:
    if is_hybrid(call):
        return 6 if is_per_channel(call.inputs[1]) else 4
    rates = [call.options.get(f"dilation{axis}Factor") for axis in "HW"]
    return 1 if rates == [1, 1] else 2


def _write_transposed(
    op: ops.TransposedConv, x: Value, weights: Value, bias: Value, shape: Value
) -> Arguments:
    has_dilations = isinstance(op, ops.TransposedConv3D)
    return [shape, weights, x, bias], _sliding_options(op, has_dilations)


def _read_transposed(
    options: Any, shape: Value, weights: Value, x: Value, bias: Value | None = None
) -> Value:
    return apply_weights(ops.TransposedConv(*_sliding_attributes(options)), x, weights, bias, shape)


def _write_pool(op: ops.Pool, x: Value) -> Arguments:
    window = {"filterHeight": op.window[0], "filterWidth": op.window[1]}
    return [x], _sliding_options(op, has_dilations=False) | window


def _pool(name: str, kind: Any, **facts: Any) -> Kernel:
    def read(options: Any, x: Value) -> Value:
        window = (options.filterHeight, options.filterWidth)
        return ops.Pool(*_sliding_attributes(options), kind, window)(x)

    return Kernel(
        name,
        ops.Pool,
        kind,
        options_table="Pool2D",
        write=_write_pool,
        read=read,
        fuses_activation=True,
        **facts,
    )


KERNELS = [
    Kernel(
        "CONV_2D",
        ops.Conv,
        options_table="Conv2D",
        write=_write_conv,
        read=_read_conv,
        fuses_activation=True,
        releases="1.5 1.14 1.14 2.3 2.4 2.9 2.11 2.15",
        versions={"int8": 3, "int16": 4},
        version_rule=_conv_version,
        integers=Integers.WEIGHTED,
    ),
    Kernel(
        "CONV_3D",
        ops.Conv3D,
        options_table="Conv3D",
        write=_write_conv,
        read=_read_conv_3d,
        fuses_activation=True,
        releases="2.5",
    ),
    Kernel(
        "CONV_3D_TRANSPOSE",
        ops.TransposedConv3D,
        options_table="Conv3D",
        write=_write_transposed,
        reads=Reads.NOTHING,
        fuses_activation=True,
        releases="2.6",
    ),
    Kernel(
        "DEPTHWISE_CONV_2D",
        ops.DepthwiseConv,
        options_table="DepthwiseConv2D",
        write=_write_depthwise,
        read=_read_depthwise,
        fuses_activation=True,
        releases="1.5 1.12 1.14 2.2 2.3 2.3 2.11",
        versions={"int8": 3, "int16": 5},
        version_rule=_depthwise_version,
        integers=Integers.WEIGHTED,
    ),
    Kernel(
        "TRANSPOSE_CONV",
        ops.TransposedConv,
        options_table="TransposeConv",
        write=_write_transposed,
        read=_read_transposed,
        fuses_activation=True,
        releases="1.9 2.2 2.3 2.13 2.15",
        version_rule=lambda call: 4 if call.options.get("fusedActivationFunction") else 3,
        integers=Integers.WEIGHTED,
    ),
    _pool(
        "AVERAGE_POOL_2D",
        "average_pool",
        releases="1.5 1.14 2.3",
        versions={"int8": 2, "int16": 3},
        integers=Integers.INTERPOLATES,
    ),
    _pool("L2_POOL_2D", "l2_pool", reads=Reads.SHAPES, releases="1.5"),
    _pool(
        "MAX_POOL_2D",
        "max_pool",
        releases="1.5 1.14 2.3",
        versions={"int8": 2, "int16": 3},
        integers=Integers.SELECTS,
    ),
]
