"""Layer norms, with the sums before them."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.microsoft.fused import biased
from litesmith.formats.onnx.lowerings.normalization import layer_norm, rms_norm
from litesmith.formats.onnx.lowerings.precision import FLOAT
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.ir import Value, constant
from litesmith.ir.types import FLOAT32, INT32, normalize_axis
from litesmith.nn.grids import arange


@lowers("SimplifiedLayerNormalization")
def simplified_layer_norm(
    x: Value,
    scale: Value,
    *,
    node: Node,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = FLOAT,
) -> list[Value]:
    y = rms_norm(x, scale, axis=axis, epsilon=epsilon, stash_type=stash_type)
    if not node.wants(1):
        return [y]
    wide = ops.cast(x, FLOAT32)
    axes = range(normalize_axis(axis, x.rank), x.rank)
    return [y, ops.rsqrt(ops.reduce_axes("mean", wide * wide, axes, keep_dims=True) + epsilon)]


@lowers("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
    *,
    node: Node,
    epsilon: float = 1e-12,
) -> list[Value | None]:
    total = biased(x, bias) + skip  # in this order, the bias can join the layer before it
    y, *statistics = layer_norm(total, scale, shift, node=node, epsilon=epsilon)
    return [y, *statistics, total] if statistics else [y, None, None, total]


@lowers("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    x: Value,
    skip: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    node: Node,
    epsilon: float = 1e-12,
) -> list[Value | None]:
    require(not (node.wants(1) or node.wants(2)), "its statistics for training are not supported")
    total = biased(x, bias) + skip
    return [rms_norm(total, scale, epsilon=epsilon), None, None, total]


@lowers("com.microsoft.EmbedLayerNormalization")
def embedding_layer_norm(
    words: Value,
    segments: Value | None,
    word_table: Value,
    position_table: Value,
    segment_table: Value | None,
    scale: Value,
    shift: Value,
    mask: Value | None = None,
    positions: Value | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Value]:
    """Its results are the norm, the number of unmasked words in each sample, and the sum."""
    require_choice("mask_index_type", mask_index_type, 0, 1)
    if positions is None:
        positions = arange(ops.size_of(words, 1))
    total = _rows(word_table, words) + _rows(position_table, positions)
    if segments is not None and segment_table is not None:
        total += _rows(segment_table, segments)
    y = nn.layer_norm(total, scale, shift, axes=[2], epsilon=epsilon)
    return [y, _lengths(words, mask), total]


@lowers("com.microsoft.QEmbedLayerNormalization")
def quantized_embedding_layer_norm(
    words: Value, segments: Value | None, *operands: Value | None, epsilon: float = 1e-12
) -> list[Value]:
    """The operands are five tensors of integers, a mask, the five scales and the five zeros."""
    require(len(operands) == 16, "it lacks some operands")
    tensors = list(zip(operands[:5], operands[6:11], operands[11:], strict=True))

    def reals(index: int, rows: Value | None = None) -> Value:
        levels, scale, zero = tensors[index]
        if levels is None or scale is None:
            raise Refusal("it lacks some operands")
        chosen = levels if rows is None else _rows(levels, rows)
        return nn.dequantize(chosen, scale, zero, sources={})

    total = reals(0, words) + reals(1, arange(ops.size_of(words, 1)))
    if segments is not None:
        total += reals(2, segments)
    y = nn.layer_norm(total, reals(3), reals(4), axes=[2], epsilon=epsilon)
    return [y, _lengths(words, mask=operands[5])]


def _rows(table: Value, indices: Value) -> Value:
    return ops.Gather()(table, ops.saturate(indices))


def _lengths(words: Value, mask: Value | None) -> Value:
    if mask is None:
        return ops.broadcast_to(constant(0, INT32), [ops.size_of(words, 0)])
    return ops.reduce_axes("sum", ops.cast(ops.equal(mask, constant(1, INT32)), INT32), [1])
