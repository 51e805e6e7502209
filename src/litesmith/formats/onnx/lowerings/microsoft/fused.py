"""Activations, and layers that have a neighbour fused into them."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.convolution import conv
from litesmith.formats.onnx.lowerings.matrices import gemm
from litesmith.formats.onnx.lowerings.registry import LOWERINGS, lowers
from litesmith.ir import Value

# The standard operators that a layer may end in, each with the attributes that it takes.
_ACTIVATIONS = {
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "HardSwish": (),
    "LeakyRelu": ("alpha",),
    "Relu": (),
    "Selu": ("alpha", "gamma"),
    "Sigmoid": (),
    "Softplus": (),
    "Softsign": (),
    "Tanh": (),
    "ThresholdedRelu": ("alpha",),
}


def biased(x: Value, bias: Value | None) -> Value:
    return x if bias is None else x + bias


@lowers("com.microsoft.Gelu", "com.microsoft.BiasGelu")
def gelu(x: Value, bias: Value | None = None) -> Value:
    return nn.gelu(biased(x, bias), approximate=False)


@lowers("com.microsoft.FastGelu")
def fast_gelu(x: Value, bias: Value | None = None) -> Value:
    return nn.gelu(biased(x, bias), approximate=True)


@lowers("com.microsoft.QuickGelu")
def quick_gelu(x: Value, *, alpha: float = 1.702) -> Value:
    return nn.swish(x, alpha=alpha)


@lowers("com.microsoft.BiasSplitGelu")
def gated_gelu(x: Value, bias: Value) -> Value:
    values, gate = ops.split(x + bias, x.rank - 1, 2)
    return values * gelu(gate)


@lowers("com.microsoft.BiasAdd")
def bias_add(x: Value, bias: Value, skip: Value) -> Value:
    return x + bias + skip


@lowers("com.microsoft.FusedConv")
def fused_conv(
    x: Value,
    filters: Value,
    bias: Value | None = None,
    skip: Value | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    auto_pad: str = "NOTSET",
    dilations: ops.Ints = (),
    group: int = 1,
    kernel_shape: ops.Ints | None = None,
    pads: ops.Ints = (),
    strides: ops.Ints = (),
) -> Value:
    y = conv(
        x,
        filters,
        bias,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    y = biased(y, skip)
    if activation == "Clip":
        require(len(activation_params) == 2, "its activation_params do not fit Clip")
        return ops.clip(y, activation_params[0], activation_params[1])
    return _activated(y, activation, dict(zip(("alpha", "beta"), activation_params, strict=False)))


@lowers("com.microsoft.FusedGemm")
def fused_gemm(
    x: Value,
    y: Value,
    bias: Value | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    product = gemm(x, y, bias, alpha=alpha, beta=beta, transA=transA, transB=transB)
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    return _activated(product, activation, {k: v for k, v in given.items() if v is not None})


def _activated(x: Value, name: str, parameters: dict[str, float]) -> Value:
    if not name:
        return x
    require_choice("activation", name, *_ACTIVATIONS)
    needed = _ACTIVATIONS[name]
    require(all(key in parameters for key in needed), f"it lacks a parameter of {name}")
    y: Value = LOWERINGS[name](x, **{key: parameters[key] for key in needed})
    return y


@lowers("com.microsoft.FusedMatMul")
def fused_matmul(
    x: Value,
    y: Value,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    product = nn.matmul(_transposed(x, transBatchA, transA), _transposed(y, transBatchB, transB))
    return product if alpha == 1 else product * alpha


def _transposed(x: Value, has_rows_first: int, swaps_rows_and_columns: int) -> Value:
    if has_rows_first:
        x = ops.move_axis(x, 0, -2)
    return ops.move_axis(x, -1, -2) if swaps_rows_and_columns and x.rank > 1 else x
