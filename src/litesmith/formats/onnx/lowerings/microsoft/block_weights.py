"""Weights of a few bits, packed into bytes, with a scale for each block."""

from __future__ import annotations

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.microsoft.fused import biased
from litesmith.formats.onnx.lowerings.quantization import UINT8, dequantized
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.formats.onnx.tensors import Nibbles
from litesmith.ir import Array, Constant, Type, Value, constant
from litesmith.ir.types import FLOAT32, normalize_axis, static_shape
from litesmith.nn.padding import pad


@lowers("com.microsoft.MatMulNBits")
def matmul_in_blocks(
    x: Value,
    packed: Value,
    scales: Value,
    zeros: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
    *,
    node: Node,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Value:
    """The weights are [N, K]."""
    require_choice("bits", bits, 2, 4, 8)
    require_choice("weight_prepacked", weight_prepacked, 0)
    require(min(K, N, block_size) > 0, "its sizes are invalid")
    blocks = -(-K // block_size)
    require(packed.type.size == N * blocks * block_size * bits // 8, "its weights do not fit")
    if groups is not None:
        is_in_order = isinstance(groups, Constant) and np.array_equal(
            groups.array[:K], np.arange(K) // block_size
        )
        require(is_in_order, "its blocks are reordered", "quantize the model without act-order")
    scales = ops.cast(ops.reshape(scales, [N, blocks]), FLOAT32)
    middle = 1 << (bits - 1)
    zero: Value = constant(middle, UINT8)
    if zeros is not None and zeros.dtype == UINT8:
        zero = _unpacked(zeros, (N, blocks), bits)
    levels = _unpacked(packed, (N, K), bits)
    weights = dequantized(node.context, levels, scales, zero, axis=1, block_size=block_size)
    reals = ops.cast(x, FLOAT32)
    y = nn.dense(reals, weights, transpose_weights=True)
    if zeros is not None and zeros.dtype != UINT8:
        # A zero point between the levels adds a multiple of the sum of its block's inputs.
        offsets = (middle - ops.cast(ops.reshape(zeros, [N, blocks]), FLOAT32)) * scales
        y += nn.dense(_block_sums(reals, blocks, block_size), offsets, transpose_weights=True)
    return biased(ops.cast(y, x.dtype), bias)


def _block_sums(x: Value, blocks: int, block_size: int) -> Value:
    *outer, width = ops.sizes_of(x)
    whole = pad(x, [*[(0, 0)] * len(outer), (0, blocks * block_size - width)])
    return ops.reduce_axes("sum", ops.reshape(whole, [*outer, blocks, block_size]), [-1])


@lowers("com.microsoft.GatherBlockQuantized")
def gather_in_blocks(
    table: Value,
    indices: Value,
    scales: Value,
    zeros: Value | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Value:
    """Only the chosen rows are dequantized. GATHER needs a byte for each of the table's levels."""
    require_choice("bits", bits, 2, 4, 8)
    require(block_size > 0, "its block_size is invalid")
    axis = normalize_axis(quantize_axis, table.rank)
    gather_axis = normalize_axis(gather_axis, table.rank)
    require(axis != gather_axis, "it gathers along the axis of its blocks")
    zero = constant(0, table.dtype)
    if not isinstance(table, Nibbles):
        require(axis == table.rank - 1, "its blocks are not along its last axis")
        *outer, width = static_shape(table.shape)
        table = _unpacked(table, (*outer, width * 8 // bits), bits)
        zeros = None if zeros is None else _unpacked(zeros, static_shape(scales.shape), bits)
        zero = constant(1 << (bits - 1), UINT8)

    def chosen(x: Value) -> Value:
        return nn.gather(x, indices, axis=gather_axis)

    y = nn.dequantize(
        chosen(table),
        chosen(scales),
        zero if zeros is None else chosen(zeros),
        sources={},
        axis=axis + indices.rank - 1 if axis > gather_axis else axis,
        block_size=block_size,
    )
    return ops.cast(y, scales.dtype)


def _unpacked(packed: Value, shape: tuple[int, ...], bits: int) -> Constant:
    """Each row starts in a new byte, and each byte starts with its lowest bits."""
    if not isinstance(packed, Constant) or packed.dtype != UINT8:
        raise Refusal("its packed weights are not constant bytes")
    *outer, width = shape
    rows = int(np.prod(outer))
    fits = rows and packed.size % rows == 0 and packed.size // rows * 8 >= width * bits
    require(fits, "its packed weights do not fit")

    def levels() -> Array:
        data = packed.array.reshape(rows, -1)
        parts = [(data >> shift) & ((1 << bits) - 1) for shift in range(0, 8, bits)]
        return np.stack(parts, -1).reshape(rows, -1)[:, :width].reshape(shape)

    return (Constant if bits == 8 else Nibbles)(Type(UINT8, shape), levels)
