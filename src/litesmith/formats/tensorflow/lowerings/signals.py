"""Complex numbers, Fourier transforms, and the features of speech."""

from __future__ import annotations

from functools import partial

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.lowerings.registry import lower_directly, lowers
from litesmith.ir import DType, Value
from litesmith.nn import audio, complex_numbers
from litesmith.nn.complex_numbers import Parts, pack, parts
from litesmith.ops.operands import (
    integers,
)


def fft(axis_count: int, z: Value, *, inverse: bool = False) -> Value:
    return pack(nn.fft(parts(z), axis_count, inverse=inverse))


def rfft(axis_count: int, x: Value, lengths: Value, *, Tcomplex: DType) -> Value:
    require(Tcomplex == ops.COMPLEX64, "only complex64 is supported")
    return pack(nn.rfft(x, _lengths(lengths, axis_count)))


def irfft(axis_count: int, z: Value, lengths: Value, *, Treal: DType) -> Value:
    return ops.cast(nn.irfft(parts(z), _lengths(lengths, axis_count)), Treal)


def _lengths(lengths: Value, axis_count: int) -> list[int]:
    numbers = integers(lengths, "fft_length")
    require(len(numbers) == axis_count, "fft_length must have one number for each axis")
    return numbers


lower_directly(
    {
        "Complex": lambda real, imag: pack(Parts(real, imag)),
        "Conj": complex_numbers.conjugate,
        "Angle": lambda z: complex_numbers.angle(parts(z)),
        "FFT": partial(fft, 1),
        "FFT2D": partial(fft, 2),
        "FFT3D": partial(fft, 3),
        "IFFT": partial(fft, 1, inverse=True),
        "IFFT2D": partial(fft, 2, inverse=True),
        "IFFT3D": partial(fft, 3, inverse=True),
        "RFFT": partial(rfft, 1),
        "RFFT2D": partial(rfft, 2),
        "RFFT3D": partial(rfft, 3),
        "IRFFT": partial(irfft, 1),
        "IRFFT2D": partial(irfft, 2),
        "IRFFT3D": partial(irfft, 3),
    }
)


@lowers("AudioSpectrogram")
def spectrogram(x: Value, *, window_size: int, stride: int, magnitude_squared: bool) -> Value:
    require(window_size > 1 and stride > 0, "the window and the stride must be positive")
    power = audio.power_spectrogram(ops.transpose(x, (1, 0)), window=window_size, stride=stride)
    return power if magnitude_squared else ops.sqrt(power)


@lowers("Mfcc")
def mfcc(
    power: Value,
    rate: Value,
    *,
    lower_frequency_limit: float,
    upper_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Value:
    require(0 <= lower_frequency_limit < upper_frequency_limit, "its frequencies are out of order")
    require(0 < dct_coefficient_count <= filterbank_channel_count, "it has too few bands")
    return audio.mfcc(
        power,
        rate,
        low=lower_frequency_limit,
        high=upper_frequency_limit,
        bands=filterbank_channel_count,
        count=dct_coefficient_count,
    )
