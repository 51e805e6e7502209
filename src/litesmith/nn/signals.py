"""Spectra and window functions. A signal's last axis holds its real part, or both parts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce

from litesmith import ops
from litesmith.ir import Value
from litesmith.ir.types import (
    FLOAT32,
    static,
)
from litesmith.nn import fourier
from litesmith.nn.complex_numbers import Parts
from litesmith.nn.grids import arange, column, number


def dft(x: Value, *, length: int, inverse: bool = False, onesided: bool = False) -> Value:
    """The Fourier transform along the axis before the last, cropped or padded to `length`."""
    is_real = static(x.shape[-1], "the number of parts") == 1
    real, *imaginary = ops.unstack(ops.cast(x, FLOAT32), -1)
    z = Parts(real, ops.full_like(real, 0) if is_real else imaginary[0])
    if onesided and inverse:
        return ops.cast(column(fourier.irfft(z, [length])), x.dtype)
    if onesided and is_real:
        z = fourier.rfft(real, [length])
    else:
        z = fourier.fft(z.map(partial(fourier.with_lengths, lengths=[length])), 1, inverse=inverse)
        if onesided:
            z = z.map(lambda part: ops.take(part, -1, ops.Span(None, length // 2 + 1)))
    return ops.cast(ops.stack([z.real, z.imag], -1), x.dtype)


def stft(
    x: Value,
    window: Value | None = None,
    *,
    frame_length: int,
    hop: ops.Size,
    onesided: bool = True,
) -> Value:
    """The spectra of the frames of [batch, time, parts], as [batch, frames, bins, 2]."""
    starts = arange((ops.size_of(x, 1) - frame_length) // hop + 1) * hop
    frames = ops.Gather(1)(x, column(starts) + arange(frame_length))
    if window is not None:
        frames = frames * column(window)
    return dft(frames, length=frame_length, onesided=onesided)


def cosine_window(size: ops.Size, *, weights: Sequence[float], periodic: bool = True) -> Value:
    """A sum of cosines of rising frequency, with these weights and alternating signs."""
    period = number(size, FLOAT32) - (0 if periodic else 1)
    angles = arange(size, FLOAT32) * (2 * math.pi / period)
    waves = [ops.cos(angles * k) * (weight * (-1) ** k) for k, weight in enumerate(weights)]
    window: Value = reduce(ops.add, waves)
    return window
