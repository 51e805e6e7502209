"""Fourier transforms and windows. A signal's last axis holds its real part, or both parts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce

from litesmith import ops
from litesmith.formats.onnx.lowerings.precision import FLOAT
from litesmith.formats.onnx.lowerings.registry import lowers, lowers_before
from litesmith.formats.onnx.tensors import dtype_of
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32, normalize_axis, static
from litesmith.nn import fourier
from litesmith.nn.complex_numbers import Parts
from litesmith.nn.grids import arange, column, number
from litesmith.ops.operands import axis_of, integer


def _transform(x: Value, length: int, *, inverse: bool, onesided: bool) -> Value:
    """Along the axis before the last."""
    is_real = static(x.shape[-1], "the number of parts") == 1
    real, *imaginary = ops.unstack(ops.cast(x, FLOAT32), -1)
    z = Parts(real, ops.full_like(real, 0) if is_real else imaginary[0])
    if onesided and inverse:
        return ops.cast(column(fourier.irfft(z, [length])), x.dtype)
    if onesided and is_real:
        z = fourier.rfft(real, [length])
    else:
        z = fourier.fft(z.map(partial(fourier.fitted, lengths=[length])), 1, inverse)
        if onesided:
            z = z.map(lambda part: ops.take(part, -1, ops.Span(None, length // 2 + 1)))
    return ops.cast(ops.stack([z.real, z.imag], -1), x.dtype)


@lowers("DFT")
def dft(
    x: Value,
    length: Value | None = None,
    axis_operand: Value | None = None,
    *,
    axis: int = -2,
    inverse: int = 0,
    onesided: int = 0,
) -> Value:
    axis = normalize_axis(axis, x.rank) if axis_operand is None else axis_of(axis_operand, x.rank)
    if length is None:
        count = static(x.shape[axis], "the length of a Fourier transform")
        count = 2 * (count - 1) if inverse and onesided else count
    else:
        count = integer(length, "the length")
    x = ops.move_axis(x, axis, -2)
    y = _transform(x, count, inverse=bool(inverse), onesided=bool(onesided))
    return ops.move_axis(y, -2, axis)


lowers_before(20, "DFT")(partial(dft, axis=1))


@lowers("STFT")
def stft(
    x: Value,
    step: Value,
    window: Value | None = None,
    length: Value | None = None,
    *,
    onesided: int = 1,
) -> Value:
    x = column(x) if x.rank == 2 else x
    if length is not None:
        size = integer(length, "the frame length")
    else:
        size = static(x.shape[1] if window is None else window.shape[0], "the frame length")
    hop = ops.as_size(ops.saturate(step))
    starts = arange((ops.size_of(x, 1) - size) // hop + 1) * hop
    frames = ops.Gather(1)(x, column(starts) + arange(size))
    if window is not None:
        frames = frames * column(window)
    return _transform(frames, size, inverse=False, onesided=bool(onesided))


def cosine_window(
    weights: Sequence[float], size: Value, *, output_datatype: int = FLOAT, periodic: int = 1
) -> Value:
    """A sum of cosines of rising frequency, with these weights and alternating signs."""
    count = ops.as_size(ops.saturate(size))
    period = number(count, FLOAT32) - (0 if periodic else 1)
    angles = arange(count, FLOAT32) * (2 * math.pi / period)
    waves = [ops.cos(angles * k) * (weight * (-1) ** k) for k, weight in enumerate(weights)]
    return ops.cast(reduce(ops.add, waves), dtype_of(output_datatype))


lowers("HannWindow")(partial(cosine_window, (0.5, 0.5)))
lowers("BlackmanWindow")(partial(cosine_window, (0.42, 0.5, 0.08)))
lowers_before(29, "HammingWindow")(partial(cosine_window, (25 / 46, 21 / 46)))


@lowers("HammingWindow")
def hamming_window(
    size: Value,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    output_datatype: int = FLOAT,
    periodic: int = 1,
) -> Value:
    return cosine_window((alpha, beta), size, output_datatype=output_datatype, periodic=periodic)
