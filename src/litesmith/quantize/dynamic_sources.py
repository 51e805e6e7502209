"""Layers whose input the source quantizes at run time become LiteRT's hybrid kernels."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from litesmith import ops
from litesmith.ir import Builder, Constant, Graph, Op, Quantization, Value
from litesmith.ir.types import FLOAT32, UNIT_SCALE, static
from litesmith.kernels.table import unwrapped
from litesmith.options import Options
from litesmith.rewrite import RuleSet
from litesmith.targets.target import Target

rules = RuleSet()


@rules.add_for_graph
def use_hybrid_kernels(graph: Graph, *, options: Options) -> Iterator[dict[Value, Value]]:
    """A layer that the source quantizes dynamically reads its int8 weights as they are."""
    if not options.target.has_hybrid_kernels:
        return
    for operation in graph.operations():
        match operation.inputs:
            case [x, Value(ops.HybridWeights(), [Constant() as levels]), bias]:
                Builder.current().location = operation.location
                if (y := _hybrid(operation.op, x, levels, bias, options.target)) is not None:
                    yield {operation.result: y}


@rules.add_for_graph
def scale_channels_apart(graph: Graph, *, options: Options) -> Iterator[dict[Value, Value]]:
    """Where DEQUANTIZE takes only one scale, a multiplication applies those of the channels."""
    if options.target.dequantizes_by_channel:
        return
    for operation in graph.operations():
        match operation.op, operation.inputs:
            case ops.Dequantize(quantization), [Constant() as levels]:
                if len(set(quantization.scales)) > 1 and not any(quantization.zero_points):
                    Builder.current().location = operation.location
                    shape = (-1, *[1] * (levels.rank - 1 - quantization.axis))
                    scales = np.array(quantization.scales, FLOAT32).reshape(shape)
                    unscaled = ops.Dequantize(UNIT_SCALE)(_with_scales(levels, UNIT_SCALE.scales))
                    yield {operation.result: unscaled * scales}


def _hybrid(op: Op, x: Value, levels: Constant, bias: Value, target: Target) -> Value | None:
    """The layer's result from a hybrid kernel, or None if XNNPACK has none for it."""
    layer = unwrapped(op)
    quantization = levels.type.quantization
    assert quantization
    scales = quantization.scales
    if len(scales) > 1 and quantization.axis != 0:
        return None
    channels = static(levels.shape[0])
    by_channel = scales * channels if len(scales) == 1 else scales
    if isinstance(layer, ops.Conv) and x.shape[-1] == levels.shape[-1]:
        return ops.Quantized(op)(x, _with_scales(levels, by_channel), bias)
    if not isinstance(layer, ops.FullyConnected):
        return None
    if target.has_dense_scales_by_row:
        return ops.Quantized(op)(x, _with_scales(levels, by_channel), bias)
    if len(set(scales)) == 1:
        return ops.Quantized(op)(x, _with_scales(levels, scales[:1]), bias)
    unscaled = _with_scales(levels, UNIT_SCALE.scales)
    product = ops.Quantized(layer)(x, unscaled, np.zeros(channels, FLOAT32))
    y = product * np.array(scales, FLOAT32) + bias
    return op.activation(y) if isinstance(op, ops.Activated) else y


def _with_scales(levels: Constant, scales: tuple[float, ...]) -> Constant:
    type = levels.type._replace(quantization=Quantization(scales, (0,) * len(scales)))
    return Constant(type, lambda: levels.array).made_from(levels)
