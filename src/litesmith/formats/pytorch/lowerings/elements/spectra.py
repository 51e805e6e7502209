"""Complex numbers and Fourier transforms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.pytorch.lowerings.promotion import as_tensor
from litesmith.formats.pytorch.lowerings.registry import LOWERINGS, lowers
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32, static
from litesmith.nn import complex_numbers, fourier
from litesmith.nn.complex_numbers import Parts, pack
from litesmith.nn.functions import is_nan
from litesmith.nn.grids import arange, column

Sizes = Sequence[int] | None
# The power of the length by which a forward transform is divided. An inverse one gets the rest.
_NORMS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}


def _parts(x: Value) -> Parts:
    if x.dtype == ops.COMPLEX64:
        return complex_numbers.parts(x)
    real = ops.cast(x, FLOAT32)
    return Parts(real, ops.full_like(real, 0))


@lowers("real")
def real(x: Value) -> Value:
    return _parts(x).real if x.dtype == ops.COMPLEX64 else x


@lowers("angle")
def angle(x: Value) -> Value:
    if x.dtype == ops.COMPLEX64:
        return complex_numbers.angle(_parts(x))
    x = ops.cast(x, FLOAT32)
    return ops.select(is_nan(x), x, ops.select(x < 0, math.pi, 0.0))


LOWERINGS.update(
    imag=lambda z: _parts(z).imag,
    isreal=lambda x: ops.equal(_parts(x).imag, 0),
    complex=lambda real, imag: pack(Parts(real, imag)),
    polar=lambda size, angle: pack(Parts(size * ops.cos(angle), size * ops.sin(angle))),
    view_as_real=lambda z: ops.stack([_parts(z).real, _parts(z).imag], -1),
    view_as_complex=lambda x: pack(Parts(*ops.unstack(x, -1))),
)
lowers("conj", "_conj", "conj_physical", "_conj_physical")(complex_numbers.conjugate)


def _transform(
    kind: str, x: Value, lengths: Sizes | int, dim: Sizes | int, norm: str | None
) -> Value:
    """`kind` is fft, rfft or hfft, with an i before it for the inverse."""
    given = [lengths] if isinstance(lengths, int) else lengths
    axes = [dim] if isinstance(dim, int) else dim
    if axes is None:
        axes = range(-len(given or x.shape), 0)
    axes = [axis % x.rank for axis in axes]
    order = [*(axis for axis in range(x.rank) if axis not in axes), *axes]
    x = ops.transpose(x, order)
    makes_real = kind in ("irfft", "hfft")
    sizes = [static(size, "the length of a Fourier transform") for size in x.shape[-len(axes) :]]
    if makes_real:
        sizes[-1] = 2 * (sizes[-1] - 1)
    sizes = [old if new == -1 else new for old, new in zip(sizes, given or sizes, strict=True)]
    share = 1 - _NORMS[norm] if kind.startswith("i") else _NORMS[norm]
    y = _in_last_axes(kind, x, sizes, math.prod(sizes) ** -share)
    return ops.transpose(y, [order.index(axis) for axis in range(x.rank)])


def _in_last_axes(kind: str, x: Value, sizes: list[int], scale: float) -> Value:
    """A Hermitian transform is the opposite real one, of or to the conjugate."""
    undivided = scale * math.prod(sizes)  # the inverse layers divide by the length themselves
    if kind in ("irfft", "hfft"):
        z = _parts(x)
        return fourier.irfft(z.conjugate() if kind == "hfft" else z, sizes) * undivided
    if kind in ("rfft", "ihfft"):
        z = fourier.rfft(ops.cast(x, FLOAT32), sizes)
        return pack((z.conjugate() if kind == "ihfft" else z).map(lambda part: part * scale))
    z = _parts(x).map(partial(fourier.with_lengths, lengths=sizes))
    factor = undivided if kind == "ifft" else scale
    return pack(fourier.fft(z, len(sizes), inverse=kind == "ifft").map(lambda part: part * factor))


for _kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    lowers(*(f"fft_{_kind}{rank}" for rank in ("", "2", "n")))(partial(_transform, _kind))

# The decomposed forms count the divisor as 0 for none, 1 for the length's root, and 2 for itself.
_FORWARD_NORMS = ("backward", "ortho", "forward")


@lowers("_fft_c2c")
def complex_to_complex(z: Value, dim: list[int], normalization: int, forward: bool) -> Value:
    if forward:
        return _transform("fft", z, None, dim, _FORWARD_NORMS[normalization])
    return _transform("ifft", z, None, dim, _FORWARD_NORMS[2 - normalization])


@lowers("_fft_r2c")
def real_to_complex(x: Value, dim: list[int], normalization: int, onesided: bool) -> Value:
    return _transform("rfft" if onesided else "fft", x, None, dim, _FORWARD_NORMS[normalization])


@lowers("_fft_c2r")
def complex_to_real(z: Value, dim: list[int], normalization: int, length: int) -> Value:
    lengths = [*[-1] * (len(dim) - 1), length]
    return _transform("irfft", z, lengths, dim, _FORWARD_NORMS[2 - normalization])


@lowers("stft")
def short_time_transform(
    x: Value,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: Value | None,
    *,
    center: bool = False,
    pad_mode: str = "reflect",
    normalized: bool,
    onesided: bool | None,
    return_complex: bool | None,
) -> Value:
    is_real = x.dtype == FLOAT32 and (window is None or window.dtype == FLOAT32)
    require(is_real, "it takes only a real signal and window")
    if center:
        require(pad_mode in ("reflect", "constant"), f"its pad_mode '{pad_mode}' is not supported")
        margins = [*[(0, 0)] * (x.rank - 1), (n_fft // 2, n_fft // 2)]
        x = nn.pad_with_mode(x, margins, mode=pad_mode, filler=as_tensor(0.0))
    length = win_length or n_fft
    weights = ops.broadcast_to(as_tensor(1.0), [length]) if window is None else window
    before = (n_fft - length) // 2
    weights = nn.pad(weights, [(before, n_fft - length - before)])
    hop = hop_length or n_fft // 4
    starts = arange((ops.size_of(x, -1) - n_fft) // hop + 1) * hop
    frames = ops.Gather(x.rank - 1)(x, column(starts) + arange(n_fft)) * weights
    kind = "fft" if onesided is False else "rfft"
    spectra = _parts(_transform(kind, frames, None, -1, "ortho" if normalized else None))
    z = spectra.map(lambda part: ops.move_axis(part, -1, -2))
    return pack(z) if return_complex else ops.stack([z.real, z.imag], -1)
