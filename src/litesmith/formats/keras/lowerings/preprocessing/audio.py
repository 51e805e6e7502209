"""Spectrograms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from litesmith import nn, ops
from litesmith.formats.keras.lowerings.call import Call
from litesmith.formats.keras.lowerings.geometry import layout_of
from litesmith.formats.keras.lowerings.preprocessing.numbers import converted
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Array, Value, constant
from litesmith.ir.types import static
from litesmith.nn.audio import mel_bands
from litesmith.nn.layouts import CHANNELS_LAST
from litesmith.nn.slicing import sliding_windows

_WINDOW_OFFSETS = {"hann": 0.5, "hamming": 0.54}
_EPSILON = 1e-7


@lowers("MelSpectrogram")
def mel_spectrogram(
    inputs: Value,
    *,
    node: Call,
    fft_length: int = 2048,
    sequence_stride: int = 512,
    sequence_length: int | None = None,
    window: Any = "hann",
    sampling_rate: float = 16000,
    num_mel_bins: int = 128,
    min_freq: float = 20.0,
    max_freq: float | None = None,
    power_to_db: bool = True,
    top_db: float = 80.0,
    mag_exp: float = 2.0,
    min_power: float = 1e-10,
    ref_power: float = 1.0,
) -> Value:
    x = converted(inputs, node)
    time = x.rank - 1
    half = fft_length // 2
    x = ops.MirrorPad("reflect")(x, constant([(0, 0)] * time + [(half, half)]))
    frames = sliding_windows(x, axis=time, size=fft_length, step=sequence_stride)
    if window is not None:
        frames = frames * _window(window, sequence_length or fft_length, fft_length)
    spectrum = nn.rfft(frames, [fft_length])
    power = ops.square(spectrum.real) + ops.square(spectrum.imag)
    if mag_exp != 2:
        power = ops.sqrt(power) if mag_exp == 1 else ops.power(power, mag_exp / 2)
    high = max_freq or int(sampling_rate / 2)
    bands = mel_bands(
        bins=half + 1, rate=sampling_rate, low=min_freq, high=high, bands=num_mel_bins
    )
    y = ops.matmul(power, ops.cast(bands, power.dtype))
    if power_to_db:
        y = ops.log(ops.maximum(y, min_power)) * (10 / math.log(10))
        y = y - 10 * math.log10(max(abs(ref_power), min_power))
        # Keras takes the loudest of the whole batch.
        y = ops.maximum(y, ops.reduce_axes("max", y, range(y.rank)) - top_db)
    return ops.move_axis(y, -1, -2)


def _window(window: Any, length: int, frame_length: int) -> Array:
    """TensorFlow's window is periodic only if its length is even."""
    if isinstance(window, str):
        require_choice("window", window, *_WINDOW_OFFSETS)
        offset = _WINDOW_OFFSETS[window]
        period = length - length % 2
        angles = 2 * np.pi * np.arange(length) / period if period else np.array([np.pi])
        window = offset - (1 - offset) * np.cos(angles)
    before = (frame_length - length) // 2
    return np.pad(np.asarray(window), (before, frame_length - length - before))


@lowers("STFTSpectrogram")
def stft_spectrogram(
    inputs: Value,
    *,
    node: Call,
    mode: str = "log",
    frame_length: int = 256,
    frame_step: int | None = None,
    padding: str = "valid",
    expand_dims: bool = False,
    data_format: str | None = None,
    # These shaped the kernels, which the file holds.
    fft_length: int | None = None,
    window: str | None = "hann",
    periodic: bool = False,
    scaling: str | None = "density",
) -> Value:
    require_choice("mode", mode, "real", "imag", "angle", "stft", "psd", "magnitude", "log")
    require_choice("padding", padding, "valid", "same")
    is_last = layout_of(data_format) == CHANNELS_LAST
    x = ops.move_axis(inputs, -1, 1) if is_last else inputs
    batch, channels, _ = ops.sizes_of(x)
    signals = ops.expand_dims(ops.regroup(x, [2, 1]), -1)

    def part(name: str) -> Value:
        return nn.conv(
            signals,
            node.weight(f"{name}_kernel", [frame_length, 1, None]),
            strides=[frame_step or frame_length // 2],
            padding="same" if padding == "same" else "valid",
        )

    y = part(mode) if mode in ("real", "imag") else _combined(part("real"), part("imag"), mode)
    y = ops.reshape(y, [batch, channels, *ops.sizes_of(y)[1:]])  # then frames and frequencies
    if expand_dims:
        return ops.move_axis(y, 1, -1) if is_last else y
    if is_last:
        return ops.regroup(ops.move_axis(y, 1, 2), [1, 1, 2])
    return ops.regroup(ops.move_axis(y, 3, 2), [1, 2, 1])


def _combined(real: Value, imag: Value, mode: str) -> Value:
    if mode == "angle":
        return ops.atan2(imag, real)
    if mode == "stft":
        return ops.concat([real, imag], -1)
    power = ops.square(real) + ops.square(imag)
    if mode == "psd":  # the inner frequencies also stand for their negatives
        factors = np.full(static(power.shape[-1]), 2.0)
        factors[[0, -1]] = 1
        return power * factors
    magnitude = ops.sqrt(ops.maximum(power, _EPSILON))
    return magnitude if mode == "magnitude" else ops.log(magnitude)
