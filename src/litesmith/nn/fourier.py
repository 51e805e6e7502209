"""Fourier transforms of the last axes, of any length that is known before the model runs.

All are built from one: half the spectrum of a real signal. That is LiteRT's kernel for a power of
two, a matrix product for another short length, and Bluestein's convolution for a long one.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Array, Value, constant
from litesmith.ir.types import FLOAT32, static
from litesmith.nn.complex_numbers import Parts, parts
from litesmith.nn.padding import pad

MAX_LENGTH = 1 << 22
MAX_MATRIX_LENGTH = 512  # its matrices take a megabyte


def fft(z: Parts, count: int, *, inverse: bool = False) -> Parts:
    """The transform of complex numbers along the last `count` axes."""
    require(z.real.rank >= count, f"the input must have at least {count} axes")
    for axis in range(-count, 0):
        z = _along(axis, z, inverse)
    return z


def rfft(x: Value, lengths: Sequence[int]) -> Parts:
    """Half the spectrum of a real signal, which is first cropped or padded to `lengths`."""
    require(x.dtype == FLOAT32, f"only float32 is supported, not {x.type}")
    z = _half_spectrum(with_lengths(x, lengths))
    for axis in range(-len(lengths), -1):
        z = _along(axis, z, inverse=False)
    return z


def irfft(z: Parts, lengths: Sequence[int]) -> Value:
    """The real signal of these `lengths` whose spectrum starts with `z`."""
    *outer, length = lengths
    _check_length(length)
    z = z.map(partial(with_lengths, lengths=[*outer, length // 2 + 1]))
    for axis in range(-len(lengths), -1):
        z = _along(axis, z, inverse=True)
    # The real part is even and the imaginary part odd, so one real transform keeps them apart.
    bins = np.arange(length // 2 + 1)
    odd = ops.select((bins > 0) & (2 * bins < length), z.imag, 0)
    half = _half_spectrum(_mirrored(z.real + odd, z.real - odd, length))
    return _mirrored(half.real + half.imag, half.real - half.imag, length) * (1 / length)


def _along(axis: int, z: Parts, inverse: bool) -> Parts:
    z = z.map(lambda x: ops.move_axis(x, axis, -1))
    transformed = _inverse(z) if inverse else _forward(z)
    return transformed.map(lambda x: ops.move_axis(x, -1, axis))


def _forward(z: Parts) -> Parts:
    length = _length(z.real)
    if length > MAX_MATRIX_LENGTH and length.bit_count() > 1:
        return _by_convolution(z)
    a = _half_spectrum(z.real)
    b = _half_spectrum(z.imag)
    return Parts(
        _mirrored(a.real - b.imag, a.real + b.imag, length),
        _mirrored(b.real + a.imag, b.real - a.imag, length),
    )


def _inverse(z: Parts) -> Parts:
    """Swapping the parts before and after turns the forward transform into the inverse."""
    swapped = _forward(Parts(z.imag, z.real))
    return Parts(swapped.imag, swapped.real).map(lambda x: x * (1 / _length(z.real)))


def _half_spectrum(x: Value) -> Parts:
    length = _length(x)
    count = length // 2 + 1
    if length == 1:
        return Parts(x, ops.full_like(x, 0))
    if length.bit_count() == 1 and length > 2:
        rows = ops.Rfft2d()(ops.expand_dims(x, -2), [1, length])
        return parts(rows).map(lambda part: ops.squeeze(part, -2))
    if length > MAX_MATRIX_LENGTH:
        whole = _by_convolution(Parts(x, ops.full_like(x, 0)))
        return whole.map(lambda part: ops.take(part, -1, ops.Span(None, count)))
    turns = np.outer(np.arange(count), np.arange(length)) % length / length
    return _constant(np.exp(-2j * np.pi * turns)).map(partial(ops.FullyConnected().without_bias, x))


def _by_convolution(z: Parts) -> Parts:
    """Bluestein's algorithm: the transform as a convolution whose length is a power of two."""
    length = _length(z.real)
    padded = 1 << (2 * length - 2).bit_length()
    require(padded <= MAX_LENGTH, f"a length above {MAX_LENGTH // 2:,} must be a power of two")
    indices = np.arange(length, dtype=np.int64)
    chirp = np.exp(-1j * np.pi * (indices**2 % (2 * length)) / length)
    kernel = np.zeros(padded, complex)
    kernel[indices] = chirp.conj()
    kernel[-indices] = chirp.conj()
    weights = _constant(chirp)
    spectrum = _forward((z * weights).map(partial(with_lengths, lengths=[padded])))
    convolved = _inverse(spectrum * _constant(np.fft.fft(kernel)))
    return convolved.map(partial(with_lengths, lengths=[length])) * weights


def _mirrored(front: Value, back: Value, length: int) -> Value:
    """`front`, then `back` from its end toward its second element, to make up `length`."""
    missing = (length - 1) // 2
    if not missing:
        return front
    return ops.concat([front, ops.take(back, -1, ops.Span(missing, 0, -1))], -1)


def with_lengths(x: Value, lengths: Sequence[int]) -> Value:
    """Crop the last axes to these lengths, or pad them with zeros."""
    require(x.rank >= len(lengths), f"the input must have at least {len(lengths)} axes")
    for length in lengths:
        _check_length(length)
    batch = x.rank - len(lengths)
    margins: list[tuple[ops.Size, ops.Size]] = [(0, 0)] * batch
    for axis, length in enumerate(lengths, batch):
        margins.append((0, ops.as_size(ops.maximum(length - ops.size_of(x, axis), 0))))
    x = pad(x, margins)
    if x.shape[batch:] == tuple(lengths):
        return x
    return ops.Window()(x, [0] * x.rank, [*[-1] * batch, *lengths])


def _length(x: Value) -> int:
    length = static(x.shape[-1], "the length of a Fourier transform")
    _check_length(length)
    return length


def _check_length(length: int) -> None:
    require(
        0 < length <= MAX_LENGTH, f"a Fourier transform's length must be from 1 to {MAX_LENGTH:,}"
    )


def _constant(z: Array) -> Parts:
    return Parts(constant(z.real, FLOAT32), constant(z.imag, FLOAT32))
