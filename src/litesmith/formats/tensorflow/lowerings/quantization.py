"""The rounding that quantization-aware training leaves in a model."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import Value, constant
from litesmith.ir.types import (
    normalize_axis,
)
from litesmith.ops.operands import (
    integer,
)


@lowers("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quant(x: Value, low: Value, high: Value, *, num_bits: int, narrow_range: bool) -> Value:
    return nn.fake_quantize(x, low, high, bits=num_bits, narrow_range=narrow_range)


@lowers("FakeQuantWithMinMaxArgs")
def fake_quant_by_attributes(
    x: Value, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Value:
    return fake_quant(x, constant(min), constant(max), num_bits=num_bits, narrow_range=narrow_range)


@lowers("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4")
def quantize_and_dequantize(
    x: Value,
    low: Value,
    high: Value,
    bits_operand: Value | None = None,
    *,
    axis: int,
    narrow_range: bool,
    range_given: bool,
    signed_input: bool,
    num_bits: int = 8,
    round_mode: str = "HALF_TO_EVEN",
) -> Value:
    """An `axis` of -1 means that there is one range for the whole tensor."""
    bits = num_bits if bits_operand is None else integer(bits_operand, "the number of bits")
    require(2 <= bits <= 24, "the number of bits must be from 2 to 24")
    half = 1 << (bits - 1)
    lowest_signed = 1 - half if narrow_range else -half
    levels = (lowest_signed, half - 1) if signed_input else (0, 2 * half - 1)
    channel_axis = None if axis == -1 else normalize_axis(axis, x.rank)
    if not range_given:
        require(signed_input, "an unsigned range must be given")
        others = [each for each in range(x.rank) if each != channel_axis]
        low = ops.reduce_axes("min", x, others)
        high = ops.reduce_axes("max", x, others)
    return nn.fake_quantize_symmetrically(
        x, low, high, levels=levels, axis=channel_axis or 0, ties_up=round_mode == "HALF_UP"
    )
