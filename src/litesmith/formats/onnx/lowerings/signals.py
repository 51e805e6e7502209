"""Fourier transforms and windows. A last axis holds the real, or both parts."""

from __future__ import annotations

import math
from functools import partial, reduce

from litesmith import ops
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.formats.onnx.tensors import dtype_of
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32, normalize_axis, static
from litesmith.ops.expansions import fourier
from litesmith.ops.expansions.complex_numbers import Parts
from litesmith.ops.expansions.grids import column, number, places
from litesmith.ops.operands import axis_of, integer


def _transform(x: Value, length: int, inverse: bool, onesided: bool) -> Value:
    """Along the axis before the parts."""
    dtype, is_real = x.dtype, static(x.shape[-1], "the number of parts") == 1
    real, *imaginary = ops.unstack(ops.cast(x, FLOAT32), -1)
    z = Parts(real, ops.full_like(real, 0) if is_real else imaginary[0])
    if onesided and inverse:
        return ops.cast(column(fourier.irfft(z, [length])), dtype)
    if onesided and is_real:
        z = fourier.rfft(real, [length])
    else:
        z = fourier.fft(z.map(partial(fourier.fitted, lengths=[length])), 1, inverse)
        z = (
            z.map(lambda part: ops.take(part, -1, ops.Span(None, length // 2 + 1)))
            if onesided
            else z
        )
    return ops.cast(ops.stack([z.real, z.imag], -1), dtype)


@lowers("DFT")
def dft(node: Node, x: Value, length: Value | None = None, axis: Value | None = None) -> Value:
    along = (
        normalize_axis(node.get("axis", 1 if node.opset < 20 else -2), x.rank)
        if axis is None
        else axis_of(axis, x.rank)
    )
    inverse, onesided = bool(node.get("inverse", 0)), bool(node.get("onesided", 0))
    if length is None:
        count = static(x.shape[along], "the length of a Fourier transform")
        count = 2 * (count - 1) if inverse and onesided else count
    else:
        count = integer(length, "the length")
    return ops.move_axis(
        _transform(ops.move_axis(x, along, -2), count, inverse, onesided), -2, along
    )


@lowers("STFT")
def stft(
    node: Node, x: Value, step: Value, window: Value | None = None, length: Value | None = None
) -> Value:
    x = column(x) if x.rank == 2 else x
    size = (
        integer(length, "the frame length")
        if length is not None
        else static((x if window is None else window).shape[window is None], "the frame length")
    )
    hop = ops.as_size(ops.saturate(step))
    starts = places((ops.size_of(x, 1) - size) // hop + 1) * hop
    frames = ops.Gather(1)(x, column(starts) + places(size))
    return _transform(
        frames if window is None else frames * column(window),
        size,
        False,
        bool(node.get("onesided", 1)),
    )


@lowers("HannWindow", "HammingWindow", "BlackmanWindow")
def cosine_window(node: Node, size: Value) -> Value:
    count = ops.as_size(ops.saturate(size))
    hamming = (
        (node.get("alpha", 0.54), node.get("beta", 0.46))
        if node.opset >= 29
        else (25 / 46, 21 / 46)
    )
    terms = {
        "HannWindow": (0.5, 0.5),
        "HammingWindow": hamming,
        "BlackmanWindow": (0.42, 0.5, 0.08),
    }[node.op]
    period = number(count, FLOAT32) - (0 if node.get("periodic", 1) else 1)
    angles = places(count, FLOAT32) * (2 * math.pi / period)
    waves = [ops.cos(angles * k) * (weight * (-1) ** k) for k, weight in enumerate(terms)]
    return ops.cast(reduce(ops.add, waves), dtype_of(node.get("output_datatype", 1)))
