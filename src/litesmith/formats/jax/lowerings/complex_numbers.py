"""Complex numbers and Fourier transforms. The target splits plain arithmetic into its parts."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith import ops
from litesmith.formats.jax.lowerings.registry import lowers, lowers_elementwise
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Value
from litesmith.nn import fourier
from litesmith.nn.complex_numbers import Parts, pack, parts


@lowers_elementwise("complex")
def from_parts(real: Value, imaginary: Value) -> Value:
    return pack(Parts(real, imaginary))


@lowers_elementwise("real")
def real_part(z: Value) -> Value:
    return parts(z).real if z.dtype.kind == "c" else z


@lowers_elementwise("imag")
def imaginary_part(z: Value) -> Value:
    return parts(z).imag if z.dtype.kind == "c" else ops.full_like(z, 0)


@lowers("fft")
def fourier_transform(x: Value, *, fft_type: str, fft_length: Sequence[int]) -> Value:
    require_choice("kind of transform", fft_type, "FFT", "IFFT", "RFFT", "IRFFT")
    if fft_type == "RFFT":
        return pack(fourier.rfft(x, fft_length))
    if fft_type == "IRFFT":
        return fourier.irfft(parts(x), fft_length)
    return pack(fourier.fft(parts(x), len(fft_length), inverse=fft_type == "IFFT"))
