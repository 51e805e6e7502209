"""The features of speech models: spectrograms, and mel-frequency cepstral coefficients."""

from __future__ import annotations

import math

import numpy as np

from litesmith import nn, ops
from litesmith.ir import Value, constant
from litesmith.ir.types import FLOAT32
from litesmith.nn.grids import arange, column, number

_MEL_BREAK = 700.0  # hertz; the scale's factor cancels out here
_SMALLEST_ENERGY = 1e-12


def power_spectrogram(x: Value, *, window: int, stride: int) -> Value:
    """From [channels, samples] to [channels, frames, bins], with a periodic Hann window.

    Each frame is padded to a power of two.
    """
    frames = ops.maximum((number(ops.size_of(x, 1)) - window) // stride + 1, 0)
    indices = column(arange(ops.as_size(frames)) * stride) + arange(window)
    hann = constant(np.sin(np.arange(window) * np.pi / window) ** 2, FLOAT32)
    spectrum = nn.rfft(ops.Gather(1)(x, indices) * hann, [1 << (window - 1).bit_length()])
    return ops.square(spectrum.real) + ops.square(spectrum.imag)


def mel_bands(*, bins: int, rate: float, low: float, high: float, bands: int) -> Value:
    """The [bins, bands] weights of triangles that are evenly spaced on the mel scale."""
    first, last = (math.log1p(hertz / _MEL_BREAK) for hertz in (low, high))
    mels = np.log1p(np.linspace(0, rate / 2, bins) / _MEL_BREAK)
    places = (mels - first) * ((bands + 1) / (last - first))  # a band's center is at its number
    triangles = np.maximum(1 - np.abs(places[:, None] - np.arange(1, bands + 1)), 0)
    triangles[0] = 0
    return constant(triangles, FLOAT32)


def mfcc(power: Value, rate: Value, *, low: float, high: float, bands: int, count: int) -> Value:
    """`count` coefficients for each power spectrum, from triangular bands on the mel scale."""
    bins = ops.size_of(power, -1)
    bin_width = ops.cast(rate, FLOAT32) / number((bins - 1) * 2, FLOAT32)
    numbers = arange(bins, FLOAT32)
    first, last = (math.log1p(hertz / _MEL_BREAK) for hertz in (low, high))
    mels = ops.log(numbers * bin_width / _MEL_BREAK + 1)
    places = (mels - first) * ((bands + 1) / (last - first))  # a band's center is at its number
    triangles = ops.relu(1 - abs(column(places) - (arange(bands, FLOAT32) + 1)))
    is_used = numbers > low / bin_width + 0.5
    energies = ops.matmul(ops.sqrt(power), ops.select(column(is_used), triangles, 0))
    angles = np.outer(np.arange(bands) + 0.5, np.arange(count)) * np.pi / bands
    cosines = constant(np.cos(angles) * math.sqrt(2 / bands), FLOAT32)
    return ops.matmul(ops.log(ops.maximum(energies, _SMALLEST_ENERGY)), cosines)
