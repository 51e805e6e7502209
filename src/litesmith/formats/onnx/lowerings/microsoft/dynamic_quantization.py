"""Layers with integer weights and float results, as `quantize_dynamic` writes them."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.microsoft.attention import (
    MASKED_SCORE,
    UNSHARED_HINT,
    attention_of_projection,
)
from litesmith.formats.onnx.lowerings.microsoft.fused import biased
from litesmith.formats.onnx.lowerings.quantization import integer_matmul, quantize_by_range
from litesmith.formats.onnx.lowerings.recurrent import lstm
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32, static


@lowers("com.microsoft.MatMulIntegerToFloat")
def scaled_matmul(
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
    *,
    node: Node,
) -> Value:
    sums = ops.cast(integer_matmul(a, b, a_zero, b_zero, node=node), FLOAT32)
    factor = ops.cast(a_scale, FLOAT32) * ops.cast(b_scale, FLOAT32)
    layer = node.context.dynamic_layers.product(sums, factor)
    return biased(ops.cast(sums * factor if layer is None else layer, b_scale.dtype), bias)


@lowers("com.microsoft.DynamicQuantizeMatMul")
def dynamic_matmul(
    x: Value,
    weights: Value,
    scale: Value,
    zero: Value | None = None,
    bias: Value | None = None,
    *,
    node: Node,
) -> Value:
    levels, x_scale, x_zero = quantize_by_range(x, node=node)
    return scaled_matmul(levels, weights, x_scale, scale, x_zero, zero, bias, node=node)


@lowers("com.microsoft.QAttention")
def quantized_attention(
    x: Value,
    weights: Value,
    bias: Value,
    x_scale: Value,
    weights_scale: Value,
    key_mask: Value | None = None,
    x_zero: Value | None = None,
    weights_zero: Value | None = None,
    past: Value | None = None,
    *,
    node: Node,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = MASKED_SCORE,
    past_present_share_buffer: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Value]:
    require_choice("do_rotary", do_rotary, 0)
    require(not past_present_share_buffer, "it updates its past in place", UNSHARED_HINT)
    return attention_of_projection(
        scaled_matmul(x, weights, x_scale, weights_scale, x_zero, weights_zero, bias, node=node),
        key_mask,
        past,
        heads=num_heads,
        masked_score=mask_filter_value,
        scale=scale,
        is_causal=bool(unidirectional),
    )


@lowers("com.microsoft.DynamicQuantizeLSTM")
def dynamic_lstm(
    x: Value,
    weights: Value,
    recurrent: Value,
    biases: Value | None,
    lengths: Value | None,
    hidden: Value | None,
    cell: Value | None,
    peepholes: Value | None,
    weights_scale: Value,
    weights_zero: Value,
    recurrent_scale: Value,
    recurrent_zero: Value,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[bytes] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
) -> list[Value]:
    """Its input and its state stay floats, where ONNX Runtime rounds them before each product."""
    return lstm(
        x,
        _gate_weights(weights, weights_scale, weights_zero),
        _gate_weights(recurrent, recurrent_scale, recurrent_zero),
        biases,
        lengths,
        hidden,
        cell,
        peepholes,
        activation_alpha=activation_alpha,
        activation_beta=activation_beta,
        activations=activations,
        clip=clip,
        direction=direction,
        hidden_size=hidden_size,
        input_forget=input_forget,
    )


def _gate_weights(levels: Value, scales: Value, zeros: Value) -> Value:
    """From integers [directions, inputs, gates] to floats [directions, gates, inputs]."""
    directions = []
    for index in range(static(levels.shape[0])):
        own, scale, zero = (ops.take(each, 0, index) for each in (levels, scales, zeros))
        directions.append(
            nn.dequantize(ops.transpose(own, (1, 0)), scale, zero, sources={}, axis=0)
        )
    return ops.stack(directions, 0)
